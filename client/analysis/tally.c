#include "client/analysis/tally.h"

#include "lib/base/interner.h"

struct row_state {
        size_t last_stack; /* plus one */
        uint64_t hottest_weight;
};

struct tallying {
        const struct profile *profile;
        tally_vector *rows;
        struct stack_costs costs;
        VECTOR(struct row_state) states;
        struct hashmap positions; /* of rows, by context and place */
        struct interner lines;
        u64_vector line_weights;
};

static void tallying_free(struct tallying *tallying)
{
        stack_costs_free(&tallying->costs);
        vector_free(&tallying->states);
        hashmap_free(&tallying->positions);
        interner_free(&tallying->lines);
        vector_free(&tallying->line_weights);
}

static int find_row(struct tallying *tallying, uint32_t context, uint32_t place, uint32_t location,
                    size_t *index)
{
        size_t position = hashmap_get(&tallying->positions, hashmap_pair(context, place));

        if (!position) {
                struct tally_row row = { place, tallying->costs.contexts.items[context],
                                         .location = location, .is_inlined = true };
                position = tallying->rows->count + 1;
                if (vector_push(tallying->rows, row) < 0 ||
                    vector_extend_to(&tallying->states, position) < 0 ||
                    hashmap_put(&tallying->positions, hashmap_pair(context, place), position) < 0)
                        return -ENOMEM;
        }
        *index = position - 1;
        return 0;
}

static int add_self(struct tallying *tallying, size_t index, uint32_t location_index,
                    const struct cost *cost)
{
        const struct location_row *location =
                &tallying->profile->session->locations.items[location_index];
        struct tally_row *row = &tallying->rows->items[index];
        uint32_t key[] = { index, location->file_id, location->line }, line;

        row->is_inlined = (row->is_inlined || cost_is_zero(&row->self)) && location->is_inlined;
        cost_add(&row->self, cost);

        if (interner_add(&tallying->lines, key, sizeof(key), &line) < 0 ||
            vector_extend_to(&tallying->line_weights, line + 1) < 0)
                return -ENOMEM;
        tallying->line_weights.items[line] += cost->weight;
        if (tallying->line_weights.items[line] >= tallying->states.items[index].hottest_weight) {
                tallying->states.items[index].hottest_weight = tallying->line_weights.items[line];
                row->location = location_index;
        }
        return 0;
}

static int add_stack(struct tallying *tallying, const u32_vector *places, size_t number)
{
        const struct profile *profile = tallying->profile;
        const struct stack_cost *stack = &tallying->costs.stacks.items[number];

        for (uint32_t call = stack->leaf; call_is_step(call);
             call = profile->calls.items[call].caller) {
                uint32_t location = profile->calls.items[call].location;
                size_t index;

                if (!places->items[location])
                        continue;
                if (find_row(tallying, stack->context, places->items[location], location, &index) <
                    0)
                        return -ENOMEM;
                if (call == stack->leaf && add_self(tallying, index, location, &stack->cost) < 0)
                        return -ENOMEM;
                if (tallying->states.items[index].last_stack == number + 1)
                        continue;

                struct tally_row *row = &tallying->rows->items[index];
                tallying->states.items[index].last_stack = number + 1;
                cost_add(&row->total, &stack->cost);
                if (cost_is_zero(&row->self))
                        row->is_inlined &=
                                profile->session->locations.items[location].is_inlined != 0;
        }
        return 0;
}

int tally(const struct profile *profile, const u32_vector *places, enum dimension by,
          tally_vector *rows)
{
        _cleanup_(tallying_free) struct tallying tallying = { .profile = profile, .rows = rows };

        int r = profile_sum_stacks(profile, by, &tallying.costs);
        for (size_t i = 0; i < tallying.costs.stacks.count && r == 0; i++)
                if (!cost_is_zero(&tallying.costs.stacks.items[i].cost))
                        r = add_stack(&tallying, places, i);
        return r;
}
