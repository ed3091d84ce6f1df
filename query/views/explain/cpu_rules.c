#include "query/views/explain/cpu_rules.h"

#include "lib/base/numbers.h"
#include "lib/base/text.h"
#include "lib/naming/installed.h"
#include "query/profile/runtime_functions.h"

/* A session does not count system calls, but each pays about 0.1 µs to enter and leave the kernel.
 * Where that is this much of their time, they take a few microseconds at most. */
#define SMALL_CALL_ENTRY_SHARE 0.04

/* The evaluator has a quarter or more of a loop over scalars, and next to none of a line that works
 * on whole arrays or calls a builtin. */
#define INTERPRETING_SHARE 0.1

/* Every program in a script language pays for starting it, and mostly cannot help that. */
#define LEAST_IMPORT_S 0.5

#define HIGH_CPI 2.0

enum {
        SAMPLES_FOR_A_SHARE = 40
};

/* How much of some stacks' time bears a sign. */
struct sign_count {
        uint64_t samples;
        uint64_t signs;
};

/* Gives stacks a new activity where enough of their group's time bears a sign. A line is judged by
 * itself if it has samples enough, and otherwise with its wider group. A script without lines is
 * divided by its innermost frames instead, so that a builtin is not taken for a loop beside it. */
struct promotion {
        enum activity to;
        double least_share;

        /* Returns false for a stack that is no candidate. */
        bool (*describe)(const struct read_stack *stack, uint64_t *group, bool *has_sign);
};

static int promote(struct inquiry *inquiry, const struct promotion *promotion)
{
        _cleanup_(interner_free) struct interner keys = { 0 };
        _cleanup_vector_ VECTOR(struct sign_count) shares = { 0 };
        _cleanup_vector_ VECTOR(struct candidate {
                struct read_stack *stack;
                uint32_t group;
                uint32_t line;
        }) candidates = { 0 };

        vector_foreach(stack, &inquiry->stacks) {
                const struct location_row *site = stack->site ?: &(struct location_row){ 0 };
                uint64_t key[] = { 0, hashmap_pair(site->function_id, site->line),
                                   site->line ? 0 : stack->script_id };
                struct candidate candidate = { .stack = stack };
                bool has_sign;

                if (!promotion->describe(stack, &key[0], &has_sign))
                        continue;
                if (interner_add(&keys, key, sizeof(key[0]), &candidate.group) < 0 ||
                    interner_add(&keys, key, sizeof(key), &candidate.line) < 0 ||
                    vector_extend_to(&shares, keys.keys.count) < 0 ||
                    vector_push(&candidates, candidate) < 0)
                        return -ENOMEM;

                shares.items[candidate.group].samples += stack->cost.samples;
                shares.items[candidate.line].samples += stack->cost.samples;
                shares.items[candidate.group].signs += has_sign ? stack->cost.samples : 0;
                shares.items[candidate.line].signs += has_sign ? stack->cost.samples : 0;
        }

        vector_foreach(candidate, &candidates) {
                struct sign_count share = shares.items[candidate->line];

                if (share.samples < SAMPLES_FOR_A_SHARE)
                        share = shares.items[candidate->group];
                if (share.signs > 1 &&
                    (double)share.signs >= promotion->least_share * (double)share.samples)
                        candidate->stack->activity = promotion->to;
        }
        return 0;
}

static bool describe_call(const struct read_stack *stack, uint64_t *group, bool *has_sign)
{
        if (stack->activity != ACTIVITY_SYSTEM_CALL)
                return false;

        for (const char *letter = stack->label; *letter; letter++)
                *group = *group * 257 + (uint8_t)*letter;
        *has_sign = stack->is_in_entry;
        return true;
}

/* What an interpreter allocates and copies in a loop over scalars is the cost of that loop. */
static bool describe_script(const struct read_stack *stack, uint64_t *group, bool *has_sign)
{
        enum activity activity = stack->activity;

        if (!stack->is_in_interpreter || !stack->site ||
            (activity && activity != ACTIVITY_ALLOCATION && activity != ACTIVITY_COPYING &&
             activity != ACTIVITY_MATH))
                return false;

        *group = stack->site->function_id;
        *has_sign = stack->is_evaluating;
        return true;
}

