#include "query/profile/stack_roles.h"

#include <assert.h>

#include "query/profile/runtime_functions.h"
#include "query/profile/spin.h"
#include "query/session/source.h"

struct finder {
        const struct session *session;
        struct stack_roles *out;
        VECTOR(struct runtime_function) functions;
        bool has_openmp;
        byte_vector spins;           /* by location */
        struct hashmap lock_calls;   /* the frames that call for a lock of OpenMP's */
        struct hashmap fork_regions; /* by the frame that begins it: a region */
        struct hashmap task_regions; /* by the body of a task: the region that it is run in */
        bool knows_forks;            /* `fork_regions` has every body that was seen */
        bool has_failed;             /* memory ran out */
};

static void finder_free(struct finder *finder)
{
        vector_free(&finder->functions);
        vector_free(&finder->spins);
        hashmap_free(&finder->lock_calls);
        hashmap_free(&finder->fork_regions);
        hashmap_free(&finder->task_regions);
}

void stack_roles_free(struct stack_roles *roles)
{
        vector_free(&roles->of_calls);
        vector_free(&roles->of_nodes);
        hashmap_free(&roles->fork_sites);
}

static void remember(struct finder *finder, struct hashmap *map, uint64_t key, uint64_t value)
{
        if (!hashmap_get(map, key) && hashmap_put(map, key, value) < 0)
                finder->has_failed = true;
}

static enum function_kind kind_of_frame(const struct finder *finder, uint32_t frame_id)
{
        const struct session *session = finder->session;
        uint32_t outermost = session->first_location.items[frame_id + 1] - 1;

        return finder->functions.items[session->locations.items[outermost].function_id].kind;
}

static bool asks_for_lock(const struct finder *finder, const struct source *source,
                          uint32_t frame_id)
{
        const struct session *session = finder->session;
        const struct location_row *location =
                &session->locations.items[session->first_location.items[frame_id]];
        const char *text = source_line(source, location->file_id, location->line) ?: "";

        return strcasestr(text, "omp critical") || strcasestr(text, "omp_set_lock");
}

/* libgomp's exported functions jump to the ones that wait, and those have no names. So a wait for a
 * lock looks like one at a barrier, and only the call that led to it tells them apart: the same
 * call is also seen in the exported function, or waits as locks do, or has the directive on its
 * line. */
static int find_lock_calls(struct finder *finder, const u32_vector *gomp_lock_nodes,
                           struct error *err)
{
        const struct session *session = finder->session;
        _cleanup_(source_free) struct source source = { 0 };

        int r = source_load(&source, session, err);
        if (r < 0)
                return r;

        vector_foreach(node, &session->nodes) {
                if (!node->parent_id)
                        continue;

                enum function_kind kind = kind_of_frame(finder, node->frame_id);
                uint32_t call = session->nodes.items[node->parent_id].frame_id;
                if (kind == FUNCTION_OPENMP_LOCK || kind == FUNCTION_OPENMP_UNLOCK ||
                    (kind == FUNCTION_OPENMP && asks_for_lock(finder, &source, call)))
                        remember(finder, &finder->lock_calls, call, /* value= */ true);
        }

        vector_foreach(id, gomp_lock_nodes) {
                uint32_t parent_id = session->nodes.items[*id].parent_id;

                if (parent_id)
                        remember(finder, &finder->lock_calls,
                                 session->nodes.items[parent_id].frame_id, /* value= */ true);
        }
        return 0;
}

/* Returns 0 if the stack has no frame of the program's yet. */
static uint32_t frame_of_site(const struct finder *finder, const struct stack_role *role)
{
        return role->site ? finder->session->locations.items[role->site - 1].frame_id : 0;
}

/* The runtime calls the program: for the body of a region, or for a task. */
static void enter_body(struct finder *finder, struct stack_role *role, uint32_t function_id)
{
        /* A body that only makes tasks may be too brief for any sample. A task then stands for it.
         */
        bool stands_in = finder->knows_forks && role->site && !role->region_id &&
                         strstr(finder->session->functions.items[function_id].name, "omp_");

        if (stands_in)
                remember(finder, &finder->task_regions, function_id, function_id);

        if ((role->calls_region || stands_in) && !role->region_id) {
                role->region_id = function_id;
                if (role->site) {
                        remember(finder, &finder->fork_regions, frame_of_site(finder, role),
                                 function_id);
                        remember(finder, &finder->out->fork_sites, function_id, role->site);
                }
        } else if (role->region_id) {
                remember(finder, &finder->task_regions, function_id, role->region_id);
        } else {
                role->region_id = hashmap_get(&finder->task_regions, function_id);
        }

        role->awaited = AWAITS_UNKNOWN;
        role->is_spinning = role->is_in_openmp = role->calls_region = role->has_invoked = false;
}

static void enter_program(struct finder *finder, struct stack_role *role, uint32_t location)
{
        if (role->is_in_openmp)
                enter_body(finder, role, finder->session->locations.items[location].function_id);

        /* MPI calls on to libraries for networks and events. */
        if (!role->is_in_mpi)
                role->site = location + 1;
        role->has_caller = true;
}

/* libgomp waits in short loops, which spin_find() sees. The loops of LLVM's runtime are long, so
 * there all of a call that waits counts as spinning. */
static void enter_openmp(struct finder *finder, struct stack_role *role,
                         struct runtime_function function)
{
        bool is_entry = !role->is_in_openmp, starts_thread = is_entry && !role->has_caller;

