#include <string.h>

#include "lib/disassembly/disassembler.h"
#include "tests/unit/unit.h"

enum {
        ADDRESS = 0x1000
};

struct example {
        const char *bytes;
        uint8_t length;
        enum instruction_kind kind;
        uint64_t target;  /* or 0 */
        const char *text; /* or NULL, where it depends on the library's version */
};

static void check(const char *architecture, const struct example *examples, size_t count)
{
        _cleanup_(disassembler_freep) struct disassembler *disassembler = NULL;
        char text[INSTRUCTION_TEXT_SIZE];

        assert_int_equal(disassembler_new(architecture, &disassembler, &(struct error){ 0 }), 0);
        for (const struct example *example = examples; example < examples + count; example++) {
                struct instruction got =
                        disassembler->decode(disassembler, (const uint8_t *)example->bytes,
                                             example->length, ADDRESS, text);

                if (example->text)
                        assert_string_equal(text, example->text);
                assert_int_equal(got.length, example->length);
                assert_int_equal(got.kind, example->kind);
                assert_int_equal(got.has_target ? got.target : 0, example->target);
        }
}

TEST(x86_branches_have_their_kinds_and_targets)
{
        const struct example examples[] = {
                { "\xe8\xfb\x00\x00\x00", 5, INSTRUCTION_CALL, 0x1100, "call 0x1100" },
                { "\xff\xd0", 2, INSTRUCTION_CALL, 0, "call rax" },
                { "\xff\x15\x10\x00\x00\x00", 6, INSTRUCTION_CALL },
                { "\xeb\xfe", 2, INSTRUCTION_JUMP, ADDRESS, "jmp 0x1000" },
                { "\x77\xf0", 2, INSTRUCTION_CONDITIONAL, 0xff2, "ja 0xff2" },
                { "\x0f\x95\xc0", 3, INSTRUCTION_OTHER, 0, "setne al" },
                { "\xc3", 1, INSTRUCTION_RETURN, 0, "ret" },
                { "\x0f\x0b", 2, INSTRUCTION_TRAP, 0, "ud2" },
                { "\x06", 1, INSTRUCTION_UNKNOWN, 0, ".byte 0x06" },
                { "\x62\xf1\xf5\x48\x58\xc2", 6, INSTRUCTION_OTHER, 0, "vaddpd zmm0, zmm1, zmm2" },
        };
        check("x86_64", examples, ARRAY_SIZE(examples));
}

TEST(arm64_branches_have_their_kinds_and_targets)
{
        const struct example examples[] = {
                { "\x40\x00\x00\x94", 4, INSTRUCTION_CALL, 0x1100, "bl #0x1100" },
                { "\xff\xff\xff\x17", 4, INSTRUCTION_JUMP, 0xffc, "b #0xffc" },
                { "\xc1\xff\xff\x54", 4, INSTRUCTION_CONDITIONAL, 0xff8, "b.ne #0xff8" },
                { "\x40\x00\x00\xb4", 4, INSTRUCTION_CONDITIONAL, 0x1008, "cbz x0, #0x1008" },
                { "\xe0\xff\x0f\x37", 4, INSTRUCTION_CONDITIONAL, 0xffc, "tbnz w0, #1, #0xffc" },
                { "\x20\x00\x3f\xd6", 4, INSTRUCTION_CALL, 0, "blr x1" },
                { "\xc0\x03\x5f\xd6", 4, INSTRUCTION_RETURN, 0, "ret" },
                { "\xff\x0b\x5f\xd6", 4, INSTRUCTION_RETURN }, /* retaa */
                { "\x20\x00\x02\x8b", 4, INSTRUCTION_OTHER, 0, "add x0, x1, x2" },
                { "\x20", 1, INSTRUCTION_UNKNOWN, 0, ".byte 0x20" },
        };
        check("aarch64", examples, ARRAY_SIZE(examples));
}

TEST(any_bytes_decode_alike_with_and_without_text)
{
        const char *const architectures[] = { "x86_64", "aarch64" };
        uint8_t bytes[50001];
        uint64_t random = 1;

        for (size_t i = 0; i < sizeof(bytes); i++)
                bytes[i] = (random = random * 6364136223846793005 + 1) >> 56;

        for (size_t i = 0; i < ARRAY_SIZE(architectures); i++) {
                _cleanup_(disassembler_freep) struct disassembler *disassembler = NULL;
                assert_int_equal(
                        disassembler_new(architectures[i], &disassembler, &(struct error){ 0 }), 0);

                for (size_t at = 0; at < sizeof(bytes);) {
                        char text[INSTRUCTION_TEXT_SIZE] = "";
                        size_t left = sizeof(bytes) - at;
                        struct instruction full =
                                disassembler->decode(disassembler, bytes + at, left, at, text);
                        struct instruction quick = disassembler->decode(disassembler, bytes + at,
                                                                        left, at, /* text= */ NULL);

                        assert_in_range(full.length, 1, left);
                        assert_true(text[0]);
                        assert_true(full.length == quick.length && full.kind == quick.kind &&
                                    full.target == quick.target);
                        at += full.length;
                }
        }
}

int main(void)
{
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(x86_branches_have_their_kinds_and_targets),
                cmocka_unit_test(arm64_branches_have_their_kinds_and_targets),
                cmocka_unit_test(any_bytes_decode_alike_with_and_without_text),
        };
        return cmocka_run_group_tests(tests, NULL, NULL);
}
