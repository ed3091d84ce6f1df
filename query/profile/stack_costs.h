/* A profile's samples summed by stack, and by where they were taken. */
#pragma once

#include "query/profile/profile.h"

/* What a view can tell apart. */
enum dimension {
        BY_FUNCTION = 1 << 0,
        BY_LINE = 1 << 1,
        BY_FILE = 1 << 2,
        BY_ADDRESS = 1 << 3,
        BY_MODULE = 1 << 4,
        BY_PROCESS = 1 << 5,
        BY_THREAD = 1 << 6,
        BY_CPU = 1 << 7,
        BY_UNIT = 1 << 8,
        BY_CONTAINER = 1 << 9,
        BY_HOST = 1 << 10,
        BY_LANGUAGE = 1 << 11,
        BY_PROGRAM = 1 << 12, /* processes, summed by name */
        BY_SYSCALL = 1 << 13,
        BY_OBJECT = 1 << 14, /* that a thread waited on */
        BY_KERNEL_WORK = BY_SYSCALL | BY_OBJECT,
        BY_CODE = BY_FUNCTION | BY_LINE | BY_FILE | BY_ADDRESS | BY_MODULE | BY_LANGUAGE,
};

/* Where samples were taken. A field is 0 unless its dimension was asked for. */
struct context {
        uint32_t process_id;
        uint32_t thread_id;
        uint32_t cpu;
        uint32_t member_id; /* some thread of the unit, the container, the host and the program */
        uint32_t process_count; /* of the program: those that have samples */

        const char *system_call; /* as in struct kernel_work */
        const char *object;      /* by system call alone, the one that was waited on longest */
        uint32_t object_count;
};

struct stack_cost {
        uint32_t leaf;    /* a call */
        uint32_t context; /* an index into `contexts` */
        struct cost cost;
};

struct stack_costs {
        VECTOR(struct stack_cost) stacks;
        VECTOR(struct context) contexts;
};

/* Sums the samples by stack, and by any dimensions that are not of code. `out` starts zeroed. */
int stack_costs_build(const struct profile *profile, enum dimension by, struct stack_costs *out);
void stack_costs_free(struct stack_costs *costs);
