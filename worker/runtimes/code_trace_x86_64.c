#include <Zydis/Zydis.h>

#include "worker/runtimes/code_trace.h"

/* As instructions number them. */
enum {
        RAX,
        RCX,
        RDX,
        RSP = 4,
        RSI = 6,
        RDI,
        R8,
        R9
};

struct step {
        struct code_trace *trace;
        uint64_t next_address;
        ZydisDecodedInstruction instruction;
        ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
};

struct lanes {
        struct traced_value words[TRACED_LANES];
};

/* Returns NULL for a register that is not traced. `*count` is how many words it has. */
static struct traced_value *find_register(const struct step *step, ZydisRegister name,
                                          size_t *count)
{
        ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, name);
        ZydisRegisterClass class = ZydisRegisterGetClass(whole);

        *count = class == ZYDIS_REGCLASS_ZMM ? TRACED_LANES : 1;
        if (class == ZYDIS_REGCLASS_ZMM)
                return step->trace->vectors[whole - ZYDIS_REGISTER_ZMM0];
        return class == ZYDIS_REGCLASS_GPR64 ? &step->trace->registers[whole - ZYDIS_REGISTER_RAX]
                                             : NULL;
}

static struct traced_value address_of(const struct step *step, const ZydisDecodedOperand *operand)
{
        const ZydisDecodedOperandMem *memory = &operand->mem;
        size_t count;

        if (memory->base == ZYDIS_REGISTER_RIP)
                return traced_address(step->next_address + memory->disp.value);
        if (memory->index != ZYDIS_REGISTER_NONE || memory->segment == ZYDIS_REGISTER_FS)
                return (struct traced_value){ 0 };

        const struct traced_value *base = find_register(step, memory->base, &count);
        return base ? traced_add(*base, memory->disp.value) : traced_address(memory->disp.value);
}

static struct lanes read_operand(const struct step *step, const ZydisDecodedOperand *operand)
{
        struct lanes lanes = { 0 };
        size_t count;

        if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY) {
                code_trace_load(step->trace, address_of(step, operand), operand->size / 8,
                                lanes.words);
        } else if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER && operand->size >= 64) {
                const struct traced_value *words = find_register(step, operand->reg.value, &count);
                if (words)
                        memcpy(lanes.words, words, count * sizeof(*words));
        }
        return lanes;
}

static void write_operand(const struct step *step, const ZydisDecodedOperand *operand,
                          struct lanes lanes)
{
        size_t count;

        if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY) {
                code_trace_store(step->trace, address_of(step, operand), operand->size / 8,
                                 lanes.words);
        } else if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER) {
                struct traced_value *words = find_register(step, operand->reg.value, &count);
                if (words)
                        memcpy(words, lanes.words, count * sizeof(*words));
        }
}

/* Puts `count` words of one source into the other, from the lane `first` on. An SSE instruction has
 * its destination as the first source, and an AVX one names three operands. */
static void insert_lanes(const struct step *step, size_t first, size_t count)
{
        size_t sources = step->instruction.encoding == ZYDIS_INSTRUCTION_ENCODING_LEGACY ? 0 : 1;
        struct lanes result = read_operand(step, &step->operands[sources]);
        struct lanes inserted = read_operand(step, &step->operands[sources + 1]);

        memcpy(result.words + first, inserted.words, count * sizeof(struct traced_value));
        write_operand(step, &step->operands[0], result);
}

static void forget_results(const struct step *step)
{
        for (size_t i = 0; i < step->instruction.operand_count; i++) {
                const ZydisDecodedOperand *operand = &step->operands[i];

                if (operand->actions & ZYDIS_OPERAND_ACTION_MASK_READ)
                        read_operand(step, operand);
                if (operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE)
                        write_operand(step, operand, (struct lanes){ 0 });
        }
}

static void add_constant(const struct step *step, int64_t sign)
{
        const ZydisDecodedOperand *operands = step->operands;

        if (operands[1].type != ZYDIS_OPERAND_TYPE_IMMEDIATE) {
                forget_results(step);
                return;
        }

        struct lanes sum = read_operand(step, &operands[0]);
        sum.words[0] = traced_add(sum.words[0], sign * operands[1].imm.value.s);
        write_operand(step, &operands[0], sum);
}

