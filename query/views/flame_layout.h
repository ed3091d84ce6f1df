/* The boxes of a flame graph: the call tree of one profile, or of two laid over each other. */
#pragma once

#include "query/profile/profile.h"
#include "query/views/code_kind.h"

enum {
        FLAME_BEFORE,
        FLAME_AFTER,
        FLAME_MOST_SIDES
};

/* No box is made for a smaller share of what the filters left. */
#define FLAME_LEAST_PERCENT 0.01

enum flame_unit {
        FLAME_SECONDS,
        FLAME_EVENTS,
        FLAME_PERCENT
};

struct flame_side {
        struct cost total;
        struct cost self;
        double value;     /* the total, in the flame's unit */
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
        struct flame_side sides[FLAME_MOST_SIDES];
};

/* Box 0 is the root. Callees lie hottest first, and the number of boxes is bounded. */
struct flame_layout {
        const struct profile *profiles[FLAME_MOST_SIDES];
        size_t side_count;
        enum flame_unit unit;
        VECTOR(struct flame_box) boxes;
        uint32_t level_count;
        bool omits_boxes;
};

/* `flame` has its profiles and its unit, and is otherwise zeroed. Returns 0 or -ENOMEM. */
int flame_layout_build(struct flame_layout *flame);
void flame_layout_free(struct flame_layout *flame);

/* From -1, for a cost that is gone, to 1, for one that is new. It is 0 within sampling noise. */
double flame_layout_change(const struct flame_layout *flame, const struct flame_box *box);
