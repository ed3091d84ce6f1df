#include "daemon/recorder/probes/counting.h"

#include <assert.h>

#include "daemon/recorder/probes/callers.h"
#include "daemon/recorder/probes/hit_cost.h"
#include "daemon/recorder/probes/planning.h"
#include "daemon/recorder/probes/slowdown.h"
#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/base/text.h"

enum {
        DEFAULT_MOST_PROBES = 4096,
        HIGHEST_MOST_PROBES = 16384,
        TIME_LIMIT_S = 60
};

/* The probes of one PID. They stay on its main thread through an exec. */
struct probed_process {
        uint64_t since_ns;
        struct hashmap binaries; /* those that are attached or wanted */
        link_vector links;
};

/* A binary that is to be probed in a process, as soon as it has been planned. */
struct wanted_probes {
        struct probed_binary *binary;
        uint32_t pid;
};

struct counting {
        struct tracker *tracker;
        struct count_sink sink;
        struct uprobes *uprobes;
        struct hit_cost cost;
        struct planning planning;
        struct callers callers;
        struct slowdown_meter meter;

        struct hashmap processes;     /* by PID */
        struct hashmap seen_versions; /* of each process's address space, plus one */
        VECTOR(struct wanted_probes) wanted;
        link_vector spent_links; /* to be detached together */
        bool has_begun;          /* so what is probed from now on may have run already */
        uint64_t end_ns;         /* of the recording, or UINT64_MAX */
        bool is_paused;          /* what is wanted then waits, even if it is planned */
        bool has_stopped;
};

static void spend_links(struct counting *counting, struct probed_process *process)
{
        if (vector_append(&counting->spent_links, process->links.items, process->links.count) < 0)
                uprobes_detach(counting->uprobes, &process->links);
        vector_free(&process->links);
}

static void drop_process(struct counting *counting, uint32_t pid)
{
        struct probed_process *process = hashmap_get_pointer(&counting->processes, pid);

        assert(process);

        spend_links(counting, process);
        hashmap_free(&process->binaries);
        free(process);
        hashmap_remove(&counting->processes, pid);

        size_t kept = 0;
        vector_foreach(wanted, &counting->wanted)
                if (wanted->pid != pid)
                        counting->wanted.items[kept++] = *wanted;
        counting->wanted.count = kept;
}

static const struct process *running_process(const struct counting *counting, uint32_t pid)
{
        const struct process *process = hashmap_get_pointer(&counting->tracker->by_pid, pid);
        if (!process || process->end_ns != STILL_RUNNING ||
            !planning_may_count_in(&counting->planning, process))
                return NULL;
        return process;
}

static void drop_processes(struct counting *counting, bool all)
{
        /* A removal moves other entries, so each is followed by a fresh look at its slot. */
        for (size_t slot = 0; slot < counting->processes.capacity;) {
                const struct hashmap_entry *entry = &counting->processes.slots[slot];
                if (entry->value && (all || !running_process(counting, entry->key)))
                        drop_process(counting, entry->key);
                else
                        slot++;
        }
        uprobes_detach(counting->uprobes, &counting->spent_links);
}

void counting_free(struct counting *counting)
{
        if (!counting)
                return;

        if (counting->uprobes)
                drop_processes(counting, /* all= */ true);
        uprobes_free(counting->uprobes);
        planning_free(&counting->planning);
        callers_free(&counting->callers);
        hashmap_free(&counting->processes);
        hashmap_free(&counting->seen_versions);
        vector_free(&counting->wanted);
        free(counting);
}

static int find_process(struct counting *counting, const struct process *process,
                        struct probed_process **out)
{
        *out = hashmap_get_pointer(&counting->processes, process->pid);
        if (*out) {
                bool is_pid_reused = process->is_plain_fork && process->start_ns > (*out)->since_ns;
                if (!is_pid_reused)
                        return 0;

                drop_process(counting, process->pid);
        }

        _cleanup_free_ struct probed_process *added = calloc(1, sizeof(*added));
        if (!added || hashmap_put_pointer(&counting->processes, process->pid, added) < 0)
                return -ENOMEM;

        added->since_ns = now_ns();
        *out = take_pointer(added);
        return 0;
}

/* Queues a binary to be planned, and then probed in the process. `binary` is NULL for generated
 * code. */
