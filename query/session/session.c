#include "query/session/session.h"

#include <math.h>

#include "lib/base/clock.h"
#include "lib/base/interner.h"
#include "lib/base/text.h"
#include "lib/control/events.h"
#include "lib/store/layout.h"
#include "lib/store/pending.h"
#include "query/session/scheduler_frames.h"

bool session_state_is_live(const char *state)
{
        return text_equal(state, "recording") || text_equal(state, "paused");
}

bool session_is_live(const struct session *session)
{
        return session_state_is_live(session->row.state);
}

bool session_has_scripts(const struct session *session)
{
        vector_foreach(binary, &session->binaries)
                if (binary->is_interpreter || binary_traits(binary->kind)->is_script)
                        return true;
        return false;
}

size_t session_count_processes(const struct session *session)
{
        size_t count = 0;

        for (size_t id = 1; id < session->processes.count; id++)
                count += !session->processes.items[id].first_id;
        return count;
}

uint32_t session_find_event(const struct session *session, const char *name)
{
        for (uint32_t id = 1; id < session->events.count; id++)
                if (text_equal(session->events.items[id].name, name))
                        return id;
        return 0;
}

uint64_t session_covered_ns(const struct session *session, struct time_range range)
{
        uint64_t ns = 0;

        vector_foreach(covered, &session->covered)
                ns += time_range_length(time_range_overlap(*covered, range));
        return ns;
}

double event_seconds_per_weight(const struct session_row *row, const struct event_row *event)
{
        struct event_type type;
        double all_weight = 0;

        if (event->measure_id || !event_type_find(event->name, &type) || !type.measures_time)
                return NAN;

        if (event->samples)
                all_weight = (double)event->weight / (double)event->samples *
                             ((double)event->samples + (double)event->lost);

        if (row->cpu_time_ns != NOT_MEASURED && all_weight > 0)
                return (double)row->cpu_time_ns / NS_PER_S / all_weight;
        return type.counts_nanoseconds ? 1.0 / NS_PER_S : NAN;
}

/* Takes what lies between `*reached_ns` and the gap as covered. */
static int cover_up_to(struct session *session, struct gap_row gap, uint64_t *reached_ns)
{
        const struct session_row *row = &session->row;
        uint64_t since_ns = *reached_ns, until_ns = MIN(gap.start_ns, row->duration_ns);

        *reached_ns = MAX(since_ns, MAX(gap.start_ns, gap.end_ns));
        if (since_ns >= until_ns)
                return 0;

        session->covered_ns += until_ns - since_ns;
        return vector_push(&session->covered, (struct time_range){ row->started_ns + since_ns,
                                                                   row->started_ns + until_ns });
}

static int load_coverage(struct session *session, struct error *err)
{
        _cleanup_vector_ VECTOR(struct gap_row) gaps = { 0 };
        uint64_t reached_ns = 0;

        int r = session_reader_load(session->reader, TABLE_GAPS, &gaps, &session->arena, err);
        if (r < 0)
                return r;

        for (size_t id = 1; id < gaps.count; id++) {
                r = cover_up_to(session, gaps.items[id], &reached_ns);
                if (r < 0)
                        return r;
        }
        return cover_up_to(session, (struct gap_row){ .start_ns = UINT64_MAX }, &reached_ns);
}

static int load_head(struct session *session, struct error *err)
{
        _cleanup_vector_ VECTOR(struct session_row) rows = { 0 };

        int r = session_reader_load(session->reader, TABLE_SESSION, &rows, &session->arena, err);
        if (r < 0)
                return r;

        r = session_reader_load(session->reader, TABLE_MEASURES, &session->measures,
                                &session->arena, err);
        if (r < 0)
                return r;

        r = session_reader_load(session->reader, TABLE_EVENTS, &session->events, &session->arena,
                                err);
        if (r < 0)
                return r;

        /* Both counts include the unused row 0. */
        if (rows.count != 2 || session->events.count < 2)
                return error_set(err, -EBADMSG, "%s is damaged: it describes no recording",
                                 session->path);

        session->row = rows.items[1];
        return load_coverage(session, err);
}

int session_load_rows(struct session *session, struct error *err)
{
        const struct {
                enum table table;
                void *vector;
        } tables[] = {
                { TABLE_NOTES, &session->notes },
                { TABLE_RUNS, &session->runs },
                { TABLE_RUN_TOTALS, &session->run_totals },
                { TABLE_PROCESSES, &session->processes },
                { TABLE_CGROUPS, &session->cgroups },
                { TABLE_THREADS, &session->threads },
                { TABLE_BINARIES, &session->binaries },
                { TABLE_SEGMENTS, &session->segments },
                { TABLE_FILES, &session->files },
                { TABLE_FUNCTIONS, &session->functions },
                { TABLE_FRAMES, &session->frames },
                { TABLE_LOCATIONS, &session->locations },
                { TABLE_TRUNCATIONS, &session->truncations },
                { TABLE_NODES, &session->nodes },
                { TABLE_SYSTEM_CALLS, &session->system_calls },
        };

        for (size_t i = 0; i < ARRAY_SIZE(tables); i++) {
                int r = session_reader_load(session->reader, tables[i].table, tables[i].vector,
                                            &session->arena, err);
                if (r < 0)
                        return r;
        }
        return 0;
}

