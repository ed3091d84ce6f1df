#include "daemon/recorder/track/tracker.h"

#include <assert.h>

#include "daemon/recorder/track/copied_code.h"
#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/base/text.h"

/* A child that calls exec this soon did nothing else worth a row of its own. */
#define LONGEST_FORK_TO_EXEC_NS (100 * NS_PER_MS)

enum {
        MOST_IDLE_BINARIES = 256
};

void tracker_free(struct tracker *tracker)
{
        vector_foreach(process, &tracker->all)
                process_free(*process);
        vector_free(&tracker->all);
        hashmap_free(&tracker->by_pid);
        binaries_free(&tracker->binaries);
}

static struct process *newest(const struct tracker *tracker, uint32_t pid)
{
        struct process *process = hashmap_get_pointer(&tracker->by_pid, pid);
        return process && !process->has_lost_pid ? process : NULL;
}

/* Adds a process, and ends the one that had its PID. Returns NULL if memory ran out. */
static struct process *begin(struct tracker *tracker, uint32_t pid, uint32_t parent_pid,
                             const char *name, uint64_t start_ns)
{
        struct process *previous = hashmap_get_pointer(&tracker->by_pid, pid);
        struct process *process = process_new(pid, parent_pid, name, start_ns);
        if (!process || vector_reserve(&tracker->all, 1) < 0 ||
            hashmap_put_pointer(&tracker->by_pid, pid, process) < 0) {
                process_free(process);
                return NULL;
        }

        if (previous && previous->end_ns == STILL_RUNNING) {
                previous->end_ns = start_ns;
                previous->row.is_stored = false;
        }
        process->previous = previous;
        return tracker->all.items[tracker->all.count++] = process;
}

/* `original` is for anonymous memory that was found in the middle of a file's mappings. */
static int apply_map(struct tracker *tracker, struct process *process, const struct change *map,
                     uint64_t from_ns, struct original_code original)
{
        struct mapping mapping = { .start = map->range.start,
                                   .end = map->range.end,
                                   .from_ns = from_ns,
                                   .creator_pid = process->pid };

        int r = binaries_find(&tracker->binaries, map, &process->view, &mapping.binary);
        if (r < 0)
                return r;
        mapping.file_offset = mapping.binary ? map->range.file_offset : mapping.start;

        if (!mapping.binary) {
                mapping.original = original;
                if (!original.binary)
                        copied_code_find_original(&mapping, &process->space);
                copied_code_prove(&mapping, map->tid);
                copied_code_mark_binary(&mapping);
        }

        runtime_notice_binary(&process->runtime, map->text, map->tid);

        r = address_space_apply(&process->space, mapping);
        if (r <= 0)
                return r;

        if (mapping.binary)
                process->replaced_ns = from_ns;
        if (tracker->code_replaced)
                tracker->code_replaced(tracker->context, process);
        return 0;
}

static void rename_thread(struct process *process, struct thread *thread, const char *name)
{
        if (text_equal(thread->name, name))
                return;

        text_copy(thread->name, sizeof(thread->name), name);
        thread->row.is_stored &= thread->row.is_settled;
        if (thread->tid != process->pid)
                return;

        /* An exec of /proc/self/exe leaves a name that says nothing. */
        if (text_equal(process->name, "exe"))
                text_copy(process->name, sizeof(process->name), name);
        process->row.is_stored = false;
}

struct scan {
        struct tracker *tracker;
        struct process *process;
        uint32_t tid; /* the thread whose mappings are read, or 0 while none has shown any */
        uint64_t time_ns;
};

static struct change change_of(const struct scan *scan, const struct listed_mapping *mapping)
{
        return (struct change){ .type = CHANGE_MAP,
                                .time_ns = scan->time_ns,
                                .pid = scan->process->pid,
                                .tid = scan->tid,
                                .range = mapping->range,
                                .text = mapping->path };
}

