#include <string.h>

#include "lib/base/clock.h"
#include "query/session/time_range.h"
#include "tests/unit/unit.h"

/* Central Europe, whose clocks went forward on 2026-03-29 and back on 2026-10-25. */
#define ZONE "CET-1CEST,M3.5.0,M10.5.0/3"

/* From date(1): 2026-12-25 00:00 there. The present is 09:30:00.5 on that day. */
#define MIDNIGHT INT64_C(1798153200)
#define AT(hour, minute) (MIDNIGHT + (hour)*INT64_C(3600) + (minute)*INT64_C(60))
#define PRESENT_NS (AT(9, 30) * NS_PER_S + NS_PER_S / 2)
#define FIRST_HALF_PAST_TWO INT64_C(1792888200) /* 2026-10-25T02:30+02:00 */

TEST(times_are_read_as_people_type_them)
{
        const struct {
                const char *text;
                int64_t second;
        } cases[] = {
                { "10m", AT(9, 20) },
                { "1h30m ago", AT(8, 0) },
                { "2d", AT(9 - 48, 30) },
                { "now", AT(9, 30) + 1 },
                { "03:15", AT(3, 15) },
                { "3:15:20", AT(3, 15) + 20 },
                { "09:30", AT(9, 30) },
                { "09:31", AT(9 - 24, 31) },
                { "today", MIDNIGHT },
                { "yesterday 03:15", AT(3 - 24, 15) },
                { "2026-12-25", MIDNIGHT },
                { "2026-12-25 03:15", AT(3, 15) },
                { "2026-12-25T03:15:00.9Z", AT(4, 15) },
                { "2026-12-25T03:15-05:30", AT(9, 45) },
                { "2026-12-25 03:15:00 +0100", AT(3, 15) },
                { "20261225T031500Z", AT(4, 15) },
                { "20261225T0315+0100", AT(3, 15) },
                { "2026-12-25T03Z", AT(4, 0) },
                { "23:30Z", AT(0, 30) },
                { "@1798153200.7", MIDNIGHT },
                { "2026-10-25T02:30+02:00", FIRST_HALF_PAST_TWO },
                { "1 hour ago", AT(8, 30) },
                { "an hour ago", AT(8, 30) },
                { "2 days 3 hours ago", AT(6 - 48, 30) },
                { "1h 30min ago", AT(8, 0) },
                { " 3:15pm\r\n", AT(15 - 24, 15) },
                { "12:05\u202fAM", AT(0, 5) },
                /* syslog and journalctl */
                { "Dec 25 03:15:20", AT(3, 15) + 20 },
                { "Dec  5 03:15:00.123456", AT(3 - 20 * 24, 15) },
                { "Dec 31 00:00:00", AT(-359 * 24, 0) },
                /* systemctl */
                { "Fri 2026-12-25 03:15:00 CET; 6h ago", AT(3, 15) },
                { "Sun 2026-10-25 02:30:00 CEST", FIRST_HALF_PAST_TWO },
                { "Sun 2026-10-25 02:30:00 CET", FIRST_HALF_PAST_TWO + 3600 },
                /* date, in several locales and with -R; git, dmesg -T and Go */
                { "Fri Dec 25 03:15:00 UTC 2026", AT(4, 15) },
                { "Fri Dec 25 03:15:00 AM CET 2026", AT(3, 15) },
                { "Thu 24 Dec 2026 03:15:00 PM CET", AT(15 - 24, 15) },
                { "Fri 25 Dec 03:15:00 -03 2026", AT(7, 15) },
                { "Fri, 25 Dec 2026 03:15:00 +0100", AT(3, 15) },
                { "Fri Dec 25 03:15:00 2026 +0000", AT(4, 15) },
                { "[Fri Dec 25 03:15:00 2026]", AT(3, 15) },
                { "2026-12-25 03:15:00 -0800 PST", AT(12, 15) },
                /* nginx's two logs */
                { "[25/Dec/2026:03:15:00 +0100]", AT(3, 15) },
                { "2026/12/25 03:15:00", AT(3, 15) },
                { "2026-10-25 03:00", FIRST_HALF_PAST_TWO + 5400 },
        };

        for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
                uint64_t ns = 0;
                assert_int_equal(time_parse(cases[i].text, PRESENT_NS, &ns, &(struct error){ 0 }),
                                 0);
                assert_int_equal(ns, cases[i].second * NS_PER_S);
        }
}

