#include "query/views/annotate/assembly_loops.h"

#include <assert.h>

#include "lib/base/text.h"

enum {
        DEEPEST_LOOP = 12
};

/* An instruction. Here they are numbered from 1, so that 0 is none. */
struct vertex {
        uint32_t successors[2];
        uint32_t first_jumper; /* those that jump here form a list */
        uint32_t next_jumper;
        uint32_t entered; /* its number in the depth-first search, from 1 */
        uint32_t left;    /* the highest such number among its descendants */
        uint32_t loop;
};

struct flow {
        VECTOR(struct vertex) vertices;
        u32_vector order; /* as the search entered them */
        u32_vector pending;
};

static void flow_free(struct flow *flow)
{
        vector_free(&flow->vertices);
        vector_free(&flow->order);
        vector_free(&flow->pending);
}

/* What follows such a call is other code, and would often seem to close a loop. */
static bool never_returns(const char *name)
{
        static const char *const names[] = { "abort",       "exit",          "_exit",
                                             "longjmp",     "__assert_fail", "__stack_chk_fail",
                                             "__cxa_throw", "__cxa_rethrow", "_Unwind_Resume" };

        for (size_t i = 0; name && i < ARRAY_SIZE(names); i++) {
                const char *rest = text_after(name, names[i]);
                if (rest && (!rest[0] || rest[0] == '@'))
                        return true;
        }
        return name && (text_after(name, "std::__throw_") ||
                        text_after(name, "core::panicking::") || text_after(name, "runtime.panic"));
}

static void link_vertices(struct flow *flow, const struct assembly *assembly,
                          const struct assembly_part *part, const struct session *session)
{
        struct vertex *vertices = flow->vertices.items;

        for (uint32_t at = 1; at < flow->vertices.count; at++) {
                const struct assembly_row *row = &assembly->rows.items[part->first_row + at - 1];
                const char *callee =
                        row->instruction.kind == INSTRUCTION_CALL
                                ? session->functions.items[row->target_function_id].name
                                : NULL;

                /* Go grows its stack, and then jumps back to the function's first instruction. */
                if (at + 1 < flow->vertices.count && instruction_falls_through(&row->instruction) &&
                    !never_returns(callee) && !(callee && text_after(callee, "runtime.morestack")))
                        vertices[at].successors[0] = at + 1;
                if (row->target_row && row->instruction.kind != INSTRUCTION_CALL) {
                        uint32_t target = row->target_row - part->first_row;

                        vertices[at].successors[1] = target;
                        vertices[at].next_jumper = vertices[target].first_jumper;
                        vertices[target].first_jumper = at;
                }
        }
}

static void enter(struct flow *flow, uint32_t at)
{
        flow->order.items[flow->order.count++] = at;
        flow->vertices.items[at].entered = flow->order.count;
        flow->pending.items[flow->pending.count++] = at;
}

static void search_depth_first(struct flow *flow, uint32_t root)
{
        enter(flow, root);
        while (flow->pending.count > 0) {
                struct vertex *vertex = &flow->vertices.items[*vector_last(&flow->pending)];
                uint32_t next = 0;

                for (size_t i = 0; i < ARRAY_SIZE(vertex->successors) && !next; i++)
                        if (!flow->vertices.items[vertex->successors[i]].entered)
                                next = vertex->successors[i];
                if (next) {
                        enter(flow, next);
                } else {
                        vertex->left = flow->order.count;
                        flow->pending.count--;
                }
        }
}

static void add_to_loop(struct flow *flow, const struct vertex *head, uint32_t at, uint32_t loop)
{
        struct vertex *vertex = &flow->vertices.items[at];

        if (vertex->entered >= head->entered && vertex->entered <= head->left &&
            vertex->loop != loop) {
                vertex->loop = loop;
                flow->pending.items[flow->pending.count++] = at;
        }
}

/* A loop is those descendants of its head, in the depth-first search, that lead back to the head.
 * Returns false if there are none. */
static bool mark_loop(struct flow *flow, uint32_t start, uint32_t loop)
{
        const struct vertex *vertices = flow->vertices.items, *head = &vertices[start];

        for (uint32_t at = start;; at = flow->pending.items[--flow->pending.count]) {
                if (vertices[at - 1].successors[0])
                        add_to_loop(flow, head, at - 1, loop);
                for (uint32_t from = vertices[at].first_jumper; from;
                     from = vertices[from].next_jumper)
                        add_to_loop(flow, head, from, loop);
                if (flow->pending.count == 0)
                        return head->loop == loop;
        }
}

int assembly_find_loops(struct assembly *assembly, const struct assembly_part *part,
                        const struct session *session)
{
        _cleanup_(flow_free) struct flow flow = { 0 };
        size_t count = part->end_row - part->first_row;

        assert(assembly->loops.count > 0);

        if (vector_extend_to(&flow.vertices, count + 1) < 0 ||
            vector_reserve(&flow.order, count) < 0 || vector_reserve(&flow.pending, count) < 0)
                return -ENOMEM;

        link_vertices(&flow, assembly, part, session);
        for (uint32_t at = 1; at <= count; at++)
                if (!flow.vertices.items[at].entered)
                        search_depth_first(&flow, at);

        /* Outer loops come first, so that inner ones are marked over them. */
        vector_foreach(at, &flow.order) {
                uint32_t parent = flow.vertices.items[*at].loop,
                         depth = assembly->loops.items[parent].depth + 1;

                if (depth > DEEPEST_LOOP || !mark_loop(&flow, *at, assembly->loops.count))
                        continue;

                struct assembly_loop loop = {
                        .head = part->first_row + *at - 1,
                        .parent = parent,
                        .depth = depth,
                };
                if (vector_push(&assembly->loops, loop) < 0)
                        return -ENOMEM;
        }

        for (uint32_t at = 1; at <= count; at++)
                assembly->rows.items[part->first_row + at - 1].loop = flow.vertices.items[at].loop;
        return 0;
}