static int scan_mapping(void *context, const struct listed_mapping *mapping,
                        const struct listed_mapping *surrounding)
{
        const struct scan *scan = context;
        struct original_code original = { 0 };

        if (surrounding) {
                struct change file = change_of(scan, surrounding);
                int r = binaries_find(&scan->tracker->binaries, &file, &scan->process->view,
                                      &original.binary);
                if (r < 0)
                        return r;
                original.bias = file.range.start - file.range.file_offset;
        }

        /* A mapping that replaces no known one is taken to have been there from the start. */
        struct change map = change_of(scan, mapping);
        bool replaces = address_space_find(&scan->process->space, map.range.start, scan->time_ns);
        return apply_map(scan->tracker, scan->process, &map, replaces ? scan->time_ns : 0,
                         original);
}

/* Reads the process's mappings through one of its threads, and sets `scan->tid` if it has any. */
static int scan_mappings(struct scan *scan, uint32_t tid)
{
        struct process *process = scan->process;

        if (shared_view_update(&process->view, tid, &scan->tracker->binaries.access) < 0)
                return 0;

        scan->tid = tid;
        int r = procfs_read_mappings(tid, scan_mapping, scan);
        if (r == -ENOMEM)
                return r;

        log_ignored(r, /* err= */ NULL, "reading the mappings of thread %u", tid);
        if (r < 0 || process->space.current.count == 0)
                scan->tid = 0;
        return 0;
}

/* Reads threads and mappings from /proc. A process that has gone is left as it is. */
static int scan_process(struct tracker *tracker, struct process *process)
{
        _cleanup_vector_ u32_vector tids = { 0 };
        struct scan scan = { .tracker = tracker, .process = process, .time_ns = now_ns() };
        char folder[32];

        snprintf(folder, sizeof(folder), "/proc/%u/task", process->pid);
        int r = file_list_numbers(folder, /* suffix= */ "", &tids);
        if (r == -ENOMEM)
                return r;
        log_ignored(r, /* err= */ NULL, "listing %s", folder);

        vector_foreach(tid, &tids) {
                struct task_status status;
                if (procfs_read_status(*tid, &status) < 0 || status.is_zombie)
                        continue;

                struct thread *thread = process_add_thread(process, *tid, status.name);
                if (!thread)
                        return -ENOMEM;
                /* After a gap, a thread that is known may have another name. */
                rename_thread(process, thread, status.name);

                /* Once the main thread has exited, /proc/PID shows no mappings, so each thread is
                 * tried until one does. */
                if (scan.tid)
                        continue;

                r = scan_mappings(&scan, *tid);
                if (r < 0)
                        return r;
        }

        _cleanup_free_ char *arguments = NULL;
        size_t size;
        if (!tracker->follows_everyone && !process->arguments &&
            file_read(&arguments, &size, "/proc/%u/cmdline", scan.tid) == 0 &&
            process_set_arguments(process, arguments, size) < 0)
                return -ENOMEM;

        if (process->running_threads == 0 && process->end_ns == STILL_RUNNING)
                process->end_ns = scan.time_ns;
        return 0;
}

int tracker_add(struct tracker *tracker, uint32_t pid, struct process **out)
{
        struct task_status status = { .name = "[unknown]" };
        log_ignored(procfs_read_status(pid, &status), /* err= */ NULL,
                    "reading the status of process %u", pid);

        struct process *process =
                begin(tracker, pid, status.parent_pid, status.name, /* start_ns= */ 0);
        if (!process)
                return -ENOMEM;

        /* Most processes have the view that the one before had, and can share its descriptor. */
        if (tracker->all.count > 1)
                process->view = shared_view_hold(tracker->all.items[tracker->all.count - 2]->view);
        if (shared_view_update(&process->view, pid, &tracker->binaries.access) < 0)
                shared_view_release(take_pointer(process->view));

        *out = process;
        return scan_process(tracker, process);
}

/* A fork by a process that we do not follow. */
static int apply_foreign_fork(struct tracker *tracker, const struct change *fork)
{
        if (fork->pid == fork->parent_pid)
                return 0;

        struct process *process = newest(tracker, fork->pid);
        if (process && process->end_ns != STILL_RUNNING)
                process->has_lost_pid = true;

        if (!tracker->follows_everyone)
                return 0;
        return tracker_add(tracker, fork->pid, &process);
}

