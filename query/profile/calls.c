#include "query/profile/calls.h"

#include <assert.h>

#include "query/profile/frame_matches.h"
#include "query/profile/own_code.h"

struct builder {
        const struct session *session;
        const struct filter *filter;
        const byte_vector *hidden;
        call_vector calls;            /* in the order of the nodes that they came from */
        byte_vector location_matches; /* a bit for each frame filter */
        byte_vector kept_modules;
};

static void builder_free(struct builder *builder)
{
        vector_free(&builder->calls);
        vector_free(&builder->location_matches);
        vector_free(&builder->kept_modules);
}

static bool has_match(uint8_t matches, enum frame_filter which)
{
        return matches & (1 << which);
}

int calls_find_hidden(const struct session *session, const struct filter *filter, byte_vector *out)
{
        _cleanup_(own_code_free) struct own_code own = { 0 };
        _cleanup_vector_ byte_vector matches = { 0 };

        if (frame_matches_find(session, filter, &matches) < 0 ||
            (filter->is_mine && own_code_find(session, filter, &own) < 0) ||
            vector_extend_to(out, session->locations.count) < 0)
                return -ENOMEM;

        for (uint32_t i = 0; i < out->count; i++) {
                bool is_foreign = filter->is_mine && own_code_owner(&own, i) == OWNER_OTHERS &&
                                  !hashmap_get(&filter->asked_functions,
                                               session->locations.items[i].function_id);

                out->items[i] = is_foreign || has_match(matches.items[i], FILTER_HIDE) ||
                                (filter->patterns[FILTER_SHOW] &&
                                 !has_match(matches.items[i], FILTER_SHOW));
        }
        return 0;
}

/* Notes what a frame of this module means for its stack. Returns whether the frame is folded. */
static bool enter_module(const struct filter *filter, const struct module *module,
                         struct filtered_node *stack)
{
        const struct binary_traits *traits = module->traits;

        if (traits->is_script && !stack->has_scripts && filter->frames == FRAMES_SCRIPT)
                stack->call = stack->truncation_id ? CALL_TRUNCATED : CALL_ROOT;
        stack->has_scripts |= traits->is_script;
        stack->misses_scripts |= traits->is_missed;

        return (stack->has_scripts || traits->is_missed) && filter_folds_module(filter, module);
}

/* Extends `stack` by a frame, with a call for each of its locations that is not hidden. */
static int add_frame(struct builder *builder, uint32_t frame_id, struct filtered_node *stack)
{
        const struct session *session = builder->session;
        const struct filter *filter = builder->filter;
        uint32_t end = session->first_location.items[frame_id + 1];
        uint32_t innermost =
                filter->without_inlines ? end - 1 : session->first_location.items[frame_id];
        uint32_t module_id =
                session->module_of_binary.items[session->frames.items[frame_id].binary_id];

        bool is_folded = enter_module(filter, &session->modules.items[module_id], stack);
        if (!is_folded || !stack->own_frame_id)
                stack->own_frame_id = frame_id;

        /* Under --mine, hotline's own cost keeps a row only below the user's code. */
        if (filter->is_mine && !call_is_step(stack->call) &&
            own_code_is_hotlines(&session->modules.items[module_id]))
                return 0;

        /* A folded frame is shown all the same if --module or --show asks for it. */
        bool is_kept = builder->kept_modules.items[module_id];
        is_folded &= !(filter->modules && is_kept);
        if (!is_folded)
                stack->is_in_kept_module = is_kept;

        for (uint32_t location = end; location-- > innermost;) {
                uint8_t matches = builder->location_matches.items[location];

                stack->matches |= matches;
                if (builder->hidden->items[location] ||
                    (is_folded && !has_match(matches, FILTER_SHOW)))
                        continue;
                if (vector_push(&builder->calls, (struct call){ stack->call, location }) < 0)
                        return -ENOMEM;
                stack->call = builder->calls.count - 1;
        }
        return 0;
}

struct renumbering {
        uint32_t descendants;
        uint32_t number;
        uint32_t next_free; /* the number for its next callee */
};

/* In depth-first order, a view that walks the calls also reads memory in order. */
static int order_depth_first(const call_vector *calls, call_vector *ordered,
                             filtered_node_vector *nodes)
{
        _cleanup_vector_ VECTOR(struct renumbering) numbers = { 0 };

        if (vector_extend_to(&numbers, calls->count) < 0 ||
            vector_extend_to(ordered, calls->count) < 0)
                return -ENOMEM;

        for (size_t call = calls->count - 1; call > CALL_ROOT; call--)
                numbers.items[calls->items[call].caller].descendants +=
                        numbers.items[call].descendants + 1;

        numbers.items[CALL_ROOT].next_free = 1;
        for (size_t call = 1; call < calls->count; call++) {
                struct renumbering *own = &numbers.items[call];
                struct renumbering *caller = &numbers.items[calls->items[call].caller];

                own->number = caller->next_free;
                own->next_free = own->number + 1;
                caller->next_free += own->descendants + 1;
                ordered->items[own->number] =
                        (struct call){ caller->number, calls->items[call].location };
        }

        vector_foreach(node, nodes)
                node->call = numbers.items[node->call].number;
        return 0;
}

static const struct node_row *find_node(const struct session *session,
                                        const node_vector *more_nodes, uint32_t id)
{
        return id < session->nodes.count ? &session->nodes.items[id]
                                         : &more_nodes->items[id - session->nodes.count];
}

/* CALL_TRUNCATED is a callee of the root, and keeps its number because it comes first. The calls
 * below it follow it, and so are steps. */
int calls_build(const struct session *session, const node_vector *more_nodes,
                const struct filter *filter, const byte_vector *hidden, call_vector *calls,
                filtered_node_vector *nodes)
{
        _cleanup_(builder_free) struct builder builder = { .session = session,
                                                           .filter = filter,
                                                           .hidden = hidden };

        assert(calls->count == 0 && nodes->count == 0);

        if (frame_matches_find(session, filter, &builder.location_matches) < 0 ||
            vector_extend_to(&builder.calls, CALL_TRUNCATED + 1) < 0 ||
            vector_extend_to(&builder.kept_modules, session->modules.count) < 0 ||
            vector_extend_to(nodes, session->nodes.count + more_nodes->count) < 0)
                return -ENOMEM;

        for (uint32_t id = 1; id < session->modules.count; id++)
                builder.kept_modules.items[id] =
                        filter_keeps_module(filter, &session->modules.items[id]);

        for (uint32_t id = 1; id < nodes->count; id++) {
                const struct node_row *node = find_node(session, more_nodes, id);
                struct filtered_node *stack = &nodes->items[id];

                if (node->parent_id) {
                        *stack = nodes->items[node->parent_id];
                } else {
                        stack->call = node->truncation_id ? CALL_TRUNCATED : CALL_ROOT;
                        stack->truncation_id = node->truncation_id;
                }

                int r = add_frame(&builder, node->frame_id, stack);
                if (r < 0)
                        return r;
        }
        return order_depth_first(&builder.calls, calls, nodes);
}

bool filtered_node_is_shown(const struct filtered_node *node, const struct filter *filter)
{
        if (filter->patterns[FILTER_FOCUS] && !has_match(node->matches, FILTER_FOCUS))
                return false;
        return !has_match(node->matches, FILTER_IGNORE) && call_is_step(node->call);
}
