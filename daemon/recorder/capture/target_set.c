#include "daemon/recorder/capture/target_set.h"

#include "daemon/manager/policy.h"
#include "lib/base/log.h"
#include "lib/base/process_tree.h"
#include "lib/base/spawn.h"

enum {
        MOST_SEARCHES = 4
};

void target_set_free(struct target_set *set)
{
        for (size_t i = set->borrowed_count; i < set->fds.count; i++)
                closep(&set->fds.items[i]);
        vector_free(&set->fds);
        vector_free(&set->pids);
}

/* -ESRCH if the process has gone. */
static int add(struct target_set *set, struct sampler *sampler, int pidfd, uint32_t run_id)
{
        pid_t pid = process_fd_pid(pidfd);
        if (pid < 0)
                return pid;
        if (vector_reserve(&set->pids, 1) < 0 || vector_reserve(&set->fds, 1) < 0)
                return -ENOMEM;

        int r = sampler_mark(sampler, pidfd, run_id);
        if (r < 0)
                return r == -ENOENT ? -ESRCH : r;

        set->pids.items[set->pids.count++] = pid;
        set->fds.items[set->fds.count++] = pidfd;
        return 0;
}

/* Of the many processes that have a name, some may end at any moment. */
static int add_named(struct target_set *set, const struct record_request *request,
                     struct sampler *sampler)
{
        bool is_launch = record_request_mode(request) == RECORD_LAUNCH;

        vector_foreach(pidfd, &request->target_fds) {
                int r = add(set, sampler, *pidfd, /* run_id= */ is_launch ? set->fds.count + 1 : 0);
                if (r < 0 && (r != -ESRCH || is_launch))
                        return r;

                set->borrowed_count = set->fds.count;
        }
        return set->fds.count == 0 && request->target_fds.count > 0 ? -ESRCH : 0;
}

/* -EPERM if the owner could not have named the process. */
static int add_descendant(struct target_set *set, const struct record_request *request,
                          struct sampler *sampler, uint32_t pid)
{
        const struct peer owner = { .uid = request->owner, .gid = request->owner_group };
        struct error ignored = { 0 };

        _cleanup_close_ int pidfd = process_fd_open((pid_t)pid);
        if (pidfd < 0)
                return pidfd == -EINVAL || pidfd == -ENOENT ? -ESRCH : pidfd;

        int r = request->is_privileged ? 0 : policy_check_process(&owner, pidfd, &ignored);
        if (r < 0)
                return r;

        r = add(set, sampler, pidfd, /* run_id= */ 0);
        if (r < 0)
                return r;

        pidfd = -1;
        return 0;
}

static int search_once(struct target_set *set, struct plan *plan,
                       const struct record_request *request, struct sampler *sampler)
{
        _cleanup_vector_ u32_vector found = { 0 };

        int r = process_list_descendants(&set->pids, &found);
        if (r < 0)
                return r;
        if (set->pids.count + found.count > MOST_TARGETS)
                return -E2BIG;

        vector_foreach(pid, &found) {
                r = add_descendant(set, request, sampler, *pid);
                if (r == -EPERM)
                        notes_add(&plan->notes,
                                  "descendants that are not yours, or are not dumpable, are left "
                                  "out; only root may record them");
                else if (r < 0 && r != -ESRCH)
                        return r;
        }
        return 0;
}

/* A descendant can fork after it was listed and before it was marked, so the search is repeated. It
 * may never come up empty where a server forks all the time, but those children have their marks.
 */
static int add_descendants(struct target_set *set, struct plan *plan,
                           const struct record_request *request, struct sampler *sampler)
{
        size_t before = 0;

        for (int i = 0; i < MOST_SEARCHES && set->pids.count > before; i++) {
                before = set->pids.count;

                int r = search_once(set, plan, request, sampler);
                if (r < 0)
                        return r;
        }
        return 0;
}

int target_set_mark(struct target_set *set, struct plan *plan, const struct record_request *request,
                    struct sampler *sampler, struct error *err)
{
        int r = add_named(set, request, sampler);
        if (r == -ESRCH)
                return error_set(err, r, "the target ended before it could be recorded");
        if (r < 0)
                return error_system(err, r, "cannot attach to the target");
        if (!request->includes_children)
                return 0;

        r = add_descendants(set, plan, request, sampler);
        if (r == -E2BIG)
                return refuse_too_many_targets(err);
        if (r < 0)
                return error_system(err, r, "cannot attach to the target's descendants");
        return 0;
}

void target_set_mark_after_exec(const struct target_set *set, struct sampler *sampler, uint32_t pid)
{
        for (size_t i = 0; i < set->fds.count; i++)
                if (set->pids.items[i] == pid)
                        log_ignored(sampler_mark(sampler, set->fds.items[i],
                                                 /* run_id= */ 0),
                                    /* err= */ NULL, "marking process %u after its exec", pid);
}
