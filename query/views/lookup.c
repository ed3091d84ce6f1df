#include "query/views/lookup.h"

#include <assert.h>

#include "lib/base/interner.h"
#include "lib/base/text.h"
#include "lib/base/text_width.h"
#include "query/profile/counted.h"
#include "query/profile/stack_costs.h"
#include "query/views/function_names.h"

enum {
        MOST_NEAREST = 5,
        MOST_NOTES = 5,
};

struct ranked_function {
        uint32_t function_id; /* 0 if no stack has it */
        uint64_t self_weight;
        const char *owner; /* for an outlined body, the function that it is written in; or NULL */
        bool is_settled;   /* no other stack can tell more about `owner` */
        const char *found_as; /* the name, alias or owner that the query matches; or NULL */
};

/* The state of one lookup. */
struct search {
        const struct profile *profile;
        const struct function_row *functions;
        const char *query;
        const char *unmarked; /* the query without the marks that views put after a name */
        regex_t *pattern;     /* NULL unless the query had to be read as one */
        enum lookup_flags flags;
        VECTOR(struct ranked_function) rows;
        struct lookup *lookup;
};

static void search_free(struct search *search)
{
        pattern_free(search->pattern);
        vector_free(&search->rows);
}

void lookup_free(struct lookup *lookup)
{
        vector_free(&lookup->function_ids);
        vector_free(&lookup->file_ids);
        vector_free(&lookup->candidates);
        vector_free(&lookup->notes);
        arena_free(&lookup->arena);
        lookup->is_by_pattern = false;
}

static const char *copy_part(struct search *search, const char *text, size_t length)
{
        return arena_printf(&search->lookup->arena, "%.*s", (int)length, text);
}

/* The nearest caller that is written in the body's own file, or NULL. */
static const char *owner_by_callers(const struct search *search, uint32_t call)
{
        const struct profile *profile = search->profile;
        const struct function_row *body =
                &search->functions[profile_location(profile, call)->function_id];

        for (; call_is_step(call); call = profile->calls.items[call].caller) {
                const struct function_row *caller =
                        &search->functions[profile_location(profile, call)->function_id];

                if (caller->binary_id == body->binary_id && caller->file_id == body->file_id &&
                    !name_outlined_suffix(caller->name))
                        return caller->name;
        }
        return NULL;
}

/* Most bodies are named after their function. Those of clang before 17 are not, and nor are those
 * of a Fortran program. */
static int find_owner(struct search *search, uint32_t call, struct ranked_function *row)
{
        const char *name = search->functions[row->function_id].name;
        const char *suffix = name_outlined_suffix(name);

        row->is_settled = true;
        if (!suffix)
                return 0;

        if (suffix == name || text_after(name, "MAIN__") == suffix) {
                /* Only the thread that began the region has the function on its stack. */
                row->owner = owner_by_callers(search, call);
                row->is_settled = row->owner != NULL;
                return 0;
        }

        row->owner = copy_part(search, name, suffix - name);
        return row->owner ? 0 : -ENOMEM;
}

static int compare_ranked(const void *left, const void *right)
{
        const struct ranked_function *a = left, *b = right;
        return COMPARE(b->self_weight, a->self_weight) ?: COMPARE(a->function_id, b->function_id);
}

/* Fills in the rows, by function id, of those that some stack has. */
static int mark_sampled_functions(struct search *search)
{
        const struct profile *profile = search->profile;
        _cleanup_(stack_costs_free) struct stack_costs costs = { 0 };
        _cleanup_vector_ byte_vector is_seen = { 0 };
        if (stack_costs_build(profile, /* by= */ 0, &costs) < 0 ||
            vector_extend_to(&is_seen, profile->calls.count) < 0)
                return -ENOMEM;

        vector_foreach(stack, &costs.stacks) {
                if (cost_is_zero(&stack->cost))
                        continue;

                search->rows.items[profile_location(profile, stack->leaf)->function_id]
                        .self_weight += stack->cost.weight;
                for (uint32_t call = stack->leaf; call_is_step(call) && !is_seen.items[call];
                     call = profile->calls.items[call].caller) {
                        uint32_t id = profile_location(profile, call)->function_id;
                        struct ranked_function *row = &search->rows.items[id];

                        row->function_id = id;
                        is_seen.items[call] = true;
                        if (!row->is_settled && find_owner(search, call, row) < 0)
                                return -ENOMEM;
                }
        }
        return 0;
}

