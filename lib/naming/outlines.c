#include "lib/naming/outlines.h"

/* Takes the place of a function's number of addresses once it has been outlined. */
#define IS_OUTLINED UINT64_MAX

enum {
        /* The budget starts at so many frames, and grows by one for so many sampled addresses. */
        INITIAL_FRAMES = 2000,
        ADDRESSES_FOR_EACH_FRAME = 4,

        /* A function must be sampled at so many addresses, and one more for so many bytes. */
        FEWEST_ADDRESSES = 2,
        BYTES_FOR_EACH_ADDRESS = 2048,

        /* Typical of optimised code. They estimate the number of frames in an outline. */
        BYTES_FOR_EACH_LINE = 12,
        BYTES_FOR_EACH_TARGET = 128,
};

void outlines_free(struct outlines *outlines)
{
        hashmap_free(&outlines->sampled_addresses);
        hashmap_free(&outlines->targets);
}

/* An outline may cost more than is left, or small functions would starve a large one. */
static bool budget_has_frames_left(const struct outline_budget *budget)
{
        return budget->spent_frames <
               INITIAL_FRAMES + budget->sampled_addresses / ADDRESSES_FOR_EACH_FRAME;
}

static uint64_t estimate_frames(const struct address_names *names)
{
        bool has_lines = names->locations[0].line != 0;

        return 1 + names->code_size / (has_lines ? BYTES_FOR_EACH_LINE : BYTES_FOR_EACH_TARGET);
}

int outlines_count_address(struct outlines *outlines, struct outline_budget *budget,
                           const struct address_names *names)
{
        uint64_t addresses = hashmap_get(&outlines->sampled_addresses, names->code_offset);

        budget->sampled_addresses++;
        if (addresses == IS_OUTLINED || names->location_count == 0 || names->code_size == 0 ||
            names->code_size > LARGEST_OUTLINE)
                return 0;

        addresses++;
        if (addresses < FEWEST_ADDRESSES + names->code_size / BYTES_FOR_EACH_ADDRESS ||
            !budget_has_frames_left(budget))
                return hashmap_put(&outlines->sampled_addresses, names->code_offset, addresses);

        budget->spent_frames += estimate_frames(names);
        int r = hashmap_put(&outlines->sampled_addresses, names->code_offset, IS_OUTLINED);
        if (r < 0)
                return r;

        return 1;
}

int outlines_add_target(struct outlines *outlines, uint64_t file_offset)
{
        if (hashmap_get(&outlines->targets, file_offset))
                return 0;

        int r = hashmap_put(&outlines->targets, file_offset, /* value= */ true);
        if (r < 0)
                return r;

        return 1;
}
