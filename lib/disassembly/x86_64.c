/* Zydis, in Intel's syntax. Capstone 4 rejects much of AVX-512. */

#include <Zydis/Zydis.h>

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

/* Zydis spells some conditions as no compiler or debugger does: jnbe for ja. None grows. */
static void respell_condition(char *text, ZydisMnemonic mnemonic)
{
        static const char *const stems[] = { "j", "set", "cmov" };
        static const char *const conditions[][2] = {
                { "z", "e" },   { "nz", "ne" }, { "nb", "ae" },
                { "nbe", "a" }, { "nl", "ge" }, { "nle", "g" }
        };
        const char *name = ZydisMnemonicGetString(mnemonic), *condition = NULL;

        for (size_t i = 0; i < ARRAY_SIZE(stems) && !condition; i++)
                condition = text_after(name, stems[i]);
        char *found = condition ? strstr(text, name) : NULL;

        for (size_t i = 0; found && i < ARRAY_SIZE(conditions); i++)
                if (text_equal(condition, conditions[i][0])) {
                        const char *rest = found + strlen(name);
                        memmove(mempcpy(found + (condition - name), conditions[i][1],
                                        strlen(conditions[i][1])),
                                rest, strlen(rest) + 1);
                }
}

static struct instruction decode(struct disassembler *disassembler, const uint8_t *bytes,
                                 size_t size, uint64_t address, char *text)
{
        const struct zydis *zydis = (const struct zydis *)disassembler;
        struct instruction out = { .address = address, .kind = INSTRUCTION_UNKNOWN, .length = 1 };
        ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
        ZydisDecodedInstruction decoded;
        ZydisDecoderContext context;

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

        if (text && (ZYAN_FAILED(ZydisDecoderDecodeOperands(&zydis->decoder, &context, &decoded,
                                                            operands, ARRAY_SIZE(operands))) ||
                     ZYAN_FAILED(ZydisFormatterFormatInstruction(
                             &zydis->formatter, &decoded, operands, decoded.operand_count_visible,
                             text, INSTRUCTION_TEXT_SIZE, address, NULL))))
                snprintf(text, INSTRUCTION_TEXT_SIZE, "%s",
                         ZydisMnemonicGetString(decoded.mnemonic));
        if (text)
                respell_condition(text, decoded.mnemonic);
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
                ZydisFormatterSetProperty(&zydis->formatter, turned_off[i], 0);

        zydis->interface = (struct disassembler){ decode, zydis_free };
        *out = &zydis->interface;
        return 0;
}
