#include "lib/worker/pattern_branches.h"

enum {
        DEEPEST_NESTING = 8,
        LONGEST_PATTERN = 4096
};

/* What surrounds a part of the pattern, with every enclosing choice already made. */
struct context {
        const char *before;
        const char *after;
        uint64_t ancestors;
        unsigned depth;
};

/* `p` is at the opening bracket. A bracket that comes first stands for itself, and so does one that
 * ends a class such as [:alpha:]. */
static const char *skip_bracket_expression(const char *p)
{
        p += p[1] == '^' ? 2 : 1;
        for (p += *p == ']'; *p && *p != ']'; p++) {
                const char *class_end = p[0] == '[' && p[1] == ':' ? strstr(p, ":]") : NULL;
                if (class_end)
                        p = class_end + 1;
        }
        return *p ? p + 1 : p;
}

/* Moves past one character, escape, bracket expression or whole group. */
static const char *skip_atom(const char *p)
{
        int depth = 0;

        do {
                depth += (*p == '(') - (*p == ')');
                if (*p == '[')
                        p = skip_bracket_expression(p);
                else
                        p += p[0] == '\\' && p[1] ? 2 : 1;
        } while (*p && depth > 0);
        return p;
}

static int add_alternatives(struct pattern_branches *branches, const char *text,
                            struct context context);

/* A group that repeats can take another branch each time, so no one of them need match alone. */
static int add_groups(struct pattern_branches *branches, const char *text, struct context context)
{
        struct arena *strings = &branches->strings;

        for (const char *p = text, *end; *p && branches->list.count < MOST_BRANCHES; p = end) {
                end = skip_atom(p);
                if (*p != '(' || end[-1] != ')' || (*end && strchr("*+{", *end)) ||
                    !memchr(p, '|', end - p))
                        continue;

                const char *inside = arena_copy(strings, p + 1, end - p - strlen("()"));
                struct context inner = {
                        .before = arena_printf(strings, "%s%.*s(", context.before, (int)(p - text),
                                               text),
                        .after = arena_printf(strings, ")%s%s", end, context.after),
                        .ancestors = context.ancestors,
                        .depth = context.depth + 1,
                };
                if (!inside || !inner.before || !inner.after)
                        return -ENOMEM;

                int r = add_alternatives(branches, inside, inner);
                if (r < 0)
                        return r;
        }
        return 0;
}

static int add_branch(struct pattern_branches *branches, const char *start, size_t length,
                      struct context context)
{
        if (length == 0 || branches->list.count == MOST_BRANCHES)
                return 0;

        struct pattern_branch branch = {
                .text = arena_copy(&branches->strings, start, length),
                .narrowed = arena_printf(&branches->strings, "%s%.*s%s", context.before,
                                         (int)length, start, context.after),
                .ancestors = context.ancestors,
        };

        context.ancestors |= UINT64_C(1) << branches->list.count;
        if (!branch.text || !branch.narrowed || vector_push(&branches->list, branch) < 0)
                return -ENOMEM;
        return context.depth < DEEPEST_NESTING ? add_groups(branches, branch.text, context) : 0;
}

static int add_alternatives(struct pattern_branches *branches, const char *text,
                            struct context context)
{
        for (const char *start = text, *end;; start = end + 1) {
                for (end = start; *end && *end != '|';)
                        end = skip_atom(end);

                int r = add_branch(branches, start, end - start, context);
                if (r < 0 || !*end)
                        return r;
        }
}

int pattern_branches_find(struct pattern_branches *branches, const char *calls, const char *lines)
{
        const char *patterns[] = { calls, lines };

        for (size_t i = 0; i < ARRAY_SIZE(patterns); i++) {
                if (!patterns[i] || strlen(patterns[i]) > LONGEST_PATTERN)
                        continue;

                int r = add_alternatives(branches, patterns[i],
                                         (struct context){ .before = "", .after = "" });
                if (r < 0)
                        return r;
        }
        return 0;
}

void pattern_branches_free(struct pattern_branches *branches)
{
        vector_free(&branches->list);
        arena_free(&branches->strings);
}
