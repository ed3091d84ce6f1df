/* Each table is what that version of CPython gives for this function, and `dis` gives the lines.
 *
 *      1  def f(x):
 *      2      y = x
 *    202      return y
 */

#include "daemon/recorder/runtimes/python_lines.h"
#include "tests/unit/unit.h"

static uint32_t line_at(uint32_t minor, const char *bytes, size_t size, int32_t offset)
{
        struct python_line_table table = { .minor_version = minor,
                                           .first_line = 1,
                                           .bytes = cursor_over(bytes, size) };

        return python_lines_find(table, offset);
}

#define LINE_AT(minor, table, offset) line_at(minor, table, sizeof(table) - 1, offset)

TEST(a_long_step_takes_two_pairs)
{
        static const char of_3_9[] = "\x00\x01\x04\x7f\x00\x49";
        static const char of_3_10[] = "\x04\x01\x00\x7f\x04\x49";

        assert_int_equal(LINE_AT(9, of_3_9, -1), 1);
        assert_int_equal(LINE_AT(9, of_3_9, 2), 2);
        assert_int_equal(LINE_AT(9, of_3_9, 4), 202);
        assert_int_equal(LINE_AT(10, of_3_10, 2), 2);
        assert_int_equal(LINE_AT(10, of_3_10, 6), 202);
}

TEST(a_long_step_takes_several_bytes)
{
        static const char of_3_11[] =
                "\x80\x00\xd8\x08\x09\x80\x41\xf0\x50\x06\x00\x0c\x0d\x80\x48";

        assert_int_equal(LINE_AT(11, of_3_11, 0), 1);
        assert_int_equal(LINE_AT(11, of_3_11, 4), 2);
        assert_int_equal(LINE_AT(11, of_3_11, 6), 202);
}

TEST(there_is_no_line_beyond_a_table_that_was_cut)
{
        static const char of_3_11[] =
                "\x80\x00\xd8\x08\x09\x80\x41\xf0\x50\x06\x00\x0c\x0d\x80\x48";
        const size_t within_long_step = 9;

        struct python_line_table of_3_9 = { .minor_version = 9,
                                            .first_line = 1,
                                            .bytes = cursor_over("\x00\x01", 2),
                                            .is_cut = true };

        assert_int_equal(python_lines_find(of_3_9, 4), 0);
        assert_int_equal(line_at(11, of_3_11, within_long_step, 6), 0);
        assert_int_equal(LINE_AT(11, of_3_11, 1000), 0);
}

int main(void)
{
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(a_long_step_takes_two_pairs),
                cmocka_unit_test(a_long_step_takes_several_bytes),
                cmocka_unit_test(there_is_no_line_beyond_a_table_that_was_cut),
        };
        return cmocka_run_group_tests(tests, NULL, NULL);
}
