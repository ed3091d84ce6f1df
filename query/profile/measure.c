#include "query/profile/measure.h"

#include <strings.h>

#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "lib/control/events.h"

static const struct measure cpu_time = {
        .name = "cpu",
        .title = "CPU time",
        .total_title = "CPU time",
        .unit = UNIT_SECONDS,
        .rate = &(const struct rate_words){ .unit = "CPUs",
                                            .title = "CPUs busy",
                                            .chart = "CPU use" },
        .is_told_in_samples = true,
};

/* The scheduler gives a thread's waits and its lifetime exactly. Samples decide how its time on a
 * CPU is divided among functions, so a part of the wall time is not exact. */
static const struct measure of_threads[] = {
        {
                .name = "wait",
                .title = "waiting time",
                .total_title = "waiting time",
                .unit = UNIT_SECONDS,
                .noise = NOISE_EXACT,
                .noise_of_total = NOISE_EXACT,
                .rate = &(const struct rate_words){ .unit = "threads",
                                                    .title = "Threads waiting",
                                                    .chart = "Threads waiting" },
                .source = SOURCE_WAITS,
                .seconds_per_weight = 1.0 / NS_PER_S,
        },
        {
                .name = "wall",
                .title = "wall time",
                .total_title = "time of all threads",
                .unit = UNIT_SECONDS,
                .noise = NOISE_SAMPLED,
                .noise_of_total = NOISE_EXACT,
                .rate = &(const struct rate_words){ .unit = "threads",
                                                    .title = "Threads alive",
                                                    .chart = "Threads alive" },
                .source = SOURCE_LIFETIMES,
                .seconds_per_weight = 1.0 / NS_PER_S,
        },
};

const struct measure *measure_of_threads(const char *name)
{
        for (size_t i = 0; name && i < ARRAY_SIZE(of_threads); i++)
                if (strcasecmp(name, of_threads[i].name) == 0)
                        return &of_threads[i];
        return NULL;
}

static struct measure of_event(const struct session *session, uint32_t event_id)
{
        const struct event_row *event = &session->events.items[event_id];
        struct measure measure = {
                .name = event->name,
                .title = event->name,
                .total_title = event->name,
                .unit = UNIT_COUNT,
                .event_id = event_id,
                .period = event->period == NOT_MEASURED ? 0 : event->period,
                .seconds_per_weight = event_seconds_per_weight(&session->row, event),
        };

        if (event->measure_id) {
                const struct measure_row *declared = &session->measures.items[event->measure_id];

                measure.title = measure.total_title = declared->title;
                measure.memory = memory_kind_of_name(event->name);
                measure.unit = declared->unit;
                measure.combination = declared->combination;
                measure.noise = measure.noise_of_total = declared->noise;
                measure.seconds_per_weight = declared->unit == UNIT_SECONDS ? 1.0 / NS_PER_S : NAN;
        } else if (!isnan(measure.seconds_per_weight)) {
                measure.total_title = cpu_time.total_title;
                measure.rate = cpu_time.rate;
                measure.is_told_in_samples = true;
        }
        return measure;
}

static bool gives_cpu_time(const struct session *session, uint32_t event_id)
{
        return !isnan(event_seconds_per_weight(&session->row, &session->events.items[event_id]));
}

static struct measure cpu_time_by(const struct session *session, uint32_t event_id)
{
        struct measure event = of_event(session, event_id), measure = cpu_time;

        measure.event_id = event_id;
        measure.period = event.period;
        measure.seconds_per_weight = event.seconds_per_weight;
        return measure;
}

static struct measure time_of_threads(const struct session *session, const struct measure *kind,
                                      uint32_t event_id)
{
        struct measure measure = *kind;

        measure.event_id = event_id;
        measure.period = NS_PER_S / MIN(MAX(session->row.frequency, 1), NS_PER_S);
        return measure;
}

/* Returns 0 if there is none. */
static uint32_t first_event_of_time(const struct session *session)
{
        for (uint32_t id = 1; id < session->events.count; id++)
                if (gives_cpu_time(session, id))
                        return id;
        return 0;
}

