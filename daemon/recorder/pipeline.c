#include "daemon/recorder/pipeline.h"

#include <assert.h>

#include "daemon/recorder/runtimes/scripts.h"
#include "daemon/recorder/sample_sums.h"
#include "daemon/recorder/stacks/copy_walk.h"
#include "daemon/recorder/stacks/frames.h"
#include "daemon/recorder/stacks/stack_tree.h"
#include "daemon/recorder/task_rows.h"
#include "daemon/recorder/track/source_folders.h"
#include "daemon/recorder/waits/futex_names.h"
#include "daemon/recorder/waits/schedule.h"
#include "lib/base/clock.h"
#include "lib/control/events.h"

/* A process is still sampled on its way out, after its exit has been reported. */
#define LINGER_NS NS_PER_S

#define URGENT_TIME_LIMIT_NS (5 * NS_PER_S)

struct pipeline {
        struct pipeline_settings settings;
        struct session_writer *writer;
        uint64_t origin_ns; /* of the buckets */

        struct tracker tracker;
        struct runs runs;
        struct task_rows tasks;
        struct worker *urgent_worker; /* for what BPF is waiting for */
        struct unwind_rows *rows;     /* like the worker, NULL unless stacks are walked with rows */
        struct scripts *scripts;      /* NULL unless they are read */
        struct frames *frames;
        struct source_folders source_folders;
        struct stack_tree tree;

        struct schedule schedule;
        struct futex_names futex_names;
        const struct process *stepping; /* whose step the schedule is being given */
        struct memory_profile *memory;  /* NULL unless it is recorded */

        /* The nodes of recent steps and allocations, since threads wait and allocate at few places.
         */
        struct hashmap cached_nodes;

        struct sample_sums sums;
        struct sample_total totals[MOST_EVENTS];

        /* Scratch space for one stack. */
        u32_vector frame_ids;
        inserted_frame_vector script_frames;
        struct walked_frames walked;
};

/* Forgets what is known of a process's code, here and in BPF. */
static void withdraw(void *context, struct process *process)
{
        struct pipeline *pipeline = context;

        hashmap_free(&pipeline->cached_nodes);

        /* BPF's entry for a PID is its newest process's. */
        if (pipeline->rows &&
            hashmap_get_pointer(&pipeline->tracker.by_pid, process->pid) == process)
                unwind_rows_withdraw(pipeline->rows, process);
}

/* The files that a binary names are opened with the rights of the first process that mapped it.
 * That may be another user's, so an ordinary user's recording changes them to its owner's. */
