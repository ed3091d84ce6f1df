/* Capstone gives the text. Branches have few encodings, and are read from the bits, so that the
 * flow of control is right even where Capstone is older than the instruction. */

#include <assert.h>
#include <capstone.h>
#include <endian.h>
#include <inttypes.h>
#include <string.h>

#include "lib/disassembly/disassembler.h"

enum {
        WORD_SIZE = 4
};

struct capstone {
        struct disassembler interface;
        csh handle;
        cs_insn *decoded;
};

static const struct {
        uint32_t mask, value;
        enum instruction_kind kind;
        uint8_t shift, bits; /* of the signed distance to the target, in words */
} encodings[] = {
        { 0xfc000000, 0x14000000, INSTRUCTION_JUMP, 0, 26 },        /* b */
        { 0xfc000000, 0x94000000, INSTRUCTION_CALL, 0, 26 },        /* bl */
        { 0xff000000, 0x54000000, INSTRUCTION_CONDITIONAL, 5, 19 }, /* b.cond */
        { 0x7e000000, 0x34000000, INSTRUCTION_CONDITIONAL, 5, 19 }, /* cbz, cbnz */
        { 0x7e000000, 0x36000000, INSTRUCTION_CONDITIONAL, 5, 14 }, /* tbz, tbnz */
        { 0xfefff000, 0xd61f0000, INSTRUCTION_JUMP },               /* br, braa... */
        { 0xfefff000, 0xd63f0000, INSTRUCTION_CALL },               /* blr, blraa... */
        { 0xfffff000, 0xd65f0000, INSTRUCTION_RETURN },             /* ret, retaa... */
        { 0xffe0001f, 0xd4200000, INSTRUCTION_TRAP },               /* brk */
        { 0xffff0000, 0x00000000, INSTRUCTION_TRAP },               /* udf */
};

static void read_flow(uint32_t word, struct instruction *out)
{
        for (size_t i = 0; i < ARRAY_SIZE(encodings); i++) {
                if ((word & encodings[i].mask) != encodings[i].value)
                        continue;

                out->kind = encodings[i].kind;
                out->has_target = encodings[i].bits > 0;
                if (out->has_target) {
                        uint64_t sign = UINT64_C(1) << (encodings[i].bits - 1);
                        uint64_t field = word >> encodings[i].shift & (2 * sign - 1);
                        out->target = out->address + ((field ^ sign) - sign) * WORD_SIZE;
                }
        }
}

static struct instruction decode(struct disassembler *disassembler, const uint8_t *bytes,
                                 size_t size, uint64_t address, char *text)
{
        const struct capstone *capstone = (const struct capstone *)disassembler;
        const cs_insn *decoded = capstone->decoded;
        struct instruction out = { .address = address, .kind = INSTRUCTION_UNKNOWN, .length = 1 };
        uint32_t word;

        assert(size > 0);
        if (size < WORD_SIZE) {
                if (text)
                        snprintf(text, INSTRUCTION_TEXT_SIZE, ".byte 0x%02x", bytes[0]);
                return out;
        }

        memcpy(&word, bytes, sizeof(word));
        word = le32toh(word);
        out.length = WORD_SIZE;

        bool is_known =
                cs_disasm_iter(capstone->handle, &bytes, &size, &address, capstone->decoded);
        if (is_known)
                out.kind = INSTRUCTION_OTHER;
        read_flow(word, &out);

        if (text && is_known)
                snprintf(text, INSTRUCTION_TEXT_SIZE, "%s%s%s", decoded->mnemonic,
                         decoded->op_str[0] ? " " : "", decoded->op_str);
        else if (text)
                snprintf(text, INSTRUCTION_TEXT_SIZE, ".inst 0x%08" PRIx32, word);
        return out;
}

static void capstone_free(struct disassembler *disassembler)
{
        struct capstone *capstone = (struct capstone *)disassembler;

        if (capstone->decoded)
                cs_free(capstone->decoded, 1);
        cs_close(&capstone->handle);
        free(capstone);
}

int disassembler_new_arm64(struct disassembler **out, struct error *err)
{
        struct capstone *capstone = calloc(1, sizeof(*capstone));
        if (!capstone)
                return error_no_memory(err);
        capstone->interface = (struct disassembler){ decode, capstone_free };
        _cleanup_(disassembler_freep) struct disassembler *made = &capstone->interface;

        cs_err result = cs_open(CS_ARCH_ARM64, CS_MODE_LITTLE_ENDIAN, &capstone->handle);
        if (result != CS_ERR_OK)
                return error_set(err, -EOPNOTSUPP, "Capstone cannot decode arm64: %s",
                                 cs_strerror(result));

        capstone->decoded = cs_malloc(capstone->handle);
        if (!capstone->decoded)
                return error_no_memory(err);

        *out = take_pointer(made);
        return 0;
}
