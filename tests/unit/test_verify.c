/* Each check of `hotline doctor --verify` passes a right result, and alone fails a wrong one. */

#include "client/doctor/verify.h"
#include "lib/base/text.h"
#include "tests/unit/unit.h"

static const struct known_answers answers = {
        .seconds = { 0.16, 0.48, 0.96, 0.2, 0.6, 0.4, 0.56, 0.64 },
        .calls = { [PART_ADDITIONS] = 8000, [PART_DIVISIONS] = 400 },
};

/* At 1,000 samples a second and 3 GHz. */
static struct observation right_observation(void)
{
        struct observation seen = { .samples = 4000,
                                    .has_cycles_and_instructions = true,
                                    .stacks = 1600,
                                    .right_stacks = 1600,
                                    .system_calls = 200 };

        for (enum work_part part = 0; part < PART_COUNT; part++) {
                uint64_t cycles = (uint64_t)(answers.seconds[part] * 3e9);
                uint64_t instructions = answers.calls[part] * WORK_LOOP_INSTRUCTIONS;

                seen.parts[part] = (struct cost){
                        .samples = cycles / 3000000,
                        .weight = cycles,
                        .terms = { [NUMERATOR] = { cycles / 3000000, cycles },
                                   [DENOMINATOR] = { instructions / 3700000, instructions } }
                };
        }
        return seen;
}

/* `failing` is NULL if all should pass. */
static void assert_verdicts(const struct observation *seen, const char *failing)
{
        _cleanup_(checkup_free) struct checkup checkup = { 0 };

        verify_observation(&checkup, &answers, seen);
        assert_int_equal(checkup.checks.count, 7);
        assert_int_equal(checkup_has_failed(&checkup), failing != NULL);
        vector_foreach(check, &checkup.checks)
                assert_string_equal(verdict_name(check->verdict),
                                    failing && text_equal(check->name, failing) ? "failed" : "ok");
}

#define ASSERT_FAILS(check, change)                                                                \
        do {                                                                                       \
                struct observation seen = right_observation();                                     \
                change;                                                                            \
                assert_verdicts(&seen, check);                                                     \
        } while (0)

TEST(a_right_result_passes)
{
        struct observation seen = right_observation();

        assert_verdicts(&seen, NULL);
}

TEST(each_wrong_result_fails_its_own_check)
{
        ASSERT_FAILS("samples", seen.lost = 100);
        ASSERT_FAILS("shares", seen.parts[PART_SMALL].weight /= 2);
        ASSERT_FAILS("whole stacks", seen.right_stacks = 1500);
        ASSERT_FAILS("lines", seen.parts[PART_FIRST_LINE].weight *= 2);
        ASSERT_FAILS("system calls", seen.misplaced_system_calls = 1);
        ASSERT_FAILS("instructions", seen.parts[PART_ADDITIONS].terms[DENOMINATOR].weight *= 0.85);
        ASSERT_FAILS("CPI", seen.parts[PART_DIVISIONS].terms[DENOMINATOR].weight *= 28);
}

TEST(no_check_passes_for_want_of_samples)
{
        ASSERT_FAILS("samples", seen.samples = 0);
        ASSERT_FAILS("whole stacks", seen.stacks = seen.right_stacks = 0);
        ASSERT_FAILS("lines", seen.parts[PART_FIRST_LINE] = seen.parts[PART_SECOND_LINE] =
                                      (struct cost){ 0 });
        ASSERT_FAILS("system calls", seen.system_calls = 0);
        ASSERT_FAILS("instructions", seen.parts[PART_ADDITIONS].terms[DENOMINATOR].samples = 1);
        ASSERT_FAILS("CPI", seen.parts[PART_DIVISIONS].terms[DENOMINATOR].weight = 0);
}

int main(void)
{
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(a_right_result_passes),
                cmocka_unit_test(each_wrong_result_fails_its_own_check),
                cmocka_unit_test(no_check_passes_for_want_of_samples),
        };
        return cmocka_run_group_tests(tests, NULL, NULL);
}