static int want(struct counting *counting, const struct process *process, struct binary *binary)
{
        if (!binary)
                return 0;

        struct probed_binary *probed;
        int r = planning_want(&counting->planning, binary, &probed);
        if (r < 0)
                return r;
        if (!probed || (probed->is_planned && probed->offsets.count == 0))
                return 0;

        struct probed_process *probed_process;
        r = find_process(counting, process, &probed_process);
        if (r < 0)
                return r;
        if (hashmap_get(&probed_process->binaries, (uintptr_t)probed))
                return 0;

        probed->is_partial |= counting->has_begun;
        r = hashmap_put_pointer(&probed_process->binaries, (uintptr_t)probed, probed);
        if (r < 0)
                return r;

        struct wanted_probes wanted = { .binary = probed, .pid = process->pid };
        return vector_push(&counting->wanted, wanted);
}

/* Another thread that calls exec ends the main one, and goes on under its id. */
static bool has_new_main_thread(const struct process *process)
{
        const struct process *before = process->previous;
        if (process->is_plain_fork || !before || before->running_threads == 0)
                return false;

        const struct thread *leader = process_find_thread(before, before->pid);
        return !leader || leader->end_ns != STILL_RUNNING;
}

static void drop_probes_of_old_main_thread(struct counting *counting, const struct process *process)
{
        struct probed_process *probed = hashmap_get_pointer(&counting->processes, process->pid);
        if (!probed || probed->since_ns > process->start_ns || !has_new_main_thread(process))
                return;

        uprobes_retire(counting->uprobes, &probed->links);
        drop_process(counting, process->pid);
}

static int want_mapped(struct counting *counting, const struct process *process)
{
        const mapping_vector *lists[] = { &process->space.current, &process->space.past };
        if (process->is_held || !planning_may_count_in(&counting->planning, process))
                return 0;

        drop_probes_of_old_main_thread(counting, process);
        for (size_t i = 0; i < ARRAY_SIZE(lists); i++) {
                vector_foreach(mapping, lists[i]) {
                        int r = want(counting, process, mapping->binary);
                        if (r < 0)
                                return r;
                }
        }
        return 0;
}

/* Looks at each process whose mappings have changed since the last call. */
static int want_what_is_new(struct counting *counting)
{
        /* The map is built afresh, so that processes that have gone drop out of it. */
        _cleanup_(hashmap_free) struct hashmap seen_before = counting->seen_versions;
        counting->seen_versions = (struct hashmap){ 0 };

        vector_foreach(entry, &counting->tracker->all) {
                const struct process *process = *entry;
                uint64_t key = process->start_ns ^ (uint64_t)process->pid << 42;
                uint64_t version = process->space.version + 1;

                if (hashmap_get(&seen_before, key) != version) {
                        int r = want_mapped(counting, process);
                        if (r < 0)
                                return r;
                }
                if (hashmap_put(&counting->seen_versions, key, version) < 0)
                        return -ENOMEM;
        }
        return 0;
}

/* Wants a file that a held process has yet to map. The tracker knows a file by its identity, so it
 * will find the same binary when the file is mapped. */
static int want_file(struct counting *counting, struct process *process, const char *path)
{
        if (!process->view || path[0] != '/')
                return 0;

        _cleanup_close_ int fd = file_view_open(&process->view->view, path);
        log_ignored(fd, /* err= */ NULL, "opening %s to probe it", path);

        struct stat status;
        if (fd < 0 || fstat(fd, &status) < 0)
                return 0;

        struct change map = { .type = CHANGE_MAP,
                              .time_ns = now_ns(),
                              .pid = process->pid,
                              .tid = process->pid,
                              .range = { .device = status.st_dev, .inode = status.st_ino },
                              .text = path };
        struct binary *binary;
        int r = binaries_find(&counting->tracker->binaries, &map, &process->view, &binary);
        if (r < 0)
                return r;

        return want(counting, process, binary);
}

static int want_first_files(struct counting *counting, const char *paths)
{
        _cleanup_free_ char *copy = strdup(paths);
        if (!copy)
                return -ENOMEM;

        for (char *rest = copy, *path; (path = strsep(&rest, "\n"));) {
                vector_foreach(process, &counting->tracker->all) {
                        if (!(*process)->is_held)
                                continue;

                        int r = want_file(counting, *process, path);
                        if (r < 0)
                                return r;
                }
        }
        return 0;
}

/* The kernel finds a process's memory through its main thread. */
static bool has_lost_main_thread(const struct process *process)
{
        const struct thread *leader = process_find_thread(process, process->pid);
        return !leader || leader->end_ns < now_ns() - NS_PER_S / 10;
}

