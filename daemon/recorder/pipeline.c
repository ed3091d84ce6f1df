#include "daemon/recorder/pipeline.h"

#include "daemon/recorder/stacks/copy_walk.h"
#include "daemon/recorder/stacks/frames.h"
#include "daemon/recorder/stacks/stack_tree.h"
#include "daemon/recorder/track/cgroups.h"
#include "daemon/recorder/track/tracker.h"
#include "daemon/recorder/waits/futex_names.h"
#include "daemon/recorder/waits/schedule.h"
#include "lib/base/clock.h"
#include "lib/control/events.h"

/* A process is still sampled on its way out, after its exit has been reported. */
#define LINGER_NS NS_PER_S

struct pipeline {
        struct pipeline_settings settings;
        struct session_writer *writer;
        uint64_t start_ns;
        uint64_t origin_ns; /* of the buckets */
        uint32_t launched_pid;

        struct tracker tracker;
        struct cgroups cgroups;
        struct unwind_rows *rows; /* NULL unless stacks are walked with rows */
        struct frames *frames;
        struct stack_tree tree;

        struct schedule schedule;
        struct futex_names futex_names;
        struct hashmap
                step_nodes; /* threads wait at few places, so the stacks since the last flush */
        const struct process *stepping; /* whose step is at hand */

        /* Samples since the last flush, summed by everything but their count and weight. */
        struct interner row_keys;
        VECTOR(struct sample_row) sample_rows;
        struct sample_total totals[MOST_EVENTS];

        u32_vector frame_ids;
        uint64_t addresses[UNWIND_MAX_FRAMES];
};

static void withdraw(void *context, struct process *process)
{
        struct pipeline *pipeline = context;

        hashmap_free(&pipeline->step_nodes);

        /* BPF's entry for a PID is its newest process's. */
        if (pipeline->rows &&
            hashmap_get_pointer(&pipeline->tracker.by_pid, process->pid) == process)
                unwind_rows_withdraw(pipeline->rows, process);
}

/* A binary has the rights of the first process that mapped it, which may be someone else's. */
static void confine_to_owner(struct pipeline *pipeline)
{
        vector_foreach(entry, &pipeline->tracker.binaries.all) {
                struct binary *binary = *entry;
                if (pipeline->settings.is_privileged)
                        return;
                if (!binary->view || binary->view->view.rights.uid == pipeline->settings.owner)
                        continue;

                struct shared_view *confined =
                        shared_view_as_user(binary->view, pipeline->settings.owner);
                shared_view_release(binary->view);
                binary->named.subject.opener = (struct file_opener){ 0 };
                binary_attach(binary, binary->named.subject.fd, confined);
                shared_view_release(confined);
        }
}

static const char *name_futex(void *context, uint64_t address)
{
        struct pipeline *pipeline = context;

        confine_to_owner(pipeline);
        return futex_names_find(&pipeline->futex_names, pipeline->stepping, address);
}

int pipeline_new(struct session_writer *writer, struct pipeline_settings settings,
                 struct pipeline **out, struct error *err)
{
        _cleanup_(pipeline_freep) struct pipeline *pipeline = calloc(1, sizeof(*pipeline));
        if (!pipeline)
                return error_no_memory(err);

        pipeline->settings = settings;
        pipeline->writer = pipeline->tree.writer = writer;
        pipeline->schedule = (struct schedule){ writer, name_futex, pipeline };
        pipeline->tracker = (struct tracker){ .follows_everyone = settings.mode == RECORD_SYSTEM ||
                                                                  settings.mode == RECORD_CGROUP,
                                              .closes_idle_files = settings.is_series,
                                              .code_replaced = withdraw,
                                              .context = pipeline };

        struct file_access *access = &pipeline->tracker.binaries.access;
        int r = open_helper_start(&access->helper);
        if (r < 0)
                return error_system(err, r, "cannot start a process to open files");

        r = frames_new(writer, access, settings.stores_source, &pipeline->frames, err);
        if (r == 0 && (settings.unwind == UNWIND_AUTO || settings.unwind == UNWIND_COPY))
                r = unwind_rows_new(&pipeline->rows, err);
        if (r < 0)
                return r;

        *out = take_pointer(pipeline);
        return 0;
}

void pipeline_free(struct pipeline *pipeline)
{
        if (!pipeline)
                return;

        frames_free(pipeline->frames);
        unwind_rows_free(pipeline->rows);
        tracker_free(&pipeline->tracker);
        cgroups_free(&pipeline->cgroups);
        stack_tree_free(&pipeline->tree);
        schedule_free(&pipeline->schedule);
        futex_names_free(&pipeline->futex_names);
        hashmap_free(&pipeline->step_nodes);
        interner_free(&pipeline->row_keys);
        vector_free(&pipeline->sample_rows);
        vector_free(&pipeline->frame_ids);
        free(pipeline);
}

