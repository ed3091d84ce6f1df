/* The arithmetic of capture, for hardware that the tests do not have. */

#include <sys/syscall.h>

#include "daemon/recorder/capture/duty.h"
#include "daemon/recorder/summary.h"
#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/base/text.h"
#include "tests/unit/folders.h"
#include "tests/unit/unit.h"

static void write_pmu_file(const char *folder, const char *pmu, const char *name, const char *text)
{
        _cleanup_free_ char *inside = text_format("%s/%s", folder, pmu);
        _cleanup_free_ char *path = text_format("%s/%s", inside, name);
        assert_int_equal(file_make_folders(inside, 0700), 0);

        _cleanup_close_ int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
        assert_int_equal(file_write_all(fd, text, strlen(text)), 0);
}

TEST(each_kind_of_core_gets_events_of_its_own_pmu)
{
        char folder[] = "pmus-XXXXXX";
        assert_non_null(mkdtemp(folder));
        write_pmu_file(folder, "cpu_core", "type", "4\n");
        write_pmu_file(folder, "cpu_core", "cpus", "0-3\n");
        write_pmu_file(folder, "cpu_atom", "type", "10\n");
        write_pmu_file(folder, "cpu_atom", "cpus", "4-7,9\n");
        write_pmu_file(folder, "software", "type", "1\n");

        _cleanup_(pmu_vector_free) pmu_vector pmus = { 0 };
        struct event_type instructions, raw, clock;
        assert_int_equal(machine_hybrid_pmus(folder, &pmus, &(struct error){ 0 }), 0);
        remove_folder(folder);
        assert_int_equal(pmus.count, 2);
        assert_true(event_type_find("instructions", &instructions) &&
                    event_type_find("r1c2", &raw) && event_type_find("cpu-clock", &clock));

        assert_int_equal(event_attributes(&instructions, pmu_of_cpu(&pmus, 2)).config,
                         UINT64_C(4) << 32 | PERF_COUNT_HW_INSTRUCTIONS);
        assert_int_equal(event_attributes(&instructions, pmu_of_cpu(&pmus, 9)).config,
                         UINT64_C(10) << 32 | PERF_COUNT_HW_INSTRUCTIONS);
        assert_int_equal(event_attributes(&raw, pmu_of_cpu(&pmus, 9)).type, 10);
        assert_int_equal(event_attributes(&clock, pmu_of_cpu(&pmus, 9)).type, PERF_TYPE_SOFTWARE);
}

TEST(an_event_that_ran_a_quarter_of_the_time_weighs_four_times_as_much)
{
        struct duty duty = { 0 };

        duty_update(&duty,
                    &(struct event_reading){ .enabled_ns = 200 * NS_PER_MS,
                                             .running_ns = 50 * NS_PER_MS },
                    NS_PER_S);
        assert_int_equal(duty_scale(&duty, 1000), 4000);
        assert_true(duty.was_multiplexed);

        duty_update(&duty,
                    &(struct event_reading){ .enabled_ns = 400 * NS_PER_MS,
                                             .running_ns = 250 * NS_PER_MS },
                    2 * NS_PER_S);
        assert_int_equal(duty_scale(&duty, 1000), 1000);
}

TEST(time_spent_throttled_is_made_up_for_even_across_a_reading)
{
        struct duty duty = { 0 };

        duty_throttle(&duty, /* is_throttled= */ true, 100 * NS_PER_MS);
        duty_update(&duty,
                    &(struct event_reading){ .enabled_ns = 200 * NS_PER_MS,
                                             .running_ns = 200 * NS_PER_MS },
                    200 * NS_PER_MS);
        assert_int_equal(duty_scale(&duty, 1000), 2000);

        duty_throttle(&duty, /* is_throttled= */ false, 350 * NS_PER_MS);
        duty_update(&duty,
                    &(struct event_reading){ .enabled_ns = 400 * NS_PER_MS,
                                             .running_ns = 400 * NS_PER_MS },
                    400 * NS_PER_MS);
        assert_int_equal(duty_scale(&duty, 1000), 4000);
        assert_true(duty.was_throttled && !duty.was_multiplexed);
}

TEST(periods_give_the_rate_and_differ_between_events)
{
        struct event_type cycles, instructions;
        assert_true(event_type_find("cycles", &cycles) &&
                    event_type_find("instructions", &instructions));

        uint64_t period = plan_period(&cycles, 1000, 3e9);
        assert_int_equal(period, 3000000);
        assert_true(plan_period(&instructions, 1000, 3e9) % period != 0);
        assert_int_equal(plan_default_frequency(8), 997);
        assert_in_range(plan_default_frequency(256), 97, 130);
}

