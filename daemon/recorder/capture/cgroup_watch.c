#include "daemon/recorder/capture/cgroup_watch.h"

#include <fts.h>
#include <sys/inotify.h>

#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/base/numbers.h"
#include "lib/base/text.h"
#include "lib/store/rows.h"

/* A unit that keeps crashing must not bury the other notes. */
enum {
        MOST_NOTED_REMOVALS = 3
};

struct cgroup_watch {
        struct notes *notes;
        const char *name;
        const char *path; /* NULL if the cgroup is not in our own tree */
        int folder_fd;
        int inotify_fd;

        uint64_t earlier_usage_ns; /* of the cgroups that have been removed */
        uint64_t first_usage_ns;   /* of the present one, when it was found */
        uint64_t last_usage_ns;    /* and at the last update */
        uint64_t last_sampled_ns;

        uint64_t missing_since_ns;
        uint64_t last_removal_ns;
        unsigned recent_removals;
};

static uint64_t read_usage_ns(int folder_fd)
{
        _cleanup_free_ char *text = NULL;
        if (folder_fd < 0)
                return NOT_MEASURED;

        int r = file_read(&text, /* size= */ NULL, "/proc/self/fd/%d/cpu.stat", folder_fd);
        if (r < 0) {
                log_ignored(r, /* err= */ NULL, "reading the cgroup's cpu.stat");
                return NOT_MEASURED;
        }

        const char *usage = text_after(text, "usage_usec ");
        return usage ? strtoull(usage, NULL, 10) * NS_PER_US : NOT_MEASURED;
}

/* Watches each folder above the cgroup, since a slice can go with its last unit. Outer ones come
 * first, so that a folder which is made meanwhile is either watched or reported. */
static void watch_ancestors(const struct cgroup_watch *watch)
{
        char events[4096], folder[PATH_MAX];
        if (watch->inotify_fd < 0)
                return;

        while (read(watch->inotify_fd, events, sizeof(events)) > 0)
                continue;

        text_copy(folder, sizeof(folder), watch->path);
        for (char *slash = folder; (slash = strchr(slash + 1, '/')); *slash = '/') {
                *slash = '\0';
                if (inotify_add_watch(watch->inotify_fd, folder, IN_CREATE | IN_DELETE) < 0) {
                        log_ignored(negative_errno(), /* err= */ NULL, "watching %s", folder);
                        return;
                }
        }
}