/* The functions that some stack has or that were counted, by falling self cost. */
static int rank_functions(struct search *search)
{
        if (vector_extend_to(&search->rows, search->profile->session->functions.count) < 0 ||
            mark_sampled_functions(search) < 0)
                return -ENOMEM;

        size_t kept = 0;
        for (uint32_t id = 1; id < search->rows.count; id++) {
                struct ranked_function row = search->rows.items[id];

                if (counted_is_listed(search->profile, id))
                        row.function_id = id;
                if (row.function_id)
                        search->rows.items[kept++] = row;
        }
        search->rows.count = kept;
        vector_sort(&search->rows, compare_ranked);
        return 0;
}

/* A way of matching. It returns 1, 0 or -ENOMEM. */
typedef int name_test(const struct search *search, const char *name);

static int is_exact(const struct search *search, const char *name)
{
        return text_equal(name, search->query);
}

/* No other name has the same short form. */
static int is_shortened(const struct search *search, const char *name)
{
        const char *shortened = short_names_find(&search->profile->session->short_names, name);

        return !text_equal(shortened, name) && text_equal(shortened, search->unmarked);
}

/* The query is just what a column as wide as it would have. That tells the function from others for
 * which its ellipses could stand. */
static int is_fitted(const struct search *search, const char *name)
{
        const char *shortened = short_names_find(&search->profile->session->short_names, name);
        _cleanup_free_ char *printable = text_printable(shortened);
        _cleanup_free_ char *fitted =
                printable ? short_name_fit(printable, text_width(search->unmarked),
                                           /* with_hash= */ false)
                          : NULL;
        return fitted ? text_equal(fitted, search->unmarked) : -ENOMEM;
}

static int is_as_printed(const struct search *search, const char *name)
{
        return name_is_printed_as(search->profile->session, name, search->query);
}

static int is_as_printed_with_marks(const struct search *search, const char *name)
{
        return name_is_printed_as(search->profile->session, name, search->unmarked);
}

static int is_short_form(const struct search *search, const char *name)
{
        return name_has_short_form(name, search->query);
}

static int fits_pattern(const struct search *search, const char *name)
{
        return pattern_matches(search->pattern, name);
}

/* A stub has the symbol of the function that it leads to, but is not that function. */
static bool is_stub(const struct function_row *function)
{
        return text_ends_with(function->name, "@plt");
}

static bool has_symbol(const struct function_row *function, const char *query)
{
        return function->symbol && !is_stub(function) && text_equal(function->symbol, query);
}

static int test_aliases(struct search *search, name_test *test, struct ranked_function *row)
{
        const char *aliases = search->functions[row->function_id].aliases;
        _cleanup_free_ char *copy = aliases ? strdup(aliases) : NULL;
        if (aliases && !copy)
                return -ENOMEM;

        for (char *rest = copy, *alias; (alias = strsep(&rest, "\n"));) {
                int r = test(search, alias);
                if (r < 0)
                        return r;
                if (r == 0)
                        continue;

                row->found_as = copy_part(search, alias, strlen(alias));
                return row->found_as ? 0 : -ENOMEM;
        }
        return 0;
}

/* Sets `found_as` if one of the function's names passes. */
static int test_function(struct search *search, name_test *test, struct ranked_function *row)
{
        const struct function_row *function = &search->functions[row->function_id];
        const char *names[] = { row->owner, function->name };

        for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
                int r = names[i] ? test(search, names[i]) : 0;
                if (r < 0)
                        return r;
                if (r > 0) {
                        row->found_as = names[i];
                        return 0;
                }
        }
        return test_aliases(search, test, row);
}

