/* Decodes x86-64 to Intel's syntax with Zydis, because Capstone 4 rejects much of AVX-512. */

#include <Zydis/Zydis.h>
#include <assert.h>

#include "lib/base/text.h"
#include "lib/disassembly/disassembler.h"

struct zydis {
        struct disassembler interface;
        ZydisDecoder decoder;
        ZydisFormatter formatter;
};

static enum instruction_kind kind_of(const ZydisDecodedInstruction *decoded)
{
        switch (decoded->mnemonic) {
        case ZYDIS_MNEMONIC_UD0:
        case ZYDIS_MNEMONIC_UD1:
        case ZYDIS_MNEMONIC_UD2:
        case ZYDIS_MNEMONIC_INT3:
        case ZYDIS_MNEMONIC_HLT:
                return INSTRUCTION_TRAP;
        /* Zydis counts these as branches, but outside a transaction they go straight on. */
        case ZYDIS_MNEMONIC_XABORT:
        case ZYDIS_MNEMONIC_XEND:
                return INSTRUCTION_OTHER;
        default:
                break;
        }

        switch (decoded->meta.category) {
        case ZYDIS_CATEGORY_CALL:
                return INSTRUCTION_CALL;
        case ZYDIS_CATEGORY_UNCOND_BR:
                return INSTRUCTION_JUMP;
        case ZYDIS_CATEGORY_COND_BR:
                return INSTRUCTION_CONDITIONAL;
        case ZYDIS_CATEGORY_RET:
                return INSTRUCTION_RETURN;
        default:
                return INSTRUCTION_OTHER;
        }
}

/* The condition at the end of a mnemonic such as jnz, setnz or cmovnz, or NULL. */
static const char *condition_of(const char *name)
{
        static const char *const stems[] = { "j", "set", "cmov" };

        for (size_t i = 0; i < ARRAY_SIZE(stems); i++) {
                const char *condition = text_after(name, stems[i]);
                if (condition)
                        return condition;
        }
        return NULL;
}

/* Zydis spells some conditions as no compiler or debugger does: jnbe for ja. Returns the usual
 * spelling, which is never longer, or NULL if Zydis has that already. */
static const char *usual_spelling(const char *condition)
{
        static const char *const spellings[][2] = {
                { "z", "e" },   { "nz", "ne" }, { "nb", "ae" },
                { "nbe", "a" }, { "nl", "ge" }, { "nle", "g" }
        };

        for (size_t i = 0; i < ARRAY_SIZE(spellings); i++)
                if (text_equal(condition, spellings[i][0]))
                        return spellings[i][1];
        return NULL;
}

static void respell_condition(char *text, const char *mnemonic)
{
        const char *condition = condition_of(mnemonic);
        const char *usual = condition ? usual_spelling(condition) : NULL;
        char *found = usual ? strstr(text, mnemonic) : NULL;
        if (!found)
                return;

        assert(strlen(usual) <= strlen(condition));

        const char *operands = found + strlen(mnemonic);
        char *end = mempcpy(found + (condition - mnemonic), usual, strlen(usual));
        memmove(end, operands, strlen(operands) + 1);
}

/* Writes just the mnemonic if Zydis cannot format the operands. */
static void format(const struct zydis *zydis, const ZydisDecoderContext *context,
                   const ZydisDecodedInstruction *decoded, uint64_t address, char *text)
{
        const char *mnemonic = ZydisMnemonicGetString(decoded->mnemonic);
        ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];

        ZyanStatus status = ZydisDecoderDecodeOperands(&zydis->decoder, context, decoded, operands,
                                                       ARRAY_SIZE(operands));
        if (ZYAN_SUCCESS(status))
                status = ZydisFormatterFormatInstruction(
                        &zydis->formatter, decoded, operands, decoded->operand_count_visible, text,
                        INSTRUCTION_TEXT_SIZE, address, /* user_data= */ NULL);
        if (ZYAN_FAILED(status))
                text_copy(text, INSTRUCTION_TEXT_SIZE, mnemonic);

        respell_condition(text, mnemonic);
}

static struct instruction decode(struct disassembler *disassembler, const uint8_t *bytes,
                                 size_t size, uint64_t address, char *text)
{
        const struct zydis *zydis = (const struct zydis *)disassembler;
        struct instruction out = { .address = address, .kind = INSTRUCTION_UNKNOWN, .length = 1 };
        ZydisDecodedInstruction decoded;
        ZydisDecoderContext context;

        assert(size > 0);
        if (ZYAN_FAILED(ZydisDecoderDecodeInstruction(&zydis->decoder, &context, bytes, size,
                                                      &decoded))) {
                if (text)
                        snprintf(text, INSTRUCTION_TEXT_SIZE, ".byte 0x%02x", bytes[0]);
                return out;
        }

        out.kind = kind_of(&decoded);
        out.length = decoded.length;
        out.has_target = decoded.raw.imm[0].is_relative;
        if (out.has_target)
                out.target = address + decoded.length + decoded.raw.imm[0].value.u;

        if (text)
                format(zydis, &context, &decoded, address, text);
        return out;
}

static void zydis_free(struct disassembler *disassembler)
{
        free(disassembler);
}

int disassembler_new_x86_64(struct disassembler **out, struct error *err)
{
        static const ZydisFormatterProperty turned_off[] = {
                ZYDIS_FORMATTER_PROP_HEX_UPPERCASE, ZYDIS_FORMATTER_PROP_ADDR_PADDING_ABSOLUTE,
                ZYDIS_FORMATTER_PROP_DISP_PADDING, ZYDIS_FORMATTER_PROP_IMM_PADDING
        };
        struct zydis *zydis = calloc(1, sizeof(*zydis));
        if (!zydis)
                return error_no_memory(err);

        /* These fail only for arguments that are out of range. */
        ZydisDecoderInit(&zydis->decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
        ZydisFormatterInit(&zydis->formatter, ZYDIS_FORMATTER_STYLE_INTEL);
        for (size_t i = 0; i < ARRAY_SIZE(turned_off); i++)
                ZydisFormatterSetProperty(&zydis->formatter, turned_off[i], /* value= */ 0);

        zydis->interface = (struct disassembler){ decode, zydis_free };
        *out = &zydis->interface;
        return 0;
}
