/* This file defines open() and realpath(), which fortified headers would define too. */
#undef _FORTIFY_SOURCE
#undef _FILE_OFFSET_BITS

#include "worker/elf/files.h"

#include "lib/base/spawn.h"
#include "lib/base/text.h"
#include "lib/worker/worker_protocol.h"
#include "worker/names/debug_info.h"

int files_request(const char *path, uint32_t rejected)
{
        _cleanup_(message_free) struct message message = MESSAGE_EMPTY;

        if (vector_append(&message.body, &rejected, sizeof(rejected)) < 0 ||
            message_add_string(&message.body, path) < 0)
                return -ENOMEM;

        int r = message_send(SPAWN_CHANNEL_FD, WORKER_FILE, &message.body, /* fd= */ -1);
        if (r < 0)
                return r;

        r = message_receive(SPAWN_CHANNEL_FD, &message);
        if (r < 0)
                return r;

        return message.fd < 0 ? -ENOENT : take_fd(message.fd);
}

/* libdw opens split DWARF and dwz files by itself, and has no hook for it. This takes the place of
 * the C library's function, so those requests go to our caller like any other. */
__attribute__((visibility("default"))) int open(const char *path, int flags, ...);

int open(const char *path, _unused_ int flags, ...)
{
        int fd = files_request(path, /* rejected= */ 0);
        if (fd >= 0)
                return fd;

        errno = -fd;
        return -1;
}

/* libdw learns where a file is from the link /proc/self/fd/N, which the sandbox cannot read. It
 * looks there for .dwo files, and for a .dwp file. */
/* NOLINTBEGIN(readability-non-const-parameter): it is the C library's signature */
__attribute__((visibility("default"))) char *realpath(const char *restrict path,
                                                      char *restrict resolved)
{
        const char *answer = debug_info_path_being_opened();
        if (answer && !resolved && text_after(path, "/proc/self/fd/"))
                return strdup(answer);

        errno = ENOENT;
        return NULL;
}
/* NOLINTEND(readability-non-const-parameter) */
