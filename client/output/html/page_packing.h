/* What the parts of the page's data share. The page has only the rows of a session that its stacks
 * refer to, so it numbers them afresh. */
#pragma once

#include <jansson.h>

#include "query/profile/profile.h"

/* New ids for the rows of a table that the page needs, from 1 up in order of first use. */
struct numbering {
        u32_vector new_ids; /* by old id */
        u32_vector old_ids; /* by new id, less one */
};

struct packing {
        const struct profile *profile; /* of the measure that the page opens at */
        const struct session *session;
        struct numbering locations, functions, modules, files, threads, processes;
};

/* `packing` starts zeroed, and needs packing_free() in any case. Returns 0 or -ENOMEM. */
int packing_init(struct packing *packing, const struct profile *profile);
void packing_free(struct packing *packing);

/* Returns a row's new id, which it gets now if it has none. */
uint32_t numbering_add(struct numbering *numbering, uint32_t id);

/* A string with its control characters spelt out, or null for NULL. */
json_t *json_printable(const char *text);

/* Returns the array with the item at its end, or frees it and returns NULL if either is missing. */
json_t *json_appended(json_t *array, json_t *item);
