/* What the kernel emulates and refuses is in arch/x86/kernel/uprobes.c and
 * arch/arm64/kernel/probes/decode-insn.c. */

#include "worker/probes/probe_traits.h"

#include "lib/base/text.h"

#ifdef __x86_64__

bool probe_traits_apply_to(const struct elf_file *file)
{
        return file->header.e_machine == EM_X86_64 && file->header.e_ident[EI_CLASS] == ELFCLASS64;
}

int probe_traits_disassembler(struct disassembler **out, struct error *err)
{
        return disassembler_new_x86_64(out, err);
}

/* The truth table of a condition code, over the five flags that conditions depend on. */
static struct probe_action test_of_condition(uint8_t code)
{
        struct probe_action action = { .test = PROBE_TEST_FLAGS };

        for (uint32_t flags = 0; flags < 32; flags++) {
                bool carry = flags & 1, parity = flags & 2, zero = flags & 4, sign = flags & 8,
                     overflow = flags & 16;
                const bool holds[] = { overflow,
                                       carry,
                                       zero,
                                       carry || zero,
                                       sign,
                                       parity,
                                       sign != overflow,
                                       zero || sign != overflow };
                action.truth |= (uint32_t)(holds[code >> 1] != (code & 1)) << flags;
        }
        return action;
}

static bool is_among(uint8_t byte, const char *set)
{
        return byte && strchr(set, byte);
}

/* `opcode` is past the prefixes. */
static enum probe_cost cost_of(const struct instruction *instruction, const uint8_t *bytes,
                               const uint8_t *opcode)
{
        /* The kernel refuses segment and lock prefixes, input and output, and interrupts. AVX and
         * long nops are avoided too: some kernels mistake an AVX instruction for the jump that has
         * its opcode, and others turn a long nop into a call. */
        const char *refused = "\x26\x2e\x36\x3e\xf0\x62\xc4\xc5\x8e\x8f\xd5\x6c\x6d\x6e\x6f\x9c\x9d"
                              "\xcc\xcd\xcf\xe4\xe5\xe6\xe7\xec\xed\xee\xef\xf1\xf4\xfa\xfb";
        if (is_among(opcode[0], refused) ||
            (opcode[0] == 0x0f && (opcode[1] < 0x10 || opcode[1] == 0x1f)))
                return COST_REFUSED;
        if (instruction->has_target)
                return memchr(bytes, 0x66, opcode - bytes) ? COST_REFUSED : COST_EMULATED;

        bool is_push = (opcode[0] & 0xf8) == 0x50 &&
                       (opcode == bytes || (opcode == bytes + 1 && bytes[0] == 0x41));
        return is_push || bytes[0] == 0x90 ? COST_EMULATED : COST_STEPPED;
}

/* How far a push of a register, or a subtraction of a constant, moves the stack pointer. Returns
 * false for any other instruction. */
static bool find_stack_growth(const char *text, uint32_t *out)
{
        if (text_after(text, "push r")) {
                *out = sizeof(uint64_t);
                return true;
        }
        if (!text_after(text, "sub rsp, 0x"))
                return false;

        uint64_t size = strtoull(text + strlen("sub rsp, "), /* endptr= */ NULL, 16);
        if (size > INT32_MAX)
                return false;

        *out = size;
        return true;
}

static bool may_move_stack_pointer(const char *text)
{
        static const char *const mnemonics[] = { "push", "pop", "leave", "enter", "xchg" };

        for (size_t i = 0; i < ARRAY_SIZE(mnemonics); i++)
                if (text_after(text, mnemonics[i]))
                        return true;
        return (strstr(text, " rsp,") || strstr(text, " esp,")) && !text_after(text, "cmp ");
}

struct probe_traits probe_traits_of(const struct instruction *instruction, const uint8_t *bytes,
                                    const char *text)
{
        /* Skips the prefixes that do not matter to a probe: REX, fs, gs, sizes and repeats. */
        const uint8_t *opcode = bytes;
        while (opcode + 1 < bytes + instruction->length &&
               ((*opcode & 0xf0) == 0x40 || is_among(*opcode, "\x64\x65\x66\x67\xf2\xf3")))
                opcode++;

        struct probe_traits traits = { .cost = cost_of(instruction, bytes, opcode),
                                       .is_padding = text_after(text, "nop"),
                                       .is_landing_mark = text_equal(text, "endbr64") };

        if (instruction->kind == INSTRUCTION_CONDITIONAL) {
                if ((opcode[0] & 0xf0) == 0x70)
                        traits.test = test_of_condition(opcode[0] & 15);
                else if (opcode[0] == 0x0f)
                        traits.test = test_of_condition(opcode[1] & 15);
                else /* loop, jrcxz or xbegin, which the flags do not decide */
                        traits.cost = COST_REFUSED;
        }

        if (!find_stack_growth(text, &traits.stack_growth))
                traits.hides_return = may_move_stack_pointer(text);
        return traits;
}

uint64_t address_loads_next(_unused_ struct address_loads *loads,
                            const struct instruction *instruction, const uint8_t *bytes)
{
        int32_t number;
        if (instruction->length < 1 + sizeof(number))
                return 0;
        memcpy(&number, bytes + instruction->length - sizeof(number), sizeof(number));

        if (instruction->length == 7 && (bytes[0] & 0xf8) == 0x48 && bytes[1] == 0x8d &&
            (bytes[2] & 0xc7) == 0x05) /* lea r, [rip+number] */
                return instruction->address + instruction->length + number;
        if (instruction->length == 5 && (bytes[0] & 0xf8) == 0xb8) /* mov r, number */
                return (uint32_t)number;
        return 0;
}

