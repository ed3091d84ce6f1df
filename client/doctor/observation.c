#include "client/doctor/observation.h"

#include "lib/base/text.h"

static const char *name_of(const struct profile *profile, uint32_t call)
{
        if (!call_is_step(call))
                return "";
        return session_function_name(profile->session,
                                     profile_location(profile, call)->function_id);
}

static uint32_t caller_of(const struct profile *profile, uint32_t call)
{
        return call_is_step(call) ? profile->calls.items[call].caller : call;
}

/* Returns PART_COUNT for a call that is in no part. */
static enum work_part part_of(const struct profile *profile, const struct known_answers *answers,
                              uint32_t call)
{
        static const char *const functions[PART_COUNT] = {
                [PART_SMALL] = "small_share",     [PART_MEDIUM] = "medium_share",
                [PART_LARGE] = "large_share",     [PART_FIRST_LINE] = "two_lines",
                [PART_SECOND_LINE] = "two_lines", [PART_ADDITIONS] = "additions",
                [PART_DIVISIONS] = "divisions",   [PART_KERNEL] = "enter_kernel",
        };

        for (enum work_part part = 0; part < PART_COUNT; part++) {
                bool is_line = part == PART_FIRST_LINE || part == PART_SECOND_LINE;

                if (text_equal(name_of(profile, call), functions[part]) &&
                    (!is_line || profile_location(profile, call)->line ==
                                         answers->lines[part - PART_FIRST_LINE]))
                        return part;
        }
        return PART_COUNT;
}

static bool has_right_callers(const struct profile *profile, uint32_t call)
{
        for (int depth = 0; depth < WORK_DEPTH + 2; depth++) {
                const char *expected = depth < WORK_DEPTH ? "descend" : "run_part";

                call = caller_of(profile, call);
                if (!text_equal(name_of(profile, call), depth > WORK_DEPTH ? "main" : expected))
                        return false;
        }

        while (call_is_step(call))
                call = caller_of(profile, call);
        return call == CALL_ROOT;
}

static void observe_system_call(const struct profile *profile, const struct stack_cost *stack,
                                struct observation *seen)
{
        bool is_in_system_call = false;

        for (uint32_t call = stack->leaf; call_is_step(call); call = caller_of(profile, call)) {
                const char *name = name_of(profile, call);

                seen->hides_kernel_names |= text_equal(name, "[kernel]");
                is_in_system_call |= text_after(name, "entry_SYSCALL") ||
                                     text_equal(name, "el0_svc") ||
                                     text_equal(name, "do_syscall_64");
                if (!is_in_system_call)
                        continue;

                if (text_equal(name, "make_system_call")) {
                        seen->system_calls += stack->cost.samples;
                        return;
                }
                /* Every other function below descend() has no system call. */
                if (text_equal(name, "descend")) {
                        seen->misplaced_system_calls += stack->cost.samples;
                        return;
                }
        }
}

int observation_make(const struct profile *profile, const struct known_answers *answers,
                     struct observation *out)
{
        _cleanup_(stack_costs_free) struct stack_costs costs = { 0 };

        int r = stack_costs_build(profile, BY_FUNCTION, &costs);
        if (r < 0)
                return r;

        *out = (struct observation){
                .samples = profile->trust.samples,
                .lost = profile->trust.lost,
                .has_cycles_and_instructions =
                        profile->term_ids[NUMERATOR] && profile->term_ids[DENOMINATOR],
        };
        vector_foreach(stack, &costs.stacks) {
                enum work_part part = part_of(profile, answers, stack->leaf);

                if (part < PART_COUNT)
                        cost_add(&out->parts[part], &stack->cost);
                if (part <= PART_LARGE)
                        out->stacks += stack->cost.samples;
                if (part <= PART_LARGE && has_right_callers(profile, stack->leaf))
                        out->right_stacks += stack->cost.samples;
                observe_system_call(profile, stack, out);
        }
        return 0;
}