TEST(samples_that_the_counter_calls_for_are_counted_as_lost)
{
        struct event_row agreeing = { .period = 1000, .weight = 9800000, .exact_total = 10000000 };
        struct event_row short_of_samples = {
                .period = 1000, .weight = 6000000, .lost = 1000, .exact_total = 10000000
        };
        struct event_row short_counter = { .period = 1000,
                                           .weight = 20000000,
                                           .exact_total = 10000000 };

        assert_int_equal(summary_reconcile(&agreeing, /* is_known_short= */ false), TOTALS_AGREE);
        assert_int_equal(agreeing.lost, 0);
        assert_int_equal(summary_reconcile(&agreeing, /* is_known_short= */ true),
                         TOTALS_SAMPLES_MISSING);
        assert_int_equal(agreeing.lost, 200);
        assert_int_equal(summary_reconcile(&short_of_samples, /* is_known_short= */ false),
                         TOTALS_SAMPLES_MISSING);
        assert_int_equal(short_of_samples.lost, 4000);
        assert_int_equal(summary_reconcile(&short_counter, /* is_known_short= */ false),
                         TOTALS_COUNTER_SHORT);
        assert_true(short_counter.exact_total == NOT_MEASURED);
}

/* The target's counter says 5 s. */
static uint64_t stolen_part_ms(uint64_t period_ms, uint64_t sampled_ms, uint64_t busy_ms,
                               uint64_t stolen_ms)
{
        struct event_row clock = { .period = period_ms * NS_PER_MS,
                                   .weight = (sampled_ms - period_ms) * NS_PER_MS,
                                   .lost = 1,
                                   .exact_total = 5 * NS_PER_S };
        struct cpu_times machine = { busy_ms * NS_PER_MS, stolen_ms * NS_PER_MS };

        return summary_stolen_part_ns(&clock, machine) / NS_PER_MS;
}

TEST(stolen_time_explains_a_shortfall_only_as_far_as_both_go)
{
        assert_int_equal(stolen_part_ms(1, 4000, 4000, 3000), 1000);
        assert_int_equal(stolen_part_ms(1, 4000, 4400, 600), 600);
        assert_int_equal(stolen_part_ms(1, 4000, 4900, 100), 0);
        assert_int_equal(stolen_part_ms(1, 4000, 5000, 0), 0);
        assert_int_equal(stolen_part_ms(1, 5050, 4000, 3000), 0);

        /* What was taken from the rest of a large machine, and a shortfall within chance. */
        assert_int_equal(stolen_part_ms(1, 4000, 300000, 3000), 0);
        assert_int_equal(stolen_part_ms(100, 4000, 4000, 3000), 0);
}

TEST(early_builds_of_linux_6_1_may_not_read_user_stacks)
{
        assert_false(kernel_can_read_user_stacks(&(struct utsname){ .release = "6.1.20" }));
        assert_true(kernel_can_read_user_stacks(&(struct utsname){ .release = "6.1.90-generic" }));
        assert_false(kernel_can_read_user_stacks(&(struct utsname){
                .release = "6.1.0-9-amd64",
                .version = "#1 SMP PREEMPT_DYNAMIC Debian 6.1.27-1 (2023-05-08)" }));
        assert_true(kernel_can_read_user_stacks(&(struct utsname){
                .release = "6.1.0-18-amd64",
                .version = "#1 SMP PREEMPT_DYNAMIC Debian 6.1.76-1 (2024-02-01)" }));
        assert_true(kernel_can_read_user_stacks(&(struct utsname){ .release = "6.12.3" }));
}

/* Stands in for the kernel with Apple's PMU, which gets the descriptor 99. */
long syscall(long number, ...)
{
        va_list arguments;
        va_start(arguments, number);
        const struct perf_event_attr *attributes = va_arg(arguments, struct perf_event_attr *);
        va_end(arguments);

        assert_int_equal(number, SYS_perf_event_open);
        errno = EOPNOTSUPP;
        return attributes->exclude_guest ? 99 : -1;
}

TEST(a_pmu_that_cannot_count_in_guests_is_asked_not_to)
{
        struct event_type cycles;
        assert_true(event_type_find("cycles", &cycles));

        struct perf_event_attr attributes = event_attributes(&cycles, /* pmu= */ NULL);
        assert_false(attributes.exclude_guest);
        assert_int_equal(event_open(&attributes, -1, 0), 99);
}

int main(void)
{
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(each_kind_of_core_gets_events_of_its_own_pmu),
                cmocka_unit_test(an_event_that_ran_a_quarter_of_the_time_weighs_four_times_as_much),
                cmocka_unit_test(time_spent_throttled_is_made_up_for_even_across_a_reading),
                cmocka_unit_test(periods_give_the_rate_and_differ_between_events),
                cmocka_unit_test(samples_that_the_counter_calls_for_are_counted_as_lost),
                cmocka_unit_test(stolen_time_explains_a_shortfall_only_as_far_as_both_go),
                cmocka_unit_test(early_builds_of_linux_6_1_may_not_read_user_stacks),
                cmocka_unit_test(a_pmu_that_cannot_count_in_guests_is_asked_not_to),
        };
        return cmocka_run_group_tests(tests, NULL, NULL);
}
