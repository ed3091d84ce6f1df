#include "daemon/recorder/patches/patching.h"

#include "daemon/recorder/patches/counter_files.h"
#include "daemon/recorder/patches/patched_binary.h"
#include "daemon/recorder/patches/patcher_channel.h"
#include "daemon/recorder/probes/planning.h"
#include "lib/base/clock.h"
#include "lib/base/log.h"
#include "lib/base/text.h"
#include "lib/naming/installed.h"

enum {
        TIME_LIMIT_S = 60,
        MOST_NOTES = 8,         /* of each kind */
        MOST_UNCALLED = 1000,   /* a binary with more matches lists only those that were called */
        MOST_MESSAGES_LEFT = 3, /* of a patcher that has gone */
};

struct patching {
        const struct record_request *request;
        struct tracker *tracker;
        struct capture *capture;
        struct count_sink sink;
        struct planning planning;
        struct patcher_channel channel;
        struct counter_files counters;

        VECTOR(struct patched_binary *) modules; /* by number, less one */
        struct hashmap by_binary;
        VECTOR(struct function_calls) functions; /* by number */
        struct hashmap missed; /* the binaries that have run somewhere without their patches */

        uint64_t weight; /* of all samples */
        uint64_t counting_weight;

        uint64_t next_store_ns;
        bool is_paused;
        bool is_partial;
        bool has_stopped;
};

static const char *const reasons[PATCH_OUTCOME_COUNT] = {
        [PATCH_CAME_LATE] = "another library was initialised before the patcher",
        [PATCH_CODE_DIFFERS] = "its code in memory is not its file's, as under breakpoints",
        [PATCH_NO_COUNTERS] = "there was no room for counters",
        [PATCH_NO_ROOM] = "there was no room for stubs within reach of its code",
        [PATCH_FORBIDDEN] = "a policy forbids the process to change its code",
        [PATCH_SHADOW_STACK] = "the process has a shadow stack",
};

void patching_free(struct patching *patching)
{
        if (!patching)
                return;

        patcher_channel_free(&patching->channel);
        counter_files_free(&patching->counters);
        vector_foreach(patched, &patching->modules)
                patched_binary_free(*patched);
        vector_free(&patching->modules);
        planning_free(&patching->planning);
        hashmap_free(&patching->by_binary);
        vector_free(&patching->functions);
        hashmap_free(&patching->missed);
        free(patching);
}

int patching_new(const struct record_request *request, struct pipeline *pipeline,
                 struct capture *capture, struct session_writer *writer, struct patching **out,
                 struct error *err)
{
        _cleanup_(patching_freep) struct patching *patching = malloc(sizeof(*patching));
        if (!patching)
                return error_no_memory(err);

        *patching = (struct patching){
                .request = request,
                .tracker = pipeline_tracker(pipeline),
                .capture = capture,
                .sink = { .writer = writer, .frames = pipeline_frames(pipeline) },
                .planning = { .request = request, .writer = writer, .next_probe = 1 },
                .channel = { .listener = -1, .poll_fd = -1 },
                .is_paused = request->starts_paused,
        };

        int r = worker_new(TIME_LIMIT_S * NS_PER_S, &patching->planning.worker, err);
        if (r < 0)
                return r;

        r = patcher_channel_open(&patching->channel, request->patcher_socket,
                                 worker_poll_fd(patching->planning.worker), err);
        if (r < 0)
                return r;

        *out = take_pointer(patching);
        return 0;
}

int patching_poll_fd(const struct patching *patching)
{
        return patching->channel.poll_fd;
}

static bool is_ours(const struct binary *binary)
{
        return binary->is_agent || binary->is_patcher || binary->stubs_plan;
}

/* Whether to look in it for functions to count. A target may run `hotline pause`. */
static bool is_searched(const struct patching *patching, const struct binary *binary)
{
        const struct binary_row *row = &binary->named.row;

        if (is_ours(binary) || !row->path)
                return false;
        return !patching->request->counts_all ||
               !(installed_has_binary(row->path) || text_equal(row->name, "hotline"));
}

