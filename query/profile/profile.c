#include "query/profile/profile.h"

#include <assert.h>

#include "lib/base/numbers.h"
#include "query/profile/memory_trust.h"
#include "query/profile/wall_time.h"

struct builder {
        struct profile *profile;
        struct wall_time wall; /* empty unless the measure comes from the scheduler */
        filtered_node_vector nodes;
        VECTOR(struct sample_sum) node_samples; /* of the profile's measure, whatever the filters */
        byte_vector kept_threads;
};

static void builder_free(struct builder *builder)
{
        wall_time_free(&builder->wall);
        vector_free(&builder->nodes);
        vector_free(&builder->node_samples);
        vector_free(&builder->kept_threads);
}

static int builder_begin(struct builder *builder)
{
        struct profile *profile = builder->profile;
        const struct session *session = profile->session;

        int r = calls_find_hidden(session, profile->filter, &profile->hidden);
        if (r < 0)
                return r;

        r = calls_build(session, &builder->wall.nodes, profile->filter, &profile->hidden,
                        &profile->calls, &builder->nodes);
        if (r < 0)
                return r;

        if (vector_extend_to(&builder->node_samples, builder->nodes.count) < 0 ||
            vector_extend_to(&builder->kept_threads, session->threads.count) < 0)
                return -ENOMEM;

        for (uint32_t id = 1; id < session->threads.count; id++)
                builder->kept_threads.items[id] = filter_keeps_thread(profile->filter, session, id);

        return trust_begin(&profile->trust, session);
}

void profile_add_sample(const struct profile *profile, struct cost *cost,
                        const struct sample_row *sample)
{
        if (sample->event_id == profile->measure.event_id) {
                cost->samples += sample->count;
                cost->weight += sample->weight;
                if (profile->measure.memory)
                        cost->variance += measure_variance(&profile->measure, sample);
        }
        for (enum ratio_term term = 0; term < TERM_COUNT; term++)
                if (sample->event_id == profile->term_ids[term]) {
                        cost->terms[term].samples += sample->count;
                        cost->terms[term].weight += sample->weight;
                }
}

static bool keeps_stack(const struct builder *builder, uint32_t thread_id, uint32_t node_id)
{
        return builder->kept_threads.items[thread_id] &&
               builder->nodes.items[node_id].is_in_kept_module;
}

static int take_sample(void *context, const void *row)
{
        struct builder *builder = context;
        struct profile *profile = builder->profile;
        struct sample_row sample = *(const struct sample_row *)row;
        const struct filtered_node *node = &builder->nodes.items[sample.node_id];

        bool is_own = sample.event_id == profile->measure.event_id;
        if (is_own) {
                struct sample_sum *sum = &builder->node_samples.items[sample.node_id];

                /* One sample of memory can stand for a byte, or for nearly all of it. */
                sum->samples += sample.count;
                sum->weight += profile->measure.memory ? sample.weight : sample.count;
        }

        if (!keeps_stack(builder, sample.thread_id, sample.node_id) ||
            !filter_keeps_time_and_cpu(profile->filter, &sample))
                return 0;
        profile_add_sample(profile, &profile->whole, &sample);

        if (!filtered_node_is_shown(node, profile->filter))
                return 0;
        profile_add_sample(profile, &profile->shown, &sample);

        if (vector_push(&profile->stack_ids, sample.node_id) < 0)
                return -ENOMEM;

        sample.node_id = node->call;
        return vector_push(&profile->samples, sample);
}

static int take_flow_sample(void *context, const void *row)
{
        const struct profile *profile = ((const struct builder *)context)->profile;
        uint32_t event_id = ((const struct sample_row *)row)->event_id;

        return profile_has_flow(profile, event_id) ? take_sample(context, row) : 0;
}

static int take_changes(struct builder *builder, const level_row_vector *rows)
{
        struct profile *profile = builder->profile;
        const struct filter *filter = profile->filter;
        _cleanup_vector_ level_change_vector all = { 0 };

        if (level_list_changes(rows, filter->from_ns, filter->until_ns ?: UINT64_MAX, &all) < 0)
                return -ENOMEM;

        vector_foreach(change, &all) {
                const struct filtered_node *node = &builder->nodes.items[change->node_id];
                if (!keeps_stack(builder, change->thread_id, change->node_id))
                        continue;

                change->is_hidden = !filtered_node_is_shown(node, filter);
                change->node_id = node->call;
                if (vector_push(&profile->changes, *change) < 0)
                        return -ENOMEM;
        }
        return 0;
}