/* A script's module may have the name of a program, as "R" has. */
static int intern_name(struct interner *names, const struct module *module, uint32_t *index)
{
        _cleanup_free_ char *key =
                text_format("%d %s", module->traits->is_script, module->binary->name);

        return key ? interner_add_string(names, key, index) : -ENOMEM;
}

/* Numbers the labels of modules that share a name. */
static int label_modules(struct session *session)
{
        _cleanup_(interner_free) struct interner names = { 0 };
        _cleanup_vector_ VECTOR(struct {
                uint32_t all;
                uint32_t labelled;
        }) uses = { 0 };
        uint32_t index;

        for (size_t id = 1; id < session->modules.count; id++) {
                if (intern_name(&names, &session->modules.items[id], &index) < 0 ||
                    vector_extend_to(&uses, index + 1) < 0)
                        return -ENOMEM;
                uses.items[index].all++;
        }

        for (size_t id = 1; id < session->modules.count; id++) {
                struct module *module = &session->modules.items[id];

                if (intern_name(&names, module, &index) < 0)
                        return -ENOMEM;
                if (uses.items[index].all == 1)
                        continue;

                module->label = arena_printf(&session->arena, "%s #%u", module->label,
                                             ++uses.items[index].labelled);
                if (!module->label)
                        return -ENOMEM;
        }
        return 0;
}

static int group_modules(struct session *session)
{
        _cleanup_(interner_free) struct interner keys = { 0 };
        const struct module none = { .traits = binary_traits(BINARY_UNKNOWN) };

        if (vector_push(&session->modules, none) < 0 ||
            vector_extend_to(&session->module_of_binary, session->binaries.count) < 0)
                return -ENOMEM;

        for (uint32_t id = 1; id < session->binaries.count; id++) {
                const struct binary_row *binary = &session->binaries.items[id];
                bool is_unique = binary_traits(binary->kind)->is_file && !binary->build_id;
                _cleanup_free_ char *key = text_format(
                        "%u %d %s %s %s", is_unique ? id : 0,
                        binary_traits(binary->kind)->is_script ? (int)binary->kind : -1,
                        binary->build_id ?: "",
                        binary->detail && binary->build_id ? binary->detail : "", binary->name);
                uint32_t index;

                int is_new = key ? interner_add_string(&keys, key, &index) : -ENOMEM;
                if (is_new < 0)
                        return is_new;

                struct module module = {
                        .label = binary->name,
                        .binary = binary,
                        .traits = binary_traits(binary->kind),
                };
                if (is_new && vector_push(&session->modules, module) < 0)
                        return -ENOMEM;

                session->module_of_binary.items[id] = index + 1;
                session->modules.items[index + 1].binary_count++;
        }
        return label_modules(session);
}

/* Where several binaries of a module have a function, makes all locations refer to the first. */
static int merge_functions(struct session *session)
{
        _cleanup_(interner_free) struct interner keys = { 0 };
        _cleanup_vector_ u32_vector first_ids = { 0 };
        _cleanup_vector_ u32_vector merged = { 0 };
        if (vector_extend_to(&merged, session->functions.count) < 0)
                return -ENOMEM;

        for (uint32_t id = 1; id < session->functions.count; id++) {
                const struct function_row *function = &session->functions.items[id];
                merged.items[id] = id;
                if (session_module(session, id)->binary_count == 1)
                        continue;

                _cleanup_free_ char *key =
                        text_format("%u %u %s\n%s\n%s", session_module_id(session, id),
                                    function->line, function->name, function->symbol ?: "",
                                    session->files.items[function->file_id].path ?: "");
                uint32_t index;
                int is_new = key ? interner_add_string(&keys, key, &index) : -ENOMEM;
                if (is_new < 0 || (is_new && vector_push(&first_ids, id) < 0))
                        return -ENOMEM;
                merged.items[id] = first_ids.items[index];
        }

        vector_foreach(location, &session->locations)
                location->function_id = merged.items[location->function_id];
        return 0;
}

/* The id of a binary's FUNCTION_PENDING, which is added on first use. 0 if memory ran out. */
static uint32_t pending_function(struct session *session, struct hashmap *by_binary,
                                 uint32_t binary_id)
{
        uint32_t id = hashmap_get(by_binary, binary_id);
        if (id)
                return id;

        struct function_row row = {
                .id = session->functions.count,
                .binary_id = binary_id,
                .name = FUNCTION_PENDING,
        };
        if (hashmap_put(by_binary, binary_id, row.id) < 0 ||
            vector_push(&session->functions, row) < 0)
                return 0;
        return row.id;
}