/* Returns NULL if memory ran out. */
static struct process *begin_child(struct tracker *tracker, const struct process *parent,
                                   const struct change *fork, const char *thread_name)
{
        struct process *child =
                begin(tracker, fork->pid, parent->pid, process_current_name(parent), fork->time_ns);
        if (!child || address_space_copy(&child->space, &parent->space) < 0 ||
            process_inherit_arguments(child, parent) < 0)
                return NULL;

        child->is_plain_fork = true;
        text_copy(child->forked_as, sizeof(child->forked_as), thread_name);
        child->runtime = parent->runtime;
        child->view = shared_view_hold(parent->view);
        return child;
}

/* The kernel reports a new thread as a fork whose PID is its parent's. */
static int apply_fork(struct tracker *tracker, const struct change *fork)
{
        struct process *parent = newest(tracker, fork->parent_pid);
        if (!parent)
                return apply_foreign_fork(tracker, fork);

        const struct thread *creator = process_find_thread(parent, fork->parent_tid);
        const char *name = creator ? creator->name : parent->name;
        struct process *process =
                fork->pid == fork->parent_pid ? parent : begin_child(tracker, parent, fork, name);
        if (!process || !process_add_thread(process, fork->tid, name))
                return -ENOMEM;
        return 0;
}

static bool existed_only_to_exec(const struct process *process, uint64_t exec_ns)
{
        if (process->is_held)
                return true;
        return process->is_plain_fork && process->threads.count == 1 &&
               exec_ns - process->start_ns < LONGEST_FORK_TO_EXEC_NS;
}

static int apply_exec(struct tracker *tracker, struct process *before, const struct change *exec)
{
        struct process *process =
                begin(tracker, exec->pid, before->parent_pid, exec->text, exec->time_ns);
        if (!process)
                return -ENOMEM;

        struct thread *thread = process_add_thread(process, exec->tid, exec->text);
        if (!thread)
                return -ENOMEM;

        /* A process enters a container between fork and exec, so its view is read again. A short
         * one has often gone by now, and keeps the view that it had. */
        process->view = shared_view_hold(before->view);
        shared_view_update(&process->view, exec->pid, &tracker->binaries.access);

        if (existed_only_to_exec(before, exec->time_ns)) {
                const struct thread *same = process_find_thread(before, exec->tid);
                before->heir = process;
                process->row.id = before->row.id;
                thread->row.id = same ? same->row.id : 0;
                thread->cgroup_row_id = same ? same->cgroup_row_id : 0;
        }
        return 0;
}

static void apply_rename(struct process *process, const struct change *rename)
{
        struct thread *thread = process_find_thread(process, rename->tid);

        if (thread)
                rename_thread(process, thread, rename->text);
}

static int apply_names(struct tracker *tracker, const struct change *change)
{
        struct process *process;
        int r = tracker_find(tracker, change->pid, change->time_ns, &process);
        if (r < 0)
                return r;

        return process_names_add(&process->names, change->text_id, change->text, change->title,
                                 change->time_ns);
}

static int apply_arguments(struct tracker *tracker, const struct change *change)
{
        struct process *process;
        int r = tracker_find(tracker, change->pid, change->time_ns, &process);
        if (r < 0)
                return r;

        r = process_set_arguments(process, change->text, change->text_size);
        if (r < 0)
                return r;

        /* The arguments can be reported after the forks of children that inherit them. */
        for (size_t i = tracker->all.count - 1; tracker->all.items[i] != process; i--) {
                struct process *child = tracker->all.items[i];
                if (child->is_plain_fork && child->parent_pid == process->pid &&
                    !child->arguments && process_inherit_arguments(child, process) < 0)
                        return -ENOMEM;
        }
        return 0;
}

/* The kernel dropped some changes, so every running process is read again from /proc. */
static int recover_from_gap(struct tracker *tracker)
{
        vector_foreach(process, &tracker->all) {
                if ((*process)->end_ns != STILL_RUNNING)
                        continue;

                int r = scan_process(tracker, *process);
                if (r < 0)
                        return r;
        }
        return 0;
}

