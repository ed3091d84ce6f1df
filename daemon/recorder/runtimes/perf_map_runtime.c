#include "daemon/recorder/runtimes/perf_map_runtime.h"

#include "lib/base/clock.h"
#include "lib/base/file.h"

int perf_map_runtime_open(const struct runtime_process *process)
{
        const uint64_t clock_slack_ns = 20 * NS_PER_MS;
        struct stat status;
        char path[32];

        snprintf(path, sizeof(path), "/tmp/perf-%u.map", process->inner_pid);
        _cleanup_close_ int fd = file_view_open(process->view, path);
        if (fd < 0 || fstat(fd, &status) < 0)
                return -ENOENT;

        /* Anyone can write to /tmp, and an earlier process with this PID may have. */
        bool is_own = status.st_uid == process->view->rights.uid || status.st_uid == 0;
        if (!is_own || timespec_ns(status.st_mtim) + clock_slack_ns < process->started_ns)
                return -ENOENT;
        return take_fd(fd);
}

const struct runtime perf_map_runtime = {
        .open_names = perf_map_runtime_open,
        .names_format = FORMAT_PERF_MAP,
};
