#include "client/doctor/verify.h"

#include <inttypes.h>

#include "client/doctor/work_recording.h"
#include "lib/base/text.h"

/* Fewer samples than this would let a check pass by chance. */
enum {
        FEWEST_SAMPLES = 50
};

static enum verdict pass_if(bool is_right)
{
        return is_right ? VERDICT_OK : VERDICT_FAILED;
}

static void check_samples(struct checkup *checkup, const struct observation *seen)
{
        checkup_add(checkup, "samples",
                    pass_if(seen->samples >= FEWEST_SAMPLES && seen->lost <= seen->samples / 100),
                    "%" PRIu64 " were taken, and %" PRIu64 " lost", seen->samples, seen->lost);
}

/* How the parts from `first` to `last` divide their time. Chance is allowed four standard errors.
 */
static void check_shares(struct checkup *checkup, const char *name, enum work_part first,
                         enum work_part last, const struct known_answers *answers,
                         const struct observation *seen)
{
        const char *found_text = "", *true_text = "";
        struct cost all = { 0 };
        double all_seconds = 0;

        for (enum work_part part = first; part <= last; part++) {
                cost_add(&all, &seen->parts[part]);
                all_seconds += answers->seconds[part];
        }
        if (all.samples < FEWEST_SAMPLES) {
                checkup_add(checkup, name, VERDICT_FAILED,
                            "only %" PRIu64 " samples are where the work spent %.1f s", all.samples,
                            all_seconds);
                return;
        }

        bool is_right = true;
        for (enum work_part part = first; part <= last; part++) {
                double found = (double)seen->parts[part].weight / (double)all.weight;
                double truth = answers->seconds[part] / all_seconds;

                is_right &=
                        fabs(found - truth) <= 4 * sqrt(truth * (1 - truth) / (double)all.samples);
                found_text =
                        arena_printf(&checkup->arena, "%s %.1f%%", found_text, 100 * found) ?: "";
                true_text =
                        arena_printf(&checkup->arena, "%s %.1f%%", true_text, 100 * truth) ?: "";
        }
        checkup_add(checkup, name, pass_if(is_right), "found%s; the work's own clock says%s",
                    found_text, true_text);
}

static void check_stacks(struct checkup *checkup, const struct observation *seen)
{
        bool is_right = seen->stacks >= FEWEST_SAMPLES &&
                        seen->stacks - seen->right_stacks <= seen->stacks / 50;

        checkup_add(checkup, "whole stacks", pass_if(is_right),
                    "%" PRIu64 " of %" PRIu64
                    " have each of over %d frames, with no frame pointers",
                    seen->right_stacks, seen->stacks, WORK_DEPTH);
}

static void check_system_calls(struct checkup *checkup, const struct observation *seen)
{
        const uint64_t fewest_samples = 10;

        if (seen->hides_kernel_names) {
                checkup_add(checkup, "system calls", VERDICT_SKIPPED,
                            "the kernel hides its symbols");
                return;
        }

        checkup_add(checkup, "system calls",
                    pass_if(seen->system_calls >= fewest_samples && !seen->misplaced_system_calls),
                    "%" PRIu64 " samples are under their true caller, and %" PRIu64
                    " under another",
                    seen->system_calls, seen->misplaced_system_calls);
}

static double true_instructions(const struct known_answers *answers, enum work_part part)
{
        return (double)answers->calls[part] * WORK_LOOP_INSTRUCTIONS;
}

/* The counter also counts the interrupts that take the samples. */
static void check_instructions(struct checkup *checkup, const struct known_answers *answers,
                               const struct observation *seen)
{
        const struct sample_sum *loop = &seen->parts[PART_ADDITIONS].terms[DENOMINATOR];
        double truth = true_instructions(answers, PART_ADDITIONS);
        bool is_right =
                loop->samples >= FEWEST_SAMPLES &&
                fabs((double)loop->weight / truth - 1) <= 0.03 + 2 / sqrt((double)loop->samples);

        checkup_add(checkup, "instructions", pass_if(is_right),
                    "found %.0f million in a loop that ran %.0f million",
                    (double)loop->weight / 1e6, truth / 1e6);
}

