#include "worker/patches/stub_code.h"

/* No register or flag is changed. A signal's handler may make the very call that is being counted,
 * so the sum is stored only if nothing came between the load and the store.
 *
 * See agent/patcher/miss_handler.c for the other half of a miss. */
/* clang-format off */
__asm__(".pushsection .rodata\n"
        ".balign 8\n"
        "counting_start:\n"
        "handler_field:  .quad 0\n"
        "buckets_field:  .word 0\n"
        "function_field: .word 0\n"
        "bucket_field:   .word 0\n"
        "1:      adr x1, 4f\n"
        "        ldr x0, handler_field\n"
        "        br x0\n"
        "counting_entry:\n"
        "        stp x0, x1, [sp, -32]!\n"
        "        stp x2, x3, [sp, 16]\n"
        "        mrs x0, tpidr_el0\n"
        "        ldrsw x1, buckets_field\n"
        "        ldr x0, [x0, x1]\n"
        "        and x3, x30, 0xffffffffffff\n" /* without any signature */
        "        ldr w2, function_field\n"
        "        ldr w1, bucket_field\n"
        "        add w1, w1, w3\n"
        "        and w1, w1, 32767\n"
        "        add x0, x0, x1, lsl 3\n"
        "2:      ldr x0, [x0]\n"
        "        cbz x0, 1b\n"
        "        ldr x1, [x0, 8]\n"
        "        eor x1, x1, x3\n"
        "        cbnz x1, 2b\n"
        "        ldr w1, [x0, 24]\n"
        "        eor w1, w1, w2\n"
        "        cbnz w1, 2b\n"
        "        add x0, x0, 16\n"
        "3:      ldxr x1, [x0]\n"
        "        add x1, x1, 1\n"
        "        stxr w2, x1, [x0]\n"
        "        cbnz w2, 3b\n"
        "4:      ldp x2, x3, [sp, 16]\n"
        "        ldp x0, x1, [sp], 32\n"
        "counting_stop:\n"
        ".popsection");
/* clang-format on */

#pragma GCC visibility push(hidden)
extern const uint8_t counting_start[], counting_entry[], counting_stop[], handler_field[],
        buckets_field[], function_field[], bucket_field[];
#pragma GCC visibility pop

enum {
        WORD_SIZE = 4,
        SAVED_SIZE = 32,
};

static uint32_t word_of(const uint8_t *bytes)
{
        uint32_t word;

        memcpy(&word, bytes, sizeof(word));
        return word;
}

static bool is_adr_or_adrp(uint32_t word)
{
        return (word & 0x1f000000) == 0x10000000;
}

struct move_traits stub_code_traits(const struct instruction *instruction, const uint8_t *bytes)
{
        if (instruction->length != WORD_SIZE)
                return (struct move_traits){ 0 };

        uint32_t word = word_of(bytes);
        bool is_literal_load = (word & 0x3b000000) == 0x18000000;
        bool is_exclusive = (word & 0x3f800000) == 0x08000000;
        bool raises_exception = word >> 24 == 0xd4 || instruction->kind == INSTRUCTION_TRAP;
        bool is_bti = (word & 0xffffff3f) == 0xd503241f;
        bool signs_return_address = (word & 0xffffffbf) == 0xd503233f;

        /* Newer processors have more that depends on its own address: comparing branches, and
         * signatures with the program counter. */
        bool is_unknown_branch =
                instruction->kind == INSTRUCTION_UNKNOWN &&
                ((word & 0x1c000000) == 0x14000000 || (word & 0xffff0000) == 0xdac10000);
        bool is_pacm = word == 0xd50324ff;

        return (struct move_traits){
                .is_movable = !is_literal_load && !is_exclusive && !raises_exception &&
                              !is_unknown_branch && !is_pacm &&
                              instruction->kind != INSTRUCTION_CALL,
                .is_padding = word == 0xd503201f,
                .is_landing_mark = is_bti || signs_return_address,
                .sets_flags = true,
        };
}

uint64_t stub_code_address_taken(struct address_loads *loads, const struct instruction *instruction,
                                 const uint8_t *bytes, _unused_ bool has_fixed_address)
{
        return address_loads_next(loads, instruction, bytes);
}

static uint32_t offset_of(const uint8_t *label)
{
        return (uintptr_t)label - (uintptr_t)counting_start;
}

uint32_t stub_code_count(struct stub_image *image, uint32_t function, struct unwind_rule rule)
{
        stub_image_append(image, /* bytes= */ NULL, -image->code.count % sizeof(uint64_t));

        uint32_t start = stub_image_append(image, counting_start, offset_of(counting_stop));
        uint32_t entry = start + offset_of(counting_entry);

        stub_image_relocate(image, start + offset_of(handler_field), RELOCATE_MISS_HANDLER, 0);
        stub_image_relocate(image, start + offset_of(buckets_field), RELOCATE_BUCKETS, 0);
        stub_image_set_word(image, start + offset_of(function_field), function);
        stub_image_set_word(image, start + offset_of(bucket_field),
                            call_bucket_of_function(function));

        struct unwind_rule with_saved = rule;
        if (rule.kind == UNWIND_REGISTER)
                with_saved.cfa_offset += SAVED_SIZE;

        stub_image_add_span(image, (struct stub_origin){ .start = start }, with_saved);
        stub_image_add_span(image, (struct stub_origin){ .start = entry }, rule);
        stub_image_add_span(image, (struct stub_origin){ .start = entry + WORD_SIZE }, with_saved);
        return entry;
}

static uint32_t append_word(struct stub_image *image, uint32_t word)
{
        return stub_image_append(image, &word, sizeof(word));
}

/* A branch over `words` that follow it. */
static void append_skip(struct stub_image *image, uint32_t words)
{
        append_word(image, 0x14000000 | (words + 1));
}

uint32_t stub_code_jump(struct stub_image *image)
{
        return append_word(image, 0);
}

/* The condition leads to a branch that reaches further. */
static uint32_t move_conditional(struct stub_image *image, uint32_t word)
{
        bool tests_one_bit = (word & 0x7e000000) == 0x36000000;
        uint32_t distance_mask = (tests_one_bit ? 0x3fff : 0x7ffff) << 5;

        append_word(image, (word & ~distance_mask) | 2 << 5);
        append_skip(image, 1);
        return stub_code_jump(image);
}

/* The address is loaded from a literal, as by `ldr xN, .+8`. */
static void move_address(struct stub_image *image, uint64_t own_address, uint32_t word)
{
        int64_t distance = (word >> 29 & 3) | (word >> 5 & 0x7ffff) << 2;
        bool is_page = word >> 31;

        distance -= (distance & 1 << 20) * 2;
        append_word(image, 0x58000000 | 2 << 5 | (word & 31));
        append_skip(image, 2);
        stub_image_relocate(image, stub_image_append(image, /* bytes= */ NULL, sizeof(uint64_t)),
                            RELOCATE_ADDRESS,
                            is_page ? (own_address & ~UINT64_C(0xfff)) + (uint64_t)distance * 4096
                                    : own_address + distance);
}

uint32_t stub_code_move(struct stub_image *image, const struct instruction *instruction,
                        const uint8_t *bytes)
{
        uint32_t word = word_of(bytes);

        if (instruction->kind == INSTRUCTION_CONDITIONAL)
                return move_conditional(image, word);
        if (instruction->has_target)
                return stub_code_jump(image);

        if (is_adr_or_adrp(word))
                move_address(image, instruction->address, word);
        else
                append_word(image, word);
        return 0;
}
