/* One screenful of `top`, as a table. It knows nothing of the terminal. */
#pragma once

#include "client/output/text/table.h"
#include "query/profile/profile.h"

enum page_kind {
        PAGE_NONE,
        PAGE_PROCESSES,
        PAGE_MODULES,
        PAGE_FUNCTIONS,
        PAGE_SOURCE,
        PAGE_ASSEMBLY,
        PAGE_CALLERS,
        PAGE_HELP,
};

enum page_order {
        SORT_BY_SELF,
        SORT_BY_TOTAL,
        SORT_BY_NAME,
        PAGE_ORDER_COUNT
};

/* What a page is about. Ids change from one recording to the next, so things are known by keys,
 * which are hashes of their names. A key of 0 stands for all. */
struct topic {
        enum page_kind kind;
        uint64_t process;
        uint64_t module;
        uint64_t function;
        uint32_t function_id; /* tells apart functions with one key, while it holds */
        uint64_t line;        /* the mark of the rows to begin at */
};

struct page_row {
        uint64_t key;      /* by which the cursor follows it, or 0 */
        uint64_t mark;     /* its source line, or 0 */
        uint64_t weight;   /* what it cost */
        const char *name;  /* for the way back, or NULL to say what kind of page it leads to */
        struct topic next; /* where Enter leads */
        enum style style;
};

struct page {
        struct table_data table;
        VECTOR(struct page_row) rows;
        string_vector notes;
        struct arena arena;
};

struct page_request {
        struct topic topic;
        enum page_order order;
        const char *search; /* a list keeps only the rows that have it */
};

/* Lists are ranked, and the other pages are read from top to bottom. */
static inline bool page_is_list(enum page_kind kind)
{
        return kind == PAGE_PROCESSES || kind == PAGE_MODULES || kind == PAGE_FUNCTIONS;
}

/* Percentages are of the whole profile on every page. `out` starts zeroed, and must not outlive the
 * profile. */
int page_build(const struct profile *profile, const struct page_request *request, struct page *out,
               struct error *err);
void page_free(struct page *page);
