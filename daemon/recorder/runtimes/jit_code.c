#include "daemon/recorder/runtimes/jit_code.h"

#include "lib/base/clock.h"
#include "lib/base/file.h"

struct jit_code *jit_code_new(const struct process *process, uint32_t tid,
                              struct file_access *access)
{
        struct jit_code *jit = calloc(1, sizeof(*jit));
        if (!jit || !(jit->binary = binary_new("jit", "[jit]", NULL))) {
                free(jit);
                return NULL;
        }
        jit->binary->named.subject.format = FORMAT_PERF_MAP;

        jit->view = shared_view_hold(process->view);
        shared_view_update(&jit->view, tid, access);

        struct task_status status;
        if (procfs_read_status(process->pid, &status) == 0 &&
            procfs_read_start_time(process->pid, &jit->started_ns) == 0) {
                jit->inner_pid = status.inner_pid;
        } else if (process->start_ns) {
                /* It has gone. A map under the PID that we know is its own if it is new enough. */
                jit->inner_pid = process->pid;
                jit->started_ns = wall_time_ns(process->start_ns);
        }
        return jit;
}

void jit_code_free(struct jit_code *jit)
{
        if (!jit)
                return;

        binary_free(jit->binary);
        shared_view_release(jit->view);
        free(jit);
}

static int open_map(const struct jit_code *jit)
{
        const uint64_t clock_slack_ns = 20 * NS_PER_MS;
        if (!jit->view || !jit->inner_pid)
                return -ENOENT;

        char path[32];
        snprintf(path, sizeof(path), "/tmp/perf-%u.map", jit->inner_pid);
        _cleanup_close_ int fd = file_view_open(&jit->view->view, path);
        struct stat status;
        if (fd < 0 || fstat(fd, &status) < 0)
                return -ENOENT;

        /* Anyone can write to /tmp, and an earlier process with this PID may have. */
        bool is_own = status.st_uid == jit->view->view.rights.uid || status.st_uid == 0;
        if (!is_own || timespec_ns(status.st_mtim) + clock_slack_ns < jit->started_ns)
                return -ENOENT;
        return take_fd(fd);
}

bool jit_code_open_map(struct jit_code *jit)
{
        const struct worker_subject *subject = &jit->binary->named.subject;
        _cleanup_close_ int fd = open_map(jit);

        /* A request that is under way refers to the old map by its descriptor. */
        if (fd >= 0 && subject->fd >= 0)
                dup3(fd, subject->fd, O_CLOEXEC);
        else if (fd >= 0)
                binary_attach(jit->binary, take_fd(fd), NULL);
        return subject->fd >= 0;
}
