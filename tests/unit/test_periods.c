/* The varying period and the weights of its samples, on a simulated timer. */

#include <math.h>

#include "bpf/weights.h"
#include "daemon/recorder/capture/periods.h"
#include "lib/base/clock.h"
#include "tests/unit/unit.h"

struct recording {
        double samples;
        double weight;
        double short_weight; /* in the first tenth of the work's period */
};

static struct recording simulate(uint32_t frequency, uint64_t work_period_ns, uint64_t length_ns)
{
        struct period_sequence sequence = { .mean = NS_PER_S / frequency,
                                            .frequency = frequency,
                                            .position = drand48() };
        uint64_t start_ns = lrand48();
        struct event_state event = { .last_count = start_ns };
        struct recording recording = { 0 };

        for (uint64_t ns = start_ns; ns < start_ns + length_ns;) {
                uint64_t period = event.period = period_next(&sequence);
                uint64_t change_ns = ns + period_hold_ns(frequency, drand48());

                for (ns += period; ns < MIN(change_ns, start_ns + length_ns); ns += period) {
                        double weight =
                                (double)weigh_overflow(&event, ns, /* suspensions= */ 0, ns);

                        recording.samples++;
                        recording.weight += weight;
                        recording.short_weight +=
                                ns % work_period_ns < work_period_ns / 10 ? weight : 0;
                }
                ns = change_ns;
        }
        return recording;
}

TEST(periodic_work_has_no_bias_and_about_the_noise_of_independent_samples)
{
        const uint32_t frequencies[] = { 19, 100, 500, 997, 1000 };
        const uint64_t work_periods_ns[] = { 1000000, 1003009, 2000000, 10000000, 52631578 };
        const int runs = 400, samples = 1000;

        srand48(1);
        for (size_t f = 0; f < ARRAY_SIZE(frequencies); f++)
                for (size_t w = 0; w < ARRAY_SIZE(work_periods_ns); w++) {
                        double errors = 0, squares = 0, taken = 0;

                        for (int run = 0; run < runs; run++) {
                                struct recording seen =
                                        simulate(frequencies[f], work_periods_ns[w],
                                                 samples * NS_PER_S / frequencies[f]);
                                double error = (seen.short_weight / seen.weight - 0.1) /
                                               sqrt(0.1 * 0.9 / samples);

                                errors += error;
                                squares += error * error;
                                taken += seen.samples;
                        }

                        assert_true(fabs(errors / runs) < 0.2);
                        assert_true(sqrt(squares / runs) < 1.25);
                        assert_true(fabs(taken / runs / samples - 1) < 0.01);
                }
}

TEST(weights_add_up_to_the_counter_through_changes_of_period)
{
        const uint64_t length_ns = 100 * NS_PER_S, two_periods_ns = 25 * NS_PER_MS;
        struct recording seen = simulate(100, NS_PER_MS, length_ns);

        assert_in_range(seen.weight, length_ns - two_periods_ns, length_ns);
}

TEST(a_forced_overflow_is_no_sample_and_its_count_goes_to_the_next)
{
        struct event_state event = { .period = 40, .last_period = 30, .last_count = 1000 };

        event.next_overflow_is_forced = true;
        assert_int_equal(weigh_overflow(&event, 1012, /* suspensions= */ 0, /* now_ns= */ 1), 0);
        assert_int_equal(weigh_overflow(&event, 1041, /* suspensions= */ 0, /* now_ns= */ 2), 41);
        assert_int_equal(weigh_overflow(&event, 1081, /* suspensions= */ 0, /* now_ns= */ 3), 40);
}

TEST(missed_overflows_count_as_skipped_only_after_a_suspension)
{
        struct event_state event = { .period = 100, .last_period = 100 };

        assert_int_equal(weigh_overflow(&event, 300, /* suspensions= */ 0, /* now_ns= */ 1), 100);
        assert_int_equal(event.skipped, 0);
        assert_int_equal(weigh_overflow(&event, 605, /* suspensions= */ 1, /* now_ns= */ 2), 100);
        assert_int_equal(event.skipped, 2);
}

TEST(no_period_is_shorter_than_the_kernel_keeps_to)
{
        struct period_sequence sequence = { .mean = 10000, .shortest = 10000, .frequency = 100000 };

        for (int i = 0; i < 100; i++)
                assert_in_range(period_next(&sequence), 10000, 12500);
}

TEST(a_period_of_one_stays_one)
{
        struct period_sequence sequence = { .mean = 1, .frequency = 997 };

        for (int i = 0; i < 100; i++)
                assert_int_equal(period_next(&sequence), 1);
}

TEST(the_period_of_a_counter_that_stands_still_is_left_alone)
{
        assert_true(period_may_change(1000, 1200 * NS_PER_US));
        assert_false(period_may_change(1000, 2 * NS_PER_MS));
}

int main(void)
{
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(
                        periodic_work_has_no_bias_and_about_the_noise_of_independent_samples),
                cmocka_unit_test(weights_add_up_to_the_counter_through_changes_of_period),
                cmocka_unit_test(a_forced_overflow_is_no_sample_and_its_count_goes_to_the_next),
                cmocka_unit_test(missed_overflows_count_as_skipped_only_after_a_suspension),
                cmocka_unit_test(no_period_is_shorter_than_the_kernel_keeps_to),
                cmocka_unit_test(a_period_of_one_stays_one),
                cmocka_unit_test(the_period_of_a_counter_that_stands_still_is_left_alone),
        };
        return cmocka_run_group_tests(tests, NULL, NULL);
}
