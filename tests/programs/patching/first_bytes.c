/* Calls the functions of first_bytes.S, and prints their names. It fails if one gives a wrong
 * result. */
#include <stdio.h>

#ifdef __x86_64__
#define FOR_THIS_MACHINE(DO)                                                                       \
        DO(no_entered_by_other)                                                                    \
        DO(jumps_into_other)                                                                       \
        DO(no_relative_table)                                                                      \
        DO(no_absolute_table)                                                                      \
        DO(no_table_to_entry)                                                                      \
        DO(no_table_to_mark)                                                                       \
        DO(dispatches)                                                                             \
        DO(no_table_of_labels)                                                                     \
        DO(no_entered_from_hiding)                                                                 \
        DO(hides_its_jump)                                                                         \
        DO(no_call_returns_early)                                                                  \
        DO(no_too_short)                                                                           \
        DO(short_with_padding)                                                                     \
        DO(passes_flags)                                                                           \
        DO(loops_in_first_bytes)                                                                   \
        DO(calls_first)                                                                            \
        DO(calls_pointer_first)
#else
#define FOR_THIS_MACHINE(DO)                                                                       \
        DO(no_literal_first)                                                                       \
        DO(tests_bit_first)                                                                        \
        DO(takes_address_first)                                                                    \
        DO(jumps_first)                                                                            \
        DO(signs_first)
#endif

#define FOR_EACH(DO)                                                                               \
        FOR_THIS_MACHINE(DO)                                                                       \
        DO(loops_at_entry)                                                                         \
        DO(branches_first)                                                                         \
        DO(reads_data_first)                                                                       \
        DO(marked)                                                                                 \
        DO(passes_every_register)

#define DECLARE(name) int name(int number, int (*callback)(void));
FOR_EACH(DECLARE)

static int callback(void)
{
        return 42;
}

#define CALL(name)                                                                                 \
        puts(#name);                                                                               \
        for (int i = 0; i < 10; i++)                                                               \
                if (name(3, callback) != 42)                                                       \
                        return 1;

int main(void)
{
        FOR_EACH(CALL)
        return 0;
}
