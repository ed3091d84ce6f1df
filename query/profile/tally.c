#include "query/profile/tally.h"

#include "lib/base/interner.h"
#include "lib/base/radix_sort.h"
#include "query/profile/call_walk.h"

struct place_state {
        size_t row; /* plus one; one below the tallying's `first_row` is of an earlier context */
        uint32_t depth; /* how many calls on the path are in the place */
        uint64_t hottest_weight;
};

struct line_state {
        size_t row; /* plus one; the one that `weight` is of */
        uint64_t weight;
};

/* Contexts are tallied one after another. */
struct tallying {
        const struct profile *profile;
        const u32_vector *places;
        tally_vector *rows;
        struct stack_costs costs;
        struct walk walk;
        struct context context;
        size_t first_row;

        VECTOR(struct place_state) states;
        struct interner line_keys;
        u32_vector line_of_location; /* plus one */
        VECTOR(struct line_state) lines;
};

static void tallying_free(struct tallying *tallying)
{
        stack_costs_free(&tallying->costs);
        walk_free(&tallying->walk);
        vector_free(&tallying->states);
        interner_free(&tallying->line_keys);
        vector_free(&tallying->line_of_location);
        vector_free(&tallying->lines);
}

static uint32_t place_of(const struct tallying *tallying, uint32_t call)
{
        return call_is_step(call)
                       ? tallying->places->items[tallying->profile->calls.items[call].location]
                       : 0;
}

static int enter(void *context, uint32_t call)
{
        struct tallying *tallying = context;
        uint32_t place = place_of(tallying, call);
        struct place_state *state = &tallying->states.items[place];

        state->depth++;
        if (!place || state->row > tallying->first_row)
                return 0;

        state->row = tallying->rows->count + 1;
        state->hottest_weight = 0;
        return vector_push(
                tallying->rows,
                (struct tally_row){ place, tallying->context,
                                    .location = tallying->profile->calls.items[call].location,
                                    .is_inlined = true });
}

static struct line_state *find_line(struct tallying *tallying, uint32_t place,
                                    uint32_t location_index)
{
        uint32_t *position = &tallying->line_of_location.items[location_index];

        if (!*position) {
                const struct location_row *location =
                        &tallying->profile->session->locations.items[location_index];
                uint32_t key[] = { place, location->file_id, location->line };

                if (interner_add(&tallying->line_keys, key, sizeof(key), position) < 0)
                        return NULL;
                ++*position;
        }
        return &tallying->lines.items[*position - 1];
}

static int add_self(struct tallying *tallying, struct place_state *state, uint32_t call,
                    const struct cost *cost)
{
        uint32_t location = tallying->profile->calls.items[call].location;
        struct tally_row *row = &tallying->rows->items[state->row - 1];
        struct line_state *line = find_line(tallying, row->place, location);
        if (!line)
                return -ENOMEM;

        row->is_inlined = (row->is_inlined || cost_is_zero(&row->self)) &&
                          profile_location(tallying->profile, call)->is_inlined;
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
        struct tallying *tallying = context;
        uint32_t place = place_of(tallying, call);
        struct place_state *state = &tallying->states.items[place];
        if (!place)
                return 0;

        struct tally_row *row = &tallying->rows->items[state->row - 1];
        if (--state->depth == 0)
                cost_add(&row->total, total);
        if (!cost_is_zero(self))
                return add_self(tallying, state, call, self);
        if (row->is_inlined && cost_is_zero(&row->self))
                row->is_inlined = profile_location(tallying->profile, call)->is_inlined;
        return 0;
}

static uint64_t context_and_leaf(const void *item)
{
        const struct stack_cost *stack = item;
        return hashmap_pair(stack->context, stack->leaf);
}

int tally(const struct profile *profile, const u32_vector *places, enum dimension by,
          tally_vector *rows)
{
        _cleanup_(tallying_free) struct tallying tallying = { profile, places, rows,
                                                              .walk.profile = profile };
        uint32_t highest = 0;

        vector_foreach(place, places)
                highest = MAX(highest, *place);
        if (profile_sum_stacks(profile, by, &tallying.costs) < 0 ||
            vector_extend_to(&tallying.states, (size_t)highest + 1) < 0 ||
            vector_extend_to(&tallying.line_of_location, places->count) < 0 ||
            vector_extend_to(&tallying.lines, places->count) < 0)
                return -ENOMEM;
        if (tallying.costs.contexts.count > 1 &&
            radix_sort(&tallying.costs.stacks, context_and_leaf, NULL) < 0)
                return -ENOMEM;

        const struct stack_cost *stacks = tallying.costs.stacks.items;
        int r = 0;
        for (size_t first = 0, end = 0; first < tallying.costs.stacks.count && r == 0;
             first = end) {
                while (end < tallying.costs.stacks.count &&
                       stacks[end].context == stacks[first].context)
                        end++;
                tallying.context = tallying.costs.contexts.items[stacks[first].context];
                tallying.first_row = rows->count;
                r = walk_stacks(&tallying.walk, stacks + first, end - first,
                                &(struct walk_visitor){ enter, leave, &tallying });
        }
        return r;
}