/* Makes the binary's counts partial, and says why the first time. */
static int note_missed(struct patching *patching, const struct binary *binary, const char *reason)
{
        if (hashmap_get(&patching->missed, (uintptr_t)binary))
                return 0;

        if (patching->missed.count < MOST_NOTES)
                session_writer_note(patching->sink.writer,
                                    "calls in %.100s were missed: %s; --count with probes needs no "
                                    "patcher",
                                    binary->named.row.name, reason);
        else
                session_writer_note(patching->sink.writer, "calls in yet more files were missed");
        return hashmap_put(&patching->missed, (uintptr_t)binary, /* value= */ true);
}

static int add_module(struct patching *patching, struct binary *binary, bool is_loader,
                      struct patched_binary **out)
{
        struct probed_binary *probed = NULL;
        bool is_wanted = is_searched(patching, binary);

        int r = is_wanted || is_loader ? planning_want(&patching->planning, binary, &probed) : 0;
        if (r == -ENOMEM)
                return r;

        if (probed) {
                probed->is_loader = is_loader;
                probed->is_only_loader = !is_wanted;
        } else if (is_wanted && note_missed(patching, binary, "its file could not be read") < 0) {
                return -ENOMEM;
        }

        _cleanup_free_ struct patched_binary *patched = calloc(1, sizeof(*patched));
        if (!patched || vector_reserve(&patching->modules, 1) < 0 ||
            hashmap_put_pointer(&patching->by_binary, (uintptr_t)binary, patched) < 0)
                return -ENOMEM;

        /* The loader has done much before it starts the patcher. */
        *patched = (struct patched_binary){ .binary = binary,
                                            .module = patching->modules.count + 1,
                                            .probed = probed,
                                            .is_partial = is_loader };
        *out = patching->modules.items[patching->modules.count++] = take_pointer(patched);
        patching->counters.module_limit = patching->modules.count + 1;
        return 0;
}

static int number_functions(struct patching *patching, struct patched_binary *patched)
{
        uint32_t first = patched->probed->first_probe;

        if (vector_extend_to(&patching->functions, first + patched->offsets.count) < 0)
                return -ENOMEM;

        for (size_t i = 0; i < patched->offsets.count; i++)
                patching->functions.items[first + i].binary = patched;
        patching->counters.function_limit = patching->functions.count;
        return 0;
}

static int take_plans(struct patching *patching)
{
        for (;;) {
                struct error err = { 0 };

                int r = planning_work(&patching->planning, /* wait= */ false, &err);
                if (r != -E2BIG)
                        return r;

                session_writer_note(patching->sink.writer, "%s", error_message(&err, r));
        }
}

/* Returns 1 once it is known what the binary's patches are, and 0 until then. */
static int prepare(struct patching *patching, struct patched_binary *patched)
{
        if (!patched->probed || patched->is_prepared)
                return 1;

        int r = take_plans(patching);
        if (r < 0 || !patched->probed->is_planned)
                return r;

        r = patched_binary_prepare(patched, &patching->tracker->binaries);
        if (r < 0)
                r = note_missed(patching, patched->binary, strerror(-r));
        else if (patched->stubs)
                r = number_functions(patching, patched);
        return r < 0 ? r : 1;
}

/* NULL unless the peer is a target, and one that the recording's owner may count in. */
static struct process *find_peer(const struct patching *patching,
                                 const struct patcher_connection *connection)
{
        struct process *process = hashmap_get_pointer(&patching->tracker->by_pid, connection->pid);

        if (!process || process->end_ns != STILL_RUNNING || process->has_lost_pid ||
            !planning_may_count_in(&patching->planning, process))
                return NULL;
        return process;
}

static int give_plan(struct patching *patching, struct patcher_connection *connection,
                     struct process *process)
{
        const struct mapping *mapping =
                address_space_find(&process->space, connection->message.address, now_ns());
        struct binary *binary = mapping ? mapping->binary : NULL;