static void confine_to_owner(struct pipeline *pipeline)
{
        if (pipeline->settings.is_privileged)
                return;

        vector_foreach(entry, &pipeline->tracker.binaries.all) {
                struct binary *binary = *entry;
                if (!binary->view || binary->view->view.rights.uid == pipeline->settings.owner.uid)
                        continue;

                struct shared_view *confined =
                        shared_view_with_rights(binary->view, &pipeline->settings.owner);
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

static int prepare_walks(struct pipeline *pipeline, struct error *err)
{
        int r = worker_new_urgent(URGENT_TIME_LIMIT_NS, &pipeline->urgent_worker, err);
        if (r < 0)
                return r;

        struct script_frames_settings settings = {
                .catalog = frames_catalog(pipeline->frames),
                .worker = pipeline->urgent_worker,
                .is_privileged = pipeline->settings.is_privileged,
                .owner = &pipeline->settings.owner,
        };
        if (unwind_rows_new(pipeline->urgent_worker, settings.catalog, &pipeline->rows) < 0 ||
            (pipeline->settings.reads_scripts && scripts_new(settings, &pipeline->scripts) < 0))
                return error_no_memory(err);
        return 0;
}

int pipeline_new(struct session_writer *writer, struct pipeline_settings settings,
                 struct pipeline **out, struct error *err)
{
        _cleanup_(pipeline_freep) struct pipeline *pipeline = calloc(1, sizeof(*pipeline));
        if (!pipeline)
                return error_no_memory(err);

        pipeline->settings = settings;
        pipeline->writer = pipeline->tree.writer = writer;
        pipeline->schedule = (struct schedule){ .writer = writer,
                                                .name_futex = name_futex,
                                                .context = pipeline };
        pipeline->tasks =
                (struct task_rows){ .writer = writer, .is_privileged = settings.is_privileged };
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
        if (r < 0)
                return r;

        struct source_search *search = &frames_catalog(pipeline->frames)->sources.search;
        search->working_folder = settings.working_folder;
        r = source_folders_open(&pipeline->source_folders, settings.source_folders, &settings.owner,
                                access, search);
        if (r < 0)
                return error_system(err, r, "cannot look for source in --source-dir");

        if (settings.unwind == UNWIND_AUTO || settings.unwind == UNWIND_COPY) {
                r = prepare_walks(pipeline, err);
                if (r < 0)
                        return r;
        }

        if (memory_settings_ask_for_any(settings.memory) &&
            memory_profile_new(settings.memory, writer, &pipeline->sums, settings.bucket_ns,
                               &pipeline->memory) < 0)
                return error_no_memory(err);

        *out = take_pointer(pipeline);
        return 0;
}

void pipeline_free(struct pipeline *pipeline)
{
        if (!pipeline)
                return;

        memory_profile_free(pipeline->memory);
        scripts_free(pipeline->scripts);
        frames_free(pipeline->frames);
        source_folders_free(&pipeline->source_folders);
        unwind_rows_free(pipeline->rows);
        worker_free(pipeline->urgent_worker);
        tracker_free(&pipeline->tracker);
        runs_free(&pipeline->runs);
        task_rows_free(&pipeline->tasks);
        stack_tree_free(&pipeline->tree);
        schedule_free(&pipeline->schedule);
        futex_names_free(&pipeline->futex_names);
        hashmap_free(&pipeline->cached_nodes);
        sample_sums_free(&pipeline->sums);
        vector_free(&pipeline->frame_ids);
        vector_free(&pipeline->script_frames);
        free(pipeline);
}

int pipeline_add_process(struct pipeline *pipeline, uint32_t pid)
{
        struct process *process;
        int r = tracker_add(&pipeline->tracker, pid, &process);
        if (r < 0)
                return r;

        return pipeline->settings.mode == RECORD_LAUNCH ? runs_add(&pipeline->runs, process) : 0;
}

int pipeline_start(struct pipeline *pipeline, struct capture_ports ports, uint64_t start_ns)
{
        pipeline->tasks.start_ns = pipeline->origin_ns = start_ns;
        frames_start(pipeline->frames, ports.kernel, start_ns);
        scripts_start(pipeline->scripts, ports.script);
        if (pipeline->rows)
                unwind_rows_start(pipeline->rows, ports.unwind);

        /* On a whole machine most processes never run, so each is examined at its first sample. */
        if (pipeline->tracker.follows_everyone)
                return 0;

        vector_foreach(process, &pipeline->tracker.all) {
                int r = scripts_examine(pipeline->scripts, *process);
                if (r < 0)
                        return r;
        }
        return 0;
}

void pipeline_align(struct pipeline *pipeline, uint64_t origin_ns)
{
        assert(origin_ns <= pipeline->tasks.start_ns);

        pipeline->origin_ns = origin_ns;
}

uint64_t pipeline_session_time(const struct pipeline *pipeline, uint64_t time_ns)
{
        return task_rows_session_time(&pipeline->tasks, time_ns);
}

static int find_process(struct pipeline *pipeline, uint32_t pid, const struct sample *sample,
                        struct process **out)
{
        int r = tracker_find(&pipeline->tracker, pid, sample->first_ns, out);
        if (r < 0)
                return r;

        (*out)->last_sample_ns = MAX((*out)->last_sample_ns, sample->last_ns);
        runs_notice(&pipeline->runs, &pipeline->tracker, *out, sample->first_ns);
        return 0;
}

static int find_node(struct pipeline *pipeline, struct process *process, struct sample sample,
                     uint32_t *node_id)
{
        unwind_rows_cut_stale(process, &sample);
        if (sample.end == STACK_CONTINUES) {
                assert(pipeline->rows);
                copy_walk_finish(pipeline->rows, process, &sample, &pipeline->walked);
                if (pipeline->settings.unwind == UNWIND_AUTO)
                        unwind_rows_publish(pipeline->rows, process, &sample);
        }

        pipeline->frame_ids.count = pipeline->script_frames.count = 0;
        int r = scripts_of_sample(pipeline->scripts, process, &sample, &pipeline->script_frames);
        if (r < 0)
                return r;

        r = frames_of_sample(pipeline->frames, process, &sample, &pipeline->script_frames,
                             &pipeline->frame_ids);
        if (r < 0)
                return r;

        return stack_tree_add(&pipeline->tree, &pipeline->frame_ids, sample.end, node_id);
}

static int find_cached_node(struct pipeline *pipeline, struct process *process,
                            const struct sample *sample, uint32_t *node_id)
{
        if (!sample->stack_hash)
                return find_node(pipeline, process, *sample, node_id);

        uint32_t kind = sample->memory ? sample->memory->action + 1 : 0;
        uint64_t key = sample->stack_hash ^ sample->generation_ns ^ hashmap_pair(sample->pid, kind);
        *node_id = hashmap_get(&pipeline->cached_nodes, key);
        if (*node_id)
                return 0;

        int r = find_node(pipeline, process, *sample, node_id);
        if (r < 0)
                return r;

        return hashmap_put(&pipeline->cached_nodes, key, *node_id);
}

/* Finds one of the two threads of a step: the one that it is about, or its waker. */
static int find_step_thread(struct pipeline *pipeline, const struct sample *sample, uint32_t pid,
                            uint32_t tid, struct process **process, struct thread_reference *thread)
{
        int r = find_process(pipeline, pid, sample, process);
        if (r < 0)
                return r;

        return task_rows_find_thread(&pipeline->tasks, *process, tid, sample->first_ns, thread);
}

/* The sample's ids and stack are those of the waker, if the step has one. */
static int take_step(struct pipeline *pipeline, const struct sample *sample)
{
        const struct schedule_event *event = sample->step;
        struct step step = { .event = event,
                             .time_ns = pipeline_session_time(pipeline, sample->first_ns) };
        struct process *process;

        int r = find_step_thread(pipeline, sample, event->pid, event->tid, &process, &step.thread);
        if (r < 0)
                return r;
        pipeline->stepping = process;

        if (event->step == SCHEDULE_OFF && sample->thread_name) {
                r = task_rows_find_sampled(&pipeline->tasks, process, sample,
                                           &step.named_thread_id);
                if (r < 0)
                        return r;
        }

        struct process *stack_owner = process;
        bool has_waker = event->step == SCHEDULE_START || event->step == SCHEDULE_WAKE;
        if (has_waker && event->waker == WAKER_TARGET) {
                r = find_step_thread(pipeline, sample, sample->pid, sample->tid, &stack_owner,
                                     &step.waker);
                if (r < 0)
                        return r;
        } else if (has_waker) {
                step.outsider_pid = sample->pid;
        }

        bool has_stack = sample->end == STACK_CONTINUES || sample->user.count > 0;
        r = has_stack ? find_cached_node(pipeline, stack_owner, sample, &step.node_id) : 0;
        if (r < 0)
                return r;

        return schedule_apply(&pipeline->schedule, &step);
}

static int find_site(struct pipeline *pipeline, const struct sample *sample, uint64_t *site)
{
        struct process *process;
        uint32_t node_id, thread_id;

        int r = find_process(pipeline, sample->pid, sample, &process);
        if (r < 0)
                return r;

        r = find_cached_node(pipeline, process, sample, &node_id);
        if (r < 0)
                return r;

        r = task_rows_find_sampled(&pipeline->tasks, process, sample, &thread_id);
        if (r < 0)
                return r;

        *site = hashmap_pair(thread_id, node_id);
        return 0;
}

static int take_memory_event(struct pipeline *pipeline, const struct sample *sample)
{
        struct memory_change change = { .event = sample->memory,
                                        .time_ns =
                                                pipeline_session_time(pipeline, sample->first_ns),
                                        .pid = sample->pid,
                                        .tid = sample->tid };

        if (memory_action_has_stack(change.event->action)) {
                int r = find_site(pipeline, sample, &change.site);
                if (r < 0)
                        return r;
        } else if (change.event->action == HEAP_PROGRAM_BEGAN) {
                struct process *process;

                int r = tracker_find(&pipeline->tracker, sample->pid, sample->first_ns, &process);
                if (r < 0)
                        return r;
                change.program = process->name;
        }
        return memory_profile_apply(pipeline->memory, &change);
}

int pipeline_find_earlier_site(struct pipeline *pipeline, uint32_t pid, uint64_t *site)
{
        uint64_t time_ns = now_ns();
        struct thread_reference thread;
        struct process *process;
        uint32_t node_id;

        int r = tracker_find(&pipeline->tracker, pid, time_ns, &process);
        if (r < 0)
                return r;

        r = task_rows_find_thread(&pipeline->tasks, process, /* tid= */ pid, time_ns, &thread);
        if (r < 0)
                return r;

        pipeline->frame_ids.count = 0;
        r = frames_of_earlier_memory(pipeline->frames, &pipeline->frame_ids);
        if (r < 0)
                return r;

        r = stack_tree_add(&pipeline->tree, &pipeline->frame_ids, STACK_WHOLE, &node_id);
        if (r < 0)
                return r;

        *site = hashmap_pair(thread.thread_id, node_id);
        return 0;
}

/* The session's time at which the bucket with `time_ns` begins. */
static uint64_t start_of_bucket(const struct pipeline *pipeline, uint64_t time_ns)
{
        time_ns = MAX(time_ns, pipeline->tasks.start_ns);
        time_ns -= (time_ns - pipeline->origin_ns) % pipeline->settings.bucket_ns;
        return pipeline_session_time(pipeline, time_ns);
}

static int take_sample(void *context, const struct sample *sample)
{
        struct pipeline *pipeline = context;
        if (sample->step)
                return take_step(pipeline, sample);
        if (sample->memory)
                return take_memory_event(pipeline, sample);

        assert(sample->event < MOST_EVENTS);

        struct sample_row row = { .time_ns = start_of_bucket(pipeline, sample->first_ns),
                                  .cpu = sample->cpu,
                                  .event_id = sample->event + 1,
                                  .count = sample->count,
                                  .weight = sample->weight };
        struct process *process;

        int r = find_process(pipeline, sample->pid, sample, &process);
        if (r < 0)
                return r;

        r = find_node(pipeline, process, *sample, &row.node_id);
        if (r < 0)
                return r;

        r = task_rows_find_sampled(&pipeline->tasks, process, sample, &row.thread_id);
        if (r < 0)
                return r;

        pipeline->totals[sample->event].count += sample->count;
        pipeline->totals[sample->event].weight += sample->weight;
        return sample_sums_add(&pipeline->sums, &row);
}

/* BPF has to know of an interpreter before its first line of script runs. */
static int examine_changed(struct pipeline *pipeline, const struct change *change)
{
        struct process *process = hashmap_get_pointer(&pipeline->tracker.by_pid, change->pid);
        bool changes_code = change->type == CHANGE_MAP || change->type == CHANGE_EXEC ||
                            (change->type == CHANGE_FORK && change->pid != change->parent_pid);

        return process && changes_code ? scripts_examine(pipeline->scripts, process) : 0;
}

static int take_change(void *context, const struct change *change)
{
        struct pipeline *pipeline = context;

        if (change->type == CHANGE_TEXT)
                return scripts_take_text(pipeline->scripts, change);
        if (change->type == CHANGE_FILE)
                return file_names_add(&pipeline->schedule.file_names, change->file);
        if (change->type == CHANGE_GAP)
                session_writer_note(pipeline->writer,
                                    "the kernel dropped some reports of processes and mappings; "
                                    "code that came and went meanwhile is unknown");

        /* An exec ends the old program, whose entry in BPF's map of processes must go with it. */
        struct process *process =
                change->type == CHANGE_EXEC
                        ? hashmap_get_pointer(&pipeline->tracker.by_pid, change->pid)
                        : NULL;
        if (process)
                withdraw(pipeline, process);

        int r = tracker_apply(&pipeline->tracker, change);
        if (r < 0)
                return r;

        struct process *changed = hashmap_get_pointer(&pipeline->tracker.by_pid, change->pid);
        if (changed)
                runs_notice(&pipeline->runs, &pipeline->tracker, changed, change->time_ns);

        /* A launched command is the first process of its session, whichever is sampled first. */
        if (process && process->is_held && process->heir)
                task_rows_store_process(&pipeline->tasks, process->heir);
        return examine_changed(pipeline, change);
}

struct stream_sink pipeline_sink(struct pipeline *pipeline)
{
        return (struct stream_sink){ .change = take_change,
                                     .sample = take_sample,
                                     .context = pipeline };
}

static int name_frames(struct pipeline *pipeline, bool wait)
{
        confine_to_owner(pipeline);
        return frames_name(pipeline->frames, wait);
}

int pipeline_name(struct pipeline *pipeline)
{
        return name_frames(pipeline, /* wait= */ false);
}

int pipeline_poll_fd(const struct pipeline *pipeline)
{
        return frames_poll_fd(pipeline->frames);
}

static void store_rows(struct pipeline *pipeline, uint64_t time_ns)
{
        schedule_flush(&pipeline->schedule, pipeline_session_time(pipeline, time_ns));
        hashmap_free(&pipeline->cached_nodes);
        task_rows_flush(&pipeline->tasks, &pipeline->tracker);
        sample_sums_flush(&pipeline->sums, pipeline->writer);
}

static int leave_process(void *context, struct process *process)
{
        struct pipeline *pipeline = context;

        withdraw(pipeline, process);
        if (hashmap_get_pointer(&pipeline->tracker.by_pid, process->pid) == process)
                scripts_leave(pipeline->scripts, process->pid);
        return frames_leave_process(pipeline->frames, process);
}

int pipeline_flush(struct pipeline *pipeline, uint64_t time_ns)
{
        int r = memory_profile_flush(pipeline->memory, pipeline_session_time(pipeline, time_ns));
        if (r < 0)
                return r;

        store_rows(pipeline, time_ns);
        scripts_trim(pipeline->scripts);

        r = tracker_retire(&pipeline->tracker, time_ns - MIN(time_ns, LINGER_NS), leave_process);
        if (r < 0)
                return r;

        return pipeline_name(pipeline);
}

void pipeline_pause(struct pipeline *pipeline, bool paused, uint64_t time_ns)
{
        schedule_pause(&pipeline->schedule, paused, pipeline_session_time(pipeline, time_ns));
}

void pipeline_note_survivors(struct pipeline *pipeline)
{
        const struct process *survivor = NULL;
        size_t count = 0;

        vector_foreach(process, &pipeline->tracker.all) {
                if ((*process)->end_ns != STILL_RUNNING || !(*process)->row.id)
                        continue;
                survivor = *process;
                count++;
        }
        if (survivor)
                session_writer_note(pipeline->writer,
                                    "the %s left %zu process%s running, such as %s (%u), "
                                    "whose later work is not here; -p attaches to it",
                                    pipeline->settings.mode == RECORD_LAUNCH ? "command" : "target",
                                    count, count > 1 ? "es" : "", process_current_name(survivor),
                                    survivor->pid);
}

int pipeline_finish(struct pipeline *pipeline, uint64_t time_ns)
{
        int r = memory_profile_finish(pipeline->memory, pipeline_session_time(pipeline, time_ns));
        if (r < 0)
                return r;

        store_rows(pipeline, time_ns);

        vector_foreach(process, &pipeline->tracker.all) {
                r = frames_leave_process(pipeline->frames, *process);
                if (r < 0)
                        return r;
        }
        return name_frames(pipeline, /* wait= */ true);
}

int pipeline_begin_again(struct pipeline *pipeline, struct session_writer *writer,
                         uint64_t start_ns)
{
        assert(pipeline->sums.rows.count == 0);

        stack_tree_free(&pipeline->tree);
        pipeline->tree = (struct stack_tree){ .writer = writer };
        pipeline->writer = pipeline->schedule.writer = writer;
        pipeline->origin_ns = start_ns;
        memset(pipeline->totals, 0, sizeof(pipeline->totals));

        task_rows_begin_again(&pipeline->tasks, writer, start_ns);
        frames_begin_again(pipeline->frames, writer, start_ns);
        scripts_begin_again(pipeline->scripts);
        if (pipeline->urgent_worker)
                worker_dismiss(pipeline->urgent_worker);
        return tracker_forget_rows(&pipeline->tracker);
}

struct sample_total pipeline_total(const struct pipeline *pipeline, uint32_t event)
{
        assert(event < MOST_EVENTS);

        return pipeline->totals[event];
}

bool pipeline_has_met_stall(const struct pipeline *pipeline)
{
        return pipeline->tracker.binaries.access.has_timed_out;
}

const struct runs *pipeline_runs(const struct pipeline *pipeline)
{
        return &pipeline->runs;
}

struct memory_profile *pipeline_memory(struct pipeline *pipeline)
{
        return pipeline->memory;
}

struct tracker *pipeline_tracker(struct pipeline *pipeline)
{
        return &pipeline->tracker;
}

struct frames *pipeline_frames(struct pipeline *pipeline)
{
        return pipeline->frames;
}
