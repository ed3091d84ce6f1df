#include "lib/base/descriptor_limit.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/resource.h>

static uint64_t read_limit(void)
{
        struct rlimit limit;

        return getrlimit(RLIMIT_NOFILE, &limit) < 0 ? INT_MAX : MIN(limit.rlim_cur, INT_MAX);
}

int descriptor_limit_check(const char *who, size_t count, struct error *err)
{
        uint64_t limit = read_limit(), unused = 0;

        for (uint64_t fd = 0; fd < limit && unused < count; fd++)
                unused += fcntl((int)fd, F_GETFD) < 0;
        if (unused == count)
                return 0;

        error_format(err, -EMFILE, "%s needs at least %" PRIu64 " file descriptors", who,
                     limit - unused + count);
        return -EMFILE;
}

/* The kernel gives out the lowest number that is free. */
bool descriptor_is_spare(int fd)
{
        return fd >= 0 && (uint64_t)fd + SPARE_DESCRIPTORS >= read_limit();
}
