#include "client/output/html/page_measures.h"

#include "client/output/html/packed.h"
#include "client/output/text/heading.h"
#include "lib/base/log.h"
#include "lib/base/parse.h"
#include "lib/base/text.h"

struct collector {
        struct packing *packing;
        json_t *measures;
        json_t *stacks;
        size_t shared_position; /* in `stacks`, plus one, of those of shares_stacks() */
};

static void collector_free(struct collector *collector)
{
        json_decref(collector->measures);
        json_decref(collector->stacks);
}

/* The profile of any event has the samples of all the others, so the page needs them only once. A
 * level is the exception: the page gets its changes, and adds them up to any moment. */
static bool shares_stacks(const struct measure *measure)
{
        return measure->source == SOURCE_SAMPLES && !measure_is_level(measure);
}

static bool is_packed(const struct profile *profile, const struct sample_row *sample)
{
        if (measure_is_level(&profile->measure))
                return false;
        return shares_stacks(&profile->measure) || sample->event_id == profile->measure.event_id;
}

static uint32_t caller_of(const struct profile *profile, uint32_t call)
{
        return call_is_step(call) ? profile->calls.items[call].caller : CALL_ROOT;
}

/* Puts the calls that samples reach in preorder, so that all that runs under one is a range. */
static int order_calls(const struct profile *profile, uint32_t *positions, u32_vector *order)
{
        uint32_t count = profile->calls.count;
        _cleanup_free_ uint32_t *sizes = calloc(count, sizeof(*sizes));
        _cleanup_free_ uint32_t *next_free = calloc(count, sizeof(*next_free));
        if (!sizes || !next_free)
                return -ENOMEM;

        vector_foreach(sample, &profile->samples)
                if (is_packed(profile, sample))
                        sizes[sample->node_id] = 1;
        vector_foreach(change, &profile->changes)
                if (!change->is_hidden)
                        sizes[change->node_id] = 1;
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

/* Fills `positions`, which is zeroed and has an entry for each call. */
static json_t *pack_calls(struct packing *packing, const struct profile *profile,
                          uint32_t *positions)
{
        _cleanup_vector_ u32_vector order = { 0 };
        struct packed distances = { 0 }, locations = { 0 };

        if (order_calls(profile, positions, &order) < 0)
                return NULL;
        vector_foreach(call, &order) {
                packed_add(&distances, positions[*call] - positions[caller_of(profile, *call)]);
                packed_add(&locations, call_is_step(*call)
                                               ? numbering_add(&packing->locations,
                                                               profile->calls.items[*call].location)
                                               : 0);
        }
        return json_pack("{sI so so}", "count", (json_int_t)order.count, "distance",
                         packed_finish(&distances), "location", packed_finish(&locations));
}

struct packed_samples {
        struct packed times, threads, events, calls, counts, weights;
        json_int_t count;
};

static void pack_place(struct packed_samples *table, struct packing *packing, uint64_t time_ns,
                       uint32_t thread_id, uint32_t event_id, uint32_t position)
{
        packed_add_step(&table->times, time_ns);
        packed_add(&table->threads, numbering_add(&packing->threads, thread_id));
        packed_add(&table->events, event_id);
        packed_add(&table->calls, position);
        table->count++;
}

/* With `positions` NULL, every sample is put at the root. */
static json_t *pack_samples(struct packing *packing, const struct profile *profile,
                            const uint32_t *positions)
{
        struct packed_samples table = { 0 };

        vector_foreach(sample, &profile->samples) {
                if (!is_packed(profile, sample))
                        continue;
                pack_place(&table, packing, sample->time_ns, sample->thread_id, sample->event_id,
                           positions ? positions[sample->node_id] : 0);
                packed_add(&table.counts, sample->count);
                packed_add(&table.weights, sample->weight);
        }
        vector_foreach(change, &profile->changes) {
                if (change->is_hidden)
                        continue;
                pack_place(&table, packing, change->time_ns, change->thread_id,
                           profile->measure.event_id, positions ? positions[change->node_id] : 0);
                packed_add_signed(&table.counts, change->samples);
                packed_add_signed(&table.weights, change->weight);
        }

        const struct json_member members[] = {
                { "count", json_integer(table.count) },
                { "isSigned", json_integer(measure_is_level(&profile->measure)) },
                { "time", packed_finish(&table.times) },
                { "thread", packed_finish(&table.threads) },
                { "event", packed_finish(&table.events) },
                { "call", packed_finish(&table.calls) },
                { "samples", packed_finish(&table.counts) },
                { "weight", packed_finish(&table.weights) },
        };
        return json_from_members(members, ARRAY_SIZE(members));
}

static bool has_patterns(const struct filter *filter)
{
        for (size_t i = 0; i < FRAME_FILTER_COUNT; i++)
                if (filter->patterns[i])
                        return true;
        return false;
}

/* The samples that --focus and the other patterns leave out still count towards the 100% of a range
 * of time, so the page gets them too, without their stacks. */
static int pack_whole(struct packing *packing, const struct profile *profile, json_t **out,
                      struct error *err)
{
        struct filter filter = *profile->filter;
        _cleanup_(profile_freep) struct profile *whole = NULL;

        *out = json_null();
        if (!has_patterns(&filter))
                return 0;

        memset(filter.patterns, 0, sizeof(filter.patterns));
        int r = profile_new(profile->session, &filter, &whole, err);
        if (r < 0)
                return r;

        if (whole->samples.count != profile->samples.count || profile->changes.count)
                *out = pack_samples(packing, whole, /* positions= */ NULL);
        return 0;
}

static int add_stacks(struct collector *collector, const struct profile *profile, struct error *err)
{
        json_auto_t *whole = NULL;
        _cleanup_free_ uint32_t *positions = calloc(profile->calls.count, sizeof(*positions));
        if (!positions)
                return error_no_memory(err);

        int r = pack_whole(collector->packing, profile, &whole, err);
        if (r < 0)
                return r;

        json_t *calls = pack_calls(collector->packing, profile, positions);
        const struct json_member members[] = {
                { "calls", calls },
                { "samples", pack_samples(collector->packing, profile, positions) },
                { "whole", json_incref(whole) },
        };
        if (json_array_append_new(collector->stacks,
                                  json_from_members(members, ARRAY_SIZE(members))) < 0)
                return error_no_memory(err);
        return 0;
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
                spans = json_appended(spans,
                                      json_pack("{sf sf}", "fromNs", from_ns, "untilNs", until_ns));
        }
        return spans;
}

