#include "query/views/diff/comparison.h"

#include "lib/base/text.h"

/* A session without samples has no seconds for a weight, but is 0 in any unit. */
static bool may_be_seconds(const struct profile *profile)
{
        return measure_shown_unit(&profile->measure) == UNIT_SECONDS ||
               (!profile->trust.samples && !profile->measure.memory);
}

int comparison_begin(struct comparison *comparison, const struct profile *before,
                     const struct profile *after, bool is_of_shares, struct error *err)
{
        const char *early = profile_event_name(before), *late = profile_event_name(after);
        bool is_timed = may_be_seconds(before) && may_be_seconds(after);
        enum amount_unit unit = (after->trust.samples ? after : before)->measure.unit;

        *comparison = (struct comparison){
                .profiles = { before, after },
                .is_of_shares = is_of_shares,
                .unit = unit == UNIT_BYTES ? UNIT_BYTES : UNIT_COUNT,
                .before_scale = 1,
                .runs = { 1, 1 },
        };
        if (is_timed && unit != UNIT_BYTES)
                comparison->unit = UNIT_SECONDS;
        if (is_of_shares || comparison->unit == UNIT_SECONDS || text_equal(early, late))
                return 0;

        error_format(err, 0, "one session counts %s and the other %s", early, late);
        return error_remedy(err, -EINVAL,
                            "Choose one that both have with --measure, or compare shares with "
                            "--normalize.");
}

double comparison_amount(const struct comparison *comparison, enum side side,
                         const struct cost *cost)
{
        const struct profile *profile = comparison->profiles[side];
        double scale = (side == BEFORE ? comparison->before_scale : 1) / comparison->runs[side];

        if (!cost->weight)
                return 0;
        if (comparison->is_of_shares)
                return profile_percent(profile, cost);
        if (comparison->unit == UNIT_SECONDS)
                return scale * profile_seconds(profile, cost);
        return scale * (double)cost->weight;
}

struct number_text comparison_format(const struct comparison *comparison, double amount)
{
        if (comparison->is_of_shares)
                return format_percent(amount);
        return amount_format((struct amount){ amount, comparison->unit });
}

enum noise comparison_noise(const struct profile *profile, bool is_total)
{
        bool is_of_all_code = is_total && !filter_selects_code(profile->filter);

        return is_of_all_code ? profile->measure.noise_of_total : profile->measure.noise;
}

/* An exact amount has no sampling noise, but a time still differs from run to run. */
static bool is_beyond_doubt(const struct comparison *comparison, const struct compared_cost *change)
{
        const double least_share_of_time = 0.1, least_s = 0.01;
        const struct profile *profile = comparison->profiles[AFTER];
        double before = change->amounts[BEFORE], after = change->amounts[AFTER];

        if (comparison->is_of_shares || comparison_noise(profile, change->is_total) != NOISE_EXACT)
                return false;
        if (comparison->unit != UNIT_SECONDS)
                return before != after;
        return fabs(after - before) > MAX(least_share_of_time * MAX(before, after), least_s);
}

/* The amount that one sample stands for, or 0 if the side has none at all. */
static double amount_a_sample(const struct comparison *comparison, enum side side,
                              const struct cost *cost)
{
        const struct cost *basis = cost->samples ? cost : &comparison->profiles[side]->whole;

        return basis->samples ? comparison_amount(comparison, side, basis) / (double)basis->samples
                              : 0;
}

/* The variance of one side's amount of memory. That amount may be larger than its cost, as when a
 * resolution is sought. */
static double memory_variance(const struct comparison *comparison, enum side side,
                              const struct compared_cost *change)
{
        const struct cost *cost = change->costs[side], *whole = &comparison->profiles[side]->whole;
        double variance = cost->variance, weight = (double)cost->weight;
        if (!cost->weight)
                return 0;

        /* A share also varies with all the rest. */
        if (comparison->is_of_shares) {
                double share = weight / (double)whole->weight;

                variance = pow(1 - share, 2) * variance +
                           pow(share, 2) * fmax(whole->variance - variance, 0);
        }
        return variance * comparison_amount(comparison, side, cost) * change->amounts[side] /
               (weight * weight);
}

/* The amount that one more sample by chance would add to a side. */
static double memory_step(const struct comparison *comparison, enum side side,
                          const struct cost *cost)
{
        const struct profile *profile = comparison->profiles[side];
        struct cost period = { .weight = profile->measure.period };

        if (profile->measure.noise == NOISE_EXACT ||
            (comparison->is_of_shares && !profile->whole.weight))
                return 0;
        return period.weight ? comparison_amount(comparison, side, &period)
                             : amount_a_sample(comparison, side, cost);
}

/* A large block is one sample, and yet exact. So the number of samples does not tell the noise of
 * memory, and each cost has its own variance. */
static double memory_p_value(const struct comparison *comparison,
                             const struct compared_cost *change)
{
        double distance = fabs(change->amounts[AFTER] - change->amounts[BEFORE]), variance = 0;

        for (enum side side = BEFORE; side < SIDE_COUNT; side++) {
                distance -= memory_step(comparison, side, change->costs[side]) / 2;
                variance += memory_variance(comparison, side, change);
        }
        if (!(distance > 0))
                return 1;
        return variance > 0 ? erfc(distance / sqrt(2 * variance)) : 0;
}

/* If nothing changed, each count of samples is Poisson about one true amount, or binomial where
 * shares are compared. */
double comparison_p_value(const struct comparison *comparison, const struct compared_cost *change)
{
        if (comparison->profiles[AFTER]->measure.memory)
                return memory_p_value(comparison, change);
        if (is_beyond_doubt(comparison, change))
                return 0;

        double before = change->amounts[BEFORE], after = change->amounts[AFTER];
        double early = amount_a_sample(comparison, BEFORE, change->costs[BEFORE]);
        double late = amount_a_sample(comparison, AFTER, change->costs[AFTER]);

        early = early ?: late;
        late = late ?: early;
        double pooled = (before * late + after * early) / (early + late);
        double variance =
                pooled * (early + late) * (comparison->is_of_shares ? 1 - pooled / 100 : 1);

        /* A continuity correction: counts are whole numbers, which matters where they are small. */
        double distance = fabs(after - before) - (early + late) / 2;
        return distance > 0 && variance > 0 ? erfc(distance / sqrt(2 * variance)) : 1;
}
