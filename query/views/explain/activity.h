/* What a function is known to do, by its name and its module. */
#pragma once

#include "query/session/session.h"

enum activity {
        ACTIVITY_NONE,
        ACTIVITY_ALLOCATION,
        ACTIVITY_COPYING,
        ACTIVITY_MATH,
        ACTIVITY_GC,
        ACTIVITY_STARTUP,
        ACTIVITY_IMPORT, /* an interpreter starts, or loads modules */

        /* No function has one of these. They follow from the whole stack. */
        ACTIVITY_PAGE_FAULT,
        ACTIVITY_SYSTEM_CALL,
        ACTIVITY_SMALL_CALLS,
        ACTIVITY_INTERRUPT,
        ACTIVITY_INTERPRETING,
};

struct function_activity {
        enum activity activity;
        const char *label;  /* what to call it in the evidence, or NULL for its own name */
        bool copies_object; /* a copy constructor or a copy assignment */
};

struct function_activity activity_of_function(const struct session *session, uint32_t function_id);

/* What a function of the kernel's tells of the cause of a page fault that it serves, or NULL. */
const char *activity_fault_cause(const char *function);

/* What people do about faults of such a cause. NULL for any other text. */
const char *activity_fault_advice(const char *cause);

/* Whether it is a routine of the reference BLAS. In an optimised one, a function of such a name
 * only calls a kernel. */
bool activity_is_reference_blas(const struct session *session, uint32_t function_id);