/* How many CPUs the measure's time was spent on at most, or 0 if it has no such limit. */
static size_t count_cpus(const struct profile *profile)
{
        const struct session *session = profile->session;
        _cleanup_vector_ u32_vector cpus = { 0 };
        struct error err = { 0 };

        if (profile->measure.source != SOURCE_SAMPLES || session->origin.inputs > 1 ||
            session->has_other_hosts)
                return 0;

        int r = parse_cpu_list(session->row.cpus, &cpus, &err);
        if (r < 0) {
                log_ignored(r, &err, "counting the session's CPUs");
                return 0;
        }
        return cpus.count;
}

static json_t *describe_rate(const struct profile *profile)
{
        const struct rate_words *rate = profile->measure.rate;
        if (!rate)
                return json_null();

        return json_pack("{ss ss ss sI}", "unit", rate->unit, "title", rate->title, "chart",
                         rate->chart, "limit", (json_int_t)count_cpus(profile));
}

static json_t *describe_ratio(const struct profile *profile)
{
        const struct ratio *ratio = profile->ratio;
        json_t *terms = json_array();

        for (enum ratio_term term = 0; term < TERM_COUNT; term++)
                terms = json_appended(
                        terms,
                        json_pack("{ss si}", "name", ratio->terms[term].event, "event",
                                  shares_stacks(&profile->measure) ? profile->term_ids[term] : 0));
        return json_pack("{ss ss so sf}", "name", ratio->name, "title", ratio->title, "terms",
                         terms, "largestError", ratio->largest_error);
}

/* As in the report, a process without samples is listed unless a filter may have taken them. */
static bool lists_all_processes(const struct profile *profile)
{
        struct filter others = *profile->filter;

        others.processes = NULL;
        return !filter_selects(&others) && profile->shown.samples == profile->whole.samples;
}

/* A process that changed its name has several rows. Without samples it goes by the first. */
static void number_all_processes(struct packing *packing)
{
        for (uint32_t id = 1; id < packing->session->processes.count; id++) {
                const struct process_row *process = &packing->session->processes.items[id];

                if (!process->first_id && filter_keeps_process(packing->profile->filter, process))
                        numbering_add(&packing->processes, id);
        }
}

