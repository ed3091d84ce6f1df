/* A measure is what a profile counts: CPU time, waiting time, an event, or whatever else a session
 * declares. Views and exports know a measure only by these fields, so a new one needs no change to
 * any of them. */
#pragma once

#include <math.h>

#include "query/profile/memory_kind.h"
#include "query/session/level.h"

/* Where the weighted stacks of a measure come from. Only the profile's builder asks. */
enum measure_source {
        SOURCE_SAMPLES,   /* the session's rows of one event */
        SOURCE_WAITS,     /* the time that threads were blocked, and not merely waiting for a CPU */
        SOURCE_LIFETIMES, /* all of their time, on a CPU and off it */
};

/* How a measure of threads' time reads when it is divided by the time that passed. */
struct rate_words {
        const char *unit;  /* "CPUs" */
        const char *title; /* "CPUs busy" */
        const char *chart; /* "CPU use" */
};

struct measure {
        const char *name;        /* for --measure, and in JSON */
        const char *title;       /* as in a sentence: "CPU time" */
        const char *total_title; /* for its sum over all threads */
        enum amount_unit unit;
        enum combination combination;
        enum noise noise;                 /* of any part of it */
        enum noise noise_of_total;        /* of its sum over all code */
        const struct rate_words *rate;    /* or NULL */
        bool is_told_in_samples;          /* CPU time is, in headings and in folded stacks */
        const struct memory_kind *memory; /* NULL unless it is one of memory */

        enum measure_source source;
        uint32_t event_id; /* of its samples, or of those that divide time on a CPU among code */
        uint64_t period;   /* the mean weight of a sample, or 0 */

        /* The time that a unit of weight stands for, or NAN. Cycles have one, though their unit is
         * a count. */
        double seconds_per_weight;
};

/* What a person asked for. Either may be NULL. */
struct measure_request {
        const char *name;
        const char *event;
};

/* A measure of the session, which must outlive it. With nothing asked for, that is CPU time if the
 * first event measures it, and otherwise that event. */
int measure_find(const struct session *session, struct measure_request request, struct measure *out,
                 struct error *err);

typedef VECTOR(struct measure) measure_vector;

/* Appends every measure that the session has. Returns 0 or -ENOMEM. */
int measure_list(const struct session *session, measure_vector *out);

/* The measure of this name that needs --threads, without its session's fields, or NULL. */
const struct measure *measure_of_threads(const char *name);

static inline bool measure_is_level(const struct measure *measure)
{
        return measure->combination != COMBINE_FLOW;
}

/* Wall time goes on while a recording is paused. No other measure does. */
static inline bool measure_spans_pauses(const struct measure *measure)
{
        return measure->source == SOURCE_LIFETIMES;
}

/* The unit that people are shown: seconds wherever the weights stand for time. */
static inline enum amount_unit measure_shown_unit(const struct measure *measure)
{
        return isnan(measure->seconds_per_weight) ? measure->unit : UNIT_SECONDS;
}

/* The variance that sampling leaves in the weight of a row of memory. It errs on the high side. */
double measure_variance(const struct measure *measure, const struct sample_row *row);

/* A summed weight in that unit. */
struct amount measure_amount(const struct measure *measure, uint64_t weight);

/* A summed weight in the measure's own unit. */
double measure_value(const struct measure *measure, uint64_t weight);