int cpu_rules_prepare(struct inquiry *inquiry)
{
        struct cost imports = { 0 };

        int r = promote(inquiry, &(struct promotion){ .to = ACTIVITY_SMALL_CALLS,
                                                      .least_share = SMALL_CALL_ENTRY_SHARE,
                                                      .describe = describe_call });
        if (r < 0)
                return r;

        r = promote(inquiry, &(struct promotion){ .to = ACTIVITY_INTERPRETING,
                                                  .least_share = INTERPRETING_SHARE,
                                                  .describe = describe_script });
        if (r < 0)
                return r;

        vector_foreach(stack, &inquiry->stacks)
                if (stack->activity == ACTIVITY_IMPORT)
                        cost_add(&imports, &stack->cost);

        bool are_imports_slow = profile_seconds(inquiry->profile, &imports) >= LEAST_IMPORT_S;
        vector_foreach(stack, &inquiry->stacks) {
                if (stack->activity == ACTIVITY_IMPORT && are_imports_slow)
                        stack->activity = ACTIVITY_STARTUP;
                if (stack->activity == ACTIVITY_INTERPRETING)
                        stack->label = NULL;
        }
        return 0;
}

static uint32_t build_flags_of(const struct inquiry *inquiry, const struct read_stack *stack)
{
        return inquiry->session->functions.items[stack->build_id].build_flags & ~BUILD_OPTIMISED;
}

/* The allocator of a sanitizer is a cost of the build. */
static bool has_activity(const struct inquiry *inquiry, const struct read_stack *stack,
                         const void *rule)
{
        return stack->activity == ((const struct rule *)rule)->activity &&
               !(build_flags_of(inquiry, stack) & BUILD_SANITIZERS);
}

/* The callers of the function that began most of the activity. A long name is no use to type. */
static const char *entry_command(struct inquiry *inquiry, const struct evidence *evidence)
{
        const size_t longest_name = 48;
        const struct read_stack *stack =
                evidence->labels.items.count ? evidence->labels.items.items[0].stack : NULL;

        if (!stack || stack->activity == ACTIVITY_PAGE_FAULT)
                return "report --by syscall,line --mine";
        if (stack->activity == ACTIVITY_STARTUP && !stack->script_id)
                return "report --by program,syscall";

        const char *name = inquiry->session->functions.items[stack->entry_id].name;
        if (!name || strlen(name) > longest_name)
                return NULL;
        return inquiry_format(inquiry, "tree --bottom-up %s --mine", inquiry_quote(inquiry, name));
}

/* "Copying" covers three things, which people know by different words. */
static struct rule word_activity(const struct inquiry *inquiry, const struct rule *rule,
                                 const struct evidence *evidence)
{
        struct rule worded = *rule;
        if (evidence->labels.items.count == 0)
                return worded;

        const struct read_stack *most = evidence->labels.items.items[0].stack;
        if (rule->activity == ACTIVITY_PAGE_FAULT)
                worded.advice = activity_fault_advice(most->label);
        if (rule->activity != ACTIVITY_COPYING)
                return worded;

        if (activity_of_function(inquiry->session, most->entry_id).copies_object) {
                worded.text = "objects are copied";
        } else if (most->label && text_equal(most->label, "memset")) {
                worded.text = "memory is filled";
                worded.advice = "clear only the part that was used, and nothing that is about to "
                                "be overwritten";
        }
        return worded;
}

int check_activity(struct inquiry *inquiry, const struct rule *rule)
{
        _cleanup_(evidence_free) struct evidence evidence = { 0 };

        int r = evidence_gather(inquiry, has_activity, rule, &evidence);
        if (r <= 0)
                return r;

        struct rule worded = word_activity(inquiry, rule, &evidence);
        struct explained finding = evidence_finding(inquiry, &worded, &evidence,
                                                    evidence_labels_text(inquiry, &evidence));
        finding.command = entry_command(inquiry, &evidence) ?: finding.command;
        return vector_push(&inquiry->out->findings, finding);
}

/* `threads` says why a program yields or wakes others so often, where it has found that. */
static bool is_small_call(const struct inquiry *inquiry, const struct read_stack *stack,
                          _unused_ const void *context)
{
        if (stack->activity != ACTIVITY_SMALL_CALLS)
                return false;
        if (!inquiry->threads || !installed_rules_match("futex sched_yield", stack->label))
                return true;

        vector_foreach(finding, &inquiry->threads->findings)
                if (finding->kind == FINDING_CONTENTION || finding->kind == FINDING_SPINNING)
                        return false;
        return true;
}