static void execute(const struct step *step)
{
        const ZydisDecodedOperand *operands = step->operands;
        struct traced_value *registers = step->trace->registers;
        size_t lane = step->instruction.raw.imm[0].value.u & 1;

        switch (step->instruction.mnemonic) {
        case ZYDIS_MNEMONIC_MOV:
        case ZYDIS_MNEMONIC_MOVQ:
        case ZYDIS_MNEMONIC_MOVAPS:
        case ZYDIS_MNEMONIC_MOVUPS:
        case ZYDIS_MNEMONIC_MOVDQA:
        case ZYDIS_MNEMONIC_MOVDQU:
        case ZYDIS_MNEMONIC_VMOVQ:
        case ZYDIS_MNEMONIC_VMOVAPS:
        case ZYDIS_MNEMONIC_VMOVUPS:
        case ZYDIS_MNEMONIC_VMOVDQA:
        case ZYDIS_MNEMONIC_VMOVDQU:
                write_operand(step, &operands[0], read_operand(step, &operands[1]));
                break;
        case ZYDIS_MNEMONIC_MOVHPS:
        case ZYDIS_MNEMONIC_MOVLHPS:
        case ZYDIS_MNEMONIC_PUNPCKLQDQ:
        case ZYDIS_MNEMONIC_VMOVHPS:
        case ZYDIS_MNEMONIC_VMOVLHPS:
        case ZYDIS_MNEMONIC_VPUNPCKLQDQ:
                if (operands[0].type == ZYDIS_OPERAND_TYPE_REGISTER)
                        insert_lanes(step, /* first= */ 1, /* count= */ 1);
                else
                        forget_results(step);
                break;
        case ZYDIS_MNEMONIC_PINSRQ:
        case ZYDIS_MNEMONIC_VPINSRQ:
                insert_lanes(step, lane, /* count= */ 1);
                break;
        case ZYDIS_MNEMONIC_VINSERTI128:
        case ZYDIS_MNEMONIC_VINSERTF128:
                insert_lanes(step, 2 * lane, /* count= */ 2);
                break;
        case ZYDIS_MNEMONIC_LEA:
                write_operand(step, &operands[0],
                              (struct lanes){ .words[0] = address_of(step, &operands[1]) });
                break;
        case ZYDIS_MNEMONIC_ADD:
        case ZYDIS_MNEMONIC_SUB:
                add_constant(step, step->instruction.mnemonic == ZYDIS_MNEMONIC_ADD ? 1 : -1);
                break;
        case ZYDIS_MNEMONIC_PUSH:
                registers[RSP] = traced_add(registers[RSP], -sizeof(uint64_t));
                break;
        case ZYDIS_MNEMONIC_CALL:
                /* Right code reads no other register that the callee has changed. */
                registers[RAX] = (struct traced_value){ 0 };
                break;
        default:
                forget_results(step);
        }
}

void code_trace_follow(struct code_trace *trace, const uint8_t *code, struct image_symbol function)
{
        static const uint8_t arguments[] = { RDI, RSI, RDX, RCX, R8, R9 };
        struct step step = { .trace = trace };
        ZydisDecoder decoder;

        ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
        trace->registers[RSP].origin = FROM_STACK;
        for (size_t i = 0; i < ARRAY_SIZE(arguments); i++)
                trace->registers[arguments[i]].origin = FROM_ARGUMENT + i;

        for (size_t done = 0;
             ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, code + done, function.size - done,
                                                 &step.instruction, step.operands));) {
                ZydisMnemonic mnemonic = step.instruction.mnemonic;
                bool leaves = mnemonic == ZYDIS_MNEMONIC_CALL || mnemonic == ZYDIS_MNEMONIC_JMP;

                done += step.instruction.length;
                step.next_address = function.address + done;
                if (leaves && !trace->first_callee && step.instruction.raw.imm[0].is_relative)
                        trace->first_callee = step.next_address + step.operands[0].imm.value.u;
                if (mnemonic == ZYDIS_MNEMONIC_RET || mnemonic == ZYDIS_MNEMONIC_JMP)
                        break;
                execute(&step);
        }

        trace->result = trace->registers[RAX];
        trace->first_argument = trace->registers[RDI];
}
