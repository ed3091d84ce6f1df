#include "query/views/explain/inquiry.h"

#include <stdarg.h>

#include "lib/base/text.h"
#include "query/views/function_names.h"

enum {
        MOST_LISTED = 3
};

int ranking_add(struct ranking *ranking, const void *key, size_t size,
                const struct read_stack *stack)
{
        uint32_t index;

        if (interner_add(&ranking->keys, key, size, &index) < 0 ||
            vector_extend_to(&ranking->items, index + 1) < 0)
                return -ENOMEM;

        struct ranked *item = &ranking->items.items[index];
        item->weight += stack->cost.weight;
        if (!item->stack || stack->cost.weight > item->stack->cost.weight)
                item->stack = stack;
        return 0;
}

static int compare_ranked(const void *left, const void *right)
{
        const struct ranked *a = left, *b = right;
        return COMPARE(b->weight, a->weight) ?: COMPARE(a->stack, b->stack);
}

void ranking_sort(struct ranking *ranking)
{
        vector_sort(&ranking->items, compare_ranked);
}

void ranking_free(struct ranking *ranking)
{
        interner_free(&ranking->keys);
        vector_free(&ranking->items);
}

void evidence_free(struct evidence *evidence)
{
        ranking_free(&evidence->sites);
        ranking_free(&evidence->labels);
        ranking_free(&evidence->through);
}

bool inquiry_is_enough(const struct inquiry *inquiry, const struct cost *cost)
{
        return cost->samples >= FEWEST_SAMPLES &&
               profile_seconds(inquiry->profile, cost) >= inquiry->least_s;
}

/* The function that a stack is listed under where it has no label of its own, or 0. */
static uint32_t labelling_function(const struct read_stack *stack)
{
        if (stack->activity == ACTIVITY_PAGE_FAULT)
                return 0;
        if (stack->activity == ACTIVITY_INTERPRETING)
                return stack->script_id;
        return stack->entry_id ?: stack->leaf ? stack->leaf->function_id : 0;
}

static int rank_stack(const struct session *session, const struct read_stack *stack,
                      struct evidence *evidence)
{
        const char *label =
                stack->label ?: session->functions.items[labelling_function(stack)].name;
        const struct location_row *site = stack->site;

        if (label && ranking_add(&evidence->labels, label, strlen(label), stack) < 0)
                return -ENOMEM;
        if (!site)
                return 0;

        uint32_t key[] = { site->function_id, site->file_id, site->line };
        return ranking_add(&evidence->sites, key, sizeof(key), stack);
}

static bool is_same_line(const struct location_row *a, const struct location_row *b)
{
        return a && a->function_id == b->function_id && a->file_id == b->file_id &&
               a->line == b->line;
}

int evidence_gather(const struct inquiry *inquiry, stack_test *passes, const void *context,
                    struct evidence *out)
{
        _cleanup_vector_ VECTOR(const struct read_stack *) passed = { 0 };

        vector_foreach(stack, &inquiry->stacks) {
                if (!passes(inquiry, stack, context))
                        continue;

                cost_add(&out->cost, &stack->cost);
                if (vector_push(&passed, stack) < 0)
                        return -ENOMEM;
        }
        if (!inquiry_is_enough(inquiry, &out->cost))
                return 0;

        vector_foreach(stack, &passed)
                if (rank_stack(inquiry->session, *stack, out) < 0)
                        return -ENOMEM;
        ranking_sort(&out->sites);
        ranking_sort(&out->labels);

        /* Most of a program's start has no line. A stray sample that has one is no place to blame.
         */
        vector_foreach(site, &out->sites.items)
                out->placed_weight += site->weight;
        if (out->placed_weight < out->cost.weight / 20)
                out->sites.items.count = 0;

        for (size_t i = 0; out->sites.items.count && i < passed.count; i++) {
                const struct read_stack *stack = passed.items[i];

                if (is_same_line(stack->site, out->sites.items.items[0].stack->site) &&
                    ranking_add(&out->through, &stack->through_id, sizeof(uint32_t), stack) < 0)
                        return -ENOMEM;
        }
        ranking_sort(&out->through);
        return 1;
}

const char *inquiry_format(struct inquiry *inquiry, const char *format, ...)
{
        va_list arguments;

        va_start(arguments, format);
        _cleanup_free_ char *text = text_vformat(format, arguments);
        va_end(arguments);

        const char *kept = text ? arena_strdup(&inquiry->out->arena, text) : NULL;
        inquiry->has_failed |= !kept;
        return kept ?: "";
}

const char *inquiry_function_text(struct inquiry *inquiry, uint32_t function_id)
{
        return name_as_shown(inquiry->profile,
                             session_function_name(inquiry->session, function_id));
}

const char *inquiry_quote(struct inquiry *inquiry, const char *word)
{
        _cleanup_free_ char *quoted = text_command_line(word, strlen(word) + 1);

        inquiry->has_failed |= !quoted;
        return inquiry_format(inquiry, "%s", quoted ?: "");
}

static const char *line_text(struct inquiry *inquiry, const struct location_row *site)
{
        const char *path = inquiry->session->files.items[site->file_id].path;

        return path ? inquiry_format(inquiry, "%s:%u", text_basename(path), site->line)
                    : inquiry_function_text(inquiry, site->function_id);
}

