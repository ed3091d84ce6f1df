#include "query/profile/profile.h"

#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "lib/control/events.h"
#include "query/profile/wall_time.h"

struct builder {
        struct profile *profile;
        filtered_node_vector nodes;
        u64_vector node_samples; /* of the profile's event, whatever the filters */
        byte_vector kept_threads;
};

static void builder_free(struct builder *builder)
{
        vector_free(&builder->nodes);
        vector_free(&builder->node_samples);
        vector_free(&builder->kept_threads);
}

static uint32_t find_event(const struct session *session, const char *name)
{
        for (uint32_t id = 1; id < session->events.count; id++)
                if (text_equal(session->events.items[id].name, name))
                        return id;
        return 0;
}

static int choose_events(struct profile *profile, struct error *err)
{
        const struct session *session = profile->session;
        const char *asked = profile->filter->event;
        struct event_type type;

        profile->event_id = 1;
        if (asked)
                profile->event_id =
                        find_event(session, event_type_find(asked, &type) ? type.name : asked);
        if (!profile->event_id) {
                error_format(err, 0, "this session has no samples of '%s'", asked);
                return error_remedy(err, -ENOENT, "`hotline info` lists its events, such as %s.",
                                    session->events.items[1].name);
        }
        profile->cycles_id = find_event(session, "cycles");
        profile->instructions_id = find_event(session, "instructions");

        profile->seconds_per_weight =
                event_seconds_per_weight(&session->row, &session->events.items[profile->event_id]);
        return 0;
}

static int builder_begin(struct builder *builder)
{
        struct profile *profile = builder->profile;
        const struct session *session = profile->session;

        int r = calls_build(session, profile->filter, &profile->calls, &builder->nodes);
        if (r < 0)
                return r;

        if (vector_extend_to(&builder->node_samples, session->nodes.count) < 0 ||
            vector_extend_to(&builder->kept_threads, session->threads.count) < 0)
                return -ENOMEM;

        for (uint32_t id = 1; id < session->threads.count; id++)
                builder->kept_threads.items[id] = filter_keeps_thread(profile->filter, session, id);

        return trust_begin(&profile->trust, session);
}

void profile_add_sample(const struct profile *profile, struct cost *cost,
                        const struct sample_row *sample)
{
        if (sample->event_id == profile->event_id) {
                cost->samples += sample->count;
                cost->weight += sample->weight;
        }
        if (sample->event_id == profile->cycles_id) {
                cost->cycle_samples += sample->count;
                cost->cycles += sample->weight;
        }
        if (sample->event_id == profile->instructions_id) {
                cost->instruction_samples += sample->count;
                cost->instructions += sample->weight;
        }
}

static int take_sample(void *context, const void *row)
{
        struct builder *builder = context;
        struct profile *profile = builder->profile;
        struct sample_row sample = *(const struct sample_row *)row;
        const struct filtered_node *node = &builder->nodes.items[sample.node_id];

        if (sample.event_id == profile->event_id)
                builder->node_samples.items[sample.node_id] += sample.count;

        if (!builder->kept_threads.items[sample.thread_id] || !node->is_in_kept_module ||
            !filter_keeps_time_and_cpu(profile->filter, &sample))
                return 0;
        profile_add_sample(profile, &profile->whole, &sample);

        if (!filtered_node_is_shown(node, profile->filter))
                return 0;
        profile_add_sample(profile, &profile->shown, &sample);

        sample.node_id = node->call;
        return vector_push(&profile->samples, sample);
}

static int builder_finish(struct builder *builder)
{
        struct profile *profile = builder->profile;
        const struct session *session = profile->session;

        for (size_t id = 1; id < session->nodes.count; id++) {
                uint64_t samples = builder->node_samples.items[id];

                if (samples)
                        trust_count(&profile->trust, session, session->nodes.items[id].frame_id,
                                    builder->nodes.items[id].truncation_id, samples);
        }

        int r = trust_conclude(&profile->trust, session, profile->event_id);
        if (r < 0)
                return r;

        if (session->origin.lacks_stacks) {
                const struct event_row *event = &session->events.items[profile->event_id];

                profile->whole =
                        (struct cost){ .samples = event->samples, .weight = event->weight };
                profile->shown = profile->whole;
                profile->trust.samples = event->samples;
        }
        return 0;
}

