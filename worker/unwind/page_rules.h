/* The rules of one page of a file, as they are gathered. They are painted over its bytes, so that a
 * later source corrects an earlier one. */
#pragma once

#include "lib/base/interner.h"
#include "lib/unwind/unwind_tables.h"

enum {
        CANVAS_RECENT_BITS = 9
};

struct canvas {
        struct interner rules;
        uint32_t recent_rules[1 << CANVAS_RECENT_BITS]; /* indexes, by a quick hash */
        VECTOR(struct unwind_row) rows; /* in order from offset 0; neighbours differ in rule */
        bool failed;                    /* for good, once memory has run out */

        /* The addresses of the part of the page that is in the segment at hand. */
        uint64_t start;
        uint64_t end;
        uint64_t start_in_page;
};

/* Starts with no information anywhere. Returns NULL if memory ran out. */
struct canvas *canvas_new(void);
void canvas_free(struct canvas *canvas);
DEFINE_CLEANUP(struct canvas *, canvas_free)

/* Gives the addresses from `start` up to `end` a rule, as far as they are on the canvas. */
void canvas_paint(struct canvas *canvas, uint64_t start, uint64_t end, struct unwind_rule rule);

/* The rule at an offset in the page. */
const struct unwind_rule *canvas_rule_at(const struct canvas *canvas, uint32_t offset);

/* Appends the reply to WORKER_ROWS. */
int canvas_write_rows(const struct canvas *canvas, byte_vector *reply);
