#include "lib/base/clock.h"
#include "lib/base/parse.h"
#include "tests/unit/unit.h"

TEST(durations_are_read_as_people_type_them)
{
        const struct {
                const char *text;
                uint64_t ms;
        } cases[] = { { "20", 20000 },       { "20s", 20000 },   { "500ms", 500 },
                      { "1.5m", 90000 },     { "1m30s", 90000 }, { "2h", 7200000 },
                      { " 1M 30S ", 90000 }, { ".5", 500 } };

        for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
                uint64_t ns = 0;
                assert_int_equal(parse_duration(cases[i].text, &ns, &(struct error){ 0 }), 0);
                assert_int_equal(ns, cases[i].ms * NS_PER_MS);
        }
}

TEST(malformed_durations_are_named_in_the_error)
{
        const char *const cases[] = { "s",    "-1",    "nan",
                                      "0x10", "1e3",   "5x",
                                      "1s1m", "1.2.3", "99999999999999999999h" };

        for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
                struct error err = { 0 };
                uint64_t ns = 7;
                assert_true(parse_duration(cases[i], &ns, &err) < 0);
                assert_int_equal(ns, 7);
                assert_non_null(strstr(err.message, cases[i]));
        }
}

TEST(cpu_lists_come_out_sorted_and_without_repeats)
{
        _cleanup_vector_ u32_vector cpus = { 0 };
        const uint32_t expected[] = { 0, 1, 2, 3, 8 };

        assert_int_equal(parse_cpu_list("8,0-3,2", &cpus, &(struct error){ 0 }), 0);
        assert_int_equal(cpus.count, ARRAY_SIZE(expected));
        assert_memory_equal(cpus.items, expected, sizeof(expected));
        assert_true(parse_cpu_list("3-1", &cpus, &(struct error){ 0 }) < 0);
}

int main(void)
{
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(durations_are_read_as_people_type_them),
                cmocka_unit_test(malformed_durations_are_named_in_the_error),
                cmocka_unit_test(cpu_lists_come_out_sorted_and_without_repeats),
        };
        return cmocka_run_group_tests(tests, NULL, NULL);
}
