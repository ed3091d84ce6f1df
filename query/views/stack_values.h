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

/* `out` starts zeroed, and needs stack_values_free() in any case. Returns 0 or -ENOMEM. */
int stack_values_build(const struct profile *profile, bool by_thread, struct stack_values *out);
void stack_values_free(struct stack_values *values);

/* One value for each column. */
static inline uint64_t *stack_values_of(const struct stack_values *values, size_t stack)
{
        return &values->values.items[stack * values->columns.count];
}
