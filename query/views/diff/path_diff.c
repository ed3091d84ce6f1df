#include "query/views/diff/path_diff.h"

#include "lib/base/interner.h"
#include "lib/base/text.h"
#include "query/views/diff/module_pairs.h"

void path_diff_free(struct path_diff *diff)
{
        if (!diff)
                return;

        threads_free(&diff->sides[BEFORE]);
        threads_free(&diff->sides[AFTER]);
        vector_free(&diff->functions);
        free(diff);
}
DEFINE_CLEANUP(struct path_diff *, path_diff_free)

/* As in the table of costs, a function without a name is matched only within one build. */
static int add_share(struct path_diff *diff, enum side side, const struct path_share *share,
                     const struct module_pairs *modules, struct interner *keys)
{
        const struct session *session = diff->sides[side].timeline.profile->session;
        const struct function_row *function = &session->functions.items[share->function_id];
        struct module_match module = { 0 };
        const char *name = "[not sampled]";
        uint32_t index;

        if (share->function_id) {
                module = modules->sides[side].items[session_module_id(session, share->function_id)];
                name = function->is_named || module.has_same_build ? function->name : "[unnamed]";
        }

        _cleanup_free_ char *key = text_format("%u %s", module.family, name);
        if (!key)
                return -ENOMEM;

        int r = interner_add_string(keys, key, &index);
        if (r < 0)
                return r;
        if (r > 0 && vector_push(&diff->functions,
                                 (struct path_change){ .function = name,
                                                       .module = module.name,
                                                       .language = session_language(
                                                               session, share->function_id) }) < 0)
                return -ENOMEM;

        diff->functions.items[index].ns[side] += share->ns;
        return 0;
}

static uint64_t distance(const struct path_change *change)
{
        return MAX(change->ns[BEFORE], change->ns[AFTER]) -
               MIN(change->ns[BEFORE], change->ns[AFTER]);
}

static int compare_changes(const void *left, const void *right)
{
        const struct path_change *a = left, *b = right;
        int order = COMPARE(distance(b), distance(a)) ?: COMPARE(b->ns[AFTER], a->ns[AFTER]);

        return order ?: strcmp(a->function, b->function);
}

int path_diff_new(const struct profile *const profiles[SIDE_COUNT], struct path_diff **out,
                  struct error *err)
{
        const struct profile *before = profiles[BEFORE]->on_cpu, *after = profiles[AFTER]->on_cpu;
        if (!session_has_threads(before->session) || !session_has_threads(after->session)) {
                *out = NULL;
                return 0;
        }

        _cleanup_(path_diff_freep) struct path_diff *diff = calloc(1, sizeof(*diff));
        _cleanup_(module_pairs_free) struct module_pairs modules = { 0 };
        _cleanup_(interner_free) struct interner keys = { 0 };
        if (!diff)
                return error_no_memory(err);

        int r = module_pairs_find(before->session, after->session, &modules);
        if (r < 0)
                return r;

        for (enum side side = BEFORE; side < SIDE_COUNT; side++) {
                r = threads_analyse(profiles[side]->on_cpu, /* spin= */ NULL, &diff->sides[side],
                                    err);
                if (r < 0)
                        return r;

                vector_foreach(share, &diff->sides[side].path.by_function) {
                        r = add_share(diff, side, share, &modules, &keys);
                        if (r < 0)
                                return r;
                }
        }

        vector_sort(&diff->functions, compare_changes);
        *out = take_pointer(diff);
        return 0;
}

bool path_diff_has_finding(const struct path_diff *diff, enum side side, enum finding_kind kind)
{
        vector_foreach(finding, &diff->sides[side].findings)
                if (finding->kind == kind)
                        return true;
        return false;
}