static int attach(struct counting *counting, struct wanted_probes wanted, struct error *err)
{
        struct probed_process *probed = hashmap_get_pointer(&counting->processes, wanted.pid);
        const struct process *process = running_process(counting, wanted.pid);
        struct probed_binary *binary = wanted.binary;
        if (!probed || !process || binary->offsets.count == 0)
                return 0;

        /* After its trap, a probe would go on in the middle of a patch. */
        if (process_has_patcher(process)) {
                binary->is_partial = true;
                return error_set(err, -ENOTSUP,
                                 "cannot count in process %u: another recording has patched it",
                                 wanted.pid);
        }
        if (has_lost_main_thread(process)) {
                binary->is_partial = true;
                return error_set(err, -ENOTSUP,
                                 "cannot count in process %u: its main thread has exited",
                                 wanted.pid);
        }

        int r = uprobes_attach(counting->uprobes, binary->fd, wanted.pid, &binary->offsets,
                               binary->first_probe, &probed->links);
        if (r == -ESRCH)
                return 0; /* if it ran while others were counted, want() has marked the binary */
        if (r < 0) {
                binary->is_partial = true;
                return error_system(err, r, "cannot put probes on %s",
                                    binary->binary->named.row.name);
        }

        binary->was_in_time = true;
        return 0;
}

/* Once the recording has begun, what cannot be counted is no reason to end it. Returns 1 if the
 * failure has become a note in the session, and otherwise `result`. */
static int tolerate(struct counting *counting, int result, struct error *err)
{
        if (result == 0 || result == -ENOMEM || !counting->has_begun)
                return result;

        session_writer_note(counting->sink.writer, "%s", error_message(err, result));
        return 1;
}

/* Waits for the worker only before the recording has begun. */
static int take_plans(struct counting *counting, struct error *err)
{
        for (;;) {
                int r = planning_work(&counting->planning, /* wait= */ !counting->has_begun, err);

                r = tolerate(counting, r, err);
                if (r <= 0)
                        return r;
        }
}

/* Attaches what is wanted and planned, and takes it off the list. */
static int attach_planned(struct counting *counting, struct error *err)
{
        size_t kept = 0;
        int r = 0;

        /* A failure does not end the loop, which has to leave the list whole. */
        vector_foreach(wanted, &counting->wanted) {
                struct probed_binary *binary = wanted->binary;

                binary->was_in_time |= binary->is_planned && counting->is_paused;
                if (!binary->is_planned || counting->is_paused)
                        counting->wanted.items[kept++] = *wanted;
                else if (r >= 0)
                        r = tolerate(counting, attach(counting, *wanted, err), err);
        }
        counting->wanted.count = kept;
        return MIN(r, 0);
}

static int plan_and_attach(struct counting *counting, struct error *err)
{
        int r = take_plans(counting, err);
        if (r < 0)
                return r;

        return attach_planned(counting, err);
}

static int prepare_probes(struct counting *counting)
{
        int r = hit_cost_measure(counting->uprobes, &counting->spent_links, &counting->cost);
        if (r < 0)
                return r;

        r = want_what_is_new(counting);
        if (r < 0)
                return r;

        return want_first_files(counting, counting->planning.request->first_files ?: "");
}

int counting_new(const struct record_request *request, struct pipeline *pipeline,
                 struct session_writer *writer, struct target_filter filter, struct counting **out,
                 struct error *err)
{
        _cleanup_(counting_freep) struct counting *counting = calloc(1, sizeof(*counting));
        if (!counting)
                return error_no_memory(err);

        struct planning *planning = &counting->planning;
        counting->tracker = pipeline_tracker(pipeline);
        counting->is_paused = request->starts_paused;
        counting->sink =
                (struct count_sink){ .writer = writer, .frames = pipeline_frames(pipeline) };
        *planning = (struct planning){
                .request = request,
                .writer = writer,
                .most_probes =
                        MIN(request->most_probes ?: DEFAULT_MOST_PROBES, HIGHEST_MOST_PROBES),
                .next_probe = HIT_COST_PROBES,
        };

        int r = worker_new(TIME_LIMIT_S * NS_PER_S, &planning->worker, err);
        if (r < 0)
                return r;

        r = uprobes_load(filter, HIT_COST_PROBES + planning->most_probes, &counting->uprobes, err);
        if (r < 0)
                return r;
        planning->states = uprobes_states(counting->uprobes);

