#include "query/views/lookup.h"

#include <assert.h>
#include <ctype.h>

#include "lib/base/interner.h"
#include "lib/base/text.h"
#include "query/profile/counted.h"
#include "query/profile/stack_costs.h"

enum {
        MOST_NEAREST = 5,
        LONGEST_COMPARED = 128
};

struct ranked_function {
        uint32_t function_id; /* 0 if no stack has it */
        uint64_t self_weight;
};

typedef VECTOR(struct ranked_function) ranking;

static int compare_ranked(const void *left, const void *right)
{
        const struct ranked_function *a = left, *b = right;
        return COMPARE(b->self_weight, a->self_weight) ?: COMPARE(a->function_id, b->function_id);
}

/* The functions that some stack has or that were counted, by falling self cost. */
static int rank_functions(const struct profile *profile, ranking *out)
{
        _cleanup_(stack_costs_free) struct stack_costs costs = { 0 };
        _cleanup_vector_ byte_vector is_seen = { 0 };
        if (stack_costs_build(profile, /* by= */ 0, &costs) < 0 ||
            vector_extend_to(&is_seen, profile->calls.count) < 0 ||
            vector_extend_to(out, profile->session->functions.count) < 0)
                return -ENOMEM;

        vector_foreach(stack, &costs.stacks) {
                if (cost_is_zero(&stack->cost))
                        continue;

                out->items[profile_location(profile, stack->leaf)->function_id].self_weight +=
                        stack->cost.weight;
                for (uint32_t call = stack->leaf; call_is_step(call) && !is_seen.items[call];
                     call = profile->calls.items[call].caller) {
                        uint32_t id = profile_location(profile, call)->function_id;
                        out->items[id].function_id = id;
                        is_seen.items[call] = true;
                }
        }

        for (uint32_t id = 1; id < out->count; id++)
                if (counted_is_listed(profile, id))
                        out->items[id].function_id = id;

        size_t kept = 0;
        vector_foreach(function, out)
                if (function->function_id)
                        out->items[kept++] = *function;
        out->count = kept;
        vector_sort(out, compare_ranked);
        return 0;
}

void lookup_free(struct lookup *lookup)
{
        vector_free(&lookup->function_ids);
        vector_free(&lookup->file_ids);
        vector_free(&lookup->candidates);
}

static bool is_exact(const struct function_row *function, const void *query)
{
        return text_equal(function->name, query) ||
               (function->symbol && text_equal(function->symbol, query));
}

/* Whether a name ends before `rest`, but for its arguments, template arguments or ABI tag. */
static bool ends_name(const char *rest)
{
        if (!rest[0] || rest[0] == '(')
                return true;

        /* In solve<int>::step, `solve` is a class. */
        return strchr("<[ ", rest[0]) && !strstr(strrchr(rest, '>') ?: rest, "::");
}

/* `solve` is in ns::solve, pkg.solve, ns::solve<int> and solve(double), but not in f<ns::solve>. */
static bool is_short_form(const struct function_row *function, const void *query)
{
        const char *name = function->name;
        int nesting = 0;

        for (const char *p = name; *p; p++) {
                bool starts_name = nesting == 0 && (p == name || strchr(":. *~", p[-1]));
                const char *rest = starts_name ? text_after(p, query) : NULL;
                if (rest && ends_name(rest))
                        return true;

                if (*p == '<' || *p == '(')
                        nesting++;
                else if (nesting > 0 && (*p == '>' || *p == ')'))
                        nesting--;
        }
        return false;
}

static bool matches_pattern(const struct function_row *function, const void *pattern)
{
        return pattern_matches(pattern, function->name);
}

static int add_candidate(struct lookup *lookup, struct interner *seen, const char *name)
{
        uint32_t index;
        int r = interner_add_string(seen, name, &index);
        if (r <= 0)
                return r;

        return vector_push(&lookup->candidates, name);
}

static int find_functions(const struct session *session, const ranking *rows,
                          bool (*matches)(const struct function_row *, const void *),
                          const void *query, struct lookup *lookup)
{
        _cleanup_(interner_free) struct interner seen = { 0 };

        vector_foreach(row, rows) {
                const struct function_row *function = &session->functions.items[row->function_id];
                if (matches(function, query) &&
                    (vector_push(&lookup->function_ids, function->id) < 0 ||
                     add_candidate(lookup, &seen, function->name) < 0))
                        return -ENOMEM;
        }
        return 0;
}

static int find_files(const struct session *session, const char *query, struct lookup *lookup)
{
        _cleanup_(interner_free) struct interner seen = { 0 };

        while (text_after(query, "./") || text_after(query, "../"))
                query = strchr(query, '/') + 1;

        for (uint32_t id = 1; id < session->files.count; id++) {
                const char *path = session->files.items[id].path;
                bool matches =
                        text_equal(path, query) || (text_ends_with(path, query) &&
                                                    path[strlen(path) - strlen(query) - 1] == '/');

                if (matches && (vector_push(&lookup->file_ids, id) < 0 ||
                                add_candidate(lookup, &seen, path) < 0))
                        return -ENOMEM;
        }
        return 0;
}