        if (is_entry) {
                uint32_t call = frame_of_site(finder, role);

                role->awaited = hashmap_get(&finder->lock_calls, call) ? AWAITS_LOCK : AWAITS_TEAM;
                role->region_id = role->region_id ?: hashmap_get(&finder->fork_regions, call);
                role->is_openmp_worker |= starts_thread;
                role->is_in_openmp = true;
        }

        if (function.is_llvm && (starts_thread || function.kind == FUNCTION_OPENMP_BARRIER ||
                                 function.kind == FUNCTION_OPENMP_LOCK))
                role->is_spinning = true;
        if (function.kind == FUNCTION_OPENMP_FORK)
                role->is_spinning = false;

        /* libgomp calls a region straight from where it was entered, and tasks from deeper down. */
        if (function.kind == FUNCTION_OPENMP_INVOKE)
                role->calls_region = role->has_invoked = true;
        else if (!role->has_invoked)
                role->calls_region = is_entry;
}

static void enter_copy(struct finder *finder, struct stack_role *role, uint32_t location)
{
        /* A body that ends in memset() jumps to it, and leaves no frame of its own. */
        if (role->calls_region)
                enter_program(finder, role, location);
        if (role->awaited == AWAITS_RANKS)
                role->is_spinning = false;
}

/* Turns the role of a stack into that of the same stack with one more location. */
static void descend(struct finder *finder, struct stack_role *role, uint32_t index)
{
        const struct location_row *location = &finder->session->locations.items[index];
        struct runtime_function function = finder->functions.items[location->function_id];

        /* Inlined code is part of the function that holds it. */
        if (location->is_inlined)
                function.kind = kind_of_frame(finder, location->frame_id) == FUNCTION_PROGRAM
                                        ? FUNCTION_PROGRAM
                                        : FUNCTION_SYSTEM;

        switch (function.kind) {
        case FUNCTION_PROGRAM:
                enter_program(finder, role, index);
                break;
        case FUNCTION_SYSTEM:
                break;
        case FUNCTION_LOADER:
                role->has_caller = true;
                break;
        case FUNCTION_COPIES:
                enter_copy(finder, role, index);
                break;
        case FUNCTION_BLOCKS:
                role->is_spinning &= !role->is_in_openmp;
                role->calls_region = false;
                break;
        case FUNCTION_SPIN_LOCK:
                role->awaited = role->awaited ?: AWAITS_LOCK;
                break;
        case FUNCTION_MPI_WAIT:
                role->is_spinning = role->is_in_mpi = true;
                role->awaited = AWAITS_RANKS;
                break;
        case FUNCTION_MPI:
                role->is_in_mpi = true;
                break;
        default:
                enter_openmp(finder, role, function);
        }

        /* An interrupt that comes in a loop is part of it, as is any other callee. */
        role->is_spinning |= finder->spins.items[index];
}

static void find_roles_of_nodes(struct finder *finder)
{
        const struct session *session = finder->session;
        struct stack_role *roles = finder->out->of_nodes.items;

        for (uint32_t id = 1; id < session->nodes.count; id++) {
                const struct node_row *node = &session->nodes.items[id];
                const uint32_t *range = &session->first_location.items[node->frame_id];

                roles[id] = roles[node->parent_id];
                roles[id].has_caller |= node->truncation_id != 0;
                for (uint32_t end = range[1]; end > range[0]; end--)
                        descend(finder, &roles[id], end - 1);
        }
}

static void find_roles_of_calls(struct finder *finder, const call_vector *calls)
{
        struct stack_role *roles = finder->out->of_calls.items;

        roles[CALL_TRUNCATED].has_caller = true;
        for (uint32_t call = CALL_TRUNCATED + 1; call < calls->count; call++) {
                roles[call] = roles[calls->items[call].caller];
                descend(finder, &roles[call], calls->items[call].location);
        }
}

int stack_roles_find(const struct profile *profile, const regex_t *spin,
                     const u32_vector *gomp_lock_nodes, struct stack_roles *out, struct error *err)
{
        const struct session *session = profile->session;
        _cleanup_(finder_free) struct finder finder = { .session = session, .out = out };

        assert(out->of_calls.count == 0);

        if (vector_extend_to(&finder.functions, session->functions.count) < 0 ||
            vector_extend_to(&out->of_nodes, MAX(session->nodes.count, 1)) < 0 ||
            vector_extend_to(&out->of_calls, profile->calls.count) < 0)
                return -ENOMEM;

        for (uint32_t id = 1; id < session->functions.count; id++) {
                finder.functions.items[id] = runtime_function_of(session, id);
                finder.has_openmp |= function_kind_is_openmp(finder.functions.items[id].kind);
        }

        int r = spin_find(session, spin, &finder.spins, err);
        if (r < 0)
                return r;

        if (finder.has_openmp) {
                r = find_lock_calls(&finder, gomp_lock_nodes, err);
                if (r < 0)
                        return r;

                /* The first pass learns which call begins which region. With that, the second
                 * learns which region each task belongs to. */
                find_roles_of_nodes(&finder);
                finder.knows_forks = true;
                find_roles_of_nodes(&finder);
        }

        find_roles_of_nodes(&finder);
        find_roles_of_calls(&finder, &profile->calls);
        return finder.has_failed ? -ENOMEM : 0;
}
