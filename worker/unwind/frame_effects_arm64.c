/* Reads the bits, as the instructions that frames are built with have few encodings. */

#include <endian.h>
#include <string.h>

#include "worker/unwind/frame_effects.h"

static uint32_t field(uint32_t word, unsigned shift, unsigned bits)
{
        return word >> shift & ((1U << bits) - 1);
}

static int64_t signed_field(uint32_t word, unsigned shift, unsigned bits)
{
        int64_t sign = 1 << (bits - 1);
        return (field(word, shift, bits) ^ sign) - sign;
}

/* The register in a field where 31 is the zero register. */
static enum tracked_register register_at(uint32_t word, unsigned shift)
{
        switch (field(word, shift, 5)) {
        case 19:
                return TRACKED_BASE;
        case 29:
                return TRACKED_FP;
        case 30:
                return TRACKED_LINK;
        default:
                return UNTRACKED;
        }
}

static enum tracked_register register_or_sp_at(uint32_t word, unsigned shift)
{
        return field(word, shift, 5) == 31 ? TRACKED_SP : register_at(word, shift);
}

/* A load or a store of one register or of a pair. */
struct transfer {
        enum tracked_register registers[2];
        enum tracked_register base;
        int64_t offset;
        bool is_load;
        bool is_whole; /* it moves all 64 bits of each register */
        bool is_post_indexed;
        bool writes_back;
};

static void add_transfer(struct frame_effects *out, struct transfer transfer)
{
        for (int i = 0; i < 2; i++) {
                int64_t offset = (transfer.is_post_indexed ? 0 : transfer.offset) + 8 * i;

                frame_effects_add(out, transfer.is_load ? FRAME_LOAD : FRAME_STORE,
                                  transfer.registers[i],
                                  transfer.is_whole ? transfer.base : UNTRACKED, offset);
        }
        if (transfer.writes_back)
                frame_effects_add(out, FRAME_SET, transfer.base, transfer.base, transfer.offset);
}

static bool is_of_vectors(uint32_t word)
{
        return field(word, 26, 1);
}

static struct transfer pair_transfer(uint32_t word)
{
        uint32_t size = field(word, 30, 2), indexing = field(word, 23, 2);
        bool is_vector = is_of_vectors(word);

        return (struct transfer){
                .registers = { is_vector ? UNTRACKED : register_at(word, 0),
                               is_vector ? UNTRACKED : register_at(word, 10) },
                .base = register_or_sp_at(word, 5),
                .offset = signed_field(word, 15, 7) * (4 << (is_vector ? size : size / 2)),
                .is_load = field(word, 22, 1),
                .is_whole = size == 2,
                .is_post_indexed = indexing == 1,
                .writes_back = indexing & 1,
        };
}

static struct transfer single_transfer(uint32_t word)
{
        bool is_scaled = field(word, 24, 1);
        bool is_by_register = !is_scaled && field(word, 21, 1); /* or atomic */
        bool is_atomic = is_by_register && field(word, 10, 2) == 0;
        uint32_t indexing = is_scaled || is_by_register ? 0 : field(word, 10, 2);

        return (struct transfer){
                .registers = { is_of_vectors(word) ? UNTRACKED : register_at(word, 0), UNTRACKED },
                .base = register_or_sp_at(word, 5),
                .offset = is_scaled ? field(word, 10, 12) * 8L : signed_field(word, 12, 9),
                .is_load = is_atomic || field(word, 22, 2) != 0,
                .is_whole = field(word, 30, 2) == 3 && !is_by_register,
                .is_post_indexed = indexing == 1,
                .writes_back = indexing & 1,
        };
}

static void add_effects(struct frame_effects *out, uint32_t word)
{
        if ((word & 0xbf800000) == 0x91000000) { /* add and sub of an immediate, and mov with sp */
                int64_t amount = (int64_t)field(word, 10, 12) << 12 * field(word, 22, 1);

                frame_effects_add(out, FRAME_SET, register_or_sp_at(word, 0),
                                  register_or_sp_at(word, 5),
                                  field(word, 30, 1) ? -amount : amount);
        } else if ((word & 0x3a000000) == 0x28000000) {
                add_transfer(out, pair_transfer(word));
        } else if ((word & 0x3a000000) == 0x38000000) {
                add_transfer(out, single_transfer(word));
        } else if ((word & 0xbe800000) == 0x0c800000) { /* ld1, st1... with a post-index */
                frame_effects_clobber(out, register_or_sp_at(word, 5));
        } else if ((word & 0x3fe00000) == 0x0b200000 || /* add and sub of an extended register */
                   (word & 0xff800000) == 0x92000000 || /* and with an immediate */
                   (word & 0xffe0f800) == 0x04205000) { /* addvl */
                frame_effects_clobber(out, register_or_sp_at(word, 0));
        } else if ((word & 0x1c000000) == 0x10000000 || /* arithmetic with an immediate */
                   (word & 0x0e000000) == 0x0a000000 || /* arithmetic on registers */
                   (word & 0x0e000000) == 0x08000000 || /* exclusive and literal loads */
                   (word & 0xfff00000) == 0xd5300000 || /* mrs */
                   (word & 0x5f20fc00) == 0x1e200000 || /* conversions from floating point */
                   (word & 0xbfe0ec00) == 0x0e002c00) { /* smov and umov */
                frame_effects_clobber(out, register_at(word, 0));
        }
}

void frame_effects_decode(const struct instruction *instruction, const uint8_t *bytes,
                          struct frame_effects *out)
{
        const uint32_t nop = 0xd503201f;
        uint32_t word;

        if (instruction->kind == INSTRUCTION_CALL)
                frame_effects_clobber(out, TRACKED_LINK);
        if (instruction->kind != INSTRUCTION_OTHER)
                return;

        memcpy(&word, bytes, sizeof(word));
        word = le32toh(word);
        out->is_padding = word == nop;
        add_effects(out, word);
}
