#include <string.h>

#include "lib/naming/command_script.h"
#include "tests/unit/unit.h"

TEST(the_script_is_told_from_options_and_from_its_own_arguments)
{
        /* A bar stands for the NUL between two arguments. */
        const char *const cases[][2] = {
                { "/usr/bin/python3|jobs/a.py|b.py|", "a.py" },
                { "python3.13t|-u|-W|ignore|-Xdev|manage", "manage" },
                { "python3|-c|pass|data.py", "" },
                { "python3|-um|pytest|test.py", "" },
                { "python3|-umpytest|test.py", "" },
                { "python3|-uW|ignore|-Wonce|--check-hash-based-pycs|never|a.py", "a.py" },
                { "python3|-|data.py", "" },
                { "python3|-W", "" },
                { "/usr/lib/R/bin/exec/R|--no-echo|--file=my~+~jobs/it's~+~1.R", "it's 1.R" },
                { "R|-f|job.R|--restore", "job.R" },
                { "R|-e|f()|--args|--file=data.csv", "" },
                { "R|-f", "" },
                { "octave-cli|-q|--path|lib|heat.m", "heat.m" },
                { "octave|--eval|heat", "" },
                { "vim|a.py", "" },
                { "", "" },
        };

        for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
                char arguments[100], script[NAME_MAX + 1];
                size_t size = strlen(cases[i][0]);

                for (size_t at = 0; at < size; at++)
                        arguments[at] = (char)(cases[i][0][at] == '|' ? '\0' : cases[i][0][at]);
                command_find_script(arguments, size, script);
                assert_string_equal(script, cases[i][1]);
        }
}

int main(void)
{
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(the_script_is_told_from_options_and_from_its_own_arguments),
        };
        return cmocka_run_group_tests(tests, NULL, NULL);
}
