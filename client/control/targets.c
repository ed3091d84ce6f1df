#include "client/control/targets.h"

#include <fts.h>
#include <linux/magic.h>
#include <poll.h>
#include <sys/vfs.h>

#include "client/control/name_search.h"
#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/base/parse.h"
#include "lib/base/process_tree.h"
#include "lib/base/spawn.h"
#include "lib/base/text.h"
#include "lib/control/request.h"

enum {
        MOST_DESCRIBED = 3
};

void targets_free(struct targets *targets)
{
        fd_vector_close(&targets->fds);
        vector_free(&targets->pids);
        arena_free(&targets->arena);
}

/* The process that a thread belongs to, or 0 if there is no such thread. */
static unsigned long find_thread_group(uint32_t tid)
{
        _cleanup_free_ char *status = NULL;
        if (file_read(&status, /* size= */ NULL, "/proc/%u/status", tid) < 0)
                return 0;

        const char *line = strstr(status, "\nTgid:");
        return line ? strtoul(line + strlen("\nTgid:"), /* end= */ NULL, 10) : 0;
}

static int explain_missing(uint32_t pid, struct error *err)
{
        unsigned long leader = find_thread_group(pid);

        if (leader && leader != pid) {
                error_format(err, 0, "%u is a thread of process %lu", pid, leader);
                return error_remedy(err, -ESRCH, "Record with -p %lu, and read with --thread %u.",
                                    leader, pid);
        }
        error_format(err, 0, leader ? "process %u has exited" : "there is no process %u", pid);
        return error_remedy(err, -ESRCH, "`ps ax` lists the processes; -p also takes a name.");
}

static bool has_exited(int pidfd)
{
        return poll(&(struct pollfd){ .fd = pidfd, .events = POLLIN }, 1, /* timeout= */ 0) > 0;
}

/* The description with one more process in it, or NULL if memory ran out. */
static const char *extend_description(struct targets *targets, uint32_t pid, const char *name)
{
        const char *others = targets->first_described;

        if (targets->pids.count >= MOST_DESCRIBED)
                return arena_printf(&targets->arena, "%s and %zu more", others,
                                    targets->pids.count + 1 - MOST_DESCRIBED);

        _cleanup_free_ char *own_name = name ? NULL : read_whole_name(pid);
        if (!name)
                name = own_name ?: "?";
        targets->first_described = arena_printf(&targets->arena, "%s%s%s (%u)", others ?: "",
                                                others ? ", " : "", name, pid);
        return targets->first_described;
}

int targets_add_pid(struct targets *targets, uint32_t pid, const char *name, struct error *err)
{
        if (u32_vector_has(&targets->pids, pid))
                return 0;
        if (targets->pids.count == MOST_TARGETS)
                return refuse_too_many_targets(err);

        _cleanup_close_ int fd = process_fd_open((pid_t)pid);
        if (fd == -ESRCH || fd == -EINVAL || fd == -ENOENT || (fd >= 0 && has_exited(fd)))
                return explain_missing(pid, err);
        if (fd == -EMFILE) {
                error_format(err, 0, "there is no descriptor left for process %u, after %zu others",
                             pid, targets->pids.count);
                return error_remedy(err, fd,
                                    "Raise `ulimit -Hn`, or name their parent with --children.");
        }
        if (fd < 0)
                return error_system(err, fd, "cannot open process %u", pid);

        targets->description = extend_description(targets, pid, name);
        if (!targets->description || vector_push(&targets->pids, pid) < 0 ||
            vector_push(&targets->fds, fd) < 0)
                return error_no_memory(err);
        fd = -1;
        return 0;
}

static int add_named(struct targets *targets, const char *name, struct error *err)
{
        _cleanup_vector_ u32_vector pids = { 0 };
        bool has_found = false;

        int r = search_processes(name, &pids);
        if (r < 0)
                return error_system(err, r, "cannot list /proc");

        vector_foreach(pid, &pids) {
                r = targets_add_pid(targets, *pid, /* name= */ NULL, err);
                if (r < 0 && r != -ESRCH)
                        return r;
                has_found |= r == 0;
        }
        if (has_found)
                return 0;

        error_format(err, 0, "no process is named '%s'", name);
        return error_remedy(err, -ESRCH,
                            "`ps ax` lists the processes; "
                            "to start a program, use `hotline record -- COMMAND`.");
}

int targets_add_processes(struct targets *targets, const char *list, struct error *err)
{
        _cleanup_free_ char *copy = strdup(list);
        if (!copy)
                return error_no_memory(err);

        /* Each process takes a descriptor. No command is launched that could inherit this. */
        raise_descriptor_limit();

        /* pidof and pgrep separate their PIDs with spaces and newlines. A name may hold spaces. */
        const char *separators = list[strspn(list, "0123456789, \n")] ? "," : ", \n";
        for (char *rest = copy, *item; (item = strsep(&rest, separators));) {
                uint64_t pid;
                item += strspn(item, " ");
                if (!item[0])
                        continue;

                int r = parse_unsigned(item, INT32_MAX, &pid) == 0
                                ? targets_add_pid(targets, pid, /* name= */ NULL, err)
                                : add_named(targets, item, err);
                if (r < 0)
                        return r;
        }
        if (targets->fds.count == 0)
                return error_set(err, -EINVAL, "-p needs a PID or the name of a process");
        return 0;
}