/* Sets the profile's moment, and gives the time of the last rows that count for it. */
static int choose_moment(struct profile *profile, uint64_t *last_ns)
{
        uint64_t until_ns = profile->filter->until_ns ?: UINT64_MAX;
        _cleanup_vector_ level_moment_vector moments = { 0 };

        if (profile->measure.combination == COMBINE_PEAK &&
            level_list_moments(&profile->changes, &moments) < 0)
                return -ENOMEM;

        const struct level_moment *peak = level_find_peak(&moments);
        profile->moment_ns =
                peak ? peak->time_ns : MIN(until_ns, profile->session->row.duration_ns);
        *last_ns = peak ? peak->time_ns : until_ns - 1;
        return 0;
}

static int take_level(struct builder *builder, struct error *err)
{
        struct profile *profile = builder->profile;
        _cleanup_vector_ level_row_vector all = { 0 }, held = { 0 };
        uint64_t last_ns;

        /* Nothing is known of a time after the recording. */
        if (profile->filter->from_ns && time_range_length(profile_span(profile)) == 0)
                return 0;

        int r = level_load(profile->session, profile->measure.event_id, &all, err);
        if (r < 0)
                return r;

        if (take_changes(builder, &all) < 0 || choose_moment(profile, &last_ns) < 0 ||
            level_rows_at(&all, last_ns, &held) < 0)
                return error_no_memory(err);

        vector_foreach(row, &held) {
                row->time_ns = MIN(last_ns, profile->moment_ns);
                r = take_sample(builder, row);
                if (r < 0)
                        return r;
        }
        return 0;
}

static int builder_finish(struct builder *builder)
{
        struct profile *profile = builder->profile;
        const struct session *session = profile->session;

        for (size_t id = 1; id < builder->nodes.count; id++) {
                struct sample_sum sum = builder->node_samples.items[id];

                if (sum.samples)
                        trust_count(&profile->trust, session, &builder->nodes.items[id], sum);
        }

        int r = trust_conclude(&profile->trust, session, profile->measure.event_id);
        if (r < 0)
                return r;

        r = trust_check_memory(&profile->trust, session, &profile->measure);
        if (r < 0)
                return r;

        if (session->origin.lacks_stacks) {
                const struct event_row *event = &session->events.items[profile->measure.event_id];

                profile->whole =
                        (struct cost){ .samples = event->samples, .weight = event->weight };
                profile->shown = profile->whole;
                profile->trust.samples = event->samples;
        }
        return 0;
}

static int read_samples(struct builder *builder, struct error *err)
{
        struct profile *profile = builder->profile;
        const struct session *session = profile->session;

        profile->bucket_ns = session->row.bucket_ns;
        for (enum ratio_term term = 0; term < TERM_COUNT; term++)
                profile->term_ids[term] =
                        session_find_event(session, profile->ratio->terms[term].event);

        int r = builder_begin(builder);
        if (r < 0)
                return r;

        r = measure_is_level(&profile->measure) ? take_level(builder, err) : 0;
        if (r < 0)
                return r;

        r = session_reader_scan(session->reader, TABLE_SAMPLES, take_flow_sample, builder, err);
        if (r < 0)
                return r;

        return builder_finish(builder);
}

static int note_lost_switches(struct profile *profile)
{
        uint64_t lost = profile->session->row.lost_switches;
        if (!lost)
                return 0;

        const char *note = arena_printf(&profile->trust.arena,
                                        "%s events of the scheduler were lost; wall time has their "
                                        "spans as [not recorded]",
                                        format_integer(lost).text);
        return note ? vector_push(&profile->trust.notes, note) : -ENOMEM;
}

/* A wait is no sample, so the trust line cannot count these. */
static int note_missed_scripts(struct trust *trust)
{
        double percent = 100.0 * (double)trust->scripts_missed / (double)MAX(trust->samples, 1);
        if (!trust->scripts_missed)
                return 0;

        trust->scripts_missed = 0;
        const char *note =
                arena_printf(&trust->arena,
                             "%s of this time is in script code and lacks its frames, as "
                             "a wait that began before the recording does",
                             format_percent(percent).text);
        return note ? vector_push(&trust->notes, note) : -ENOMEM;
}

