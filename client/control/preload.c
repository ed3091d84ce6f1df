#include "client/control/preload.h"

#include <inttypes.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "client/control/first_files.h"
#include "client/control/program_traits.h"
#include "lib/agent/agent_abi.h"
#include "lib/agent/patch_abi.h"
#include "lib/base/file.h"
#include "lib/base/spawn.h"
#include "lib/base/text.h"

/* The first that applies is the one to tell. */
static const struct obstacle {
        enum program_trait trait;
        bool allows_patches;
        const char *reason;
} obstacles[] = {
        { PROGRAM_IS_GO,
          .reason = "it is written in Go, whose allocator, stacks and threads are its own" },
        { PROGRAM_IS_FOREIGN, .reason = "it is built for another architecture" },
        { PROGRAM_IS_STATIC, .reason = "it is linked statically, so nothing can be preloaded" },
        { PROGRAM_GAINS_PRIVILEGE,
          .reason = "it is setuid or has capabilities, so the loader preloads nothing" },
        { PROGRAM_IS_SANITIZED, .allows_patches = true,
          .reason = "it is built with a sanitizer, which replaces the allocator" },
        { PROGRAM_HAS_MALLOC, .allows_patches = true, .reason = "it has a malloc() of its own" },
};

/* Returns NULL if there is none. If the command cannot be run at all, the launch says so. */
static const struct obstacle *find_obstacle(const char *command, char path[PATH_MAX])
{
        unsigned traits = first_program_of(command, path) ? program_traits_of(path) : 0;

        for (size_t i = 0; i < ARRAY_SIZE(obstacles); i++)
                if (traits & obstacles[i].trait)
                        return &obstacles[i];
        return NULL;
}

/* `instead` is the option that needs no library. */
static int find_library(const char *name, const char *instead, char **path, struct error *err)
{
        int r = spawn_find_program(name, path, err);
        if (r < 0 || !strpbrk(*path, ": "))
                return r;

        error_format(err, 0, "LD_PRELOAD cannot hold %s, for its space or colon", *path);
        return error_remedy(err, -EINVAL, "Move hotline to another folder, or use %s.", instead);
}

int preload_prepare_heap(struct preload *preload, const char *command, uint64_t heap_every,
                         struct error *err)
{
        char path[PATH_MAX];
        struct stat status;

        const struct obstacle *obstacle = find_obstacle(command, path);
        if (obstacle) {
                error_format(err, 0, "--heap cannot see into %s: %s", text_basename(path),
                             obstacle->reason);
                return error_remedy(err, -ENOTSUP, "Use --memory, which works for any program.");
        }

        int r = find_library(AGENT_FILE_NAME, "--memory", &preload->agent_path, err);
        if (r < 0)
                return r;
        if (stat(preload->agent_path, &status) < 0)
                return error_errno(err, "cannot read %s", preload->agent_path);

        preload->agent_inode = status.st_ino;
        preload->heap_every = heap_every;
        return 0;
}

/* The name is abstract, since the daemon may share no folder with the target. It is made here,
 * since the daemon may not share its network namespace either. */
static int open_channel(struct preload *preload)
{
        struct sockaddr_un address = { .sun_family = AF_UNIX };
        char *name = address.sun_path + 1;
        uint64_t number;

        if (getrandom(&number, sizeof(number), 0) < 0)
                return negative_errno();
        int length = snprintf(name, sizeof(preload->channel_name), "hotline-%016" PRIx64, number);

        _cleanup_close_ int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
        if (fd < 0 ||
            bind(fd, (struct sockaddr *)&address,
                 offsetof(struct sockaddr_un, sun_path) + 1 + length) < 0 ||
            listen(fd, SOMAXCONN) < 0)
                return negative_errno();

        text_copy(preload->channel_name, sizeof(preload->channel_name), name);
        preload->channel_fd = take_fd(fd);
        return 0;
}

int preload_prepare_patcher(struct preload *preload, const char *command, struct error *err)
{
        char path[PATH_MAX];

        const struct obstacle *obstacle = find_obstacle(command, path);
        if (obstacle && !obstacle->allows_patches) {
                error_format(err, 0, "%s cannot be patched: %s", text_basename(path),
                             obstacle->reason);
                return error_remedy(
                        err, -ENOTSUP,
                        "Use --count RE with probes, which need no preloading, or build "
                        "it with --coverage or -pg and use `hotline import`.");
        }

        int r = find_library(PATCHER_FILE_NAME, "probes", &preload->patcher_path, err);
        if (r < 0)
                return r;

        r = open_channel(preload);
        return r < 0 ? error_system(err, r, "cannot make a socket for the patcher") : 0;
}

void preload_close_channel(struct preload *preload)
{
        if (preload->channel_name[0])
                closep(&preload->channel_fd);
}

void preload_free(struct preload *preload)
{
        preload_close_channel(preload);
        free(take_pointer(preload->agent_path));
        free(take_pointer(preload->patcher_path));
}

/* Both of the lists that are changed have colons between their items. */
static int prepend_to_variable(const char *name, const char *item)
{
        const char *others = getenv(name) ?: "";
        _cleanup_free_ char *list = text_format("%s%s%s", item, others[0] ? ":" : "", others);

        return list && setenv(name, list, /* overwrite= */ true) == 0 ? 0 : -ENOMEM;
}

/* `variable` tells the library what to do. */
static int add_library(const char *path, const char *variable, const char *value)
{
        if (!path)
                return 0;
        if (access(path, R_OK) < 0)
                return negative_errno();
        if (setenv(variable, value, /* overwrite= */ true) < 0)
                return -ENOMEM;
        return prepend_to_variable("LD_PRELOAD", path);
}

int preload_enter(const struct preload *preload)
{
        char every[24];

        if (!preload->agent_path && !preload->patcher_path)
                return 0;

        int r = add_library(preload->patcher_path, PATCHER_CHANNEL_VARIABLE, preload->channel_name);
        if (r < 0)
                return r;

        /* The agent comes first, so that it passes calls on to an allocator that the user preloads.
         */
        snprintf(every, sizeof(every), "%" PRIu64, preload->heap_every);
        r = add_library(preload->agent_path, AGENT_HEAP_VARIABLE, every);
        if (r < 0)
                return r;

        /* Or a descendant that is built with AddressSanitizer would refuse to start. */
        return prepend_to_variable("ASAN_OPTIONS", "verify_asan_link_order=0");
}