        r = prepare_probes(counting);
        if (r < 0)
                return error_system(err, r, "cannot set up probes");

        r = plan_and_attach(counting, err);
        if (r < 0)
                return r;

        counting->has_begun = true;
        *out = take_pointer(counting);
        return 0;
}

void counting_start(struct counting *counting, uint64_t start_ns)
{
        uint64_t duration_ns = counting->planning.request->duration_ns;
        counting->end_ns = duration_ns ? start_ns + duration_ns : UINT64_MAX;
        if (!counting->is_paused)
                uprobes_count_until(counting->uprobes, counting->end_ns);
}

void counting_remove_probes(struct counting *counting)
{
        uprobes_end_epoch(counting->uprobes);
        hashmap_foreach(entry, &counting->processes)
                spend_links(counting, hashmap_pointer(entry));
        uprobes_detach(counting->uprobes, &counting->spent_links);
}

int counting_pause(struct counting *counting)
{
        if (counting->has_stopped)
                return 0;

        counting_remove_probes(counting);
        counting->is_paused = true;

        counting->wanted.count = 0;
        hashmap_foreach(entry, &counting->processes) {
                const struct probed_process *process = hashmap_pointer(entry);

                hashmap_foreach(binary_entry, &process->binaries) {
                        struct wanted_probes wanted = { .binary = hashmap_pointer(binary_entry),
                                                        .pid = entry->key };
                        if (vector_push(&counting->wanted, wanted) < 0)
                                return -ENOMEM;
                }
        }
        return 0;
}

int counting_resume(struct counting *counting)
{
        if (counting->has_stopped)
                return 0;

        counting->is_paused = false;
        int r = counting_follow(counting);
        if (r < 0)
                return r;

        uprobes_count_until(counting->uprobes, counting->end_ns);
        return 0;
}

int counting_follow(struct counting *counting)
{
        if (counting->has_stopped)
                return 0;

        int r = want_what_is_new(counting);
        if (r < 0)
                return r;

        /* Every failure but a lack of memory becomes a note, so the message is not needed. */
        struct error err = { 0 };
        return plan_and_attach(counting, &err);
}

int counting_poll_fd(const struct counting *counting)
{
        return worker_poll_fd(counting->planning.worker);
}

/* Without uprobe_multi, the counts of a process whose main thread has exited are partial. */
static void mark_lost_probes(struct counting *counting)
{
        if (uprobes_outlive_main_thread(counting->uprobes))
                return;

        hashmap_foreach(entry, &counting->processes) {
                const struct process *process = running_process(counting, entry->key);
                const struct probed_process *probed = hashmap_pointer(entry);
                if (!process || !has_lost_main_thread(process))
                        continue;

                hashmap_foreach(binary_entry, &probed->binaries) {
                        struct probed_binary *binary = hashmap_pointer(binary_entry);
                        binary->is_partial = true;
                }
        }
}

/* Without a walk of our own, an instruction that is being stepped has the address of its copy. That
 * is in a page which the kernel maps without reporting it. */
static bool is_in_hit(const struct counting *counting, const struct process *process,
                      const struct sample *sample)
{
        uint64_t address = sample->user.count > 0 ? sample->user.items[0] : sample->state.pc;
        const struct mapping *mapping =
                address_space_find(&process->space, address, sample->last_ns);
        if (!mapping)
                return true;
        if (!mapping->binary)
                return false;

        const struct probed_binary *probed =
                hashmap_get_pointer(&counting->planning.by_binary, (uintptr_t)mapping->binary);
        if (!probed)
                return text_equal(mapping->binary->named.row.name, "[uprobes]");
        return hashmap_get(&probed->hit_offsets, mapping_file_offset(mapping, address));
}

int counting_weigh_sample(struct counting *counting, const struct sample *sample)
{
        if (counting->has_stopped)
                return 0;

        struct process *process;
        int r = tracker_find(counting->tracker, sample->pid, sample->first_ns, &process);
        if (r < 0)
                return r;

        struct probe_usage *usage = &counting->meter.total;
        usage->samples += sample->count;
        usage->weight += sample->weight;

        bool has_address = sample->user.count > 0 || sample->end == STACK_CONTINUES;
        if (has_address && !is_in_hit(counting, process, sample))
                return 0;

        if (has_address && sample->kernel.count > 0)
                usage->sure_weight += sample->weight;
        else
                usage->doubtful_weight += sample->weight;
        return 0;
}

