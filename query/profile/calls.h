/* A session's stacks as the frame filters leave them: inlined functions become steps of their own,
 * and hidden functions and folded frames are gone. */
#pragma once

#include "query/profile/filter.h"

/* A step of a stack. A stack is read from its leaf, by following `caller` for as long as
 * call_is_step() holds. Equal stacks need not share their calls. */
struct call {
        uint32_t caller;   /* always lower than the call's own index */
        uint32_t location; /* an index into the session's locations */
};

typedef VECTOR(struct call) call_vector;

/* Where a stack ends. */
enum {
        CALL_ROOT,
        CALL_TRUNCATED
};

static inline bool call_is_step(uint32_t call)
{
        return call > CALL_TRUNCATED;
}

/* What the filter makes of the stack that ends at one of the session's nodes. */
struct filtered_node {
        uint32_t call;               /* its leaf; not a step if every frame is hidden */
        uint32_t own_frame_id;       /* its innermost frame that is not folded into a caller */
        uint32_t truncation_id : 22; /* why the stack lacks its root, or 0 */
        uint32_t matches : FRAME_FILTER_COUNT; /* a bit for each that matches any of its frames */
        uint32_t is_in_kept_module : 1;        /* its innermost frame that is shown */
        uint32_t has_scripts : 1;
        uint32_t misses_scripts : 1;
};

typedef VECTOR(struct filtered_node) filtered_node_vector;

/* Fills an empty vector with a byte for each of the session's locations: whether --hide, --show or
 * --mine leaves it out of every stack. Returns 0 or -ENOMEM. */
int calls_find_hidden(const struct session *session, const struct filter *filter, byte_vector *out);

/* Fills two empty vectors: the calls, in depth-first order, and an entry for each node id. The
 * nodes are the session's, and then `more_nodes`. Returns 0 or -ENOMEM. */
int calls_build(const struct session *session, const node_vector *more_nodes,
                const struct filter *filter, const byte_vector *hidden, call_vector *calls,
                filtered_node_vector *nodes);

/* Whether --focus, --ignore, --hide, --show and --mine leave anything of the stack. */
bool filtered_node_is_shown(const struct filtered_node *node, const struct filter *filter);
