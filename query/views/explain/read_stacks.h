/* A profile's stacks as the rules of `explain` see them: what each is doing, and for which line. */
#pragma once

#include "query/profile/own_code.h"
#include "query/profile/profile.h"
#include "query/views/explain/activity.h"

struct read_stack {
        struct cost cost;

        /* The user's innermost location. Failing that, the innermost script frame, or the last
         * outside the system's libraries. It may be NULL. */
        const struct location_row *site;
        const struct location_row *leaf; /* the innermost in user space; may be NULL */

        /* An activity lasts from the outermost function that is known for one, down to the leaf or
         * to the user's code. So a memcpy() in realloc() is allocation. */
        enum activity activity;
        const char *label;   /* the system call, the cause of the fault or the like; may be NULL */
        uint32_t entry_id;   /* the function that began the activity, or 0 */
        uint32_t through_id; /* the library's function that the site calls, or 0 */
        uint32_t script_id;  /* of the innermost script frame, or 0 */
        uint32_t build_id;   /* the function whose build flags bear on the leaf, or 0 */

        bool is_in_entry;       /* of a system call */
        bool is_in_interpreter; /* its own code, or the system's that it called, runs a script */
        bool is_evaluating;     /* the leaf is the interpreter's step from statement to statement */
};

typedef VECTOR(struct read_stack) read_stack_vector;

/* Fills an empty vector with each stack that has samples. Returns 0 or -ENOMEM. */
int read_stacks(const struct profile *profile, const struct own_code *own, read_stack_vector *out);