int tracker_apply(struct tracker *tracker, const struct change *change)
{
        if (change->type == CHANGE_FORK)
                return apply_fork(tracker, change);
        if (change->type == CHANGE_ARGUMENTS)
                return apply_arguments(tracker, change);
        if (change->type == CHANGE_NAMES)
                return apply_names(tracker, change);
        if (change->type == CHANGE_GAP)
                return recover_from_gap(tracker);

        struct process *process = newest(tracker, change->pid);
        if (!process)
                return 0;

        switch (change->type) {
        case CHANGE_EXEC:
                return apply_exec(tracker, process, change);
        case CHANGE_MAP:
                return apply_map(tracker, process, change, change->time_ns,
                                 (struct original_code){ 0 });
        case CHANGE_RENAME:
                apply_rename(process, change);
                return 0;
        default:
                process_end_thread(process, change->tid, change->time_ns);
                return 0;
        }
}

int tracker_find(struct tracker *tracker, uint32_t pid, uint64_t time_ns, struct process **out)
{
        struct process *process = hashmap_get_pointer(&tracker->by_pid, pid);
        if (!process)
                return tracker_add(tracker, pid, out);

        while (process->previous && process->start_ns > time_ns)
                process = process->previous;
        *out = process;
        return 0;
}

int tracker_list_running(const struct tracker *tracker, u32_vector *pids)
{
        vector_foreach(process, &tracker->all)
                if ((*process)->end_ns == STILL_RUNNING && !(*process)->is_held &&
                    vector_push(pids, (*process)->pid) < 0)
                        return -ENOMEM;
        return 0;
}

static void unlink_process(struct tracker *tracker, struct process *process)
{
        struct process *later = hashmap_get_pointer(&tracker->by_pid, process->pid);

        assert(later && !process->previous);

        if (later == process) {
                hashmap_remove(&tracker->by_pid, process->pid);
                return;
        }
        while (later->previous != process)
                later = later->previous;
        later->previous = NULL;
}

static void mark_mapped_binaries(struct tracker *tracker)
{
        vector_foreach(binary, &tracker->binaries.all)
                (*binary)->is_mapped = false;

        vector_foreach(process, &tracker->all) {
                const mapping_vector *lists[] = { &(*process)->space.current,
                                                  &(*process)->space.past };

                for (size_t i = 0; i < ARRAY_SIZE(lists); i++)
                        vector_foreach(mapping, lists[i]) {
                                struct binary *binary = mapping->binary ?: mapping->original.binary;
                                if (binary)
                                        binary->is_mapped = true;
                        }
        }
}

int tracker_forget_rows(struct tracker *tracker)
{
        vector_foreach(process, &tracker->all)
                process_forget_rows(*process);
        mark_mapped_binaries(tracker);
        return binaries_forget_rows(&tracker->binaries);
}

/* Returns with `*entry` NULL if the process has left. */
static int retire_or_prune(struct tracker *tracker, struct process **entry, uint64_t time_ns,
                           int (*leaving)(void *context, struct process *process))
{
        struct process *process = *entry;

        /* The processes of one PID leave oldest first, so that no `previous` is left dangling. */
        if (process->previous || MAX(process->end_ns, process->last_sample_ns) >= time_ns)
                return process_prune(process, time_ns);

        int r = leaving(tracker->context, process);
        if (r != 0)
                return r;

        unlink_process(tracker, process);
        process_free(take_pointer(*entry));
        return 0;
}

int tracker_retire(struct tracker *tracker, uint64_t time_ns,
                   int (*leaving)(void *context, struct process *process))
{
        int r = 0;

        vector_foreach(entry, &tracker->all) {
                r = retire_or_prune(tracker, entry, time_ns, leaving);
                if (r != 0)
                        break;
        }
        vector_remove_value(&tracker->all, NULL);

        if (tracker->closes_idle_files || tracker->binaries.open_count >= MOST_IDLE_BINARIES) {
                mark_mapped_binaries(tracker);
                binaries_close_unmapped(&tracker->binaries);
        }
        return r;
}
