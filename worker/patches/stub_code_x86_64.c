#include "worker/patches/stub_code.h"

#include <Zydis/Zydis.h>

/* A compiler that knows the callee may keep values in any register, so none is changed. Two are
 * saved in the red zone, which is free at an entry and which signals respect. So the stack pointer
 * stands still, and the rule of the entry holds throughout.
 *
 * A label that ends in _end follows a field of four bytes. See agent/patcher/miss_handler.c for the
 * other half of a miss. */
/* clang-format off */
__asm__(".pushsection .rodata\n"
        "counting_start:\n"
        "1:      mov $0, %eax; miss_function_end:\n"
        "        lea 3f(%rip), %rcx\n"
        "        jmp *0(%rip); handler_end:\n"
        "counting_entry:\n"
        "        mov %rax, -8(%rsp)\n"
        "        mov %rcx, -16(%rsp)\n"
        "        mov (%rsp), %rcx\n"
        "        lea 0(, %rcx, 8), %eax; bucket_end:\n"
        "        and $(32767 * 8), %eax\n"
        "        add %fs:0, %rax; buckets_end:\n"
        "2:      mov (%rax), %rax\n"
        "        test %rax, %rax\n"
        "        jz 1b\n"
        "        cmp 8(%rax), %rcx\n"
        "        jne 2b\n"
        "        cmpl $0x7fffffff, 24(%rax); function_end:\n"
        "        jne 2b\n"
        "        incq 16(%rax)\n"
        "3:      mov -8(%rsp), %rax\n"
        "        mov -16(%rsp), %rcx\n"
        "counting_stop:\n"
        ".popsection");
/* clang-format on */

#pragma GCC visibility push(hidden)
extern const uint8_t counting_start[], counting_entry[], counting_stop[], miss_function_end[],
        handler_end[], bucket_end[], buckets_end[], function_end[];
#pragma GCC visibility pop

enum {
        FIELD_SIZE = 4,
        MODRM_CALL = 2 << 3,
        MODRM_JUMP = 4 << 3,
        STATUS_FLAGS = ZYDIS_CPUFLAG_CF | ZYDIS_CPUFLAG_PF | ZYDIS_CPUFLAG_AF | ZYDIS_CPUFLAG_ZF |
                       ZYDIS_CPUFLAG_SF | ZYDIS_CPUFLAG_OF,
};

static bool decode(const struct instruction *instruction, const uint8_t *bytes,
                   ZydisDecodedInstruction *out)
{
        ZydisDecoder decoder;

        ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
        return ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(&decoder, /* context= */ NULL, bytes,
                                                          instruction->length, out));
}

static bool is_relative_to_rip(const ZydisDecodedInstruction *decoded)
{
        return decoded->attributes & ZYDIS_ATTRIB_HAS_MODRM && decoded->raw.modrm.mod == 0 &&
               decoded->raw.modrm.rm == 5 && decoded->raw.disp.size == 32;
}

static bool is_movable(const struct instruction *instruction,
                       const ZydisDecodedInstruction *decoded)
{
        const int stack_pointer = 4;

        /* A handler of the signal, or the kernel, would see where these are. */
        if (instruction->kind == INSTRUCTION_TRAP ||
            decoded->meta.category == ZYDIS_CATEGORY_INTERRUPT ||
            decoded->meta.category == ZYDIS_CATEGORY_SYSCALL)
                return false;
        if (decoded->address_width != 64 || decoded->meta.branch_type == ZYDIS_BRANCH_TYPE_FAR)
                return false;

        /* loop, jrcxz and xbegin have no form that reaches far enough. */
        if (instruction->kind == INSTRUCTION_CONDITIONAL)
                return (decoded->opcode & 0xf0) ==
                       (decoded->opcode_map == ZYDIS_OPCODE_MAP_DEFAULT ? 0x70 : 0x80);

        /* The push that stands for a call would move an operand that is on the stack. */
        if (instruction->kind == INSTRUCTION_CALL && !instruction->has_target)
                return decoded->raw.modrm.rm != stack_pointer;
        return true;
}

struct move_traits stub_code_traits(const struct instruction *instruction, const uint8_t *bytes)
{
        ZydisDecodedInstruction decoded;
        if (!decode(instruction, bytes, &decoded))
                return (struct move_traits){ 0 };

        const ZydisAccessedFlags *flags = decoded.cpu_flags ?: &(ZydisAccessedFlags){ 0 };
        return (struct move_traits){
                .is_movable = is_movable(instruction, &decoded),
                .is_padding = decoded.mnemonic == ZYDIS_MNEMONIC_NOP ||
                              decoded.mnemonic == ZYDIS_MNEMONIC_INT3,
                .is_landing_mark = decoded.mnemonic == ZYDIS_MNEMONIC_ENDBR64,
                .reads_flags = flags->tested & STATUS_FLAGS,
                .sets_flags = (flags->modified | flags->set_0 | flags->set_1) & STATUS_FLAGS,
        };
}