        if (!binary || is_ours(binary)) {
                patcher_connection_answer(connection, (struct recorder_message){ 0 }, /* fd= */ -1);
                return 0;
        }

        struct patched_binary *patched =
                hashmap_get_pointer(&patching->by_binary, (uintptr_t)binary);
        int r = patched ? 0 : add_module(patching, binary, connection->message.is_loader, &patched);
        if (r < 0)
                return r;

        r = prepare(patching, patched);
        if (r == 0)
                patcher_connection_reassure(connection);
        if (r <= 0)
                return r;

        struct recorder_message answer = { .module = patched->module };
        if (patched->stubs)
                answer.layout = patched->plan.layout;
        if (!patcher_connection_answer(connection, answer,
                                       patched->stubs ? patched->stubs->named.subject.fd : -1))
                return 0;

        connection->unreported = patched->stubs ? patched : NULL;
        vector_foreach(own, &process->space.current)
                own->has_met_patcher |= own->binary == binary;
        return 0;
}

static void read_counters(struct patching *patching)
{
        counter_files_read(&patching->counters, /* are_wanted= */ !patching->is_paused);
}

static void give_counters(struct patching *patching, struct patcher_connection *connection)
{
        int fd = counter_files_add(&patching->counters);
        if (fd == -EMFILE) {
                read_counters(patching);
                fd = counter_files_add(&patching->counters);
        }

        log_ignored(fd, /* err= */ NULL, "making counters for process %u", connection->pid);
        patcher_connection_answer(connection, (struct recorder_message){ 0 }, fd);
}

/* `reason` is NULL if all went well. */
static int settle_plan(struct patching *patching, struct patcher_connection *connection,
                       const char *reason)
{
        struct patched_binary *patched = take_pointer(connection->unreported);
        if (!patched || patched->offsets.count == 0)
                return 0;

        patched->was_patched |= !reason;
        return reason ? note_missed(patching, patched->binary, reason) : 0;
}

static int handle_message(struct patching *patching, struct patcher_connection *connection)
{
        const struct patcher_message *message = &connection->message;

        /* By the time that its report is read, a process may have ended. */
        if (message->request == PATCHER_REPORTS && message->outcome < PATCH_OUTCOME_COUNT) {
                connection->has_message = false;
                return settle_plan(patching, connection, reasons[message->outcome]);
        }

        struct process *process = find_peer(patching, connection);
        if (process && message->request == PATCHER_WANTS_PLAN && !connection->unreported)
                return give_plan(patching, connection, process);

        if (process && message->request == PATCHER_WANTS_COUNTERS)
                give_counters(patching, connection);
        else
                closep(&connection->fd);
        return 0;
}

static int serve_connection(struct patching *patching, struct patcher_connection *connection)
{
        connection->is_admitted = connection->is_admitted || find_peer(patching, connection);
        if (!connection->is_admitted)
                closep(&connection->fd);

        if (connection->fd >= 0 && connection->has_message) {
                int r = handle_message(patching, connection);
                if (r < 0)
                        return r;
        }

        if (connection->fd >= 0)
                return 0;
        return settle_plan(patching, connection, "the patcher did not finish with it");
}

int patching_serve(struct patching *patching)
{
        if (patching->has_stopped)
                return 0;

        /* The kernel has reported a process and its mappings before the patcher in it can speak. */
        int r = patcher_channel_receive(&patching->channel) ? capture_changes(patching->capture)
                                                            : 0;
        if (r < 0)
                return r;

        r = take_plans(patching);
        if (r < 0)
                return r;

        vector_foreach(connection, &patching->channel.connections) {
                r = serve_connection(patching, connection);
                if (r < 0)
                        break;
        }
        patcher_channel_prune(&patching->channel);
        return r;
}

void patching_pause(struct patching *patching, bool paused)
{
        if (patching->has_stopped || patching->is_paused == paused)
                return;

        read_counters(patching);
        patching->is_paused = paused;
}

