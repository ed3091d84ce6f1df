/* The unwind rules of one page of a file, while they are gathered from several sources. A rule is
 * set for a range of addresses and replaces what was there, so a later source corrects an earlier
 * one. */
#pragma once

#include "lib/base/interner.h"
#include "lib/unwind/unwind_tables.h"

enum {
        PAGE_RULES_RECENT_BITS = 9
};

struct page_rules {
        struct interner rules;
        uint32_t recent_rules[1 << PAGE_RULES_RECENT_BITS]; /* a cache of indexes into `rules` */
        VECTOR(struct unwind_row) rows; /* in order from offset 0; neighbours differ in rule */
        bool failed;                    /* for good, once memory has run out */

        /* The selection: the addresses from `start` up to `end`, and the offset of `start`. */
        uint64_t start;
        uint64_t end;
        uint64_t start_in_page;
};

/* Starts with no information anywhere. Returns NULL if memory ran out. */
struct page_rules *page_rules_new(void);
void page_rules_free(struct page_rules *page);
DEFINE_CLEANUP(struct page_rules *, page_rules_free)

/* Selects the part of the page that one segment maps. The addresses from `start` up to `end` are at
 * `start_in_page`, and must fit in the page. */
void page_rules_select(struct page_rules *page, uint64_t start, uint64_t end,
                       uint64_t start_in_page);

/* Gives a rule to those addresses from `start` up to `end` that are selected. A failure is kept for
 * page_rules_write_rows() to report. */
void page_rules_set(struct page_rules *page, uint64_t start, uint64_t end, struct unwind_rule rule);

/* The rule at an offset in the page. */
const struct unwind_rule *page_rules_at(const struct page_rules *page, uint32_t offset);

/* Appends the reply to WORKER_ROWS. */
int page_rules_write_rows(const struct page_rules *page, byte_vector *reply);