static bool open_by_path(struct cgroup_watch *watch)
{
        if (watch->path)
                watch->folder_fd = open(watch->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        return watch->folder_fd >= 0;
}

int cgroup_watch_new(const struct record_request *request, struct notes *notes,
                     struct cgroup_watch **out, struct error *err)
{
        _cleanup_(cgroup_watch_freep) struct cgroup_watch *watch = malloc(sizeof(*watch));
        if (!watch)
                return error_no_memory(err);
        *watch = (struct cgroup_watch){ .notes = notes,
                                        .name = request->target,
                                        .path = request->cgroup_path,
                                        .folder_fd = -1,
                                        .inotify_fd = -1,
                                        .missing_since_ns = now_ns() };

        if (watch->path) {
                watch->inotify_fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
                if (watch->inotify_fd < 0)
                        log_ignored(negative_errno(), /* err= */ NULL, "watching for a restart");
                watch_ancestors(watch);
        }

        if (request->target_fds.count > 0) {
                watch->folder_fd = fcntl(request->target_fds.items[0], F_DUPFD_CLOEXEC, 0);
                if (watch->folder_fd < 0)
                        return error_errno(err, "cannot open the cgroup");
        } else {
                open_by_path(watch);
        }

        watch->first_usage_ns = watch->last_usage_ns =
                watch->folder_fd < 0 ? 0 : read_usage_ns(watch->folder_fd);
        *out = take_pointer(watch);
        return 0;
}

void cgroup_watch_free(struct cgroup_watch *watch)
{
        if (!watch)
                return;

        closep(&watch->folder_fd);
        closep(&watch->inotify_fd);
        free(watch);
}

int cgroup_watch_folder_fd(const struct cgroup_watch *watch)
{
        return watch->folder_fd;
}

int cgroup_watch_poll_fd(const struct cgroup_watch *watch)
{
        return watch->inotify_fd;
}

static void note_removal(struct cgroup_watch *watch)
{
        const uint64_t quiet_ns = 600 * NS_PER_S;

        if (now_ns() - watch->last_removal_ns > quiet_ns)
                watch->recent_removals = 0;
        watch->last_removal_ns = now_ns();

        if (++watch->recent_removals > MOST_NOTED_REMOVALS)
                notes_add(watch->notes, "%s goes on restarting, and is followed each time",
                          watch->name);
        else
                notes_add(watch->notes, "%s was removed at %s, as when a unit stops or restarts%s",
                          watch->name, format_date(clock_ns(CLOCK_REALTIME)).text,
                          watch->path ? ""
                                      : "; it cannot be followed, since it is not in the cgroup "
                                        "tree that hotlined sees");
}

static void note_return(const struct cgroup_watch *watch)
{
        if (watch->recent_removals > MOST_NOTED_REMOVALS)
                return;

        notes_add(
                watch->notes,
                "%s was made again, and is followed after a gap of %s, in which it used %s of CPU "
                "time",
                watch->name, format_duration(now_ns() - watch->missing_since_ns).text,
                format_duration(watch->first_usage_ns).text);
}

/* The folder of a cgroup that was removed stays open, and has no files. */
static bool is_removed(int folder_fd)
{
        _cleanup_close_ int fd = openat(folder_fd, "cgroup.procs", O_RDONLY | O_CLOEXEC);

        return fd < 0 && (errno == ENOENT || errno == ENODEV);
}

static void update_present(struct cgroup_watch *watch, uint64_t sampled_ns)
{
        uint64_t usage_ns = read_usage_ns(watch->folder_fd);
        if (usage_ns != NOT_MEASURED) {
                watch->last_usage_ns = usage_ns;
                watch->last_sampled_ns = sampled_ns;
                return;
        }
        if (!is_removed(watch->folder_fd))
                return;

        if (watch->first_usage_ns != NOT_MEASURED) {
                watch->earlier_usage_ns += watch->last_usage_ns - watch->first_usage_ns +
                                           (sampled_ns - watch->last_sampled_ns);
                watch->first_usage_ns = watch->last_usage_ns;
        }
        closep(&watch->folder_fd);
        watch->missing_since_ns = now_ns();
        note_removal(watch);
}

bool cgroup_watch_update(struct cgroup_watch *watch, uint64_t sampled_ns)
{
        watch_ancestors(watch);
        if (watch->folder_fd >= 0)
                update_present(watch, sampled_ns);
        if (watch->folder_fd >= 0 || !open_by_path(watch))
                return false;

        uint64_t usage_ns = read_usage_ns(watch->folder_fd);
        if (usage_ns == NOT_MEASURED) {
                closep(&watch->folder_fd);
                return false;
        }

        watch->first_usage_ns = watch->last_usage_ns = usage_ns;
        watch->last_sampled_ns = sampled_ns;
        note_return(watch);
        return true;
}

uint64_t cgroup_watch_usage_ns(const struct cgroup_watch *watch)
{
        if (watch->first_usage_ns == NOT_MEASURED)
                return NOT_MEASURED;

        uint64_t usage_ns = read_usage_ns(watch->folder_fd);
        if (usage_ns == NOT_MEASURED)
                usage_ns = watch->last_usage_ns;
        return watch->earlier_usage_ns + (usage_ns - watch->first_usage_ns);
}

DEFINE_CLEANUP(FTS *, fts_close)

/* A cgroup that is removed meanwhile has no processes. */
static int add_processes(const char *folder, u32_vector *pids)
{
        _cleanup_free_ char *list = NULL;

        int r = file_read(&list, /* size= */ NULL, "%s/cgroup.procs", folder);
        if (r < 0)
                return r == -ENOMEM ? r : 0;

        for (char *line = list; *line; line += strspn(line, "\n"))
                if (vector_push(pids, strtoul(line, &line, 10)) < 0)
                        return -ENOMEM;
        return 0;
}

int cgroup_watch_list_processes(const struct cgroup_watch *watch, u32_vector *pids)
{
        char top[32];
        if (watch->folder_fd < 0)
                return 0;

        snprintf(top, sizeof(top), "/proc/self/fd/%d/", watch->folder_fd);
        _cleanup_(fts_closep) FTS *tree =
                fts_open((char *[]){ top, NULL }, FTS_PHYSICAL | FTS_NOCHDIR | FTS_NOSTAT,
                         /* compare= */ NULL);
        if (!tree)
                return -ENOMEM;

        for (const FTSENT *entry; (entry = fts_read(tree));) {
                int r = entry->fts_info == FTS_D ? add_processes(entry->fts_path, pids) : 0;
                if (r < 0)
                        return r;
        }
        return 0;
}
