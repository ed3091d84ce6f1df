/* The unwind rows that have been needed so far, in memory that BPF and the recorder share. The
 * recorder only ever appends; when an array is full it waits for BPF to leave, and starts afresh.
 * Every size is a power of two, so that a mask proves an index to the verifier. */
#pragma once

#include "lib/unwind/unwind_rule.h"

enum {
        UNWIND_MAPPING_SLOTS = 1 << 14,
        UNWIND_PAGE_SLOTS = 1 << 15,
        UNWIND_ROW_SLOTS = 1 << 20,
        UNWIND_RULE_SLOTS = 1 << 14,
        UNWIND_MAPPINGS_PER_PROCESS = 1 << 11,
        UNWIND_BLOCK_SHIFT = 8,
        UNWIND_BLOCKS = UNWIND_PAGE_SIZE >> UNWIND_BLOCK_SHIFT, /* in a page */
};

/* A row holds from `start` in its page up to the next row's. */
struct unwind_row {
        __u16 start;
        __u16 rule;
};

/* The rows that hold in a block of a page, counted from the page's first. After a timer interrupt
 * little is in the CPU's caches, and a search of the whole page would miss them at nearly every
 * step. */
struct unwind_block {
        __u16 first;
        __u16 last;
};

/* A page takes one slot for each of its blocks, and then one for each row. */
union unwind_slot {
        struct unwind_block block;
        struct unwind_row row;
};

/* One word, so that it is published whole. A page that has not been loaded has no rows. */
union unwind_page {
        __u64 word;
        struct {
                __u32 first_slot;
                __u32 row_count;
        };
};

enum unwind_code {
        UNWIND_CODE_WITH_ROWS,
        UNWIND_CODE_WITH_FRAME_POINTERS, /* generated at run time */
        UNWIND_CODE_DEAD_END,            /* generated, and known to keep no frame pointer */
        UNWIND_CODE_TRAMPOLINES,         /* generated, and left by UNWIND_RULE_TRAMPOLINE */
        UNWIND_CODE_OPAQUE,              /* the recorder has to guess */
};

struct unwind_mapping {
        __u64 start;
        __u64 end;
        __u64 file_offset;
        __u32 first_page; /* the slot for the file's page 0 */
        __u32 code;       /* enum unwind_code */
};

/* A process's executable mappings, in order, as they were at `as_of_ns`. */
struct unwind_process {
        __u64 as_of_ns;
        __u64 edition;
        __u32 first_mapping;
        __u32 mapping_count;
};

struct unwind_tables {
        __u64 edition; /* goes up when slots are reused, which voids every unwind_process */
        __u64 process_revision; /* goes up after an unwind_process is published or withdrawn */
        struct unwind_mapping mappings[UNWIND_MAPPING_SLOTS];
        union unwind_page pages[UNWIND_PAGE_SLOTS];
        union unwind_slot slots[UNWIND_ROW_SLOTS];
        struct unwind_rule rules[UNWIND_RULE_SLOTS];
};

/* `half` if `entry` <= `wanted`, else 0, for values below 2^63. A branch here would be
 * mispredicted half of the time, and would double the verifier's paths at every step. */
static inline __u64 unwind_search_advance(__u64 entry, __u64 wanted, __u64 half)
{
        __s64 difference = (__s64)(entry - wanted - 1);
        __asm__("" : "+r"(difference));
        return half & (__u64)(difference >> 63);
}

/* Fills in the blocks of a page whose rows are in place. */
static inline void unwind_index_page(struct unwind_tables *tables, union unwind_page page)
{
        union unwind_slot *blocks = &tables->slots[page.first_slot], *rows = blocks + UNWIND_BLOCKS;

        for (__u32 block = 0, first = 0, last = 0; block < UNWIND_BLOCKS; block++, first = last) {
                if (first + 1 < page.row_count &&
                    rows[first + 1].row.start == block << UNWIND_BLOCK_SHIFT)
                        first++;
                for (last = first; last + 1 < page.row_count &&
                                   rows[last + 1].row.start >> UNWIND_BLOCK_SHIFT == block;)
                        last++;
                blocks[block].block = (struct unwind_block){ first, last };
        }
}

/* The index of the rule for a file offset in a loaded page. */
static inline __u32 unwind_find_rule(const struct unwind_tables *tables, union unwind_page page,
                                     __u64 file_offset)
{
        __u64 wanted = file_offset % UNWIND_PAGE_SIZE;
        struct unwind_block block =
                tables->slots[(page.first_slot + (wanted >> UNWIND_BLOCK_SHIFT)) % UNWIND_ROW_SLOTS]
                        .block;
        __u64 first = (__u64)page.first_slot + UNWIND_BLOCKS + block.first,
              count = (__u64)block.last - block.first + 1;

        for (int step = 0; step < UNWIND_BLOCK_SHIFT && count > 1; step++) {
                __u64 half = count / 2;
                first += unwind_search_advance(
                        tables->slots[(first + half) % UNWIND_ROW_SLOTS].row.start, wanted, half);
                count -= half;
        }
        return tables->slots[first % UNWIND_ROW_SLOTS].row.rule % UNWIND_RULE_SLOTS;
}