int patching_weigh_sample(struct patching *patching, const struct sample *sample)
{
        struct process *process;
        int r = tracker_find(patching->tracker, sample->pid, sample->first_ns, &process);
        if (r < 0)
                return r;

        uint64_t address = sample->user.count > 0 ? sample->user.items[0] : sample->state.pc;
        const struct mapping *mapping =
                address_space_find(&process->space, address, sample->last_ns);

        patching->weight += sample->weight;
        if (frames_is_counting_code(mapping, address))
                patching->counting_weight += sample->weight;
        return 0;
}

/* Code that a process has mapped itself, and that no patcher in it got an answer for. */
static int check_mapping(struct patching *patching, const struct process *process,
                         const struct mapping *mapping)
{
        const struct binary *binary = mapping->binary;
        char reason[200];

        if (!binary || mapping->has_met_patcher || mapping->from_ns < process->start_ns ||
            !is_searched(patching, binary))
                return 0;

        const struct patched_binary *patched =
                hashmap_get_pointer(&patching->by_binary, (uintptr_t)binary);
        if (patched && patched->is_prepared && patched->offsets.count == 0)
                return 0;

        bool has_patcher = process_has_patcher(process);
        snprintf(reason, sizeof(reason),
                 has_patcher
                         ? "the patcher in %.40s got no answer in time, or did not see it loaded"
                         : "the patcher did not start in %.40s, as when a program is static or "
                           "setuid, has lost LD_PRELOAD, or is killed at once",
                 process->name);
        return note_missed(patching, binary, reason);
}

/* A mapping is judged once it is over, when it can no longer be about to be patched. */
static int find_missed_code(struct patching *patching, bool is_last)
{
        vector_foreach(entry, &patching->tracker->all) {
                const struct process *process = *entry;
                const mapping_vector *lists[] = { &process->space.past, &process->space.current };
                size_t list_count = is_last || process->end_ns != STILL_RUNNING ? 2 : 1;

                for (size_t i = 0; i < list_count && !process->is_held; i++)
                        vector_foreach(mapping, lists[i])
                                if (check_mapping(patching, process, mapping) < 0)
                                        return -ENOMEM;
        }
        return 0;
}

static uint64_t calls_of(const struct call_sum *sum)
{
        return sum->calls > INT64_MAX ? 0 : sum->calls;
}

/* Adds up the calls of each function, and stores their total and its cost. */
static void store_source(struct patching *patching)
{
        struct count_source_row source = { .id = patching->sink.source_id,
                                           .kind = "patches",
                                           .probe_ns = NOT_MEASURED };
        struct capture_totals totals;

        vector_foreach(function, &patching->functions)
                function->calls = 0;
        vector_foreach(sum, &patching->counters.sums) {
                uint64_t *calls = &patching->functions.items[sum->key.function].calls;

                *calls = MIN(*calls + calls_of(sum), INT64_MAX);
                source.probe_hits = MIN(source.probe_hits + calls_of(sum), INT64_MAX);
        }

        capture_read_totals(patching->capture, &totals);
        if (patching->weight > 0 && totals.exact.cpu_time_ns != NOT_MEASURED)
                source.probe_ns =
                        (uint64_t)((double)totals.exact.cpu_time_ns *
                                   (double)patching->counting_weight / (double)patching->weight);
        patching->sink.source_id =
                session_writer_put(patching->sink.writer, TABLE_COUNT_SOURCES, &source);
}

static int store_edge(struct patching *patching, struct call_sum *sum)
{
        const struct patched_binary *callee = patching->functions.items[sum->key.function].binary;
        struct call_count_row row = { .source_id = patching->sink.source_id,
                                      .calls = calls_of(sum) };
        if (!callee || sum->key.caller_module == NO_MODULE || row.calls == sum->stored)
                return 0;

        int r = frames_at_offset(
                patching->sink.frames, callee->binary,
                callee->offsets.items[sum->key.function - callee->probed->first_probe],
                &row.frame_id);
        if (r < 0)
                return r;

        r = frames_at_offset(patching->sink.frames,
                             patching->modules.items[sum->key.caller_module - 1]->binary,
                             sum->key.caller_offset, &row.caller_frame_id);
        if (r < 0)
                return r;

        sum->stored = row.calls;
        session_writer_put(patching->sink.writer, TABLE_CALL_COUNTS, &row);
        return 0;
}

