/* One line a stack: the process, the frames from the root to the leaf, and a count. */

#include <inttypes.h>

#include "client/output/export/export.h"
#include "lib/base/interner.h"
#include "lib/base/text.h"
#include "query/profile/stack_costs.h"

struct folded_stack {
        const uint32_t *labels;
        size_t depth;
        struct cost cost;
};

struct folding {
        const struct profile *profile;
        struct interner labels;
        u32_vector label_of_function; /* plus one */
        struct interner paths;
        VECTOR(struct folded_stack) stacks;
        u32_vector path;
};

static void folding_free(struct folding *folding)
{
        interner_free(&folding->labels);
        vector_free(&folding->label_of_function);
        interner_free(&folding->paths);
        vector_free(&folding->stacks);
        vector_free(&folding->path);
}

static int push_label(struct folding *folding, const char *name, const char *suffix)
{
        _cleanup_free_ char *printable = text_printable(name);
        _cleanup_free_ char *label = printable ? text_format("%s%s", printable, suffix) : NULL;
        uint32_t index;
        if (!label)
                return -ENOMEM;

        /* The format has no way to escape its separator. */
        for (char *p = label; (p = strchr(p, ';'));)
                *p = ':';

        int r = interner_add_string(&folding->labels, label, &index);
        if (r < 0)
                return r;

        return vector_push(&folding->path, index);
}

static int push_function(struct folding *folding, uint32_t id)
{
        const struct session *session = folding->profile->session;
        uint32_t *known = &folding->label_of_function.items[id];
        if (*known)
                return vector_push(&folding->path, *known - 1);

        int r = push_label(folding, session->functions.items[id].name,
                           session_module(session, id)->traits->is_kernel ? "_[k]" : "");
        if (r < 0)
                return r;

        *known = *vector_last(&folding->path) + 1;
        return 0;
}

/* Fills `folding->path` with a stack's labels, from the leaf to the process. */
static int trace_path(struct folding *folding, uint32_t call, const char *process)
{
        const struct profile *profile = folding->profile;
        int r;

        folding->path.count = 0;
        for (; call_is_step(call); call = profile->calls.items[call].caller) {
                r = push_function(folding, profile_location(profile, call)->function_id);
                if (r < 0)
                        return r;
        }
        if (call == CALL_TRUNCATED) {
                r = push_label(folding, "[truncated]", /* suffix= */ "");
                if (r < 0)
                        return r;
        }
        return push_label(folding, process, /* suffix= */ "");
}

static int add_stack(struct folding *folding, const struct stack_cost *stack, const char *process)
{
        const u32_vector *path = &folding->path;
        uint32_t index;

        int r = trace_path(folding, stack->leaf, process);
        if (r < 0)
                return r;

        r = interner_add(&folding->paths, path->items, path->count * sizeof(uint32_t), &index);
        if (r < 0)
                return r;

        if (r > 0) {
                struct folded_stack added = { .labels = interner_key(&folding->paths, index),
                                              .depth = path->count };

                r = vector_push(&folding->stacks, added);
                if (r < 0)
                        return r;
        }

        cost_add(&folding->stacks.items[index].cost, &stack->cost);
        return 0;
}

static int compare_stacks(const void *left, const void *right, void *labels)
{
        const struct folded_stack *a = left, *b = right;

        for (size_t i = a->depth, j = b->depth; i > 0 && j > 0;)
                if (a->labels[--i] != b->labels[--j])
                        return strcmp(interner_key(labels, a->labels[i]),
                                      interner_key(labels, b->labels[j]));
        return COMPARE(a->depth, b->depth);
}

/* Most waits are shorter than a sampling period, so time is counted in microseconds. */
static uint64_t count_of(const struct profile *profile, const struct cost *cost)
{
        const uint64_t ns_per_us = 1000;

        if (profile->measure.is_told_in_samples)
                return cost->samples;
        if (profile->measure.unit == UNIT_SECONDS)
                return MAX((cost->weight + ns_per_us / 2) / ns_per_us, 1);
        return cost->weight;
}

int export_folded(const struct profile *profile, FILE *file, struct error *err)
{
        const struct session *session = profile->session;
        _cleanup_(folding_free) struct folding folding = { .profile = profile };
        _cleanup_(stack_costs_free) struct stack_costs costs = { 0 };

        if (vector_extend_to(&folding.label_of_function, session->functions.count) < 0 ||
            stack_costs_build(profile, BY_PROCESS, &costs) < 0)
                return error_no_memory(err);

        vector_foreach(stack, &costs.stacks) {
                if (stack->cost.samples == 0)
                        continue;

                uint32_t process_id = costs.contexts.items[stack->context].process_id;
                int r = add_stack(&folding, stack, session->processes.items[process_id].name);
                if (r < 0)
                        return error_no_memory(err);
        }

        if (folding.stacks.count > 1)
                qsort_r(folding.stacks.items, folding.stacks.count, sizeof(struct folded_stack),
                        compare_stacks, &folding.labels);
        vector_foreach(stack, &folding.stacks) {
                for (size_t i = stack->depth; i-- > 0;) {
                        fputs_unlocked(interner_key(&folding.labels, stack->labels[i]), file);
                        fputc_unlocked(i ? ';' : ' ', file);
                }
                fprintf(file, "%" PRIu64 "\n", count_of(profile, &stack->cost));
        }
        return 0;
}