int targets_note_descendants(struct targets *targets, struct error *err)
{
        _cleanup_vector_ u32_vector pids = { 0 };

        int r = process_list_descendants(&targets->pids, &pids);
        if (r < 0)
                return error_system(err, r, "cannot list /proc");
        if (pids.count == 0)
                return 0;

        targets->left_out_children = pids.count;

        bool is_one = pids.count == 1;
        targets->note =
                arena_printf(&targets->arena,
                             "%zu %s already running, and %s left out; --children records %s too",
                             pids.count, is_one ? "child process was" : "child processes were",
                             is_one ? "is" : "are", is_one ? "it" : "them");
        return targets->note ? 0 : error_no_memory(err);
}

static int find_cgroup_root(struct targets *targets, char **out, struct error *err)
{
        _cleanup_free_ char *mount = file_find_mount("cgroup2");

        *out = mount ? arena_strdup(&targets->arena, mount) : NULL;
        if (*out)
                return 0;

        error_format(err, 0, "no cgroup2 file system is mounted");
        return error_remedy(err, -ENOENT, "Give the processes with -p.");
}

/* Returns -ENOENT unless the path is a folder on the cgroup2 file system. */
static int add_cgroup_folder(struct targets *targets, const char *path, const char *description)
{
        _cleanup_close_ int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        struct statfs file_system;

        if (fd < 0 || fstatfs(fd, &file_system) < 0 || file_system.f_type != CGROUP2_SUPER_MAGIC)
                return -ENOENT;
        if (vector_push(&targets->fds, fd) < 0)
                return -ENOMEM;

        fd = -1;
        targets->description = description;
        return 0;
}

static int explain_missing_cgroup(const char *path, const char *root, struct error *err)
{
        error_format(err, 0, "there is no cgroup '%s' under %s", path, root);
        return error_remedy(err, -ENOENT,
                            "The line 0:: in /proc/PID/cgroup has the cgroup of a process.");
}

int targets_add_cgroup(struct targets *targets, const char *path, struct error *err)
{
        char *root;

        const char *description = arena_printf(&targets->arena, "cgroup %s", path);
        if (!description)
                return error_no_memory(err);

        int r = add_cgroup_folder(targets, path, description);
        if (r != -ENOENT)
                return r;

        r = find_cgroup_root(targets, &root, err);
        if (r < 0)
                return r;

        if (!path[0])
                return explain_missing_cgroup(path, root, err);

        _cleanup_free_ char *below_root =
                text_format("%s/%s", root, text_after(path, "0::") ?: path);
        if (!below_root)
                return error_no_memory(err);

        r = add_cgroup_folder(targets, below_root, description);
        return r == -ENOENT ? explain_missing_cgroup(path, root, err) : r;
}

/* systemd names a unit's cgroup after it. Of several, the system's own is nearest to the root.
 * Returns NULL if there is none. `*count` grows by the number of units with the name. */
static const char *find_unit_cgroup(struct arena *arena, char *root, const char *unit,
                                    size_t *count)
{
        char *roots[] = { root, NULL };
        const char *found = NULL;
        int found_level = INT_MAX;

        FTS *tree = fts_open(roots, FTS_PHYSICAL | FTS_NOCHDIR | FTS_NOSTAT, /* compare= */ NULL);
        if (!tree) {
                log_ignored(negative_errno(), NULL, "searching %s", root);
                return NULL;
        }

        for (FTSENT *entry; (entry = fts_read(tree));) {
                if (entry->fts_info != FTS_D || entry->fts_level == 0)
                        continue;

                const char *suffix = text_after(entry->fts_name, unit);
                if (!suffix || (suffix[0] && !text_equal(suffix, ".service")))
                        continue;

                ++*count;
                fts_set(tree, entry, FTS_SKIP);
                if (entry->fts_level < found_level) {
                        found = arena_strdup(arena, entry->fts_path);
                        found_level = entry->fts_level;
                }
        }
        fts_close(tree);
        return found;
}

int targets_add_unit(struct targets *targets, const char *unit, struct error *err)
{
        char *root;

        int r = find_cgroup_root(targets, &root, err);
        if (r < 0)
                return r;

        size_t count = 0;
        const char *path = find_unit_cgroup(&targets->arena, root, unit, &count);
        if (path && count > 1) {
                targets->note = arena_printf(&targets->arena,
                                             "of %zu units with this name, only %s is recorded; "
                                             "--cgroup takes the path of another",
                                             count, path);
                if (!targets->note)
                        return error_no_memory(err);
        }

        r = path ? add_cgroup_folder(targets, path, text_basename(path)) : -ENOENT;
        if (r != -ENOENT)
                return r;

        error_format(err, 0, "no unit '%s' is running", unit);
        return error_remedy(err, r, "`systemctl list-units --state=running` shows those that are.");
}