static int profile_of_samples(const struct session *session, const struct filter *filter,
                              struct profile **out, struct error *err)
{
        _cleanup_(profile_freep) struct profile *profile = calloc(1, sizeof(*profile));
        _cleanup_(builder_free) struct builder builder = { .profile = profile };
        if (!profile)
                return error_no_memory(err);
        profile->session = session;
        profile->filter = filter;
        profile->on_cpu = profile;

        int r = choose_events(profile, err);
        if (r < 0)
                return r;

        r = builder_begin(&builder);
        if (r < 0)
                return r;

        r = session_reader_scan(session->reader, TABLE_SAMPLES, take_sample, &builder, err);
        if (r < 0)
                return r;

        r = builder_finish(&builder);
        if (r < 0)
                return r;

        *out = take_pointer(profile);
        return 0;
}

static int take_wall_time(struct profile *profile)
{
        _cleanup_(builder_free) struct builder builder = { .profile = profile };
        _cleanup_vector_ __typeof__(profile->wall_time->samples) samples =
                profile->wall_time->samples;

        profile->wall_time->samples = (__typeof__(samples)){ 0 };
        profile->session = &profile->wall_time->session;
        profile->event_id = 1;
        profile->seconds_per_weight = 1.0 / NS_PER_S;

        int r = builder_begin(&builder);
        if (r < 0)
                return r;

        vector_foreach(sample, &samples) {
                r = take_sample(&builder, sample);
                if (r < 0)
                        return r;
        }
        return builder_finish(&builder);
}

int profile_new(const struct session *session, const struct filter *filter, struct profile **out,
                struct error *err)
{
        if (filter->time_kind == TIME_CPU)
                return profile_of_samples(session, filter, out, err);

        _cleanup_(profile_freep) struct profile *profile = calloc(1, sizeof(*profile));
        if (!profile)
                return error_no_memory(err);
        profile->filter = filter;
        profile->time_kind = filter->time_kind;

        int r = profile_of_samples(session, filter, &profile->on_cpu, err);
        if (r < 0)
                return r;

        r = wall_time_new(session, filter, profile->on_cpu->event_id, &profile->wall_time, err);
        if (r < 0)
                return r;

        r = take_wall_time(profile);
        if (r < 0)
                return r;

        *out = take_pointer(profile);
        return 0;
}

void profile_free(struct profile *profile)
{
        if (!profile)
                return;

        vector_free(&profile->calls);
        vector_free(&profile->samples);
        trust_free(&profile->trust);
        wall_time_free(profile->wall_time);
        if (profile->on_cpu != profile)
                profile_free(profile->on_cpu);
        free(profile);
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

        return profile->time_kind == TIME_WALL ? time_range_length(span)
                                               : session_covered_ns(profile->session, span);
}

double profile_percent(const struct profile *profile, const struct cost *cost)
{
        return profile->whole.weight ? 100.0 * (double)cost->weight / (double)profile->whole.weight
                                     : NAN;
}

double profile_seconds(const struct profile *profile, const struct cost *cost)
{
        return (double)cost->weight * profile->seconds_per_weight;
}

bool profile_change_is_clear(const struct profile *profile, bool is_total, double before_s,
                             double after_s)
{
        const double least_share = 0.1, least_s = 0.01;

        /* The scheduler gives a thread's waits and its total wall time exactly. Samples decide how
         * its time on a CPU is divided among functions, so a part of the wall time is not exact. */
        bool is_exact =
                profile->time_kind == TIME_WAIT || (profile->time_kind == TIME_WALL && is_total &&
                                                    !filter_selects_code(profile->filter));
        return is_exact &&
               fabs(after_s - before_s) > MAX(least_share * MAX(before_s, after_s), least_s);
}
