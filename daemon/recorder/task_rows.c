#include "daemon/recorder/task_rows.h"

#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/base/text.h"

/* For so long after its fork, the title of a process that has not been sampled is looked up. */
#define TITLE_POLL_NS (5 * NS_PER_S)

enum {
        MOST_CACHED_ROWS = 1 << 16
};

static void forget_later_rows(struct task_rows *rows)
{
        interner_free(&rows->later_keys);
        vector_free(&rows->later_ids);
}

void task_rows_free(struct task_rows *rows)
{
        forget_later_rows(rows);
        cgroups_free(&rows->cgroups);
}

void task_rows_begin_again(struct task_rows *rows, struct session_writer *writer, uint64_t start_ns)
{
        rows->writer = writer;
        rows->start_ns = start_ns;
        task_rows_free(rows);
}

uint64_t task_rows_session_time(const struct task_rows *rows, uint64_t time_ns)
{
        return MAX(time_ns, rows->start_ns) - rows->start_ns;
}

void task_rows_store_process(struct task_rows *rows, struct process *process)
{
        if (process->row.is_stored)
                return;

        if (!process->row.is_settled || !process->is_plain_fork)
                text_copy(process->row.name, sizeof(process->row.name),
                          process_current_name(process));

        struct process_row row = {
                .id = process->row.id,
                .pid = process->pid,
                .parent_pid = process->parent_pid,
                .name = process->row.name,
                .arguments = process->row_title ?: process->arguments,
                .start_ns = NOT_MEASURED,
                .end_ns = NOT_MEASURED,
                .run_id = process->run_id,
        };
        if (process->start_ns && process->start_ns >= rows->start_ns)
                row.start_ns = task_rows_session_time(rows, process->start_ns);
        if (process->end_ns != STILL_RUNNING)
                row.end_ns = task_rows_session_time(rows, process->end_ns);

        process->row.id = session_writer_put(rows->writer, TABLE_PROCESSES, &row);
        process->row.is_stored = true;
}

static void store_thread(struct task_rows *rows, const struct process *process,
                         struct thread *thread)
{
        if (thread->row.is_stored)
                return;

        if (!thread->row.is_settled)
                text_copy(thread->row.name, sizeof(thread->row.name), thread->name);

        struct thread_row row = {
                .id = thread->row.id,
                .process_id = process->row.id,
                .tid = thread->tid,
                .name = thread->row.name,
                .cgroup_id = thread->cgroup_row_id,
        };
        thread->row.id = session_writer_put(rows->writer, TABLE_THREADS, &row);
        thread->row.is_stored = true;
}

static void settle(struct first_row *row, const char *name)
{
        row->is_stored &= text_equal(row->name, name);
        row->is_settled = true;
        text_copy(row->name, sizeof(row->name), name);
}

/* `title` may be NULL. */
static int set_row_title(struct process *process, const char *title)
{
        if (text_equal(title ?: "", process->row_title ?: ""))
                return 0;

        free(process->row_title);
        process->row_title = title ? strdup(title) : NULL;
        process->row.is_stored = false;
        return title && !process->row_title ? -ENOMEM : 0;
}

/* Stores `row` unless one with its key is cached. Takes over the key, which is NULL if memory ran
 * out. */
static int find_later_row(struct task_rows *rows, enum table table, void *row, char *key,
                          uint32_t *id)
{
        _cleanup_free_ char *owned = key;
        uint32_t index;

        /* A title can hold a counter. Rows are then stored twice, which changes no sum. */
        if (rows->later_ids.count == MOST_CACHED_ROWS)
                forget_later_rows(rows);
        if (!owned || vector_reserve(&rows->later_ids, 1) < 0)
                return -ENOMEM;

        int r = interner_add_string(&rows->later_keys, owned, &index);
        if (r < 0)
                return r;

        if (r > 0)
                rows->later_ids.items[rows->later_ids.count++] =
                        session_writer_put(rows->writer, table, row);
        *id = rows->later_ids.items[index];
        return 0;
}

/* `names` is NULL for a process that has had no time to name itself. */
static int find_process_row(struct task_rows *rows, struct process *process,
                            const struct process_names *names, uint32_t *id)
{
        const char *name = names ? process_name_with(process, names->leader_name) : NULL;
        const char *title = names && names->title[0] ? process_title_with(process, names->title)
                                                     : process->row_title;

        /* After an exec, the first row keeps the command line. */
        if (names && process->is_plain_fork && !process->row.is_settled) {
                settle(&process->row, name);
                if (set_row_title(process, title) < 0)
                        return -ENOMEM;
                title = process->row_title;
        }

        task_rows_store_process(rows, process);
        *id = process->row.id;
        if (!names || (text_equal(name, process->row.name) &&
                       text_equal(title ?: "", process->row_title ?: "")))
                return 0;

        struct process_row row = {
                .pid = process->pid,
                .parent_pid = process->parent_pid,
                .name = name,
                .arguments = title ?: process->arguments,
                .start_ns = NOT_MEASURED,
                .end_ns = NOT_MEASURED,
                .first_id = process->row.id,
                .run_id = process->run_id,
        };
        return find_later_row(
                rows, TABLE_PROCESSES, &row,
                text_format("process %u %zu %s%s", row.first_id, strlen(name), name, title ?: ""),
                id);
}

