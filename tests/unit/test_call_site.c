#include "tests/unit/unit.h"

#include <string.h>

#include "daemon/recorder/stacks/call_site.h"

enum {
        RETURN_ADDRESS = 0x10000
};

#define DECODE(bytes) decode(bytes, sizeof(bytes) - 1)

static struct call_site decode(const char *instruction, size_t length)
{
        uint8_t before[CALL_SITE_BYTES] = { 0 };
        memcpy(before + sizeof(before) - length, instruction, length);
        return call_site_decode(before, RETURN_ADDRESS);
}

TEST(a_direct_call_gives_its_target)
{
#ifdef __x86_64__
        struct call_site forward = DECODE("\xe8\x00\x01\x00\x00"),
                         back = DECODE("\xe8\x00\xff\xff\xff");
#else
        struct call_site forward = DECODE("\x41\x00\x00\x94"), back = DECODE("\xc1\xff\xff\x97");
#endif
        assert_int_equal(forward.kind, CALL_DIRECT);
        assert_int_equal(forward.target, RETURN_ADDRESS + 0x100);
        assert_int_equal(back.target, RETURN_ADDRESS - 0x100);
}

TEST(every_form_of_indirect_call_is_one)
{
#ifdef __x86_64__
        assert_int_equal(DECODE("\x41\xff\xd3").kind, CALL_INDIRECT);         /* *%r11 */
        assert_int_equal(DECODE("\xff\x10").kind, CALL_INDIRECT);             /* *(%rax) */
        assert_int_equal(DECODE("\xff\x54\x24\x08").kind, CALL_INDIRECT);     /* *8(%rsp) */
        assert_int_equal(DECODE("\xff\x15\1\2\3\4").kind, CALL_INDIRECT);     /* *N(%rip) */
        assert_int_equal(DECODE("\xff\x14\xc5\1\2\3\4").kind, CALL_INDIRECT); /* *N(,%rax,8) */
#else
        assert_int_equal(DECODE("\x20\x00\x3f\xd6").kind, CALL_INDIRECT); /* blr x1 */
        assert_int_equal(DECODE("\x22\x08\x3f\xd7").kind, CALL_INDIRECT); /* blraa x1, x2 */
#endif
}

TEST(jumps_and_parts_of_calls_are_none)
{
#ifdef __x86_64__
        assert_int_equal(DECODE("\xff\xe0").kind, CALL_NONE);
        assert_int_equal(DECODE("\xe9\x00\x01\x00\x00").kind, CALL_NONE);
        assert_int_equal(DECODE("\xff\x15\1\2").kind, CALL_NONE);
#else
        assert_int_equal(DECODE("\x20\x00\x1f\xd6").kind, CALL_NONE);
        assert_int_equal(DECODE("\x41\x00\x00\x14").kind, CALL_NONE);
#endif
}

int main(void)
{
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(a_direct_call_gives_its_target),
                cmocka_unit_test(every_form_of_indirect_call_is_one),
                cmocka_unit_test(jumps_and_parts_of_calls_are_none),
        };
        return cmocka_run_group_tests(tests, NULL, NULL);
}
