/* The varying period, on a simulated timer. */

#include <math.h>

#include "daemon/recorder/capture/periods.h"
#include "lib/base/clock.h"
#include "tests/unit/unit.h"

struct recording {
        double samples;
        double weight;
        double short_weight; /* in the first tenth of the work's period */
};

/* Weighs samples as bpf/weights.bpf.h does. */
static struct recording simulate(uint32_t frequency, uint64_t work_period_ns, uint64_t length_ns)
{
        struct period_sequence sequence = { .mean = NS_PER_S / frequency,
                                            .frequency = frequency,
                                            .position = drand48() };
        uint64_t start_ns = lrand48(), last_sample_ns = start_ns;
        struct recording recording = { 0 };

        for (uint64_t ns = start_ns; ns < start_ns + length_ns;) {
                uint64_t period = period_next(&sequence);
                uint64_t change_ns = ns + period_hold_ns(frequency, drand48());

                for (ns += period; ns < MIN(change_ns, start_ns + length_ns); ns += period) {
                        double weight = (double)(ns - last_sample_ns);

                        recording.samples++;
                        recording.weight += weight;
                        recording.short_weight +=
                                ns % work_period_ns < work_period_ns / 10 ? weight : 0;
                        last_sample_ns = ns;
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
                cmocka_unit_test(a_period_of_one_stays_one),
                cmocka_unit_test(the_period_of_a_counter_that_stands_still_is_left_alone),
        };
        return cmocka_run_group_tests(tests, NULL, NULL);
}