/* The fewest edits that make `query` a part of `name`. */
static size_t edits_into(const char *query, const char *name)
{
        size_t length = strnlen(query, LONGEST_COMPARED);
        size_t column[LONGEST_COMPARED + 1];
        size_t fewest = length;

        for (size_t i = 0; i <= length; i++)
                column[i] = i;
        for (; *name; name++) {
                size_t diagonal = 0;
                for (size_t i = 1; i <= length; i++) {
                        size_t replaced = diagonal + (tolower((unsigned char)query[i - 1]) !=
                                                      tolower((unsigned char)*name));
                        diagonal = column[i];
                        column[i] = MIN(replaced, MIN(column[i], column[i - 1]) + 1);
                }
                fewest = MIN(fewest, column[length]);
        }
        return fewest;
}

struct neighbour {
        const char *name;
        size_t edits;
        size_t rank;
};

static int compare_neighbours(const void *left, const void *right)
{
        const struct neighbour *a = left, *b = right;
        return COMPARE(a->edits, b->edits) ?: COMPARE(a->rank, b->rank);
}

static int find_nearest(const struct session *session, const ranking *rows, const char *query,
                        struct lookup *lookup)
{
        _cleanup_vector_ VECTOR(struct neighbour) neighbours = { 0 };
        _cleanup_(interner_free) struct interner seen = { 0 };

        vector_foreach(row, rows) {
                const char *name = session->functions.items[row->function_id].name;
                struct neighbour neighbour = {
                        .name = name,
                        .edits = edits_into(query, name),
                        .rank = neighbours.count,
                };

                if (vector_push(&neighbours, neighbour) < 0)
                        return -ENOMEM;
        }

        vector_sort(&neighbours, compare_neighbours);
        vector_foreach(neighbour, &neighbours)
                if (lookup->candidates.count < MOST_NEAREST &&
                    add_candidate(lookup, &seen, neighbour->name) < 0)
                        return -ENOMEM;
        return 0;
}

/* Stops at the first way of matching that finds anything. */
static int find_matches(const struct session *session, const ranking *rows, const char *query,
                        enum lookup_scope scope, struct lookup *lookup, struct error *err)
{
        _cleanup_(pattern_freep) regex_t *pattern = NULL;

        int r = find_functions(session, rows, is_exact, query, lookup);
        if (r < 0 || lookup->candidates.count)
                return r;

        r = find_functions(session, rows, is_short_form, query, lookup);
        if (r < 0 || lookup->candidates.count)
                return r;

        if (scope == LOOKUP_FUNCTIONS_AND_FILES) {
                r = find_files(session, query, lookup);
                if (r < 0 || lookup->candidates.count)
                        return r;
        }

        r = pattern_compile(query, &pattern, err);
        if (r < 0)
                return r;

        return find_functions(session, rows, matches_pattern, pattern, lookup);
}

int lookup_find(const struct profile *profile, const char *query, enum lookup_scope scope,
                struct lookup *out, struct error *err)
{
        const struct session *session = profile->session;
        _cleanup_vector_ ranking rows = { 0 };

        assert(out->candidates.count == 0);

        int r = rank_functions(profile, &rows);
        if (r < 0)
                return r;

        r = find_matches(session, &rows, query, scope, out, err);
        if (r < 0 || out->candidates.count == 1)
                return r;

        if (out->candidates.count > 1) {
                error_format(err, 0, "'%s' matches %zu %s", query, out->candidates.count,
                             out->file_ids.count ? "files" : "functions");
                return error_remedy(err, -ENOTUNIQ, "Give one of them in full:");
        }

        if (find_nearest(session, &rows, query, out) < 0)
                return error_no_memory(err);
        error_format(err, 0, "nothing that was sampled matches '%s'", query);
        return error_remedy(err, -ENOENT, "%s",
                            out->candidates.count ? "The nearest names are:" : "");
}

static bool is_folded(const struct profile *profile, uint32_t binary_id)
{
        const struct session *session = profile->session;

        return filter_folds_module(
                profile->filter,
                &session->modules.items[session->module_of_binary.items[binary_id]]);
}

bool lookup_may_be_folded(const struct profile *profile, const char *query,
                          const struct lookup *lookup)
{
        const struct session *session = profile->session;
        const struct function_row *functions = session->functions.items;
        if (profile->filter->frames == FRAMES_ALL || !session_has_scripts(session))
                return false;
        if (lookup->file_ids.count > 0)
                return is_folded(profile,
                                 session->files.items[lookup->file_ids.items[0]].binary_id);
        if (lookup->function_ids.count == 0)
                return true;

        const struct function_row *found = &functions[lookup->function_ids.items[0]];
        if (is_exact(found, query) || is_folded(profile, found->binary_id))
                return is_folded(profile, found->binary_id);

        for (uint32_t id = 1; id < session->functions.count; id++)
                if (is_exact(&functions[id], query) && is_folded(profile, functions[id].binary_id))
                        return true;
        return false;
}