static int add_candidate(struct lookup *lookup, struct interner *seen, const char *name)
{
        uint32_t index;
        int r = interner_add_string(seen, name, &index);
        if (r <= 0)
                return r;

        return vector_push(&lookup->candidates, name);
}

static int list_candidates(struct search *search)
{
        _cleanup_(interner_free) struct interner seen = { 0 };

        vector_foreach(row, &search->rows)
                if (row->found_as && add_candidate(search->lookup, &seen, row->found_as) < 0)
                        return -ENOMEM;
        return 0;
}

static int find_functions(struct search *search, name_test *test)
{
        vector_foreach(row, &search->rows) {
                int r = test_function(search, test, row);
                if (r < 0)
                        return r;
        }
        return list_candidates(search);
}

static int find_exact(struct search *search)
{
        return find_functions(search, is_exact);
}

static int find_by_symbol(struct search *search)
{
        vector_foreach(row, &search->rows) {
                const struct function_row *function = &search->functions[row->function_id];

                if (has_symbol(function, search->query))
                        row->found_as = function->name;
        }
        return list_candidates(search);
}

static int find_shortened(struct search *search)
{
        int r = find_functions(search, is_shortened);
        if (r < 0 || search->lookup->candidates.count || !strstr(search->unmarked, "…"))
                return r;

        return find_functions(search, is_fitted);
}

static int find_as_printed(struct search *search)
{
        int r = find_functions(search, is_as_printed);
        if (r < 0 || search->lookup->candidates.count ||
            text_equal(search->query, search->unmarked))
                return r;

        return find_functions(search, is_as_printed_with_marks);
}

/* A diff has one row for all of a module's functions that lack a name. */
static int find_unnamed(struct search *search)
{
        const char *rest = text_after(search->query, "[unnamed in ");
        if (!rest)
                return 0;

        vector_foreach(row, &search->rows) {
                const struct module *module =
                        session_module(search->profile->session, row->function_id);
                const char *end = text_after(rest, module->binary->name);

                if (end && text_equal(end, "]") && !search->functions[row->function_id].is_named)
                        row->found_as = search->query;
        }
        return list_candidates(search);
}

static int find_short_forms(struct search *search)
{
        return find_functions(search, is_short_form);
}

static int find_files(struct search *search)
{
        const struct session *session = search->profile->session;
        _cleanup_(interner_free) struct interner seen = { 0 };
        const char *query = search->query;

        if (!(search->flags & LOOKUP_FILES))
                return 0;

        while (text_after(query, "./") || text_after(query, "../"))
                query = strchr(query, '/') + 1;

        for (uint32_t id = 1; id < session->files.count; id++) {
                const char *path = session->files.items[id].path;
                bool matches =
                        text_equal(path, query) || (text_ends_with(path, query) &&
                                                    path[strlen(path) - strlen(query) - 1] == '/');

                if (matches && (vector_push(&search->lookup->file_ids, id) < 0 ||
                                add_candidate(search->lookup, &seen, path) < 0))
                        return -ENOMEM;
        }
        return 0;
}

/* Names such as [unknown] and tools[[2]] would be expressions that match nearly anything. */
static int refuse_bracketed_name(const struct search *search, struct error *err)
{
        const struct session *session = search->profile->session;
        const char *name = search->unmarked;

        if (text_equal(name, session_function_name(session, /* function_id= */ 0))) {
                error_format(err, 0,
                             "%s is no function: it stands for the callers that a stack lacks",
                             name);
                return error_remedy(err, -ENOENT, "`hotline info` says why stacks were cut short.");
        }

        for (uint32_t id = 1; strchr(name, '[') && id < session->functions.count; id++)
                if (text_equal(search->functions[id].name, name))
                        return error_set(err, -ENOENT,
                                         "%s is in none of the stacks that are selected", name);
        return 0;
}