static int read_time_of_threads(struct builder *builder, struct error *err)
{
        struct profile *profile = builder->profile;

        int r = wall_time_build(profile->session, profile->filter, &profile->measure,
                                &builder->wall, err);
        if (r < 0)
                return r;

        profile->bucket_ns = builder->wall.bucket_ns;
        profile->scheduler_works = builder->wall.works;
        profile->arena = builder->wall.arena;
        builder->wall.works = (kernel_work_vector){ 0 };
        builder->wall.arena = (struct arena){ 0 };

        r = builder_begin(builder);
        if (r < 0)
                return r;

        vector_foreach(sample, &builder->wall.samples) {
                r = take_sample(builder, sample);
                if (r < 0)
                        return r;
        }

        r = builder_finish(builder);
        if (r < 0)
                return r;

        r = note_missed_scripts(&profile->trust);
        if (r < 0)
                return r;

        return note_lost_switches(profile);
}

static int build(const struct session *session, const struct filter *filter,
                 struct measure_request request, struct profile **out, struct error *err)
{
        _cleanup_(profile_freep) struct profile *profile = calloc(1, sizeof(*profile));
        _cleanup_(builder_free) struct builder builder = { .profile = profile };
        if (!profile)
                return error_no_memory(err);

        profile->session = session;
        profile->filter = filter;
        profile->ratio = &cpi_ratio;
        profile->on_cpu = profile;

        int r = measure_find(session, request, &profile->measure, err);
        if (r < 0)
                return r;

        r = profile->measure.source == SOURCE_SAMPLES ? read_samples(&builder, err)
                                                      : read_time_of_threads(&builder, err);
        if (r < 0)
                return r;

        *out = take_pointer(profile);
        return 0;
}

int profile_new(const struct session *session, const struct filter *filter, struct profile **out,
                struct error *err)
{
        _cleanup_(profile_freep) struct profile *profile = NULL;

        int r = build(session, filter, filter->measure, &profile, err);
        if (r < 0)
                return r;

        if (profile->measure.source != SOURCE_SAMPLES) {
                r = build(session, filter,
                          (struct measure_request){ .event = filter->measure.event },
                          &profile->on_cpu, err);
                if (r < 0)
                        return r;
        }

        *out = take_pointer(profile);
        return 0;
}

void profile_free(struct profile *profile)
{
        if (!profile)
                return;

        vector_free(&profile->hidden);
        vector_free(&profile->calls);
        vector_free(&profile->samples);
        vector_free(&profile->changes);
        vector_free(&profile->stack_ids);
        vector_free(&profile->scheduler_works);
        arena_free(&profile->arena);
        trust_free(&profile->trust);
        if (profile->on_cpu != profile)
                profile_free(profile->on_cpu);
        free(profile);
}

int profile_kernel_work(const struct profile *profile, kernel_work_vector *out)
{
        assert(profile->measure.source == SOURCE_SAMPLES || profile->filter->splits_waits);

        int r = kernel_work_of_nodes(profile->session, out);
        if (r < 0)
                return r;

        if (profile->measure.source == SOURCE_SAMPLES && !profile_is_of_perf_event(profile))
                kernel_work_infer_from_wrappers(profile->session, out);
        return vector_append(out, profile->scheduler_works.items, profile->scheduler_works.count);
}

bool profile_has_flow(const struct profile *profile, uint32_t event_id)
{
        return !event_is_level(profile->session, event_id) &&
               !(profile->filter->cpus.count && memory_kind_of_event(profile->session, event_id));
}

struct time_range profile_span(const struct profile *profile)
{
        const struct session_row *row = &profile->session->row;
        uint64_t until_ns = MIN(profile->filter->until_ns ?: UINT64_MAX, row->duration_ns);

        return (struct time_range){ row->started_ns + MIN(profile->filter->from_ns, until_ns),
                                    row->started_ns + until_ns };
}

uint64_t profile_length_ns(const struct profile *profile)
{
        struct time_range span = profile_span(profile);

        return measure_spans_pauses(&profile->measure) ? time_range_length(span)
                                                       : session_covered_ns(profile->session, span);
}

double profile_percent(const struct profile *profile, const struct cost *cost)
{
        return profile->whole.weight ? 100.0 * (double)cost->weight / (double)profile->whole.weight
                                     : NAN;
}

double profile_seconds(const struct profile *profile, const struct cost *cost)
{
        return (double)cost->weight * profile->measure.seconds_per_weight;
}

const char *profile_event_name(const struct profile *profile)
{
        const struct measure *measure = &profile->measure;

        if (measure->source != SOURCE_SAMPLES)
                return measure->title;
        return profile->session->events.items[measure->event_id].name;
}
