#include "daemon/recorder/probes/slowdown.h"

#include <math.h>

#include "lib/base/clock.h"

/* The timed cost is not exact enough to say more. */
#define HIGHEST_TIMED_SHARE 0.9

/* Samples count only as far as the hits can account for them, at this many times their timed cost.
 * Threads that contend for one probe can make a hit very dear. */
#define MOST_SURE_COSTS 100
#define MOST_DOUBTFUL_COSTS 1.5

/* What the samples say is lowered by one sample, and by this many standard errors. */
static double estimate_share(const struct probe_usage *usage, double standard_errors)
{
        if (usage->cpu_ns == 0)
                return 0;

        double timed = (double)usage->timed_ns / (double)usage->cpu_ns;
        if (usage->weight == 0)
                return fmin(timed, HIGHEST_TIMED_SHARE);

        double weight = (double)usage->weight, samples = (double)usage->samples;
        double sampled = fmin((double)usage->sure_weight / weight, MOST_SURE_COSTS * timed) +
                         fmin((double)usage->doubtful_weight / weight, MOST_DOUBTFUL_COSTS * timed);
        double standard_error = sqrt(sampled * fmax(1 - sampled, 0) / samples);

        return fmax(fmin(timed, HIGHEST_TIMED_SHARE),
                    sampled - 1 / samples - standard_errors * standard_error);
}

double probe_usage_share(const struct probe_usage *usage)
{
        return estimate_share(usage, /* standard_errors= */ 0);
}

double slowdown_meter_read(struct slowdown_meter *meter, double limit)
{
        const struct probe_usage *now = &meter->total, *before = &meter->at_last_reading;
        struct probe_usage recent = {
                .cpu_ns = now->cpu_ns - MIN(before->cpu_ns, now->cpu_ns),
                .timed_ns = now->timed_ns - before->timed_ns,
                .samples = now->samples - before->samples,
                .weight = now->weight - before->weight,
                .sure_weight = now->sure_weight - before->sure_weight,
                .doubtful_weight = now->doubtful_weight - before->doubtful_weight,
        };

        /* At the limit, the program itself must have had the time for several samples. */
        if ((double)recent.cpu_ns < fmax(100, 5 * limit) * NS_PER_MS)
                return 0;

        meter->at_last_reading = meter->total;

        /* There are many readings, and chance must take no probes off. */
        return 1 / (1 - estimate_share(&recent, /* standard_errors= */ 2));
}