#else

bool probe_traits_apply_to(const struct elf_file *file)
{
        return file->header.e_machine == EM_AARCH64 && file->header.e_ident[EI_CLASS] == ELFCLASS64;
}

int probe_traits_disassembler(struct disassembler **out, struct error *err)
{
        return disassembler_new_arm64(out, err);
}

static uint32_t word_of(const struct instruction *instruction, const uint8_t *bytes)
{
        uint32_t word = 0;
        memcpy(&word, bytes, MIN(instruction->length, sizeof(word)));
        return word;
}

/* The truth table of a condition code, over the flags N, Z, C and V. */
static struct probe_action test_of_condition(uint32_t code)
{
        struct probe_action action = { .test = PROBE_TEST_FLAGS };

        for (uint32_t flags = 0; flags < 16; flags++) {
                bool overflow = flags & 1, carry = flags & 2, zero = flags & 4, sign = flags & 8;
                const bool holds[] = { zero,
                                       carry,
                                       sign,
                                       overflow,
                                       carry && !zero,
                                       sign == overflow,
                                       !zero && sign == overflow,
                                       true };
                action.truth |= (uint32_t)(code == 15 || holds[code >> 1] != (code & 1)) << flags;
        }
        return action;
}

/* The bits of its register that a cbz, cbnz, tbz or tbnz looks at. */
static uint64_t tested_bits(uint32_t word)
{
        const uint32_t zero_register = 31;
        bool tests_one_bit = word >> 25 & 1;
        bool is_wide = word >> 31;

        if ((word & 31) == zero_register)
                return 0;
        if (tests_one_bit)
                return UINT64_C(1) << (is_wide << 5 | (word >> 19 & 31));
        return is_wide ? UINT64_MAX : UINT32_MAX;
}

static struct probe_action test_of(uint32_t word)
{
        if (word >> 24 == 0x54) /* b.cond */
                return test_of_condition(word & 15);

        bool jumps_unless_zero = word >> 24 & 1;
        return (struct probe_action){ .test = PROBE_TEST_REGISTER,
                                      .register_number = word & 31,
                                      .mask = tested_bits(word),
                                      .truth = jumps_unless_zero ? 2 : 1 };
}

static enum probe_cost cost_of(const struct instruction *instruction, uint32_t word)
{
        bool is_hint = (word & 0xfffff01f) == 0xd503201f;
        if (is_hint) {
                /* Hint 0 is nop, and those from 0x18 include the signing of pointers and bti. */
                uint32_t hint = word >> 5 & 0x7f;
                return hint == 0 || hint >= 0x18 ? COST_STEPPED : COST_REFUSED;
        }

        bool is_system = word >> 25 == 0x6a;
        bool is_authenticated = word >> 25 == 0x6b && (word & 0x01000800);
        bool is_bc = (word & 0xff000010) == 0x54000010;
        bool is_literal_load = (word & 0x3b000000) == 0x18000000;
        if (is_system || is_authenticated || is_bc || is_literal_load ||
            instruction->kind == INSTRUCTION_TRAP)
                return COST_REFUSED;

        bool is_adr = (word & 0x1f000000) == 0x10000000;
        return is_adr || instruction->kind != INSTRUCTION_OTHER ? COST_EMULATED : COST_STEPPED;
}

struct probe_traits probe_traits_of(const struct instruction *instruction, const uint8_t *bytes,
                                    const char *text)
{
        uint32_t word = word_of(instruction, bytes);
        bool is_exclusive = (word & 0x3f800000) == 0x08000000;
        bool is_unsafe = is_exclusive || instruction->kind == INSTRUCTION_UNKNOWN;
        bool may_write_link_register =
                (strstr(text, "x30") || strstr(text, "w30")) && !text_after(text, "st");

        struct probe_traits traits = {
                .cost = is_unsafe ? COST_REFUSED : cost_of(instruction, word),
                .is_padding = word == 0xd503201f,
                .is_landing_mark = (word & 0xffffff3f) == 0xd503241f,
                .is_exclusive = is_exclusive,
                .hides_return = is_unsafe || may_write_link_register,
        };
        if (instruction->kind == INSTRUCTION_CONDITIONAL)
                traits.test = test_of(word);
        return traits;
}

uint64_t address_loads_next(struct address_loads *loads, const struct instruction *instruction,
                            const uint8_t *bytes)
{
        uint32_t word = word_of(instruction, bytes);
        int64_t distance = (word >> 29 & 3) | (word >> 5 & 0x7ffff) << 2;
        distance -= (distance & 1 << 20) * 2;

        if ((word & 0x9f000000) == 0x10000000) /* adr */
                return instruction->address + distance;
        if ((word & 0x9f000000) == 0x90000000) /* adrp */
                loads->pages[word & 31] =
                        (instruction->address & ~UINT64_C(0xfff)) + (uint64_t)distance * 4096 + 1;

        uint64_t page = loads->pages[word >> 5 & 31];
        if ((word & 0xffc00000) == 0x91000000 && page) /* add */
                return page - 1 + (word >> 10 & 0xfff);
        return 0;
}

#endif
