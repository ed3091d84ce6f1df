/* The boxes of a flame graph: the call tree of one profile, or of two laid over each other. */
#pragma once

#include "query/views/code_kind.h"
#include "query/views/diff/comparison.h"

/* No box is made for a smaller share of what the filters left. */
#define FLAME_LEAST_PERCENT 0.01

struct flame_side {
        struct cost total;
        struct cost self;
        double value;     /* the total, in the comparison's unit */
        bool is_complete; /* no callee was left out, so an absent one cost nothing */
};

struct flame_box {
        const char *name;
        const char *module; /* NULL in the root and in `[truncated]` */
        enum code_kind kind;
        bool is_inlined;
        uint32_t parent; /* always lower than the box's own index */
        uint32_t level;
        double left;  /* these two are fractions of the root */
        double width; /* of all sides together, so that what came or went has a box too */
        struct flame_side sides[SIDE_COUNT];
};

/* Box 0 is the root. Callees lie hottest first, and the number of boxes is bounded. */
struct flame_layout {
        struct comparison comparison; /* of a profile with itself, where there is one side */
        size_t side_count;
        VECTOR(struct flame_box) boxes;
        struct short_names short_names; /* the labels of the boxes */
        uint32_t level_count;
        bool omits_boxes;
};

/* `flame` has its comparison and its number of sides, and is otherwise zeroed. Returns 0 or
 * -ENOMEM. */
int flame_layout_build(struct flame_layout *flame);
void flame_layout_free(struct flame_layout *flame);

/* From -1, for a cost that is gone, to 1, for one that is new. It is 0 within sampling noise. */
double flame_layout_change(const struct flame_layout *flame, const struct flame_box *box);