static json_t *describe_measure(const struct profile *profile, size_t stacks_index)
{
        const struct measure *measure = &profile->measure;
        const struct json_member members[] = {
                { "name", json_printable(measure->name) },
                { "title", json_printable(measure->title) },
                { "totalTitle", json_printable(measure->total_title) },
                { "event", json_integer(measure->event_id) },
                { "eventName", json_printable(profile_event_name(profile)) },
                { "unit", json_string(amount_unit_name(measure_shown_unit(measure))) },
                { "amountPerWeight", json_real(measure_amount(measure, 1).value) },
                { "isLevel", json_boolean(measure_is_level(measure)) },
                { "isPeak", json_boolean(measure->combination == COMBINE_PEAK) },
                { "isMemory", json_boolean(measure->memory) },
                { "isDoubtful", json_boolean(trust_is_doubtful(&profile->trust) ||
                                             (!profile->trust.samples && !measure->memory)) },
                { "isToldInSamples", json_boolean(measure->is_told_in_samples) },
                { "listsAllProcesses", json_boolean(lists_all_processes(profile)) },
                { "rate", describe_rate(profile) },
                { "ratio", describe_ratio(profile) },
                { "session", heading_to_json(profile) },
                { "trust", json_printable(heading_trust(&profile->trust).text) },
                { "bucketNs", json_real((double)profile->bucket_ns) },
                { "spans", describe_spans(profile) },
                { "stacks", json_integer((json_int_t)stacks_index) },
        };
        return json_from_members(members, ARRAY_SIZE(members));
}

static int add_profile(struct collector *collector, const struct profile *profile,
                       struct error *err)
{
        size_t position = shares_stacks(&profile->measure) ? collector->shared_position : 0;

        if (!position) {
                int r = add_stacks(collector, profile, err);
                if (r < 0)
                        return r;

                position = json_array_size(collector->stacks);
                if (shares_stacks(&profile->measure))
                        collector->shared_position = position;
        }

        if (lists_all_processes(profile))
                number_all_processes(collector->packing);

        if (json_array_append_new(collector->measures, describe_measure(profile, position - 1)) < 0)
                return error_no_memory(err);
        return 0;
}

/* Profiles are built one at a time, since each holds all the samples. */
static int add_other_measure(struct collector *collector, const struct measure *measure,
                             struct error *err)
{
        const struct session *session = collector->packing->session;
        const char *event = session->events.items[measure->event_id].name;
        struct filter filter = *collector->packing->profile->filter;
        _cleanup_(profile_freep) struct profile *profile = NULL;

        /* A thread that waits is on no CPU, and neither is memory. */
        if ((measure->source != SOURCE_SAMPLES || measure->memory) && filter.cpus.count)
                return 0;

        filter.measure = (struct measure_request){
                .name = text_equal(measure->name, event) ? NULL : measure->name,
                .event = event,
        };
        int r = profile_new(session, &filter, &profile, err);
        if (r < 0)
                return r;

        return add_profile(collector, profile, err);
}

/* CPU time and the event that tells it are two names for the same figures. */
static bool are_alike(const struct measure *a, const struct measure *b)
{
        return a->source == b->source &&
               (a->source != SOURCE_SAMPLES || a->event_id == b->event_id);
}

static bool repeats_earlier(const measure_vector *all, const struct measure *measure)
{
        for (const struct measure *earlier = all->items; earlier < measure; earlier++)
                if (are_alike(earlier, measure))
                        return true;
        return false;
}

int page_measures_add(struct packing *packing, json_t *data, struct error *err)
{
        const struct profile *given = packing->profile;
        _cleanup_vector_ measure_vector all = { 0 };
        _cleanup_(collector_free) struct collector collector = { .packing = packing,
                                                                 .measures = json_array(),
                                                                 .stacks = json_array() };

        if (measure_list(packing->session, &all) < 0)
                return error_no_memory(err);

        vector_foreach(measure, &all) {
                if (repeats_earlier(&all, measure))
                        continue;

                int r = are_alike(measure, &given->measure)
                                ? add_profile(&collector, given, err)
                                : add_other_measure(&collector, measure, err);
                if (r < 0)
                        return r;
        }

        if (json_object_set(data, "measures", collector.measures) < 0 ||
            json_object_set(data, "stacks", collector.stacks) < 0)
                return error_no_memory(err);
        return 0;
}