int pipeline_add_process(struct pipeline *pipeline, uint32_t pid)
{
        struct process *process;
        int r = tracker_add(&pipeline->tracker, pid, &process);
        if (r == 0 && pipeline->settings.mode == RECORD_LAUNCH) {
                process->is_held = true;
                pipeline->launched_pid = pid;
        }
        return r;
}

void pipeline_start(struct pipeline *pipeline, struct unwind_port port, struct kernel_port kernel,
                    uint64_t start_ns)
{
        pipeline->start_ns = pipeline->origin_ns = start_ns;
        frames_start(pipeline->frames, kernel, start_ns);
        if (pipeline->rows)
                unwind_rows_start(pipeline->rows, port);
}

void pipeline_align(struct pipeline *pipeline, uint64_t origin_ns)
{
        pipeline->origin_ns = origin_ns;
}

static uint64_t session_time(const struct pipeline *pipeline, uint64_t time_ns)
{
        return MAX(time_ns, pipeline->start_ns) - pipeline->start_ns;
}

static void store_process(struct pipeline *pipeline, struct process *process)
{
        if (process->is_stored)
                return;

        struct process_row row = {
                .id = process->row_id,
                .pid = process->pid,
                .parent_pid = process->parent_pid,
                .name = process->name,
                .arguments = process->arguments,
                .start_ns = process->start_ns >= pipeline->start_ns && process->start_ns
                                    ? session_time(pipeline, process->start_ns)
                                    : NOT_MEASURED,
                .end_ns = process->end_ns == STILL_RUNNING
                                  ? NOT_MEASURED
                                  : session_time(pipeline, process->end_ns),
        };
        process->row_id = session_writer_put(pipeline->writer, TABLE_PROCESSES, &row);
        process->is_stored = true;
}

static void store_thread(struct pipeline *pipeline, const struct process *process,
                         struct thread *thread)
{
        if (thread->is_stored)
                return;

        thread->row_id = session_writer_put(pipeline->writer, TABLE_THREADS,
                                            &(struct thread_row){ thread->row_id, process->row_id,
                                                                  thread->tid, thread->name,
                                                                  thread->cgroup_row_id });
        thread->is_stored = true;
}

/* A chosen process is listed even if it was never sampled. BPF withholds the arguments of one that
 * the owner may not see. */
static void update_process(struct pipeline *pipeline, struct process *process)
{
        bool is_chosen = !pipeline->tracker.follows_everyone &&
                         (pipeline->settings.is_privileged ||
                          (process->arguments && !process->is_plain_fork));
        if (process->heir || (!process->row_id && !is_chosen))
                return;

        store_process(pipeline, process);
        hashmap_foreach(entry, &process->threads) {
                struct thread *thread = hashmap_pointer(entry);
                if (thread->row_id)
                        store_thread(pipeline, process, thread);
        }
}

static int find_process(struct pipeline *pipeline, uint32_t pid, const struct sample *sample,
                        struct process **out)
{
        int r = tracker_find(&pipeline->tracker, pid, sample->first_ns, out);
        if (r == 0)
                (*out)->last_sample_ns = MAX((*out)->last_sample_ns, sample->last_ns);
        return r;
}

/* A thread that moves gets another row, so that its earlier samples stay where they were taken. One
 * whose waits are recorded has to keep the row of its lifetime. */
static void place_in_cgroup(struct pipeline *pipeline, struct thread *thread, uint64_t cgroup_id)
{
        uint32_t row_id =
                cgroups_find(&pipeline->cgroups, pipeline->writer, cgroup_id, thread->tid);
        if (row_id == thread->cgroup_row_id)
                return;

        if (!pipeline->settings.follows_threads)
                thread->row_id = 0;
        thread->cgroup_row_id = row_id;
        thread->is_stored = false;
}

/* `cgroup_id` is 0 where it is not known. */
static int find_thread(struct pipeline *pipeline, struct process *process, uint32_t tid,
                       uint64_t cgroup_id, uint64_t time_ns, struct thread_reference *out)
{
        while (process->heir)
                process = process->heir;

        struct thread *thread = process_find_thread(process, tid);
        if (!thread) {
                /* Its start was lost, or its end is long past. No report of its end can be counted
                 * on. */
                struct task_status status;
                thread = process_add_thread(process, tid,
                                            procfs_read_status(tid, &status) == 0 ? status.name
                                                                                  : process->name);
                if (!thread)
                        return -ENOMEM;
                process_end_thread(process, tid, time_ns);
        }

        if (cgroup_id)
                place_in_cgroup(pipeline, thread, cgroup_id);
        store_process(pipeline, process);
        store_thread(pipeline, process, thread);
        *out = (struct thread_reference){ tid, thread->row_id, process->row_id,
                                          session_time(pipeline, process->start_ns),
                                          &process->ender_id };
        return 0;
}

