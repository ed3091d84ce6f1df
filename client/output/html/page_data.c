#include <assert.h>

#include "client/output/html/page_data.h"

#include "client/output/html/packed.h"
#include "client/output/text/heading.h"
#include "lib/base/numbers.h"
#include "lib/base/text.h"
#include "query/profile/counted.h"

/* New ids for the rows of a table that the page needs, from 1 up in order of first use. */
struct numbering {
        u32_vector new_ids; /* by old id */
        u32_vector old_ids; /* by new id, less one */
};

struct packing {
        const struct profile *profile;
        const struct session *session;
        u32_vector call_positions;
        struct numbering locations, functions, modules, files, threads, processes;
};

static int numbering_init(struct numbering *numbering, size_t count)
{
        int r = vector_extend_to(&numbering->new_ids, count);
        if (r < 0)
                return r;

        return vector_reserve(&numbering->old_ids, count);
}

static uint32_t renumber(struct numbering *numbering, uint32_t id)
{
        assert(id < numbering->new_ids.count);

        if (!numbering->new_ids.items[id]) {
                numbering->old_ids.items[numbering->old_ids.count++] = id;
                numbering->new_ids.items[id] = numbering->old_ids.count;
        }
        return numbering->new_ids.items[id];
}

static uint32_t renumber_file(struct packing *packing, uint32_t id)
{
        return id ? renumber(&packing->files, id) : 0;
}

static void packing_free(struct packing *packing)
{
        struct numbering *all[] = { &packing->locations, &packing->functions, &packing->modules,
                                    &packing->files,     &packing->threads,   &packing->processes };

        for (size_t i = 0; i < ARRAY_SIZE(all); i++) {
                vector_free(&all[i]->new_ids);
                vector_free(&all[i]->old_ids);
        }
        vector_free(&packing->call_positions);
}

static json_t *printable(const char *text)
{
        _cleanup_free_ char *safe = text ? text_printable(text) : NULL;
        return text ? json_string(safe) : json_null();
}

/* Returns the array, or frees it and returns NULL if either is missing. */
static json_t *append(json_t *array, json_t *item)
{
        if (json_array_append_new(array, item) == 0)
                return array;
        json_decref(array);
        return NULL;
}

static uint32_t caller_of(const struct profile *profile, uint32_t call)
{
        return call_is_step(call) ? profile->calls.items[call].caller : CALL_ROOT;
}

/* Puts the calls that samples reach in preorder, so that all that runs under one is a range. */
static int order_calls(struct packing *packing, u32_vector *order)
{
        const struct profile *profile = packing->profile;
        uint32_t count = profile->calls.count, *positions = packing->call_positions.items;
        _cleanup_free_ uint32_t *sizes = calloc(count, sizeof(*sizes));
        _cleanup_free_ uint32_t *next_free = calloc(count, sizeof(*next_free));
        if (!sizes || !next_free)
                return -ENOMEM;

        vector_foreach(sample, &profile->samples)
                sizes[sample->node_id] = 1;
        sizes[CALL_ROOT] = next_free[CALL_ROOT] = 1;
        for (uint32_t call = count - 1; call > CALL_ROOT; call--) {
                uint32_t *above = &sizes[caller_of(profile, call)];
                if (sizes[call])
                        *above = MAX(*above, 1) + sizes[call];
        }

        if (vector_extend_to(order, sizes[CALL_ROOT]) < 0)
                return -ENOMEM;
        for (uint32_t call = CALL_ROOT + 1; call < count; call++) {
                if (!sizes[call])
                        continue;
                positions[call] = next_free[caller_of(profile, call)];
                next_free[caller_of(profile, call)] += sizes[call];
                next_free[call] = positions[call] + 1;
                order->items[positions[call]] = call;
        }
        return 0;
}

static json_t *pack_calls(struct packing *packing)
{
        const struct profile *profile = packing->profile;
        const uint32_t *positions = packing->call_positions.items;
        _cleanup_vector_ u32_vector order = { 0 };
        struct packed distances = { 0 }, locations = { 0 };

        if (order_calls(packing, &order) < 0)
                return NULL;
        vector_foreach(call, &order) {
                packed_add(&distances, positions[*call] - positions[caller_of(profile, *call)]);
                packed_add(&locations, call_is_step(*call)
                                               ? renumber(&packing->locations,
                                                          profile->calls.items[*call].location)
                                               : 0);
        }
        return json_pack("{sI so so}", "count", (json_int_t)order.count, "distance",
                         packed_finish(&distances), "location", packed_finish(&locations));
}