int check_small_calls(struct inquiry *inquiry, const struct rule *rule)
{
        static const struct {
                const char *calls;
                const char *advice;
        } remedies[] = {
                { "read* write* pread* pwrite* lseek recv* send*",
                  "move more in each call: use a buffer or a larger one, and flush it less often" },
                { "futex sched_yield", "hand work between threads in larger pieces; record "
                                       "--threads shows who waits for whom" },
                { "*stat statx newfstatat open* close *access* getdents*",
                  "keep files open, remember what was learnt of them, or use fewer and larger "
                  "ones" },
        };
        _cleanup_(evidence_free) struct evidence evidence = { 0 };
        uint64_t entry_weight = 0;

        int r = evidence_gather(inquiry, is_small_call, /* context= */ NULL, &evidence);
        if (r <= 0)
                return r;

        vector_foreach(stack, &inquiry->stacks)
                if (stack->is_in_entry && is_small_call(inquiry, stack, /* context= */ NULL))
                        entry_weight += stack->cost.weight;

        struct explained finding = evidence_finding(
                inquiry, rule, &evidence,
                inquiry_format(inquiry, "%s, of which %.0f%% only enters and leaves the kernel",
                               evidence_labels_text(inquiry, &evidence),
                               100 * (double)entry_weight / (double)MAX(evidence.cost.weight, 1)));
        finding.command = "report --by syscall,line --mine";
        for (size_t i = 0; i < ARRAY_SIZE(remedies); i++)
                if (installed_rules_match(remedies[i].calls,
                                          evidence.labels.items.items[0].stack->label))
                        finding.advice = remedies[i].advice;
        return vector_push(&inquiry->out->findings, finding);
}

static bool is_built_slow(const struct inquiry *inquiry, const struct read_stack *stack,
                          _unused_ const void *context)
{
        return build_flags_of(inquiry, stack);
}

/* "without optimisation and with AddressSanitizer", with the options that do that. */
static const char *build_text(struct inquiry *inquiry, uint32_t flags, const char **options)
{
        static const struct {
                enum build_flags flag;
                const char *words;
                const char *option;
        } marks[] = {
                { BUILD_UNOPTIMISED, "without optimisation", "-O0" },
                { BUILD_ADDRESS_SANITIZER, "with AddressSanitizer", "-fsanitize=address" },
                { BUILD_THREAD_SANITIZER, "with ThreadSanitizer", "-fsanitize=thread" },
                { BUILD_MEMORY_SANITIZER, "with MemorySanitizer", "-fsanitize=memory" },
                { BUILD_UNDEFINED_SANITIZER, "with UBSan", "-fsanitize=undefined" },
                { BUILD_PROFILING, "for profiling", "-pg" },
                { BUILD_COVERAGE, "for coverage", "--coverage" },
        };
        const char *text = "";

        *options = "";
        for (size_t i = 0; i < ARRAY_SIZE(marks); i++)
                if (flags & marks[i].flag) {
                        *options = inquiry_format(inquiry, "%s %s", *options, marks[i].option);
                        text = inquiry_format(inquiry, "%s%s %s", text, text[0] ? " and" : "",
                                              marks[i].words);
                }
        return text;
}

int check_build(struct inquiry *inquiry, const struct rule *rule)
{
        _cleanup_(evidence_free) struct evidence evidence = { 0 };
        _cleanup_(ranking_free) struct ranking builds = { 0 };
        struct rule worded = *rule;
        const char *options;

        int r = evidence_gather(inquiry, is_built_slow, /* context= */ NULL, &evidence);
        if (r <= 0)
                return r;

        vector_foreach(stack, &inquiry->stacks) {
                uint32_t key[] = { session_module_id(inquiry->session, stack->build_id),
                                   build_flags_of(inquiry, stack) };

                if (key[1] && ranking_add(&builds, key, sizeof(key), stack) < 0)
                        return -ENOMEM;
        }
        ranking_sort(&builds);

        const struct read_stack *most = builds.items.items[0].stack;
        uint32_t flags = build_flags_of(inquiry, most);
        worded.text = inquiry_format(inquiry, "code that was built%s runs",
                                     build_text(inquiry, flags, &options));

        const char *details = inquiry_format(
                inquiry, "the debug information or the symbols of %s show%s or the like",
                session_module(inquiry->session, most->build_id)->label, options);
        struct explained finding = evidence_finding(inquiry, &worded, &evidence, details);
        if (flags != BUILD_UNOPTIMISED)
                finding.advice =
                        inquiry_format(inquiry, "build with -O2 -g and without%s, and record again",
                                       text_after(options, " -O0") ?: options);
        return vector_push(&inquiry->out->findings, finding);
}

static bool is_in_reference_blas(_unused_ const struct inquiry *inquiry,
                                 const struct read_stack *stack, const void *routines)
{
        return stack->leaf && !stack->activity && hashmap_get(routines, stack->leaf->function_id);
}