uint64_t stub_code_address_taken(struct address_loads *loads, const struct instruction *instruction,
                                 const uint8_t *bytes, bool has_fixed_address)
{
        if (instruction->length <= FIELD_SIZE)
                return 0;

        uint8_t opcode = bytes[(bytes[0] & 0xf0) == 0x40];
        bool is_move_to_register = (opcode & 0xf8) == 0xb8;
        if (!is_move_to_register && opcode != 0xc7 && opcode != 0x68)
                return address_loads_next(loads, instruction, bytes);

        uint64_t value = 0;
        size_t size = is_move_to_register && instruction->length > 8 ? 8 : FIELD_SIZE;
        memcpy(&value, bytes + instruction->length - size, size);
        return has_fixed_address ? value : 0;
}

static uint32_t offset_of(const uint8_t *label)
{
        return (uintptr_t)label - (uintptr_t)counting_start;
}

uint32_t stub_code_count(struct stub_image *image, uint32_t function, struct unwind_rule rule)
{
        const size_t alignment = 16;

        /* The image begins with the address of the handler, which all of its stubs share. */
        if (image->code.count == 0)
                stub_image_relocate(image, stub_image_append(image, NULL, sizeof(uint64_t)),
                                    RELOCATE_MISS_HANDLER, /* address= */ 0);

        stub_image_append(image, /* bytes= */ NULL,
                          -(image->code.count + offset_of(counting_entry)) % alignment);
        uint32_t start = stub_image_append(image, counting_start, offset_of(counting_stop));
        uint32_t fields = start - FIELD_SIZE;

        stub_image_set_word(image, fields + offset_of(miss_function_end), function);
        stub_image_link(image, fields + offset_of(handler_end), /* target= */ 0);
        stub_image_set_word(image, fields + offset_of(bucket_end),
                            call_bucket_of_function(function) * sizeof(uint64_t));
        stub_image_relocate(image, fields + offset_of(buckets_end), RELOCATE_BUCKETS, 0);
        stub_image_set_word(image, fields + offset_of(function_end), function);

        stub_image_add_span(image, (struct stub_origin){ .start = start }, rule);
        return start + offset_of(counting_entry);
}

/* Appends an instruction that ends in a field, and returns that. */
static uint32_t append_with_field(struct stub_image *image, const uint8_t *opcode, size_t size)
{
        stub_image_append(image, opcode, size);
        return stub_image_append(image, /* bytes= */ NULL, FIELD_SIZE);
}

uint32_t stub_code_jump(struct stub_image *image)
{
        return append_with_field(image, (const uint8_t[]){ 0xe9 }, 1);
}

static uint32_t copy(struct stub_image *image, const struct instruction *instruction,
                     const uint8_t *bytes, const ZydisDecodedInstruction *decoded)
{
        uint32_t start = stub_image_append(image, bytes, instruction->length);
        uint32_t field = decoded->raw.disp.offset;

        /* A displacement counts from the end of its instruction, and a relocation from the end of
         * its field. They differ by any immediate value. */
        if (is_relative_to_rip(decoded))
                stub_image_relocate(image, start + field, RELOCATE_NEAR,
                                    instruction->address + field + FIELD_SIZE +
                                            decoded->raw.disp.value);
        return start;
}

/* The callee gets the return address that it would have had, which is what exceptions, backtraces
 * and its own counter go by. */
static uint32_t move_call(struct stub_image *image, const struct instruction *instruction,
                          const uint8_t *bytes, const ZydisDecodedInstruction *decoded)
{
        uint32_t push = append_with_field(image, (const uint8_t[]){ 0xff, 0x35 }, 2), field = 0;

        stub_image_add_span(image, (struct stub_origin){ .start = image->code.count },
                            (struct unwind_rule)UNWIND_RULE_ENTRY);
        if (instruction->has_target) {
                field = stub_code_jump(image);
        } else {
                uint8_t jump[ZYDIS_MAX_INSTRUCTION_LENGTH];

                memcpy(jump, bytes, instruction->length);
                jump[decoded->raw.modrm.offset] ^= MODRM_CALL ^ MODRM_JUMP;
                copy(image, instruction, jump, decoded);
        }

        uint32_t slot = stub_image_append(image, /* bytes= */ NULL, sizeof(uint64_t));
        stub_image_link(image, push, slot);
        stub_image_relocate(image, slot, RELOCATE_ADDRESS,
                            instruction->address + instruction->length);
        return field;
}

uint32_t stub_code_move(struct stub_image *image, const struct instruction *instruction,
                        const uint8_t *bytes)
{
        ZydisDecodedInstruction decoded;

        decode(instruction, bytes, &decoded);
        if (instruction->kind == INSTRUCTION_CALL)
                return move_call(image, instruction, bytes, &decoded);
        if (instruction->kind == INSTRUCTION_CONDITIONAL)
                return append_with_field(
                        image, (const uint8_t[]){ 0x0f, 0x80 | (decoded.opcode & 0xf) }, 2);
        if (instruction->has_target)
                return stub_code_jump(image);
        return copy(image, instruction, bytes, &decoded);
}