static int find_node(struct pipeline *pipeline, struct process *process, struct sample sample,
                     uint32_t *node_id)
{
        unwind_rows_cut_stale(process, &sample);
        if (sample.end == STACK_CONTINUES) {
                copy_walk_finish(pipeline->rows, process, &sample, pipeline->addresses);
                if (pipeline->settings.unwind == UNWIND_AUTO)
                        unwind_rows_publish(pipeline->rows, process, &sample);
        }

        pipeline->frame_ids.count = 0;
        return frames_of_sample(pipeline->frames, process, &sample, &pipeline->frame_ids)
                       ?: stack_tree_add(&pipeline->tree, &pipeline->frame_ids, sample.end,
                                         node_id);
}

static int find_step_node(struct pipeline *pipeline, struct process *process,
                          const struct sample *sample, uint32_t *node_id)
{
        if (sample->end != STACK_CONTINUES && sample->user.count == 0)
                return 0;

        uint64_t key = sample->stack_hash ^ sample->generation_ns ^ hashmap_pair(sample->pid, 0);
        *node_id = sample->stack_hash ? hashmap_get(&pipeline->step_nodes, key) : 0;
        if (*node_id)
                return 0;

        return find_node(pipeline, process, *sample, node_id)
                       ?: sample->stack_hash ? hashmap_put(&pipeline->step_nodes, key, *node_id)
                                             : 0;
}

static int take_step(struct pipeline *pipeline, const struct sample *sample)
{
        const struct schedule_event *event = sample->step;
        struct step step = { event, session_time(pipeline, sample->first_ns) };
        struct process *process, *stack_owner;

        int r = find_process(pipeline, event->pid, sample, &process)
                        ?: find_thread(pipeline, process, event->tid, 0, sample->first_ns,
                                       &step.thread);
        if (r < 0)
                return r;
        pipeline->stepping = stack_owner = process;

        bool has_waker = event->step == SCHEDULE_START || event->step == SCHEDULE_WAKE;
        if (has_waker && event->waker == WAKER_TARGET)
                r = find_process(pipeline, sample->pid, sample, &stack_owner)
                            ?: find_thread(pipeline, stack_owner, sample->tid, 0, sample->first_ns,
                                           &step.waker);
        else if (has_waker)
                step.outsider_pid = sample->pid;

        if (r == 0)
                r = find_step_node(pipeline, stack_owner, sample, &step.node_id);
        return r ?: schedule_apply(&pipeline->schedule, &step);
}

static int add_to_rows(struct pipeline *pipeline, const struct sample_row *row)
{
        uint32_t index;
        if (vector_reserve(&pipeline->sample_rows, 1) < 0)
                return -ENOMEM;

        int r = interner_add(&pipeline->row_keys, row, offsetof(struct sample_row, count), &index);
        if (r != 0)
                return r < 0 ? r : vector_push(&pipeline->sample_rows, *row);

        pipeline->sample_rows.items[index].count += row->count;
        pipeline->sample_rows.items[index].weight += row->weight;
        return 0;
}

static int take_sample(void *context, const struct sample *sample)
{
        struct pipeline *pipeline = context;
        if (sample->step)
                return take_step(pipeline, sample);

        uint64_t time_ns = MAX(sample->first_ns, pipeline->start_ns);
        time_ns -= (time_ns - pipeline->origin_ns) % pipeline->settings.bucket_ns;
        struct sample_row row = { .time_ns = session_time(pipeline, time_ns),
                                  .cpu = sample->cpu,
                                  .event_id = sample->event + 1,
                                  .count = sample->count,
                                  .weight = sample->weight };
        struct thread_reference thread = { 0 };
        struct process *process;

        int r = find_process(pipeline, sample->pid, sample, &process);
        if (r == 0)
                r = find_node(pipeline, process, *sample, &row.node_id);
        if (r == 0)
                r = find_thread(pipeline, process, sample->tid, sample->cgroup_id, sample->last_ns,
                                &thread);
        if (r < 0)
                return r;

        row.thread_id = thread.thread_id;
        pipeline->totals[sample->event].count += sample->count;
        pipeline->totals[sample->event].weight += sample->weight;
        return add_to_rows(pipeline, &row);
}