/* With `positions` NULL, every sample is put at the root. */
static json_t *pack_samples(struct packing *packing, const struct profile *profile,
                            const uint32_t *positions)
{
        struct packed times = { 0 }, threads = { 0 }, events = { 0 }, calls = { 0 }, counts = { 0 },
                      weights = { 0 };
        json_int_t count = 0;

        vector_foreach(sample, &profile->samples) {
                if (sample->event_id != profile->measure.event_id &&
                    sample->event_id != profile->term_ids[NUMERATOR] &&
                    sample->event_id != profile->term_ids[DENOMINATOR])
                        continue;
                packed_add_step(&times, sample->time_ns);
                packed_add(&threads, renumber(&packing->threads, sample->thread_id));
                packed_add(&events, sample->event_id);
                packed_add(&calls, positions ? positions[sample->node_id] : 0);
                packed_add(&counts, sample->count);
                packed_add(&weights, sample->weight);
                count++;
        }

        const struct json_member members[] = {
                { "count", json_integer(count) },      { "time", packed_finish(&times) },
                { "thread", packed_finish(&threads) }, { "event", packed_finish(&events) },
                { "call", packed_finish(&calls) },     { "samples", packed_finish(&counts) },
                { "weight", packed_finish(&weights) },
        };
        return json_from_members(members, ARRAY_SIZE(members));
}

/* The samples that --focus and the other patterns leave out still count towards the 100% of a range
 * of time, so the page gets them too, without their stacks. */
static int pack_whole(struct packing *packing, json_t **out, struct error *err)
{
        const struct profile *profile = packing->profile;
        struct filter filter = *profile->filter;
        _cleanup_(profile_freep) struct profile *whole = NULL;

        if (profile->shown.samples == profile->whole.samples) {
                *out = json_null();
                return 0;
        }

        memset(filter.patterns, 0, sizeof(filter.patterns));
        int r = profile_new(profile->session, &filter, &whole, err);
        if (r < 0)
                return r;

        *out = pack_samples(packing, whole, /* positions= */ NULL);
        return 0;
}

static json_t *pack_locations(struct packing *packing)
{
        struct packed functions = { 0 }, files = { 0 }, lines = { 0 }, inlined = { 0 };
        const u32_vector *ids = &packing->locations.old_ids;

        for (size_t i = 0; i <= ids->count; i++) {
                struct location_row row = i ? packing->session->locations.items[ids->items[i - 1]]
                                            : (struct location_row){ 0 };

                packed_add(&functions, i ? renumber(&packing->functions, row.function_id) : 0);
                packed_add(&files, renumber_file(packing, row.file_id));
                packed_add(&lines, row.line);
                packed_add(&inlined, row.is_inlined != 0);
        }

        const struct json_member members[] = {
                { "count", json_integer((json_int_t)ids->count + 1) },
                { "function", packed_finish(&functions) },
                { "file", packed_finish(&files) },
                { "line", packed_finish(&lines) },
                { "inlined", packed_finish(&inlined) },
        };
        return json_from_members(members, ARRAY_SIZE(members));
}

static json_t *describe_line_count(struct packing *packing, const struct line_count *line)
{
        json_t *branches = json_array();

        for (uint32_t i = 0; i < line->branch_count; i++) {
                const struct branch_count *branch =
                        &packing->session->counts.branches.items[line->first_branch + i];
                branches = append(branches, json_pack("[I I]", (json_int_t)branch->taken,
                                                      (json_int_t)branch->executions));
        }

        const struct json_member members[] = {
                { "function", json_integer(renumber(&packing->functions, line->function_id)) },
                { "file", json_integer(renumber_file(packing, line->file_id)) },
                { "line", json_integer(line->line) },
                { "executions", json_integer((json_int_t)line->executions) },
                { "branches", branches },
        };
        return json_from_members(members, ARRAY_SIZE(members));
}

/* The exact counts of the functions that have samples, and of those that are listed for their
 * counts alone. */
static json_t *describe_counts(struct packing *packing)
{
        const struct profile *profile = packing->profile;
        json_t *functions = json_array(), *lines = json_array();

        for (uint32_t id = 1; id < packing->session->functions.count; id++) {
                const struct function_count *count = counted_function(profile, id);
                bool is_listed = counted_is_listed(profile, id);

                if (!is_listed && !(packing->functions.new_ids.items[id] && count->calls_source))
                        continue;

                const struct json_member members[] = {
                        { "function", json_integer(renumber(&packing->functions, id)) },
                        { "calls", cell_to_json(cell_integer(count->calls)) },
                        { "isLowerBound", json_boolean(counted_is_lower_bound(count)) },
                        { "fitsSamples", json_boolean(counted_fits_samples(count)) },
                        { "isListed", json_boolean(is_listed) },
                };
                functions = append(functions, json_from_members(members, ARRAY_SIZE(members)));
        }
        vector_foreach(line, &packing->session->counts.lines)
                if (counted_applies(profile) && packing->functions.new_ids.items[line->function_id])
                        lines = append(lines, describe_line_count(packing, line));
        return json_pack("{so so}", "functions", functions, "lines", lines);
}