/* Fills `first_location`, and gives a location to each frame that has none. A live or interrupted
 * session has such frames, which were still waiting for their names. */
static int index_locations(struct session *session)
{
        _cleanup_vector_ __typeof__(session->locations) stored = session->locations;
        _cleanup_(hashmap_free) struct hashmap pending_of_binary = { 0 };
        size_t next = 0;

        session->locations = (__typeof__(stored)){ 0 };
        if (vector_extend_to(&session->first_location, session->frames.count + 1) < 0 ||
            vector_reserve(&session->locations, stored.count + session->frames.count) < 0)
                return -ENOMEM;

        for (uint32_t id = 1; id < session->frames.count; id++) {
                uint32_t binary_id = session->frames.items[id].binary_id;

                while (next < stored.count && stored.items[next].frame_id == id)
                        session->locations.items[session->locations.count++] = stored.items[next++];
                if (session->locations.count == session->first_location.items[id]) {
                        uint32_t function_id =
                                pending_function(session, &pending_of_binary, binary_id);
                        if (!function_id)
                                return -ENOMEM;

                        session->locations.items[session->locations.count++] =
                                (struct location_row){ .frame_id = id, .function_id = function_id };
                }
                session->first_location.items[id + 1] = session->locations.count;
        }
        return 0;
}

int session_open(const char *path, enum session_part part, struct session **out, struct error *err)
{
        bool has_recorder = store_is_being_recorded(path);
        struct session_reader *reader;

        int r = session_reader_open(path, &reader, err);
        if (r < 0)
                return r;

        r = session_of_reader(reader, path, part, out, err);
        if (r < 0)
                return r;

        if (session_is_live(*out) && !has_recorder)
                (*out)->row.state = "interrupted";
        return 0;
}

static int shorten_names(struct session *session)
{
        for (size_t id = 1; id < session->functions.count; id++)
                if (short_names_add(&session->short_names, session->functions.items[id].name) < 0)
                        return -ENOMEM;
        return short_names_settle(&session->short_names);
}

static int load_whole(struct session *session, struct error *err)
{
        int r = session_load_rows(session, err);
        if (r < 0)
                return r;

        if (session_has_threads(session) && scheduler_frames_add(session) < 0)
                return error_no_memory(err);
        if (group_modules(session) < 0 || index_locations(session) < 0 ||
            merge_functions(session) < 0)
                return error_no_memory(err);

        vector_foreach(process, &session->processes) {
                const struct process_row *first =
                        &session->processes.items[process_first_id(process)];

                process->start_ns = first->start_ns;
                process->end_ns = first->end_ns;
                session->has_other_hosts |= process->host != NULL;
        }

        r = counts_load(session, err);
        if (r < 0)
                return r;

        return shorten_names(session) < 0 ? error_no_memory(err) : 0;
}

int session_of_reader(struct session_reader *reader, const char *path, enum session_part part,
                      struct session **out, struct error *err)
{
        _cleanup_(session_reader_freep) struct session_reader *owned = reader;
        _cleanup_(session_freep) struct session *session = calloc(1, sizeof(*session));
        if (!session || !(session->path = arena_strdup(&session->arena, path)))
                return error_no_memory(err);

        session->reader = take_pointer(owned);
        int r = load_head(session, err);
        if (r < 0)
                return r;

        if (part == SESSION_WHOLE) {
                r = load_whole(session, err);
                if (r < 0)
                        return r;
        }

        *out = take_pointer(session);
        return 0;
}

void session_free(struct session *session)
{
        if (!session)
                return;

        void *vectors[] = {
                &session->events,         &session->notes,        &session->processes,
                &session->threads,        &session->binaries,     &session->segments,
                &session->files,          &session->functions,    &session->frames,
                &session->truncations,    &session->nodes,        &session->locations,
                &session->first_location, &session->modules,      &session->module_of_binary,
                &session->cgroups,        &session->origin.paths, &session->covered,
                &session->measures,       &session->runs,         &session->run_totals,
                &session->system_calls,
        };
        for (size_t i = 0; i < ARRAY_SIZE(vectors); i++)
                vector_free(vectors[i]);
        counts_free(&session->counts);
        short_names_free(&session->short_names);
        session_reader_free(session->reader);
        arena_free(&session->arena);
        free(session);
}

uint64_t session_address(const struct session *session, uint32_t binary_id, uint64_t file_offset)
{
        vector_foreach(segment, &session->segments)
                if (segment->binary_id == binary_id &&
                    file_offset - segment->file_offset < segment->size)
                        return file_offset - segment->file_offset + segment->address;
        return file_offset;
}
