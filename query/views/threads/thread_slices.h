/* The threads and the critical path as rows of slices, for the formats that draw them. */
#pragma once

#include "query/views/threads/threads.h"

/* The state of a slice that stands for several short ones. */
#define STATE_MIXED STATE_COUNT

/* What is shown of all the waits that are alike but for their times. Only `kind` is never NULL. */
struct wait_description {
        const char *kind;
        const char *object;
        const char *site;
        const char *stack; /* its innermost functions, from the leaf, a line each */
        const char *outsider;
        const char *waker_site;
};

struct slice {
        struct span span;
        enum thread_state state;
        uint32_t track_id;       /* 0 where a mixed slice is of several threads */
        uint32_t function_id;    /* on a CPU, the one with most samples; may be 0 */
        uint32_t description_id; /* off the CPU; may be 0 */
        /* If a selected thread ended a wait, one of the wait's slices points to it. */
        const struct wait_row *wake_up;
        struct state_times times;
};

typedef VECTOR(struct slice) slice_vector;

struct thread_slices {
        VECTOR(slice_vector) rows; /* in the timeline's order; each covers its thread's life */
        slice_vector path;
        VECTOR(struct wait_description) descriptions; /* by id */
        uint64_t grain_ns; /* neighbours that are shorter than this were mixed */
        struct arena arena;
};

/* Mixes slices until there are at most `most`, or a few a thread. `out` starts zeroed, and needs
 * thread_slices_free() in any case. Returns 0 or -ENOMEM. */
int thread_slices_build(const struct threads *threads, size_t most, struct thread_slices *out);
void thread_slices_free(struct thread_slices *slices);