/* Returns the number of hits so far, and brings their timed cost up to date. */
static uint64_t sum_hits(struct counting *counting)
{
        const struct planning *planning = &counting->planning;
        uint64_t hits = 0, timed_ns = 0;

        for (uint32_t i = HIT_COST_PROBES; i < planning->next_probe; i++) {
                const struct probe_state *state = &planning->states[i];

                hits += state->hits;
                timed_ns += state->hits * (state->action.is_stepped ? counting->cost.stepped_ns
                                                                    : counting->cost.emulated_ns);
        }
        counting->meter.total.timed_ns = timed_ns;
        return hits;
}

double counting_measure_slowdown(struct counting *counting, uint64_t cpu_time_ns, double limit)
{
        if (counting->has_stopped)
                return 0;

        sum_hits(counting);
        counting->meter.total.cpu_ns = cpu_time_ns == NOT_MEASURED ? 0 : cpu_time_ns;
        return slowdown_meter_read(&counting->meter, limit);
}

/* Stores the number of hits so far, and what they cost the targets. */
static void store_source(struct counting *counting)
{
        const struct probe_usage *usage = &counting->meter.total;
        struct count_source_row source = { .id = counting->sink.source_id,
                                           .kind = "probes",
                                           .probe_hits = sum_hits(counting) };

        source.probe_ns = usage->cpu_ns
                                  ? (uint64_t)(probe_usage_share(usage) * (double)usage->cpu_ns)
                                  : usage->timed_ns;
        counting->sink.source_id =
                session_writer_put(counting->sink.writer, TABLE_COUNT_SOURCES, &source);
}

static int store(struct counting *counting, bool is_last)
{
        const struct planning *planning = &counting->planning;

        /* Probes are removed even if this fails. */
        int r = want_what_is_new(counting);
        mark_lost_probes(counting);
        drop_processes(counting, /* all= */ is_last);
        store_source(counting);
        if (r < 0)
                return r;

        vector_foreach(binary, &planning->binaries) {
                probed_binary_notice_copy(*binary, counting->sink.writer);
                r = probed_binary_store(*binary, planning->states, &counting->sink);
                if (r < 0)
                        return r;
        }

        struct caller_context context = {
                .uprobes = counting->uprobes,
                .tracker = counting->tracker,
                .sink = &counting->sink,
                .binary_of_probe = &planning->by_probe,
                .probed_pids = &counting->processes,
        };
        return callers_store(&counting->callers, &context);
}

int counting_store(struct counting *counting)
{
        if (counting->has_stopped)
                return 0;

        return store(counting, /* is_last= */ false);
}

static void note_too_brief(struct session_writer *writer, const char *name)
{
        session_writer_note(
                writer, "%s is not counted: it had run before it could be probed; %s", name,
                strstr(name, ".so")
                        ? "a library is probed from the start if the recorded command "
                          "itself links it, or LD_PRELOAD names it"
                        : "give it to `hotline record` itself, and not through a script");
}

static void note_what_is_missing(const struct counting *counting)
{
        const struct planning *planning = &counting->planning;
        struct session_writer *writer = counting->sink.writer;

        vector_foreach(entry, &planning->binaries) {
                const struct probed_binary *binary = *entry;

                if (binary->was_in_time)
                        probed_binary_note_idle_ifuncs(binary, planning->states, writer);
                else if (binary->offsets.count)
                        note_too_brief(writer, binary->binary->named.row.name);
        }

        if (planning->planned_count < planning->binaries.count)
                session_writer_note(
                        writer, "%s was loaded too late to be searched for functions to count",
                        planning->binaries.items[planning->planned_count]->binary->named.row.name);
        else if (!planning->has_found_names)
                session_writer_note(
                        writer, "nothing was counted: no function's name matches '%.200s'",
                        planning->request->count_calls ?: planning->request->count_lines);
}

int counting_stop(struct counting *counting, bool is_early)
{
        if (counting->has_stopped)
                return 0;

        uprobes_count_until(counting->uprobes, /* time_ns= */ 0);
        counting->has_stopped = true;
        vector_foreach(binary, &counting->planning.binaries)
                (*binary)->is_partial |= is_early;

        int r = store(counting, /* is_last= */ true);
        note_what_is_missing(counting);
        if (r < 0)
                return r;

        return planning_note_unmatched(&counting->planning);
}
