#include "daemon/recorder/stacks/call_site.h"

#include <string.h>

#ifdef __x86_64__

/* The length of `call r/m64`, without prefixes, from its ModRM byte and the one after it. */
static size_t indirect_call_length(uint8_t modrm, uint8_t sib)
{
        unsigned mode = modrm >> 6, base = modrm & 7;
        if ((modrm >> 3 & 7) != 2)
                return 0;
        if (mode == 3)
                return 2;

        bool has_sib = base == 4;
        bool is_absolute = mode == 0 && (has_sib ? sib & 7 : base) == 5;
        size_t displacement_size = 0;

        if (mode == 1)
                displacement_size = 1;
        else if (mode == 2 || is_absolute)
                displacement_size = 4;
        return 2 + has_sib + displacement_size;
}

struct call_site call_site_decode(const uint8_t before[CALL_SITE_BYTES], uint64_t return_address)
{
        const uint8_t *end = before + CALL_SITE_BYTES;

        if (end[-5] == 0xe8) {
                int32_t distance;
                memcpy(&distance, end - 4, sizeof(distance));
                return (struct call_site){ CALL_DIRECT, return_address + distance };
        }

        for (size_t length = 2; length < CALL_SITE_BYTES; length++) {
                const uint8_t *start = end - length;
                if (start[0] == 0xff &&
                    indirect_call_length(start[1], length > 2 ? start[2] : 0) == length)
                        return (struct call_site){ .kind = CALL_INDIRECT };
        }
        return (struct call_site){ .kind = CALL_NONE };
}

#else

struct call_site call_site_decode(const uint8_t before[CALL_SITE_BYTES], uint64_t return_address)
{
        uint32_t word;
        memcpy(&word, before + CALL_SITE_BYTES - sizeof(word), sizeof(word));

        /* BL, with a signed distance of 26 bits in words. */
        if (word >> 26 == 0x25)
                return (struct call_site){
                        CALL_DIRECT, return_address - 4 + (int64_t)((int32_t)(word << 6) >> 4)
                };

        /* BLR, and its forms with pointer authentication. */
        return (struct call_site){ .kind = (word & 0xfefff000) == 0xd63f0000 ? CALL_INDIRECT
                                                                             : CALL_NONE };
}

#endif