static double seconds_an_instruction(const struct known_answers *answers, enum work_part part)
{
        return answers->seconds[part] / true_instructions(answers, part);
}

/* Without cost_ratio()'s demand for many samples: slow code retires few instructions. */
static double rough_cpi(const struct cost *cost)
{
        return cost->terms[DENOMINATOR].weight ? (double)cost->terms[NUMERATOR].weight /
                                                         (double)cost->terms[DENOMINATOR].weight
                                               : NAN;
}

static void check_cpi(struct checkup *checkup, const struct known_answers *answers,
                      const struct observation *seen)
{
        const double least_ratio = 1.5;
        double true_ratio = seconds_an_instruction(answers, PART_DIVISIONS) /
                            seconds_an_instruction(answers, PART_ADDITIONS);
        double divisions = rough_cpi(&seen->parts[PART_DIVISIONS]);
        double additions = rough_cpi(&seen->parts[PART_ADDITIONS]);

        if (true_ratio < 2 * least_ratio)
                checkup_add(checkup, "CPI", VERDICT_SKIPPED,
                            "a division takes %.1f times as long as an addition here, as under an "
                            "emulator",
                            true_ratio);
        else
                checkup_add(checkup, "CPI", pass_if(divisions > least_ratio * additions),
                            "%.2f for a chain of divisions, and %.2f for independent additions",
                            divisions, additions);
}

void verify_observation(struct checkup *checkup, const struct known_answers *answers,
                        const struct observation *seen)
{
        check_samples(checkup, seen);
        check_shares(checkup, "shares", PART_SMALL, PART_LARGE, answers, seen);
        check_stacks(checkup, seen);
        check_shares(checkup, "lines", PART_FIRST_LINE, PART_SECOND_LINE, answers, seen);
        check_system_calls(checkup, seen);

        if (seen->has_cycles_and_instructions) {
                check_instructions(checkup, answers, seen);
                check_cpi(checkup, answers, seen);
        } else {
                checkup_add(checkup, "instructions", VERDICT_SKIPPED, "no PMU counts them here");
                checkup_add(checkup, "CPI", VERDICT_SKIPPED, "it needs cycles and instructions");
        }
}

static bool is_reported(const struct checkup *checkup, const char *note)
{
        vector_foreach(check, &checkup->checks)
                if (text_equal(check->finding, note))
                        return true;
        return strstr(note, "(PMU)");
}

static int record_and_check(struct checkup *checkup, struct error *err)
{
        _cleanup_(session_freep) struct session *session = NULL;
        _cleanup_(profile_freep) struct profile *profile = NULL;
        const struct filter everything = { .without_inlines = true };
        struct known_answers answers;
        struct observation seen;

        int r = work_recording_make(&answers, &session, err);
        if (r < 0)
                return r;

        const struct session_row *row = &session->row;
        checkup_add(checkup, "recording", VERDICT_OK, "hotline %s sampled %s on %s, Linux %s %s",
                    row->version, session->events.items[1].name, row->cpu_model ?: "an unknown CPU",
                    row->kernel, row->architecture);

        r = profile_new(session, &everything, &profile, err);
        if (r < 0)
                return r;

        r = observation_make(profile, &answers, &seen);
        if (r < 0)
                return r;

        verify_observation(checkup, &answers, &seen);
        vector_foreach(note, &profile->trust.notes)
                if (!is_reported(checkup, *note))
                        checkup_add(checkup, "note", VERDICT_LIMITED, "%s", *note);
        return 0;
}

void verify_machine(struct checkup *checkup)
{
        struct error err = { 0 };

        int r = record_and_check(checkup, &err);
        if (r < 0) {
                checkup_add(checkup, "recording", VERDICT_FAILED, "%s", error_message(&err, r));
                checkup_advise(checkup, err.remedy);
        }
}