static int store_counts(struct patching *patching)
{
        read_counters(patching);
        store_source(patching);

        vector_foreach(entry, &patching->modules) {
                struct patched_binary *patched = *entry;
                bool with_uncalled =
                        !patching->request->counts_all && patched->offsets.count <= MOST_UNCALLED;

                patched->is_partial |= patching->is_partial || patching->counters.has_lost_calls ||
                                       hashmap_get(&patching->missed, (uintptr_t)patched->binary);
                int r = patched_binary_store(patched, patching->functions.items, with_uncalled,
                                             &patching->sink);
                if (r < 0)
                        return r;
        }

        vector_foreach(sum, &patching->counters.sums) {
                int r = store_edge(patching, sum);
                if (r < 0)
                        return r;
        }
        return 0;
}

int patching_store(struct patching *patching)
{
        if (patching->has_stopped)
                return 0;

        uint64_t start_ns = now_ns();
        int r = find_missed_code(patching, /* is_last= */ false);
        if (r < 0 || start_ns < patching->next_store_ns)
                return r;

        /* However many counters there are, reading them takes at most a tenth of the time. */
        r = store_counts(patching);
        patching->next_store_ns = start_ns + 10 * (now_ns() - start_ns);
        return r;
}

/* A program without symbols is easily overlooked beside a library that has counts. */
static void note_stripped(const struct patching *patching)
{
        vector_foreach(patched, &patching->modules) {
                const struct probed_binary *probed = (*patched)->probed;
                if (!probed || !probed->first_probe || probed->is_only_loader ||
                    probed->plan.functions.count > 0)
                        continue;

                session_writer_note(patching->sink.writer,
                                    "nothing in %.100s is counted: it has no symbols of functions",
                                    (*patched)->binary->named.row.name);
                return;
        }
}

static void note_limits(const struct patching *patching)
{
        struct session_writer *writer = patching->sink.writer;
        size_t notes = 0;

        vector_foreach(patched, &patching->modules)
                if (notes < MOST_NOTES)
                        notes += patched_binary_note_refusals(*patched, writer);

        if (patching->counters.has_lost_calls)
                session_writer_note(writer, "some calls were missed: a process had no room for "
                                            "more counters");
        if (patching->counters.has_lost_callers)
                session_writer_note(writer, "some calls have no caller: there were too many "
                                            "places that make calls");

        if (patching->planning.has_found_names && patching->request->counts_all)
                note_stripped(patching);
        if (patching->planning.has_found_names || patching->missed.count > 0)
                return;
        if (patching->request->counts_all)
                session_writer_note(
                        writer, "nothing was counted: all code that ran is the system's, or has "
                                "no symbols; --count RE --count-by patch counts in any file");
        else
                session_writer_note(writer,
                                    "nothing was counted: no function's name matches '%.200s'",
                                    patching->request->count_calls);
}

static int take_last_reports(struct patching *patching)
{
        for (int i = 0; i < MOST_MESSAGES_LEFT; i++) {
                int r = patching_serve(patching);
                if (r < 0)
                        return r;
        }
        return 0;
}

int patching_stop(struct patching *patching, bool is_early)
{
        if (patching->has_stopped)
                return 0;

        int r = take_last_reports(patching);
        patching->has_stopped = true;
        patching->is_partial = is_early;
        patcher_channel_stop(&patching->channel);
        if (r < 0)
                return r;

        r = find_missed_code(patching, /* is_last= */ true);
        if (r < 0)
                return r;

        r = store_counts(patching);
        if (r < 0)
                return r;

        note_limits(patching);
        return planning_note_unmatched(&patching->planning);
}
