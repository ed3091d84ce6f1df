/* What a thread with a given stack is doing for a parallel program: which OpenMP region it is in,
 * whether it spins, and whom it waits for if it does wait. */
#pragma once

#include "query/profile/profile.h"

enum awaited {
        AWAITS_UNKNOWN,
        AWAITS_TEAM,  /* the other threads of an OpenMP team */
        AWAITS_RANKS, /* other MPI processes */
        AWAITS_LOCK,  /* it takes or releases a lock of OpenMP's, or takes a spin lock */
};

struct stack_role {
        /* The function that is the body of the outermost region, or 0. The thread that began a
         * region is in it until the region ends. The others leave it as they return from the body.
         */
        uint32_t region_id;
        uint32_t site; /* the program's own innermost location, plus one; or 0 */
        enum awaited awaited : 2;
        bool is_spinning : 1;
        bool is_in_mpi : 1;
        bool is_openmp_worker : 1; /* the runtime started the thread */

        /* These carry what is known from a caller to its callee. */
        bool is_in_openmp : 1; /* since the last frame of the program's */
        bool calls_region : 1; /* and not a task, if it calls the program */
        bool has_invoked : 1;  /* LLVM's runtime is on its way to a region's body */
        bool has_caller : 1;   /* other than the system's code that starts a thread */
};

typedef VECTOR(struct stack_role) stack_role_vector;

struct stack_roles {
        stack_role_vector of_calls; /* the profile's, for its samples */
        stack_role_vector of_nodes; /* the session's, for its waits */
        struct hashmap fork_sites;  /* by region: the `site` that begins it */
};

/* `spin` is as for spin_find(). `gomp_lock_nodes` are stacks that waited in the way that only
 * libgomp's locks do. `out` starts zeroed, and needs stack_roles_free() in any case. */
int stack_roles_find(const struct profile *profile, const regex_t *spin,
                     const u32_vector *gomp_lock_nodes, struct stack_roles *out, struct error *err);
void stack_roles_free(struct stack_roles *roles);

/* libgomp's locks wait for their futex to change from this value. */
#define GOMP_LOCK_FUTEX_VALUE UINT32_MAX
