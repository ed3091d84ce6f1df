/* The cost of each stack in every event, for the formats that hold several numbers a stack. */
#pragma once

#include "query/profile/profile.h"

struct stack_column {
        const char *name;      /* `samples`, or a measure's */
        enum amount_unit unit; /* the values of a time are nanoseconds */
};

struct stack_key {
        uint32_t leaf;      /* a call */
        uint32_t thread_id; /* 0 unless threads were asked for */
};

enum {
        STACK_COLUMN_SAMPLES,
        STACK_COLUMN_MAIN
};

/* STACK_COLUMN_SAMPLES counts the samples of the profile's measure. STACK_COLUMN_MAIN is what
 * shares come from: time where the measure stands for that, or else the measure. Other events
 * follow. */
struct stack_values {
        VECTOR(struct stack_column) columns;
        VECTOR(struct stack_key) stacks;
        u64_vector values;
};

enum stack_detail {
        STACKS_BY_THREAD = 1 << 0,
        STACKS_WITH_LEVELS = 1 << 1, /* each at its own moment in the filter's range */
        STACKS_WITH_BLOCKS = 1 << 2, /* and STACK_COLUMN_LEAKED_BLOCKS, if there is a heap */
};

/* How many blocks were not freed. Those that were sampled by chance are taken to have the mean size
 * of all that their stack allocated. */
#define STACK_COLUMN_LEAKED_BLOCKS "leaked-blocks"

/* `out` starts zeroed, and needs stack_values_free() in any case. */
int stack_values_build(const struct profile *profile, enum stack_detail detail,
                       struct stack_values *out, struct error *err);
void stack_values_free(struct stack_values *values);

/* One value for each column. */
static inline uint64_t *stack_values_of(const struct stack_values *values, size_t stack)
{
        return &values->values.items[stack * values->columns.count];
}