/* Stops at the first way of matching that finds anything. */
static int find_matches(struct search *search, struct error *err)
{
        static int (*const ways[])(struct search *) = {
                find_exact,   find_by_symbol,   find_shortened, find_as_printed,
                find_unnamed, find_short_forms, find_files,
        };

        for (size_t i = 0; i < ARRAY_SIZE(ways); i++) {
                int r = ways[i](search);
                if (r < 0 || search->lookup->candidates.count)
                        return r;
        }

        int r = refuse_bracketed_name(search, err);
        if (r < 0)
                return r;

        r = pattern_compile(search->query, &search->pattern, err);
        if (r < 0)
                return r;

        search->lookup->is_by_pattern = true;
        return find_functions(search, fits_pattern);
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

static int find_nearest(struct search *search)
{
        _cleanup_vector_ VECTOR(struct neighbour) neighbours = { 0 };
        _cleanup_(interner_free) struct interner seen = { 0 };

        vector_foreach(row, &search->rows) {
                const char *name = search->functions[row->function_id].name;
                struct neighbour neighbour = {
                        .name = name,
                        .edits = name_edits_into(search->query, name),
                        .rank = neighbours.count,
                };

                if (vector_push(&neighbours, neighbour) < 0)
                        return -ENOMEM;
        }

        vector_sort(&neighbours, compare_neighbours);
        vector_foreach(neighbour, &neighbours)
                if (search->lookup->candidates.count < MOST_NEAREST &&
                    add_candidate(search->lookup, &seen, neighbour->name) < 0)
                        return -ENOMEM;
        return 0;
}

/* Takes a string of the lookup's arena, or NULL if memory ran out. */
static int add_note(struct search *search, const char *note)
{
        if (!note)
                return -ENOMEM;
        if (search->lookup->notes.count >= MOST_NOTES)
                return 0;

        return vector_push(&search->lookup->notes, note);
}

/* Another name that a person may have called the function by, or NULL. */
static const char *other_public_alias(struct search *search, const struct ranked_function *row)
{
        const char *alias = search->functions[row->function_id].aliases;

        for (size_t length; alias && *alias; alias += length + (alias[length] != '\0')) {
                const char *rest = text_after(alias, row->found_as);

                length = strcspn(alias, "\n");
                if (alias[0] != '_' && rest != alias + length)
                        return copy_part(search, alias, length);
        }
        return NULL;
}

static int explain_alias(struct search *search, const struct ranked_function *row)
{
        const struct function_row *function = &search->functions[row->function_id];
        if (function->is_folded)
                return add_note(search, arena_printf(&search->lookup->arena,
                                                     "%s was folded with identical code, so this "
                                                     "is all of %s, with the lines of one",
                                                     row->found_as, function->name));

        const char *other = other_public_alias(search, row);

        return add_note(
                search,
                arena_printf(&search->lookup->arena, "%s in %s runs as %s%s%s", row->found_as,
                             session_module(search->profile->session, row->function_id)->label,
                             function->name, other ? ", which also has the calls of " : "",
                             other ?: ""));
}

/* Whether the function that a body is written in was found too. */
static bool has_found_owner(const struct search *search, const struct ranked_function *body)
{
        vector_foreach(row, &search->rows)
                if (row->found_as &&
                    text_equal(search->functions[row->function_id].name, body->owner))
                        return true;
        return false;
}

/* Lists the functions that were found, and says why where that is not plain. */
static int choose_functions(struct search *search)
{
        vector_foreach(row, &search->rows) {
                const char *name = search->functions[row->function_id].name;
                if (!row->found_as)
                        continue;

                int r = 0;
                bool is_shown = true;
                if (row->found_as == row->owner) {
                        is_shown = search->flags & LOOKUP_BODIES || !has_found_owner(search, row);
                        r = add_note(search,
                                     arena_printf(&search->lookup->arena,
                                                  "%s is a parallel region of %s%s", name,
                                                  row->owner,
                                                  is_shown ? "" : ", and has callers of its own"));
                } else if (row->found_as != name && row->found_as != search->query) {
                        r = explain_alias(search, row);
                }
                if (r < 0)
                        return r;

                if (is_shown && vector_push(&search->lookup->function_ids, row->function_id) < 0)
                        return -ENOMEM;
        }
        return 0;
}

/* Someone who gives a plain word expects a function of that name. */
static int explain_partial_match(struct search *search)
{
        struct lookup *lookup = search->lookup;
        if (!search->pattern || strpbrk(search->query, "^$.*+?|[({\\"))
                return 0;

        bool is_only_stub = lookup->candidates.count == 1 &&
                            is_stub(&search->functions[lookup->function_ids.items[0]]);
        return add_note(search,
                        arena_printf(&lookup->arena,
                                     "no function that was sampled is called %s; %s", search->query,
                                     is_only_stub
                                             ? "this is only the stub through which it is called"
                                             : "it matches as a part of a name"));
}

static int refuse(struct search *search, struct error *err)
{
        struct lookup *lookup = search->lookup;

        if (lookup->candidates.count > 1) {
                error_format(err, 0, "'%s' matches %zu %s", search->query, lookup->candidates.count,
                             lookup->file_ids.count ? "files" : "functions");
                return error_remedy(err, -ENOTUNIQ, "Give one of them in full:");
        }

        if (find_nearest(search) < 0)
                return error_no_memory(err);
        error_format(err, 0, "nothing that was sampled matches '%s'", search->query);
        return error_remedy(err, -ENOENT, "%s",
                            lookup->candidates.count ? "The nearest names are:" : "");
}

int lookup_find(const struct profile *profile, const char *query, enum lookup_flags flags,
                struct lookup *out, struct error *err)
{
        _cleanup_(search_free) struct search search = {
                .profile = profile,
                .functions = profile->session->functions.items,
                .query = query,
                .flags = flags,
                .lookup = out,
        };

        assert(out->candidates.count == 0);

        search.unmarked = copy_part(&search, query, name_length_without_marks(query));
        if (!search.unmarked || rank_functions(&search) < 0)
                return error_no_memory(err);

        int r = find_matches(&search, err);
        if (r < 0)
                return r;

        if (out->candidates.count == 0 || (out->candidates.count > 1 && !(flags & LOOKUP_SEVERAL)))
                return refuse(&search, err);

        if (choose_functions(&search) < 0 || explain_partial_match(&search) < 0)
                return error_no_memory(err);
        return 0;
}

static bool is_folded(const struct profile *profile, uint32_t binary_id)
{
        const struct session *session = profile->session;

        return filter_folds_module(
                profile->filter,
                &session->modules.items[session->module_of_binary.items[binary_id]]);
}

static bool is_called(const struct function_row *function, const char *query)
{
        size_t length = name_length_without_marks(query);

        return (strncmp(function->name, query, length) == 0 && !function->name[length]) ||
               has_symbol(function, query);
}

bool lookup_may_be_folded(const struct profile *profile, const char *query,
                          const struct lookup *lookup)
{
        const struct session *session = profile->session;
        const struct function_row *functions = session->functions.items;

        if (lookup->file_ids.count > 0)
                return is_folded(profile,
                                 session->files.items[lookup->file_ids.items[0]].binary_id);

        if (lookup->function_ids.count > 0) {
                const struct function_row *found = &functions[lookup->function_ids.items[0]];
                if (is_called(found, query) || is_folded(profile, found->binary_id))
                        return is_folded(profile, found->binary_id);
        }

        for (uint32_t id = 1; id < session->functions.count; id++)
                if (is_called(&functions[id], query) && is_folded(profile, functions[id].binary_id))
                        return true;
        return false;
}