static int take_change(void *context, const struct change *change)
{
        struct pipeline *pipeline = context;

        if (change->type == CHANGE_GAP)
                session_writer_note(pipeline->writer,
                                    "the kernel dropped some reports of processes and mappings; "
                                    "code that came and went meanwhile is unknown");

        /* Its place in BPF's map must not outlast it. */
        struct process *process =
                change->type == CHANGE_EXEC
                        ? hashmap_get_pointer(&pipeline->tracker.by_pid, change->pid)
                        : NULL;
        if (process)
                withdraw(pipeline, process);

        /* A launched command is the first process of its session, whichever is sampled first. */
        int r = tracker_apply(&pipeline->tracker, change);
        if (r == 0 && process && process->is_held && process->heir)
                store_process(pipeline, process->heir);
        return r;
}

struct stream_sink pipeline_sink(struct pipeline *pipeline)
{
        return (struct stream_sink){ take_change, take_sample, pipeline };
}

static int name_frames(struct pipeline *pipeline, bool wait)
{
        confine_to_owner(pipeline);
        return frames_name(pipeline->frames, wait);
}

int pipeline_name(struct pipeline *pipeline)
{
        return name_frames(pipeline, false);
}

int pipeline_poll_fd(const struct pipeline *pipeline)
{
        return frames_poll_fd(pipeline->frames);
}

static void store_rows(struct pipeline *pipeline, uint64_t time_ns)
{
        schedule_flush(&pipeline->schedule, session_time(pipeline, time_ns));
        hashmap_free(&pipeline->step_nodes);
        vector_foreach(process, &pipeline->tracker.all)
                update_process(pipeline, *process);

        vector_foreach(row, &pipeline->sample_rows)
                session_writer_put(pipeline->writer, TABLE_SAMPLES, row);
        pipeline->sample_rows.count = 0;
        interner_free(&pipeline->row_keys);
}

static int leave_process(void *context, struct process *process)
{
        struct pipeline *pipeline = context;

        withdraw(pipeline, process);
        return frames_leave_process(pipeline->frames, process);
}

int pipeline_flush(struct pipeline *pipeline, uint64_t time_ns)
{
        store_rows(pipeline, time_ns);

        int r = tracker_retire(&pipeline->tracker, time_ns - MIN(time_ns, LINGER_NS),
                               leave_process);
        return r < 0 ? r : pipeline_name(pipeline);
}

void pipeline_pause(struct pipeline *pipeline, bool paused, uint64_t time_ns)
{
        schedule_pause(&pipeline->schedule, paused, session_time(pipeline, time_ns));
}

static void note_survivors(struct pipeline *pipeline)
{
        const struct process *survivor = NULL;
        size_t count = 0;

        vector_foreach(process, &pipeline->tracker.all) {
                if ((*process)->end_ns != STILL_RUNNING || !(*process)->row_id)
                        continue;
                if ((*process)->pid == pipeline->launched_pid)
                        return;
                survivor = *process;
                count++;
        }
        if (survivor && pipeline->launched_pid)
                session_writer_note(pipeline->writer,
                                    "the command left %zu process%s running, such as %s (%u), "
                                    "whose later work is not here; -p attaches to it",
                                    count, count > 1 ? "es" : "", survivor->name, survivor->pid);
}

int pipeline_finish(struct pipeline *pipeline, uint64_t time_ns)
{
        store_rows(pipeline, time_ns);
        note_survivors(pipeline);

        vector_foreach(process, &pipeline->tracker.all) {
                int r = frames_leave_process(pipeline->frames, *process);
                if (r < 0)
                        return r;
        }
        return name_frames(pipeline, true);
}

int pipeline_begin_again(struct pipeline *pipeline, struct session_writer *writer,
                         uint64_t start_ns)
{
        stack_tree_free(&pipeline->tree);
        pipeline->tree = (struct stack_tree){ writer };
        pipeline->writer = pipeline->schedule.writer = writer;
        pipeline->start_ns = pipeline->origin_ns = start_ns;
        memset(pipeline->totals, 0, sizeof(pipeline->totals));
        cgroups_free(&pipeline->cgroups);

        frames_begin_again(pipeline->frames, writer, start_ns);
        if (pipeline->rows)
                unwind_rows_dismiss_worker(pipeline->rows);
        return tracker_forget_rows(&pipeline->tracker);
}

struct sample_total pipeline_total(const struct pipeline *pipeline, uint32_t event)
{
        return pipeline->totals[event];
}

bool pipeline_has_met_stall(const struct pipeline *pipeline)
{
        return pipeline->tracker.binaries.access.has_timed_out;
}

struct tracker *pipeline_tracker(struct pipeline *pipeline)
{
        return &pipeline->tracker;
}

struct frames *pipeline_frames(struct pipeline *pipeline)
{
        return pipeline->frames;
}
