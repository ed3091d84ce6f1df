/* Stacks of addresses, by the number that stands for each in a key of the counts: an id in the
 * stack map, or a hash. A zeroed table is empty. */
#pragma once

#include "daemon/recorder/capture/stream.h"
#include "lib/base/hashmap.h"
#include "lib/base/vector.h"

struct stack_table {
        struct hashmap starts; /* the index in `words` of a stack's first frame */
        u64_vector words;      /* each stack's depth, and then its frames */
};

/* A number that is in the table already keeps its stack. */
int stack_table_add(struct stack_table *table, uint64_t number, struct addresses stack);

/* Returns false if there is none. The frames are valid until the table next changes. */
bool stack_table_find(const struct stack_table *table, uint64_t number, struct addresses *out);

void stack_table_free(struct stack_table *table);
