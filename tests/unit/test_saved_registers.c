/* The parts of x86 kernel entry that no breakpoint can watch, and so no guest can show. */

#define __TARGET_ARCH_x86

#include "bpf/saved_registers.h"
#include "tests/unit/unit.h"

static const __u64 frame = 0xffffc90000403f58, user_sp = 0x7ffc12345678;

TEST(the_stack_pointer_tells_where_the_registers_are)
{
        const __u64 interrupt_stack = 0xffffc90000003fe8, entry_stack = 0xfffffe0000003fc8;

        assert_int_equal(locate_user_registers(frame, frame), USER_REGISTERS_SAVED);
        assert_int_equal(locate_user_registers(frame - 800, frame), USER_REGISTERS_SAVED);
        assert_int_equal(locate_user_registers(interrupt_stack, frame), USER_REGISTERS_SAVED);
        assert_int_equal(locate_user_registers(frame + 8, frame), USER_REGISTERS_PARTLY_SAVED);
        assert_int_equal(locate_user_registers(frame + 168, frame), USER_REGISTERS_UNKNOWN);
        assert_int_equal(locate_user_registers(entry_stack, frame), USER_REGISTERS_UNKNOWN);
        assert_int_equal(locate_user_registers(user_sp, frame), USER_REGISTERS_IN_CPU);
}

TEST(a_page_table_in_the_stack_pointer_is_not_taken_for_a_stack)
{
        const __u64 tables[] = { 0x104a3000, 0x104a3801, 0x104a2006, 0x80000000104a2002 };

        for (size_t i = 0; i < ARRAY_SIZE(tables); i++)
                assert_int_equal(locate_user_registers(tables[i], frame), USER_REGISTERS_UNKNOWN);
}

TEST(right_after_syscall_the_cpu_has_them_all)
{
        struct saved_registers saved = { .bp = 1, .pc = 2, .sp = 3, .cs = 0x33, .orig_ax = -1 };
        const struct saved_registers interrupted = {
                .bp = 10, .cx = 0x401020, .pc = 0xffffffff81000080, .sp = user_sp, .cs = 0x10
        };

        recover_user_registers(&saved, frame, &interrupted, USER_REGISTERS_IN_CPU);
        assert_true(saved.pc == 0x401020 && saved.sp == user_sp && saved.bp == 10);
        assert_true(saved.cs == 0x33 && (__s64)saved.orig_ax >= 0);
}

int main(void)
{
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(the_stack_pointer_tells_where_the_registers_are),
                cmocka_unit_test(a_page_table_in_the_stack_pointer_is_not_taken_for_a_stack),
                cmocka_unit_test(right_after_syscall_the_cpu_has_them_all),
        };
        return cmocka_run_group_tests(tests, NULL, NULL);
}