const char *inquiry_place_text(struct inquiry *inquiry, const struct location_row *site)
{
        if (!site)
                return "";

        const char *function = inquiry_function_text(inquiry, site->function_id);
        const char *module = session_module(inquiry->session, site->function_id)->label;
        if (site->file_id)
                return inquiry_format(inquiry, " at %s in %s", line_text(inquiry, site), function);
        if (inquiry->session->functions.items[site->function_id].is_named)
                return inquiry_format(inquiry, " in %s (%s)", function, module);
        return inquiry_format(inquiry, " in %s", function);
}

static double percent_of(const struct inquiry *inquiry, uint64_t weight)
{
        return profile_percent(inquiry->profile, &(struct cost){ .weight = weight });
}

/* The first is always worth listing. */
static size_t count_listed(const struct ranking *ranking, const struct evidence *evidence)
{
        size_t count = MIN(ranking->items.count, MOST_LISTED);

        while (count > 1 && ranking->items.items[count - 1].weight < evidence->cost.weight / 20)
                count--;
        return count;
}

const char *evidence_labels_text(struct inquiry *inquiry, const struct evidence *evidence)
{
        const char *text = "";

        for (size_t i = 0; i < count_listed(&evidence->labels, evidence); i++) {
                const struct ranked *item = &evidence->labels.items.items[i];
                const char *label =
                        item->stack->label
                                ?: inquiry_function_text(inquiry, labelling_function(item->stack));

                text = inquiry_format(inquiry, "%s%s%s %.0f%%", text, i ? ", " : "", label,
                                      percent_of(inquiry, item->weight));
        }
        return text;
}

/* Names the library's function through which the first line gets there, if it mostly does. */
static const char *through_text(struct inquiry *inquiry, const struct evidence *evidence)
{
        const struct ranked *most = &evidence->through.items.items[0];
        const struct read_stack *stack = most->stack;

        if (!stack->through_id || most->weight <= evidence->sites.items.items[0].weight / 2)
                return "";

        const char *name = inquiry_function_text(inquiry, stack->through_id);
        bool is_label = stack->label ? strstr(name, stack->label) != NULL
                                     : stack->through_id == labelling_function(stack);
        return is_label ? "" : inquiry_format(inquiry, " (under %s)", name);
}

static const char *sites_text(struct inquiry *inquiry, const struct evidence *evidence)
{
        const char *text = "";

        for (size_t i = 0; i < count_listed(&evidence->sites, evidence); i++) {
                const struct ranked *item = &evidence->sites.items.items[i];
                const struct location_row *site = item->stack->site;

                text = inquiry_format(inquiry, "%s%s%.0f%% %s%s %s%s", text, i ? ", " : "",
                                      percent_of(inquiry, item->weight), i ? "" : "is ",
                                      site->file_id ? "at" : "in", line_text(inquiry, site),
                                      i ? "" : through_text(inquiry, evidence));
        }
        return text;
}

static bool has_namesake(const struct session *session, uint32_t function_id)
{
        const char *name = session->functions.items[function_id].name;

        for (uint32_t id = 1; id < session->functions.count; id++)
                if (id != function_id && text_equal(session->functions.items[id].name, name))
                        return true;
        return false;
}

const char *inquiry_site_command(struct inquiry *inquiry, const struct location_row *site)
{
        const struct session *session = inquiry->session;
        if (!site)
                return "report";

        const char *function =
                inquiry_quote(inquiry, inquiry_function_text(inquiry, site->function_id));
        if (!site->file_id)
                return inquiry_format(inquiry, "graph %s", function);

        /* Every module that Python imports has a <module>, and annotate would show them all. */
        bool needs_mine = own_code_has(&inquiry->own, site - session->locations.items) &&
                          has_namesake(session, site->function_id);
        return inquiry_format(inquiry, "annotate %s%s", function, needs_mine ? " --mine" : "");
}

struct explained evidence_finding(struct inquiry *inquiry, const struct rule *rule,
                                  const struct evidence *evidence, const char *details)
{
        const struct ranked *first =
                evidence->sites.items.count ? evidence->sites.items.items : NULL;
        const struct location_row *site = first ? first->stack->site : NULL;
        const char *spread = "";

        if (first && first->weight <= evidence->placed_weight / 5)
                spread = " in many places, most of all";
        else if (first && first->weight <= evidence->placed_weight / 3 * 2)
                spread = ", most of all";

        return (struct explained){
                .kind = rule->kind,
                .seconds = profile_seconds(inquiry->profile, &evidence->cost),
                .percent = profile_percent(inquiry->profile, &evidence->cost),
                .whole = "CPU time",
                .text = inquiry_format(inquiry, "%s%s%s", rule->text, spread,
                                       inquiry_place_text(inquiry, site)),
                .evidence =
                        inquiry_format(inquiry, "%s%s%s", details, first && details[0] ? "; " : "",
                                       sites_text(inquiry, evidence)),
                .advice = rule->advice,
                .command = inquiry_site_command(inquiry, site),
                .place = code_place_of(site),
        };
}
