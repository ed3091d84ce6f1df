#include "daemon/manager/policy.h"

#include <inttypes.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <sys/wait.h>

#include "daemon/recorder/capture/plan.h"
#include "lib/base/spawn.h"

static bool is_root(const struct peer *peer)
{
        return peer->uid == 0;
}

static int check_count(const struct peer *peer, size_t count, uint64_t limit, const char *key,
                       struct error *err)
{
        if (is_root(peer) || count < limit)
                return 0;

        error_format(err, 0, "you have reached the limit on %s at once, which is %" PRIu64, key,
                     limit);
        return settings_refer_to_limit(key, -EDQUOT, err);
}

int policy_check_connections(const struct settings *settings, const struct peer *peer, size_t count,
                             struct error *err)
{
        return check_count(peer, count, settings->limits.connections, "connections", err);
}

int policy_check_recordings(const struct settings *settings, const struct peer *peer, size_t count,
                            struct error *err)
{
        return check_count(peer, count, settings->limits.recordings, "recordings", err);
}

int policy_check_machine(const struct settings *settings, const struct peer *peer,
                         struct error *err)
{
        if (is_root(peer) ||
            (settings->group_id != NO_GROUP && peer_is_in_group(peer, settings->group_id)))
                return 0;

        if (settings->group_id == NO_GROUP) {
                error_format(err, 0, "only root may record the whole machine or a cgroup");
                return error_remedy(err, -EPERM,
                                    "Run it with sudo, or give your processes with -p.");
        }
        error_format(err, 0, "only root and the group %s may record the whole machine or a cgroup",
                     settings->group);
        return error_remedy(err, -EPERM,
                            "Run it with sudo, or join the group (`sudo usermod -aG %.64s $USER`) "
                            "and log in again.",
                            settings->group);
}

static int check_cgroup(const struct record_request *request, struct error *err)
{
        struct statfs file_system;
        struct stat status;
        if (request->target_fds.count == 0)
                return 0; /* a series that is resumed */

        int fd = request->target_fds.items[0];
        if (request->target_fds.count == 1 && fstatfs(fd, &file_system) == 0 &&
            file_system.f_type == CGROUP2_SUPER_MAGIC && fstat(fd, &status) == 0 &&
            S_ISDIR(status.st_mode))
                return 0;
        return error_set(err, -EBADF, "the target is not a cgroup");
}

static bool is_process_fd(int fd)
{
        siginfo_t info;
        return waitid(P_PIDFD, fd, &info, WEXITED | WNOHANG | WNOWAIT) == 0 || errno == ECHILD;
}

int policy_check_process(const struct peer *peer, int fd, struct error *err)
{
        if (!is_process_fd(fd))
                return error_set(err, -EBADF, "the target is not a process");
        if (is_root(peer))
                return 0;

        /* The pidfd is asked again afterwards, to be sure that the PID was not given to another
         * process during the check. */
        pid_t pid = process_fd_pid(fd);
        int r = pid < 0 ? pid : peer_may_inspect(peer, pid);
        if (process_fd_pid(fd) == -ESRCH)
                return error_set(err, -ESRCH, "the target has exited, or hotlined cannot see it");
        if (r == -ESRCH)
                return error_set(err, r, "process %d has exited", pid);
        if (r == -EACCES) {
                error_format(err, 0,
                             "you may not record process %d: it is not yours, or is not dumpable",
                             pid);
                return error_remedy(err, -EPERM,
                                    "Run it with sudo; the session will still be yours.");
        }
        if (r < 0)
                return error_system(err, r, "cannot check the right to the target");
        return 0;
}

/* Of the many processes that have a name, some may end at any moment. They are dropped. */
static int check_processes(const struct peer *peer, struct record_request *request,
                           struct error *err)
{
        fd_vector *fds = &request->target_fds;
        bool may_drop = record_request_mode(request) == RECORD_ATTACH;
        size_t kept = 0;

        if (fds->count > MOST_TARGETS)
                return refuse_too_many_targets(err);

        vector_foreach(fd, fds) {
                int r = policy_check_process(peer, *fd, err);
                if (r == -ESRCH && may_drop && (kept > 0 || fd != vector_last(fds))) {
                        *err = (struct error){ 0 };
                        continue;
                }
                if (r < 0)
                        return r;

                fds->items[kept++] = *fd;
        }
        fds->count = kept;
        return 0;
}

static int check_targets(const struct settings *settings, const struct peer *peer,
                         struct record_request *request, struct error *err)
{
        enum record_mode mode = record_request_mode(request);

        if (mode == RECORD_SYSTEM)
                return policy_check_machine(settings, peer, err);
        if (mode == RECORD_CGROUP) {
                int r = policy_check_machine(settings, peer, err);
                if (r < 0)
                        return r;

                return check_cgroup(request, err);
        }
        return check_processes(peer, request, err);
}

/* Refuses a frequency above the limit if it was asked for, and lowers it if it is the default. */
static int limit_frequency(uint64_t limit, struct record_request *request, struct error *err)
{
        if (request->frequency == 0 && plan_default_frequency(1) > limit)
                request->frequency =
                        MIN(plan_default_frequency(sysconf(_SC_NPROCESSORS_ONLN)), limit);
        if (request->frequency <= limit)
                return 0;

        error_format(err, 0, "%u Hz is above the limit on frequency, which is %" PRIu64 " Hz",
                     request->frequency, limit);
        return settings_refer_to_limit("frequency", -EDQUOT, err);
}

/* Refuses a series' size above the limit. The default size is lowered to half of the limit. */
static int limit_series(uint64_t limit, struct record_request *request, struct error *err)
{
        if (request->keep_s && !request->keep_bytes)
                request->keep_bytes =
                        MAX(MIN(SERIES_DEFAULT_BYTES, limit / 2), SERIES_SMALLEST_BYTES);
        if (request->keep_bytes <= limit)
                return 0;

        error_format(err, 0, "--keep-size is above the limit on disk, which is %s",
                     quantity_format_size(limit).text);
        return settings_refer_to_limit("disk", -EDQUOT, err);
}

int policy_check_start(const struct settings *settings, const struct peer *peer,
                       struct record_request *request, struct error *err)
{
        int r = check_targets(settings, peer, request, err);
        if (r < 0)
                return r;

        request->requester = peer->uid;
        request->series_id = 0;
        request->is_configured = false;
        request->cgroup_path = NULL;
        vector_free(&request->owner_groups);
        if (request->keep_s && !request->frequency)
                request->frequency = MIN(SERIES_DEFAULT_FREQUENCY,
                                         is_root(peer) ? UNLIMITED : settings->limits.frequency);

        /* Root may name any owner, as a client under sudo does. */
        request->is_privileged = is_root(peer);
        if (is_root(peer)) {
                request->most_probes = UINT32_MAX;
                request->most_bytes = 0;
                return limit_series(UNLIMITED, request, err);
        }

        uint64_t disk_bytes = settings->limits.disk_bytes;
        request->owner = peer->uid;
        request->owner_group = peer->gid;
        request->most_probes = MIN(settings->limits.probes, UINT32_MAX);
        request->most_bytes = disk_bytes == UNLIMITED ? 0 : disk_bytes;

        if (vector_append(&request->owner_groups, peer->groups.items, peer->groups.count) < 0)
                return error_no_memory(err);

        r = limit_frequency(settings->limits.frequency, request, err);
        if (r < 0)
                return r;

        return limit_series(disk_bytes, request, err);
}

bool policy_may_control(const struct peer *peer, uid_t owner)
{
        return is_root(peer) || peer->uid == owner;
}