int measure_list(const struct session *session, measure_vector *out)
{
        uint32_t timed_id = first_event_of_time(session);

        if (timed_id && vector_push(out, cpu_time_by(session, timed_id)) < 0)
                return -ENOMEM;

        for (size_t i = 0; session_has_threads(session) && i < ARRAY_SIZE(of_threads); i++)
                if (vector_push(out, time_of_threads(session, &of_threads[i], 1)) < 0)
                        return -ENOMEM;

        for (uint32_t id = 1; id < session->events.count; id++)
                if (vector_push(out, of_event(session, id)) < 0)
                        return -ENOMEM;
        return 0;
}

static int refuse(const struct session *session, const char *name, struct error *err)
{
        _cleanup_vector_ measure_vector all = { 0 };
        char names[200] = "";

        if (measure_list(session, &all) < 0)
                return error_no_memory(err);

        vector_foreach(measure, &all) {
                size_t used = strlen(names);
                snprintf(names + used, sizeof(names) - used, "%s%s", used ? ", " : "",
                         measure->name);
        }
        error_format(err, 0, "this session has no samples of '%s'", name);
        return error_remedy(err, -ENOENT, "Its measures are: %s.", names);
}

static int refuse_memory(const struct session *session, const struct memory_kind *kind,
                         const char *name, struct error *err)
{
        if (memory_kind_is_recorded(kind, session)) {
                error_format(err, 0, "%s is left out of a merge: a level does not add up", name);
                return error_remedy(err, -ENOENT, "Read one session at a time.");
        }

        error_format(err, 0, "this session has no samples of '%s'", name);
        return error_remedy(err, -ENOENT, "Record %s with %s.",
                            session->origin.inputs > 1 ? "every session" : "again", kind->option);
}

static int find_event(const struct session *session, const char *name, uint32_t *id,
                      struct error *err)
{
        struct event_type type;

        *id = session_find_event(session, event_type_find(name, &type) ? type.name : name);
        if (*id)
                return 0;

        const struct memory_kind *kind = memory_kind_of_name(name);
        return kind ? refuse_memory(session, kind, name, err) : refuse(session, name, err);
}

int measure_find(const struct session *session, struct measure_request request, struct measure *out,
                 struct error *err)
{
        const struct measure *kind = measure_of_threads(request.name);
        bool is_cpu_time = request.name && strcasecmp(request.name, cpu_time.name) == 0;
        const char *event = request.name && !kind && !is_cpu_time ? request.name : request.event;
        uint32_t event_id = is_cpu_time ? first_event_of_time(session) : 1;

        if (event) {
                int r = find_event(session, event, &event_id, err);
                if (r < 0)
                        return r;
        }

        if (kind && !session_has_threads(session)) {
                error_format(err, 0, "session %u has no %s: it holds only what ran on a CPU",
                             session->row.number, kind->title);
                return error_remedy(err, -ENODATA, "Record again with --threads.");
        }
        if (is_cpu_time && (!event_id || !gives_cpu_time(session, event_id))) {
                error_format(err, 0, "samples of %s do not tell CPU time",
                             session->events.items[event_id ?: 1].name);
                return error_remedy(err, -ENODATA, "Record again without -e.");
        }

        if (kind)
                *out = time_of_threads(session, kind, event_id);
        else if (is_cpu_time || (!event && gives_cpu_time(session, event_id)))
                *out = cpu_time_by(session, event_id);
        else
                *out = of_event(session, event_id);
        return 0;
}

double measure_variance(const struct measure *measure, const struct sample_row *row)
{
        double samples = (double)row->count, weight = (double)row->weight,
               period = (double)measure->period;

        if (measure->noise == NOISE_EXACT || row->count == 0)
                return 0;

        /* A sample that stands for w blocks was taken with a chance of 1/w. */
        if (!measure->period)
                return fmax(weight * (weight / samples - 1), 0);

        /* Small blocks and pages are sampled by chance, and weigh a period each. Large ones are
         * always taken, at their size. A row does not say how many of each it has. */
        if (row->count == 1 && row->weight != measure->period)
                return 0;
        return period * fmin(samples * period, weight);
}

struct amount measure_amount(const struct measure *measure, uint64_t weight)
{
        enum amount_unit unit = measure_shown_unit(measure);

        return (struct amount){
                (double)weight * (unit == UNIT_SECONDS ? measure->seconds_per_weight : 1), unit
        };
}

double measure_value(const struct measure *measure, uint64_t weight)
{
        return measure->unit == UNIT_SECONDS ? measure_amount(measure, weight).value
                                             : (double)weight;
}
