#include "query/profile/tally.h"

#include <assert.h>

#include "lib/base/interner.h"
#include "lib/base/radix_sort.h"
#include "query/profile/call_walk.h"

struct place_state {
        size_t row;     /* plus one; up to `first_row`, it is the row of an earlier context */
        uint32_t depth; /* how many calls on the path are in the place */
        uint64_t hottest_weight;
};

struct line_state {
        size_t row; /* plus one; the one that `weight` is of */
        uint64_t weight;
};

/* Contexts are tallied one after another. */
struct tallier {
        const struct profile *profile;
        const u32_vector *places;
        tally_vector *rows;
        struct stack_costs costs;
        struct call_walk walk;
        struct context context;
        size_t first_row;

        VECTOR(struct place_state) states;
        struct interner line_keys;
        u32_vector line_of_location; /* plus one */
        VECTOR(struct line_state) lines;
};

static void tallier_free(struct tallier *tallier)
{
        stack_costs_free(&tallier->costs);
        call_walk_free(&tallier->walk);
        vector_free(&tallier->states);
        interner_free(&tallier->line_keys);
        vector_free(&tallier->line_of_location);
        vector_free(&tallier->lines);
}

static uint32_t place_of(const struct tallier *tallier, uint32_t call)
{
        return call_is_step(call)
                       ? tallier->places->items[tallier->profile->calls.items[call].location]
                       : 0;
}

static int enter(void *context, uint32_t call)
{
        struct tallier *tallier = context;
        uint32_t place = place_of(tallier, call);
        struct place_state *state = &tallier->states.items[place];

        state->depth++;
        if (!place || state->row > tallier->first_row)
                return 0;

        state->row = tallier->rows->count + 1;
        state->hottest_weight = 0;
        struct tally_row row = {
                .place = place,
                .context = tallier->context,
                .location = tallier->profile->calls.items[call].location,
                .is_inlined = true,
        };
        return vector_push(tallier->rows, row);
}

static struct line_state *find_line(struct tallier *tallier, uint32_t place,
                                    uint32_t location_index)
{
        uint32_t *position = &tallier->line_of_location.items[location_index];

        if (!*position) {
                const struct location_row *location =
                        &tallier->profile->session->locations.items[location_index];
                uint32_t key[] = { place, location->file_id, location->line };

                if (interner_add(&tallier->line_keys, key, sizeof(key), position) < 0)
                        return NULL;
                ++*position;
        }
        return &tallier->lines.items[*position - 1];
}

static int add_self(struct tallier *tallier, struct place_state *state, uint32_t call,
                    const struct cost *cost)
{
        uint32_t location = tallier->profile->calls.items[call].location;
        struct tally_row *row = &tallier->rows->items[state->row - 1];
        struct line_state *line = find_line(tallier, row->place, location);
        if (!line)
                return -ENOMEM;

        row->is_inlined = (row->is_inlined || cost_is_zero(&row->self)) &&
                          profile_location(tallier->profile, call)->is_inlined;
        cost_add(&row->self, cost);

        if (line->row != state->row)
                *line = (struct line_state){ state->row };
        line->weight += cost->weight;
        if (line->weight >= state->hottest_weight) {
                state->hottest_weight = line->weight;
                row->location = location;
        }
        return 0;
}

static int leave(void *context, uint32_t call, const struct cost *self, const struct cost *total)
{
        struct tallier *tallier = context;
        uint32_t place = place_of(tallier, call);
        struct place_state *state = &tallier->states.items[place];
        if (!place)
                return 0;

        struct tally_row *row = &tallier->rows->items[state->row - 1];
        if (--state->depth == 0)
                cost_add(&row->total, total);
        if (!cost_is_zero(self))
                return add_self(tallier, state, call, self);
        if (row->is_inlined && cost_is_zero(&row->self))
                row->is_inlined = profile_location(tallier->profile, call)->is_inlined;
        return 0;
}

static uint64_t context_and_leaf(const void *item)
{
        const struct stack_cost *stack = item;
        return hashmap_pair(stack->context, stack->leaf);
}

/* The stacks are sorted by context. */
static int tally_contexts(struct tallier *tallier)
{
        const struct call_walk_visitor visitor = { .enter = enter,
                                                   .leave = leave,
                                                   .context = tallier };
        const struct stack_cost *stacks = tallier->costs.stacks.items;
        size_t count = tallier->costs.stacks.count;

        for (size_t first = 0, end = 0; first < count; first = end) {
                while (end < count && stacks[end].context == stacks[first].context)
                        end++;
                tallier->context = tallier->costs.contexts.items[stacks[first].context];
                tallier->first_row = tallier->rows->count;

                int r = call_walk_stacks(&tallier->walk, stacks + first, end - first, &visitor);
                if (r < 0)
                        return r;
        }
        return 0;
}

int tally(const struct profile *profile, const u32_vector *places, enum dimension by,
          tally_vector *rows)
{
        _cleanup_(tallier_free) struct tallier tallier = {
                .profile = profile,
                .places = places,
                .rows = rows,
                .walk.profile = profile,
        };
        uint32_t highest = 0;

        assert(places->count == profile->session->locations.count);

        vector_foreach(place, places)
                highest = MAX(highest, *place);
        if (stack_costs_build(profile, by, &tallier.costs) < 0 ||
            vector_extend_to(&tallier.states, (size_t)highest + 1) < 0 ||
            vector_extend_to(&tallier.line_of_location, places->count) < 0 ||
            vector_extend_to(&tallier.lines, places->count) < 0)
                return -ENOMEM;
        if (tallier.costs.contexts.count > 1 &&
            radix_sort(&tallier.costs.stacks, context_and_leaf, /* compare_ties= */ NULL) < 0)
                return -ENOMEM;

        return tally_contexts(&tallier);
}