TEST(a_time_that_is_ambiguous_or_malformed_is_refused_with_a_way_to_write_it)
{
        const struct {
                const char *text, *cause, *remedy;
        } cases[] = {
                { "2026-10-25 02:30", "came twice",
                  "2026-10-25T02:30:00+02:00 or 2026-10-25T02:30:00+01:00" },
                { "2026-03-29 02:30", "went forward", "2026-03-29T03:30:00+02:00" },
                { "10", "time ago", "10m" },
                { "12/11/2026", "day or the month", "2026-12-25" },
                { "", "not a time", "03:15" },
                { "24:00", "not a time", "03:15" },
                { "2026-02-30", "not a time", "03:15" },
                { "13:15pm", "not a time", "03:15" },
                { "2026/13/01", "not a time", "03:15" },
                { "1 month ago", "not a time", "1 hour ago" },
                { "Fri Dec 25 03:15:00 PST 2026", "zone", "+01:00" },
                { "Mon Dec 25 03:15:00 2026", "day of the week", "2026-12-25" },
                { "@99999999999999999999", "not a time", "03:15" },
        };

        for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
                struct error err = { 0 };
                uint64_t ns = 7;
                assert_int_equal(time_parse(cases[i].text, PRESENT_NS, &ns, &err), -EINVAL);
                assert_int_equal(ns, 7);
                assert_non_null(strstr(err.message, cases[i].cause));
                assert_non_null(strstr(err.remedy, cases[i].remedy));
        }
}

TEST(a_repeated_time_of_day_is_clear_until_it_comes_again)
{
        struct error err = { 0 };
        uint64_t ns = 0;

        assert_int_equal(time_parse("02:30", (FIRST_HALF_PAST_TWO + 60) * NS_PER_S, &ns, &err), 0);
        assert_int_equal(ns, FIRST_HALF_PAST_TWO * NS_PER_S);
        assert_int_equal(time_parse("02:30", (FIRST_HALF_PAST_TWO + 7200) * NS_PER_S, &ns, &err),
                         -EINVAL);
        assert_string_equal(time_spell(FIRST_HALF_PAST_TWO * NS_PER_S).text,
                            "2026-10-25T02:30:00+02:00");
        assert_string_equal(time_spell(AT(3, 15) * NS_PER_S).text, "2026-12-25T03:15:00");
}

TEST(the_end_of_a_range_follows_its_start)
{
        const struct {
                const char *text;
                int64_t since, until;
        } cases[] = {
                { "23:50..00:10", AT(-1, 50), AT(0, 10) },
                { "09:25..09:35", AT(9, 25), AT(9, 35) },
                { "yesterday 03:15..03:25", AT(-21, 15), AT(-21, 25) },
                { "yesterday 03:15..03:15", AT(-21, 15), AT(3, 15) },
                { "2d..03:00", AT(9 - 48, 30), AT(3, 0) },
                { "10m..", AT(9, 20), 0 },
                { "..10m", 0, AT(9, 20) },
        };
        struct time_range range;
        struct error err;

        for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
                assert_int_equal(time_range_parse_pair(cases[i].text, PRESENT_NS, &range, &err), 0);
                assert_int_equal(range.since_ns, cases[i].since * NS_PER_S);
                assert_int_equal(range.until_ns, cases[i].until * NS_PER_S);
        }
        assert_int_equal(time_range_parse_pair("03:25..03:15", PRESENT_NS, &range, &err), -EINVAL);
        assert_int_equal(time_range_parse_pair("10m..20m", PRESENT_NS, &range, &err), -EINVAL);
}

int main(void)
{
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(times_are_read_as_people_type_them),
                cmocka_unit_test(
                        a_time_that_is_ambiguous_or_malformed_is_refused_with_a_way_to_write_it),
                cmocka_unit_test(a_repeated_time_of_day_is_clear_until_it_comes_again),
                cmocka_unit_test(the_end_of_a_range_follows_its_start),
        };

        setenv("TZ", ZONE, 1);
        return cmocka_run_group_tests(tests, NULL, NULL);
}
