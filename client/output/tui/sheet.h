/* What `top` shows at one time, such as a list of functions or the source of one, as a table. It
 * knows nothing of the terminal. */
#pragma once

#include "client/output/text/table.h"
#include "query/profile/profile.h"

enum sheet_kind {
        SHEET_NONE,
        SHEET_PROGRAMS,
        SHEET_PROCESSES,
        SHEET_SYSTEM_CALLS,
        SHEET_MODULES,
        SHEET_FUNCTIONS,
        SHEET_SOURCE,
        SHEET_ASSEMBLY,
        SHEET_CALLERS,
        SHEET_HELP,
};

enum sheet_order {
        SORT_BY_SELF,
        SORT_BY_TOTAL,
        SORT_BY_NAME,
        SHEET_ORDER_COUNT
};

/* What a sheet is about. Ids change from one recording to the next, so things are known by keys,
 * which are hashes of their names. A key of 0 stands for all. */
struct topic {
        enum sheet_kind kind;
        uint64_t process; /* the key of a process, or of a program */
        uint64_t system_call;
        uint64_t module;
        uint64_t function;
        uint32_t function_id; /* tells apart functions with one key, until the recording changes */
        uint64_t line;        /* the key of the source line that the cursor starts on */
};

struct sheet_row {
        uint64_t key;      /* lets the cursor follow the row when the order changes; or 0 */
        uint64_t line_key; /* the key of its source line, or 0 */
        uint64_t weight;   /* its cost, for finding the hottest row */
        const char *name;  /* of the sheet that Enter opens, or NULL for an assembly */
        struct topic next; /* where Enter leads */
        enum style style;
};

struct sheet {
        struct table_data table;
        VECTOR(struct sheet_row) rows;
        string_vector notes;
        struct arena arena;
};

struct sheet_request {
        struct topic topic;
        enum sheet_order order;
        const char *search; /* a list keeps only the rows that have it */
};

/* Lists are ranked, and the other sheets are read from top to bottom. */
static inline bool sheet_is_list(enum sheet_kind kind)
{
        return kind == SHEET_PROGRAMS || kind == SHEET_PROCESSES || kind == SHEET_MODULES ||
               kind == SHEET_FUNCTIONS || kind == SHEET_SYSTEM_CALLS;
}

/* Percentages are of the whole profile on every sheet. `out` starts zeroed, and must not outlive
 * the profile. */
int sheet_build(const struct profile *profile, const struct sheet_request *request,
                struct sheet *out, struct error *err);
void sheet_free(struct sheet *sheet);