static json_t *describe_function(struct packing *packing, uint32_t id)
{
        const struct function_row *row = &packing->session->functions.items[id];

        return json_pack("{so si si sI}", "name", printable(row->name), "module",
                         renumber(&packing->modules, session_module_id(packing->session, id)),
                         "file", renumber_file(packing, row->file_id), "line",
                         (json_int_t)row->line);
}

static json_t *describe_module(struct packing *packing, uint32_t id)
{
        const struct module *module = &packing->session->modules.items[id];

        return json_pack("{so so sb ss?}", "name", printable(module->label), "path",
                         printable(module->binary->path), "isKernel", module->traits->is_kernel,
                         "script", module->traits->is_script ? module->traits->language : NULL);
}

static json_t *describe_file(struct packing *packing, uint32_t id)
{
        const struct file_row *row = &packing->session->files.items[id];

        return json_pack("{so sb}", "path", printable(row->path), "isNewer", row->is_newer);
}

static json_t *describe_thread(struct packing *packing, uint32_t id)
{
        const struct thread_row *row = &packing->session->threads.items[id];

        return json_pack("{so sI si}", "name", printable(row->name), "tid", (json_int_t)row->tid,
                         "process", renumber(&packing->processes, row->process_id));
}

static json_t *describe_process(struct packing *packing, uint32_t id)
{
        const struct process_row *row = &packing->session->processes.items[id];

        return json_pack("{so sI so}", "name", printable(row->name), "pid", (json_int_t)row->pid,
                         "arguments", printable(row->arguments));
}

static json_t *describe_all(struct packing *packing, const struct numbering *numbering,
                            json_t *(*describe)(struct packing *packing, uint32_t id))
{
        json_t *rows = json_array();

        vector_foreach(id, &numbering->old_ids)
                rows = append(rows, describe(packing, *id));
        return rows;
}

/* As in the report, a process without samples is listed unless a filter may have taken them. */
static json_t *describe_processes(struct packing *packing)
{
        const struct profile *profile = packing->profile;
        struct filter others = *profile->filter;

        others.processes = NULL;
        if (!filter_selects(&others) && profile->shown.samples == profile->whole.samples)
                for (uint32_t id = 1; id < packing->session->processes.count; id++)
                        if (filter_keeps_process(profile->filter,
                                                 &packing->session->processes.items[id]))
                                renumber(&packing->processes, id);
        return describe_all(packing, &packing->processes, describe_process);
}

struct source_scan {
        const struct packing *packing;
        json_t *lines;
};

static int add_source_line(void *context, const void *scanned)
{
        struct source_scan *scan = context;
        const struct source_line_row *row = scanned;
        uint32_t file = scan->packing->files.new_ids.items[row->file_id];
        if (!file)
                return 0;

        _cleanup_free_ char *text = text_utf8(row->text);
        json_t *line = json_pack("[i I s]", file, (json_int_t)row->line, text);
        return json_array_append_new(scan->lines, line) < 0 ? -ENOMEM : 0;
}

/* The spans of time that the profile covers, counted from the start of the recording. */
static json_t *describe_spans(const struct profile *profile)
{
        const struct session *session = profile->session;
        bool has_gaps = !measure_spans_pauses(&profile->measure);
        json_t *spans = json_array();

        for (size_t i = 0; i < (has_gaps ? session->covered.count : 1); i++) {
                struct time_range covered =
                        has_gaps ? session->covered.items[i] : session_span(session);
                struct time_range span = time_range_overlap(covered, profile_span(profile));
                if (time_range_length(span) == 0)
                        continue;

                double from_ns = (double)(span.since_ns - session->row.started_ns);
                double until_ns = (double)(span.until_ns - session->row.started_ns);
                spans = append(spans, json_pack("{sf sf}", "fromNs", from_ns, "untilNs", until_ns));
        }
        return spans;
}