int check_blas(struct inquiry *inquiry, const struct rule *rule)
{
        const struct session *session = inquiry->session;
        _cleanup_(evidence_free) struct evidence evidence = { 0 };
        _cleanup_(hashmap_free) struct hashmap routines = { 0 };

        for (uint32_t id = 1; id < session->functions.count; id++)
                if (strstr(session_module(session, id)->binary->name, "blas") &&
                    activity_is_reference_blas(session, id) &&
                    hashmap_put(&routines, id, /* value= */ true) < 0)
                        return -ENOMEM;

        int r = evidence_gather(inquiry, is_in_reference_blas, &routines, &evidence);
        if (r <= 0)
                return r;

        const struct location_row *leaf = evidence.labels.items.items[0].stack->leaf;
        const struct binary_row *library = session_module(session, leaf->function_id)->binary;
        struct explained finding = evidence_finding(
                inquiry, rule, &evidence,
                inquiry_format(inquiry, "%s, in %s", evidence_labels_text(inquiry, &evidence),
                               library->path ?: library->name));
        finding.command = inquiry_format(
                inquiry, "tree --bottom-up %s --mine",
                inquiry_quote(inquiry, session->functions.items[leaf->function_id].name));
        return vector_push(&inquiry->out->findings, finding);
}

/* A rule that makes a finding for each function that is hot enough by itself. */
struct function_rule {
        /* The function that a stack counts for, or 0. */
        uint32_t (*function_of)(const struct inquiry *inquiry, const struct read_stack *stack);

        /* The beginning of the evidence, or NULL if there is no finding after all. */
        const char *(*describe)(struct inquiry *inquiry, const struct evidence *evidence);
        uint32_t function_id;
};

static bool is_of_function(const struct inquiry *inquiry, const struct read_stack *stack,
                           const void *context)
{
        const struct function_rule *by = context;

        return by->function_of(inquiry, stack) == by->function_id;
}

static int check_functions(struct inquiry *inquiry, const struct rule *rule,
                           struct function_rule by)
{
        _cleanup_(ranking_free) struct ranking functions = { 0 };

        vector_foreach(stack, &inquiry->stacks) {
                uint32_t id = by.function_of(inquiry, stack);

                if (id && ranking_add(&functions, &id, sizeof(id), stack) < 0)
                        return -ENOMEM;
        }
        ranking_sort(&functions);

        vector_foreach(function, &functions.items) {
                _cleanup_(evidence_free) struct evidence evidence = { 0 };

                by.function_id = by.function_of(inquiry, function->stack);
                int r = evidence_gather(inquiry, is_of_function, &by, &evidence);
                if (r <= 0)
                        return r;

                const char *details = by.describe(inquiry, &evidence);
                if (details && vector_push(&inquiry->out->findings,
                                           evidence_finding(inquiry, rule, &evidence, details)) < 0)
                        return -ENOMEM;
        }
        return 0;
}

static uint32_t interpreted_function(_unused_ const struct inquiry *inquiry,
                                     const struct read_stack *stack)
{
        return stack->activity == ACTIVITY_INTERPRETING ? stack->site->function_id : 0;
}

static const char *describe_interpreting(struct inquiry *inquiry, const struct evidence *evidence)
{
        return inquiry_format(inquiry, "in the interpreter's own code, for %s",
                              evidence_labels_text(inquiry, evidence));
}

int check_interpreter(struct inquiry *inquiry, const struct rule *rule)
{
        return check_functions(inquiry, rule,
                               (struct function_rule){ .function_of = interpreted_function,
                                                       .describe = describe_interpreting });
}

/* The function that holds the instruction. Copying, the kernel and busy waits have a high CPI by
 * their nature. */
static uint32_t computing_function(const struct inquiry *inquiry, const struct read_stack *stack)
{
        const struct session *session = inquiry->session;
        if (!stack->leaf || !stack->build_id || stack->activity)
                return 0;

        uint32_t end = session->first_location.items[stack->leaf->frame_id + 1];
        return session->locations.items[end - 1].function_id;
}

static const char *describe_stalls(struct inquiry *inquiry, const struct evidence *evidence)
{
        const struct cost *cost = &evidence->cost;
        const struct read_stack *stack = evidence->labels.items.items[0].stack;
        uint32_t function_id = computing_function(inquiry, stack);
        enum function_kind kind = runtime_function_of(inquiry->session, function_id).kind;
        double cpi = cost_ratio(cost, &cpi_ratio);

        if (!(cpi >= HIGH_CPI) || (kind != FUNCTION_PROGRAM && kind != FUNCTION_SYSTEM))
                return NULL;
        return inquiry_format(inquiry, "%s has a CPI of %.1f: %s cycles for %s instructions",
                              inquiry_function_text(inquiry, function_id), cpi,
                              format_scaled((double)cost->terms[NUMERATOR].weight, "").text,
                              format_scaled((double)cost->terms[DENOMINATOR].weight, "").text);
}

int check_stalls(struct inquiry *inquiry, const struct rule *rule)
{
        const uint32_t *terms = inquiry->profile->term_ids;
        if (!terms[NUMERATOR] || !terms[DENOMINATOR])
                return 0;

        return check_functions(inquiry, rule,
                               (struct function_rule){ .function_of = computing_function,
                                                       .describe = describe_stalls });
}
