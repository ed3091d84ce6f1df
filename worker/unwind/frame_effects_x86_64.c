#include <Zydis/Zydis.h>

#include "worker/unwind/frame_effects.h"

enum {
        WORD = 8
};

static enum tracked_register tracked(ZydisRegister reg)
{
        switch (reg) {
        case ZYDIS_REGISTER_RSP:
                return TRACKED_SP;
        case ZYDIS_REGISTER_RBP:
                return TRACKED_FP;
        case ZYDIS_REGISTER_RBX:
                return TRACKED_BASE;
        default:
                return UNTRACKED;
        }
}

/* The tracked register that the operand is, in full. */
static enum tracked_register register_of(const ZydisDecodedOperand *operand)
{
        return operand->type == ZYDIS_OPERAND_TYPE_REGISTER ? tracked(operand->reg.value)
                                                            : UNTRACKED;
}

/* The tracked register that the operand's address is at a fixed distance from. */
static enum tracked_register base_of(const ZydisDecodedOperand *operand)
{
        return operand->type == ZYDIS_OPERAND_TYPE_MEMORY &&
                               operand->mem.index == ZYDIS_REGISTER_NONE
                       ? tracked(operand->mem.base)
                       : UNTRACKED;
}

static void add_pop(struct frame_effects *out, enum tracked_register reg)
{
        frame_effects_add(out, FRAME_LOAD, reg, TRACKED_SP, /* offset= */ 0);
        frame_effects_add(out, FRAME_SET, TRACKED_SP, TRACKED_SP, WORD);
}

static void add_move(struct frame_effects *out, const ZydisDecodedOperand *to,
                     const ZydisDecodedOperand *from)
{
        if (to->type == ZYDIS_OPERAND_TYPE_MEMORY)
                frame_effects_add(out, FRAME_STORE, register_of(from), base_of(to),
                                  to->mem.disp.value);
        else if (from->type == ZYDIS_OPERAND_TYPE_MEMORY)
                frame_effects_add(out, FRAME_LOAD, register_of(to), base_of(from),
                                  from->mem.disp.value);
        else
                frame_effects_add(out, FRAME_SET, register_of(to), register_of(from),
                                  /* offset= */ 0);
}

/* Returns false unless it is one of the instructions that frames are built with. */
static bool add_exact_effects(struct frame_effects *out, const ZydisDecodedInstruction *decoded,
                              const ZydisDecodedOperand *operands)
{
        if (decoded->operand_width != 64)
                return false;

        enum tracked_register first = register_of(&operands[0]);

        switch (decoded->mnemonic) {
        case ZYDIS_MNEMONIC_PUSH:
                frame_effects_add(out, FRAME_STORE, first, TRACKED_SP, -WORD);
                __attribute__((fallthrough));
        case ZYDIS_MNEMONIC_PUSHFQ:
                frame_effects_add(out, FRAME_SET, TRACKED_SP, TRACKED_SP, -WORD);
                return true;
        case ZYDIS_MNEMONIC_POP:
                add_pop(out, first);
                return true;
        case ZYDIS_MNEMONIC_POPFQ:
                add_pop(out, UNTRACKED);
                return true;
        case ZYDIS_MNEMONIC_LEAVE:
                frame_effects_add(out, FRAME_SET, TRACKED_SP, TRACKED_FP, /* offset= */ 0);
                add_pop(out, TRACKED_FP);
                return true;
        case ZYDIS_MNEMONIC_MOV:
                add_move(out, &operands[0], &operands[1]);
                return true;
        case ZYDIS_MNEMONIC_LEA:
                frame_effects_add(out, FRAME_SET, first, base_of(&operands[1]),
                                  operands[1].mem.disp.value);
                return true;
        case ZYDIS_MNEMONIC_ADD:
        case ZYDIS_MNEMONIC_SUB:
                if (operands[1].type != ZYDIS_OPERAND_TYPE_IMMEDIATE)
                        return false;

                frame_effects_add(out, FRAME_SET, first, first,
                                  decoded->mnemonic == ZYDIS_MNEMONIC_ADD
                                          ? operands[1].imm.value.s
                                          : -operands[1].imm.value.s);
                return true;
        default:
                return false;
        }
}

static uint64_t constant_of(const struct instruction *instruction,
                            const ZydisDecodedInstruction *decoded,
                            const ZydisDecodedOperand *operands)
{
        if (decoded->mnemonic == ZYDIS_MNEMONIC_LEA && operands[1].mem.base == ZYDIS_REGISTER_RIP)
                return instruction->address + instruction->length + operands[1].mem.disp.value;
        if (decoded->mnemonic == ZYDIS_MNEMONIC_MOV &&
            operands[1].type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
                return operands[1].imm.value.u;
        return 0;
}

void frame_effects_decode(const struct instruction *instruction, const uint8_t *bytes,
                          struct frame_effects *out)
{
        ZydisDecoder decoder;
        ZydisDecodedInstruction decoded;
        ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];

        out->is_padding = instruction->kind == INSTRUCTION_TRAP && bytes[0] == 0xcc;
        if (instruction->kind != INSTRUCTION_OTHER)
                return;

        ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
        if (ZYAN_FAILED(ZydisDecoderDecodeFull(&decoder, bytes, instruction->length, &decoded,
                                               operands))) {
                frame_effects_clobber(out, TRACKED_SP);
                return;
        }

        out->is_padding = decoded.mnemonic == ZYDIS_MNEMONIC_NOP;
        out->constant = constant_of(instruction, &decoded, operands);
        if (add_exact_effects(out, &decoded, operands))
                return;

        for (size_t i = 0; i < decoded.operand_count; i++)
                if (operands[i].type == ZYDIS_OPERAND_TYPE_REGISTER &&
                    operands[i].actions & ZYDIS_OPERAND_ACTION_MASK_WRITE)
                        frame_effects_clobber(
                                out, tracked(ZydisRegisterGetLargestEnclosing(
                                             ZYDIS_MACHINE_MODE_LONG_64, operands[i].reg.value)));
}