/* /proc has more of a kernel thread's name than BPF can read. */
static const char *whole_name(const struct thread *thread, const char *sampled)
{
        const size_t longest_name = 15;

        return strlen(sampled) == longest_name && text_after(thread->name, sampled) ? thread->name
                                                                                    : sampled;
}

/* The report of this thread's start was lost, or it ended long ago. No report of its end may ever
 * come, so it is added as one that has ended. Returns NULL if memory ran out. */
static struct thread *add_unreported_thread(struct process *process, uint32_t tid, uint64_t time_ns)
{
        struct task_status status;
        const char *name = procfs_read_status(tid, &status) == 0 ? status.name : process->name;

        struct thread *thread = process_add_thread(process, tid, name);
        if (thread)
                process_end_thread(process, tid, time_ns);
        return thread;
}

/* Returns NULL if memory ran out. */
static struct thread *find_or_add_thread(struct process *process, uint32_t tid, uint64_t time_ns)
{
        return process_find_thread(process, tid) ?: add_unreported_thread(process, tid, time_ns);
}

static struct process *last_heir(struct process *process)
{
        while (process->heir)
                process = process->heir;
        return process;
}

int task_rows_find_sampled(struct task_rows *rows, struct process *sampled,
                           const struct sample *sample, uint32_t *thread_id)
{
        /* What ran only to call exec goes by the names of the new program. */
        struct process *process = last_heir(sampled);
        const struct process_names *names =
                sampled->heir ? NULL
                              : process_names_find(&process->names, sample->process_names_id,
                                                   sample->last_ns);
        const char *name = sampled->heir ? NULL : sample->thread_name;

        struct thread *thread = find_or_add_thread(process, sample->tid, sample->last_ns);
        if (!thread)
                return -ENOMEM;

        struct thread_row row = { .tid = thread->tid, .cgroup_id = thread->cgroup_row_id };
        int r = find_process_row(rows, process, names, &row.process_id);
        if (r < 0)
                return r;

        if (sample->cgroup_id)
                row.cgroup_id =
                        cgroups_find(&rows->cgroups, rows->writer, sample->cgroup_id, thread->tid);
        if (row.cgroup_id && !thread->cgroup_row_id) {
                thread->cgroup_row_id = row.cgroup_id;
                thread->row.is_stored = false;
        }

        row.name = name ? whole_name(thread, name) : thread->row.name;
        if (name && !thread->row.is_settled)
                settle(&thread->row, row.name);
        store_thread(rows, process, thread);

        *thread_id = thread->row.id;
        if (row.process_id == process->row.id && row.cgroup_id == thread->cgroup_row_id &&
            text_equal(row.name, thread->row.name))
                return 0;

        return find_later_row(rows, TABLE_THREADS, &row,
                              text_format("thread %u %u %u %s", thread->row.id, row.process_id,
                                          row.cgroup_id, row.name),
                              thread_id);
}

int task_rows_find_thread(struct task_rows *rows, struct process *process, uint32_t tid,
                          uint64_t time_ns, struct thread_reference *out)
{
        process = last_heir(process);

        struct thread *thread = find_or_add_thread(process, tid, time_ns);
        if (!thread)
                return -ENOMEM;

        task_rows_store_process(rows, process);
        store_thread(rows, process, thread);

        *out = (struct thread_reference){
                .tid = tid,
                .thread_id = thread->row.id,
                .process_id = process->row.id,
                .process_start_ns = task_rows_session_time(rows, process->start_ns),
                .ender_id = &process->ender_id,
        };
        return 0;
}

/* A chosen process is listed even if it was never sampled, unless the owner may not see it. BPF
 * withholds the arguments of such a process, which is how it is recognised here. */
static bool is_always_listed(const struct task_rows *rows, const struct tracker *tracker,
                             const struct process *process)
{
        if (tracker->follows_everyone || process->is_held)
                return false;
        return rows->is_privileged || (process->arguments && !process->is_plain_fork);
}

/* BPF reads a title only at a sample, and a new worker may stay idle once it has set its own. */
static void poll_title(struct process *process)
{
        const struct process_names *reported = process->names.latest;
        _cleanup_free_ char *arguments = NULL;

        if (!process->is_plain_fork || !process->arguments || process->end_ns != STILL_RUNNING ||
            (reported && reported->title[0]) || now_ns() - process->start_ns > TITLE_POLL_NS)
                return;

        int r = file_read(&arguments, /* size= */ NULL, "/proc/%u/cmdline", process->pid);
        if (r >= 0 && arguments[0])
                r = set_row_title(process, process_title_with(process, arguments));
        log_ignored(r, /* err= */ NULL, "reading the title of process %u", process->pid);
}

void task_rows_flush(struct task_rows *rows, const struct tracker *tracker)
{
        vector_foreach(item, &tracker->all) {
                struct process *process = *item;
                if (process->heir ||
                    (!process->row.id && !is_always_listed(rows, tracker, process)))
                        continue;

                poll_title(process);
                task_rows_store_process(rows, process);
                hashmap_foreach(entry, &process->threads) {
                        struct thread *thread = hashmap_pointer(entry);
                        if (thread->row.id)
                                store_thread(rows, process, thread);
                }
        }
}
