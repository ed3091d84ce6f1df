#include "lib/naming/outlines.h"

#define IS_OUTLINED UINT64_MAX

enum {
        FREE_FRAMES = 2000,
        ADDRESSES_FOR_EACH_FRAME = 4, /* that the budget grows by */
        FEWEST_ADDRESSES = 2,
        BYTES_FOR_EACH_ADDRESS = 2048, /* a large function must have been sampled in more places */

        /* Roughly, in optimised code. */
        BYTES_FOR_EACH_LINE = 12,
        BYTES_FOR_EACH_TARGET = 128,
};

void outlines_free(struct outlines *outlines)
{
        hashmap_free(&outlines->sampled_addresses);
        hashmap_free(&outlines->targets);
}

int outlines_count_address(struct outlines *outlines, struct outline_budget *budget,
                           const struct address_names *names)
{
        uint64_t count = hashmap_get(&outlines->sampled_addresses, names->code_offset);

        budget->sampled_addresses++;
        if (count == IS_OUTLINED || names->location_count == 0 || names->code_size == 0 ||
            names->code_size > LARGEST_OUTLINE)
                return 0;

        /* The budget may be overdrawn, or small functions would starve a large one. */
        bool is_due = ++count >= FEWEST_ADDRESSES + names->code_size / BYTES_FOR_EACH_ADDRESS &&
                      budget->spent_frames <
                              FREE_FRAMES + budget->sampled_addresses / ADDRESSES_FOR_EACH_FRAME;
        if (is_due)
                budget->spent_frames +=
                        1 + names->code_size / (names->locations[0].line ? BYTES_FOR_EACH_LINE
                                                                         : BYTES_FOR_EACH_TARGET);
        return hashmap_put(&outlines->sampled_addresses, names->code_offset,
                           is_due ? IS_OUTLINED : count)
                       ?: is_due;
}

int outlines_claim_target(struct outlines *outlines, uint64_t file_offset)
{
        if (hashmap_get(&outlines->targets, file_offset))
                return 0;
        return hashmap_put(&outlines->targets, file_offset, true) ?: 1;
}