static json_t *describe_recording(const struct profile *profile)
{
        const struct session_row *row = &profile->session->row;
        const struct json_member members[] = {
                { "trust", printable(heading_trust(&profile->trust).text) },
                { "started", printable(format_date(row->started_ns).text) },
                { "host", printable(row->host) },
                { "kernel", printable(row->kernel) },
                { "architecture", printable(row->architecture) },
                { "processor", printable(row->cpu_model) },
                { "unwind", printable(row->unwind) },
                { "version", printable(row->version) },
                { "frequency", json_integer((json_int_t)row->frequency) },
                { "bucketNs", json_real((double)profile->bucket_ns) },
                { "lengthNs", json_real((double)row->duration_ns) },
                { "spans", describe_spans(profile) },
        };
        return json_from_members(members, ARRAY_SIZE(members));
}

static json_t *describe_measure(const struct profile *profile)
{
        const struct measure *measure = &profile->measure;
        const struct rate_words *rate = measure->rate;
        const struct json_member members[] = {
                { "name", printable(measure->name) },
                { "event", json_integer(measure->event_id) },
                { "eventName", printable(profile_event_name(profile)) },
                { "totalTitle", printable(measure->total_title) },
                { "unit", json_string(amount_unit_name(measure_shown_unit(measure))) },
                { "amountPerWeight", json_real(measure_amount(measure, 1).value) },
                { "isLevel", json_boolean(measure->combination == COMBINE_LEVEL) },
                { "isToldInSamples", json_boolean(measure->is_told_in_samples) },
                { "rate", rate ? json_pack("{ss ss ss}", "unit", rate->unit, "title", rate->title,
                                           "chart", rate->chart)
                               : json_null() },
        };
        return json_from_members(members, ARRAY_SIZE(members));
}

static json_t *describe_ratio(const struct profile *profile)
{
        const struct ratio *ratio = profile->ratio;
        json_t *terms = json_array();

        for (enum ratio_term term = 0; term < TERM_COUNT; term++)
                terms = append(terms, json_pack("{ss si}", "name", ratio->terms[term].event,
                                                "event", profile->term_ids[term]));
        return json_pack("{ss ss so sf}", "name", ratio->name, "title", ratio->title, "terms",
                         terms, "largestError", ratio->largest_error);
}

/* The rows of a table are numbered as other tables refer to them, so each table is made after all
 * that refer to it. Returns NULL if memory ran out. */
static json_t *pack_tables(struct packing *packing, json_t *whole, json_t *source)
{
        const struct profile *profile = packing->profile;
        json_t *calls = pack_calls(packing);
        json_t *samples = pack_samples(packing, profile, packing->call_positions.items);
        json_t *locations = pack_locations(packing);
        json_t *counts = describe_counts(packing);
        json_t *functions = describe_all(packing, &packing->functions, describe_function);
        json_t *threads = describe_all(packing, &packing->threads, describe_thread);

        const struct json_member members[] = {
                { "session", heading_to_json(profile) },
                { "recording", describe_recording(profile) },
                { "measure", describe_measure(profile) },
                { "ratio", describe_ratio(profile) },
                { "calls", calls },
                { "samples", samples },
                { "whole", json_incref(whole) },
                { "locations", locations },
                { "counts", counts },
                { "functions", functions },
                { "modules", describe_all(packing, &packing->modules, describe_module) },
                { "files", describe_all(packing, &packing->files, describe_file) },
                { "threads", threads },
                { "processes", describe_processes(packing) },
                { "source", json_incref(source) },
        };
        return json_from_members(members, ARRAY_SIZE(members));
}

int page_data_build(const struct profile *profile, json_t **out, struct error *err)
{
        const struct session *session = profile->session;
        _cleanup_(packing_free) struct packing packing = { .profile = profile, .session = session };
        json_auto_t *whole = NULL;
        json_auto_t *source = json_array();

        if (vector_extend_to(&packing.call_positions, profile->calls.count) < 0 ||
            numbering_init(&packing.locations, session->locations.count) < 0 ||
            numbering_init(&packing.functions, session->functions.count) < 0 ||
            numbering_init(&packing.modules, session->modules.count) < 0 ||
            numbering_init(&packing.files, session->files.count) < 0 ||
            numbering_init(&packing.threads, session->threads.count) < 0 ||
            numbering_init(&packing.processes, session->processes.count) < 0)
                return error_no_memory(err);

        int r = pack_whole(&packing, &whole, err);
        if (r < 0)
                return r;

        json_auto_t *data = pack_tables(&packing, whole, source);
        if (!data)
                return error_no_memory(err);

        r = session_reader_scan(session->reader, TABLE_SOURCE_LINES, add_source_line,
                                &(struct source_scan){ &packing, source }, err);
        if (r < 0)
                return r;

        *out = take_pointer(data);
        return 0;
}
