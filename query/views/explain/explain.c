#include "query/views/explain/explain.h"

#include <assert.h>

#include "lib/base/numbers.h"
#include "lib/base/text.h"
#include "query/views/explain/cpu_rules.h"
#include "query/views/explain/wait_rules.h"

/* docs/reference/explain.md says when each is raised. */
static const struct rule rules[] = {
        { .kind = "unoptimised",
          .check = check_build,
          .subject = "unoptimised code",
          .advice = "build with -O2 -g, and record again: the profile may be quite another" },
        { .kind = "allocation",
          .check = check_activity,
          .activity = ACTIVITY_ALLOCATION,
          .subject = "allocation",
          .text = "memory is allocated and freed",
          .advice = "allocate once outside the loop and use the memory again, or reserve the "
                    "final size first" },
        { .kind = "copying",
          .check = check_activity,
          .activity = ACTIVITY_COPYING,
          .subject = "copying",
          .text = "memory is copied",
          .advice = "pass a reference or a view, work in place, and do not grow an array by one "
                    "item at a time" },
        { .kind = "math",
          .check = check_activity,
          .activity = ACTIVITY_MATH,
          .subject = "libm",
          .text = "the math library is called",
          .advice = "take calls whose argument does not change out of the loop, keep a table, or "
                    "multiply in place of pow" },
        { .kind = "syscalls",
          .check = check_small_calls,
          .subject = "small system calls",
          .text = "many small system calls are made",
          .advice = "make fewer calls, each of which does more" },
        { .kind = "page-faults",
          .check = check_activity,
          .activity = ACTIVITY_PAGE_FAULT,
          .subject = "page faults",
          .text = "the kernel serves page faults",
          .advice = "touch less memory, or use it again in place of freeing it" },
        { .kind = "startup",
          .check = check_activity,
          .activity = ACTIVITY_STARTUP,
          .subject = "startup",
          .text = "programs are started and their code is loaded",
          .advice = "start fewer processes and give each more work, or load fewer libraries" },
        { .kind = "interpreter",
          .check = check_interpreter,
          .subject = "loops in scripts",
          .text = "script code is interpreted step by step",
          .advice = "work on whole arrays or use a builtin in place of the loop, or compile that "
                    "part" },
        { .kind = "gc",
          .check = check_activity,
          .activity = ACTIVITY_GC,
          .subject = "garbage collection",
          .text = "garbage is collected",
          .advice = "make fewer temporary objects, or give the runtime a larger heap" },
        { .kind = "blas",
          .check = check_blas,
          .subject = "the reference BLAS",
          .text = "the reference BLAS, which is not tuned for any processor, is called",
          .advice = "install an optimised one, such as OpenBLAS or BLIS; the program need not "
                    "change" },
        { .kind = "stalls",
          .check = check_stalls,
          .text = "the processor finishes few instructions for its cycles",
          .advice = "go through memory in order and keep the data small; record -e cache-misses "
                    "or -e branch-misses tells those causes apart" },
        { .kind = "waiting",
          .check = check_waiting,
          .text = "is blocked",
          .advice = "see what the system call waits for" },
        { .check = check_threads },
};

void explanation_free(struct explanation *explanation)
{
        vector_free(&explanation->findings);
        vector_free(&explanation->not_seen);
        arena_free(&explanation->arena);
}

static bool has_cpi(const struct profile *profile)
{
        return profile->term_ids[NUMERATOR] && profile->term_ids[DENOMINATOR];
}

static const char *describe_checks(struct inquiry *inquiry)
{
        const struct profile *profile = inquiry->profile;
        const char *text = NULL,
                   *of_threads = inquiry->threads ? inquiry->threads->looked_at : NULL;

        if (profile->shown.samples < FEWEST_SAMPLES)
                return of_threads ? inquiry_format(inquiry, "%s", of_threads) : NULL;

        for (size_t i = 0; i < ARRAY_SIZE(rules); i++)
                if (rules[i].subject)
                        text = text ? inquiry_format(inquiry, "%s, %s", text, rules[i].subject)
                                    : rules[i].subject;
        return inquiry_format(inquiry, "%s samples of %s of CPU time, for %s%s%s%s",
                              format_integer(profile->shown.samples).text,
                              format_seconds(profile_seconds(profile, &profile->shown)).text, text,
                              has_cpi(profile) ? ", stalls" : "", of_threads ? "; " : "",
                              of_threads ?: "");
}

/* What kinds of time could hide a finding. */
struct blind_costs {
        struct cost unknown_build; /* of the user's own native code */
        struct cost stripped_python;
        struct cost large_calls;
};

static struct blind_costs sum_blind_costs(const struct inquiry *inquiry)
{
        const struct session *session = inquiry->session;
        struct blind_costs sums = { 0 };

        vector_foreach(stack, &inquiry->stacks) {
                if (stack->activity == ACTIVITY_SYSTEM_CALL)
                        cost_add(&sums.large_calls, &stack->cost);
                if (!stack->build_id)
                        continue;

                const struct function_row *function = &session->functions.items[stack->build_id];
                const struct module *module = session_module(session, stack->build_id);
                if (module->traits->is_file && !function->build_flags && !inquiry->own.stand_in &&
                    own_code_has(&inquiry->own, stack->leaf - session->locations.items))
                        cost_add(&sums.unknown_build, &stack->cost);
                if (stack->is_in_interpreter && !function->is_named &&
                    text_equal(session_language(session, stack->script_id), "python"))
                        cost_add(&sums.stripped_python, &stack->cost);
        }
        return sums;
}

static int add_blind_spots(struct inquiry *inquiry)
{
        const struct profile *profile = inquiry->profile;
        struct blind_costs sums = sum_blind_costs(inquiry);
        bool has_stacks = !text_equal(inquiry->session->row.unwind, "none");
        double off_s = inquiry_unexplained_s(inquiry);
        const struct {
                bool applies;
                const char *text;
        } spots[] = {
                { profile->shown.samples < FEWEST_SAMPLES,
                  "where the CPU time goes: there are too few samples" },
                { profile->shown.samples >= FEWEST_SAMPLES &&
                          profile->shown.samples < 10 * (uint64_t)FEWEST_SAMPLES,
                  "whatever has under 20 samples; a longer run or a higher -F gives more" },
                { true, "whether the work itself is needed, or a better algorithm would do" },
                { !has_stacks, "who calls the libraries and the kernel, without stacks" },
                { has_stacks && profile->trust.complete_pct < 90,
                  "the callers that truncated stacks lack" },
                { inquiry_is_enough(inquiry, &sums.unknown_build),
                  "whether your code was optimised, which the session tells only with -g" },
                { inquiry_is_enough(inquiry, &sums.stripped_python),
                  "Python's garbage collector, which has no name in a stripped interpreter" },
                { inquiry_is_enough(inquiry, &sums.large_calls),
                  "whether the larger system calls are needed; report --by syscall has them" },
                { !has_cpi(profile), "stalls, which need samples of cycles and instructions" },
                { off_s >= fmax(inquiry->least_s, 0.1),
                  inquiry_format(inquiry, "why the program was on no CPU for %s",
                                 format_seconds(off_s).text) },
                { !session_has_threads(inquiry->session),
                  "what threads wait for and how they share work, which record --threads shows" },
        };

        for (size_t i = 0; i < ARRAY_SIZE(spots); i++)
                if (spots[i].applies && vector_push(&inquiry->out->not_seen, spots[i].text) < 0)
                        return -ENOMEM;
        if (!inquiry->threads)
                return 0;

        vector_foreach(text, &inquiry->threads->not_seen)
                if (vector_push(&inquiry->out->not_seen, inquiry_format(inquiry, "%s", *text)) < 0)
                        return -ENOMEM;
        return 0;
}

/* A launched command's time includes its waits. A server's do not make its work any less. */
static double least_cpu_s(const struct inquiry *inquiry)
{
        const struct profile *profile = inquiry->profile;
        double cpu_s = profile_seconds(profile, &profile->whole);
        bool is_launched = text_equal(inquiry->session->row.mode, "launch");

        if (!is_launched || filter_selects(profile->filter))
                return cpu_s / 10;
        return (cpu_s + inquiry_blocked_s(inquiry)) / 10;
}

static int compare_findings(const void *left, const void *right)
{
        const struct explained *a = left, *b = right;
        return COMPARE(b->seconds, a->seconds) ?: strcmp(a->text, b->text);
}

static void inquiry_free(struct inquiry *inquiry)
{
        own_code_free(&inquiry->own);
        vector_free(&inquiry->stacks);
}

int explanation_build(const struct profile *profile, const struct threads *threads,
                      struct explanation *out)
{
        _cleanup_(inquiry_free) struct inquiry inquiry = {
                .profile = profile,
                .session = profile->session,
                .threads = threads,
                .out = out,
        };

        assert(profile_can_be_explained(profile) && out->findings.count == 0);

        if (own_code_find(profile->session, profile->filter, &inquiry.own) < 0 ||
            read_stacks(profile, &inquiry.own, &inquiry.stacks) < 0 ||
            cpu_rules_prepare(&inquiry) < 0)
                return -ENOMEM;
        inquiry.least_s = least_cpu_s(&inquiry);

        for (size_t i = 0; i < ARRAY_SIZE(rules); i++) {
                int r = rules[i].check(&inquiry, &rules[i]);
                if (r < 0)
                        return r;
        }
        vector_sort(&out->findings, compare_findings);

        out->looked_at = describe_checks(&inquiry);
        if (add_blind_spots(&inquiry) < 0 || inquiry.has_failed)
                return -ENOMEM;
        return 0;
}

int explanation_find(const struct profile *profile, struct explanation *out, struct error *err)
{
        _cleanup_(threads_free) struct threads threads = { 0 };
        bool has_threads = session_has_threads(profile->session);

        if (has_threads) {
                int r = threads_analyse(profile, /* spin= */ NULL, &threads, err);
                if (r < 0)
                        return r;
        }
        return explanation_build(profile, has_threads ? &threads : NULL, out);
}

static int count_down(void *context, _unused_ const void *row)
{
        size_t *left = context;

        return --*left > 0 ? 0 : -ECANCELED;
}

int explanation_is_quick(const struct session *session, struct error *err)
{
        size_t waits_left = 30000;

        int r = session_reader_scan(session->reader, TABLE_WAITS, count_down, &waits_left, err);
        if (waits_left == 0)
                return 0;
        return r < 0 ? r : 1;
}
