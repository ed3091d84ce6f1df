#include "query/views/diff.h"

#include <assert.h>

#include "lib/base/clock.h"
#include "lib/base/interner.h"
#include "lib/base/text.h"
#include "query/session/source.h"
#include "query/views/module_pairs.h"
#include "query/views/path_diff.h"

/* A location with self cost. */
struct entry {
        enum side side;
        const struct location_row *location;
        struct cost cost;
        uint32_t function; /* the same number on both sides */
        const char *name;
};

struct comparison {
        struct diff *diff;
        struct module_pairs modules;
        struct source sources[SIDE_COUNT];
        VECTOR(struct entry) entries;
        struct interner functions;
        byte_vector lacks_text; /* by function: the text of a line is missing on either side */
        struct interner lines;
        struct interner notes;
};

static void comparison_free(struct comparison *comparison)
{
        module_pairs_free(&comparison->modules);
        source_free(&comparison->sources[BEFORE]);
        source_free(&comparison->sources[AFTER]);
        vector_free(&comparison->entries);
        interner_free(&comparison->functions);
        vector_free(&comparison->lacks_text);
        interner_free(&comparison->lines);
        interner_free(&comparison->notes);
}

static const struct session *session_of(const struct comparison *comparison,
                                        const struct entry *entry)
{
        return comparison->diff->profiles[entry->side]->session;
}

static const struct module_match *module_of(const struct comparison *comparison,
                                            const struct entry *entry)
{
        return &comparison->modules.sides[entry->side].items[session_module_id(
                session_of(comparison, entry), entry->location->function_id)];
}

/* Frees `formatted`, which is NULL if there was no memory for it. So does add_note(). */
static int intern_key(struct interner *keys, char *formatted, uint32_t *index)
{
        _cleanup_free_ char *key = formatted;
        return key ? interner_add_string(keys, key, index) : -ENOMEM;
}

static int add_note(struct comparison *comparison, char *formatted)
{
        struct diff *diff = comparison->diff;
        uint32_t index;

        int r = intern_key(&comparison->notes, formatted, &index);
        if (r <= 0)
                return r;

        const char *note = arena_strdup(&diff->arena, interner_key(&comparison->notes, index));
        return note ? vector_push(&diff->notes, note) : -ENOMEM;
}

static int identify_function(struct comparison *comparison, struct entry *entry)
{
        const struct session *session = session_of(comparison, entry);
        const struct function_row *function =
                &session->functions.items[entry->location->function_id];
        const struct binary_row *binary = session_module(session, function->id)->binary;
        const struct module_match *module = module_of(comparison, entry);
        const char *offset = function->is_named ? NULL : strrchr(function->name, '+');

        entry->name = function->name;
        if (!text_equal(module->name, binary->name)) {
                int r = add_note(comparison,
                                 text_format("%s is compared with %s", binary->name, module->name));
                if (r < 0)
                        return r;
        }
        if (offset && module->has_same_build)
                return intern_key(
                        &comparison->functions,
                        text_format("%u/%s%s", module->family, binary->build_id ?: "", offset),
                        &entry->function);

        /* In another build, the same offset may be any other function. */
        if (offset && module->is_on_both_sides) {
                entry->name =
                        arena_printf(&comparison->diff->arena, "[unnamed in %s]", module->name);
                if (!entry->name ||
                    add_note(comparison, text_format("%s was rebuilt, so its functions without "
                                                     "names are compared as one",
                                                     module->name)) < 0)
                        return -ENOMEM;
        }
        return intern_key(&comparison->functions, text_format("%u %s", module->family, entry->name),
                          &entry->function);
}

static const char *text_at(const struct comparison *comparison, const struct entry *entry,
                           uint32_t line)
{
        const char *text =
                source_line(&comparison->sources[entry->side], entry->location->file_id, line);
        return text ? text + strspn(text, " \t") : NULL;
}

static int add_entries(struct comparison *comparison, enum side side)
{
        const struct profile *profile = comparison->diff->profiles[side];
        const struct session *session = profile->session;
        _cleanup_vector_ VECTOR(struct cost) costs = { 0 };
        if (vector_extend_to(&costs, session->locations.count) < 0)
                return -ENOMEM;

        vector_foreach(sample, &profile->samples)
                profile_add_sample(profile,
                                   &costs.items[profile->calls.items[sample->node_id].location],
                                   sample);

        for (size_t i = 0; i < costs.count; i++) {
                struct entry entry = {
                        .side = side,
                        .location = &session->locations.items[i],
                        .cost = costs.items[i],
                };
                if (!entry.cost.samples)
                        continue;
                if (identify_function(comparison, &entry) < 0 ||
                    vector_extend_to(&comparison->lacks_text, entry.function + 1) < 0 ||
                    vector_push(&comparison->entries, entry) < 0)
                        return -ENOMEM;
                if (entry.location->line && !text_at(comparison, &entry, entry.location->line))
                        comparison->lacks_text.items[entry.function] = true;
        }
        return 0;
}

/* A line is known by its text, and by how many lines above it in its function read the same.
 * Without text, it is known by its distance from the function's first line. Both survive edits
 * elsewhere. */
static int identify_line(struct comparison *comparison, const struct entry *entry, uint32_t *index)
{
        const uint32_t farthest_repeat = 10000;
        const struct session *session = session_of(comparison, entry);
        const struct location_row *location = entry->location;
        const struct function_row *function = &session->functions.items[location->function_id];
        const char *file = text_basename(session->files.items[location->file_id].path ?: "");
        uint32_t first =
                text_equal(file, text_basename(session->files.items[function->file_id].path ?: ""))
                        ? function->line
                        : 0;

        if (!location->line)
                return intern_key(&comparison->lines, text_format("%u", entry->function), index);
        if (comparison->lacks_text.items[entry->function])
                return intern_key(
                        &comparison->lines,
                        text_format("%u %s/%u", entry->function, file, location->line - first),
                        index);

        const char *text = text_at(comparison, entry, location->line);
        uint32_t repeats = 0;
        for (uint32_t line = location->line - 1;
             line >= MAX(first, 1) && location->line - line < farthest_repeat; line--) {
                const char *above = text_at(comparison, entry, line);
                if (!above)
                        break;
                repeats += text_equal(above, text);
        }
        return intern_key(&comparison->lines,
                          text_format("%u %s/%u %s", entry->function, file, repeats, text), index);
}

static int add_to_row(struct comparison *comparison, const struct entry *entry)
{
        struct diff *diff = comparison->diff;
        uint32_t index = entry->function;

        if ((diff->by == BY_LINE && identify_line(comparison, entry, &index) < 0) ||
            vector_extend_to(&diff->rows, index + 1) < 0)
                return -ENOMEM;

        struct diff_row *row = &diff->rows.items[index];
        const char *text = text_at(comparison, entry, entry->location->line);
        if (text && !row->locations[entry->side]) {
                row->source = arena_strdup(&diff->arena, text);
                if (!row->source)
                        return -ENOMEM;
        }

        row->is_inlined = (row->is_inlined || !row->function) && entry->location->is_inlined;
        row->function = entry->name;
        row->module = module_of(comparison, entry)->name;
        row->locations[entry->side] = entry->location;
        cost_add(&row->costs[entry->side], &entry->cost);
        return 0;
}

static const char *event_name(const struct profile *profile)
{
        return profile->session->events.items[profile->event_id].name;
}

static int choose_unit(struct diff *diff, struct error *err)
{
        const struct profile *before = diff->profiles[BEFORE], *after = diff->profiles[AFTER];
        bool is_timed = true;

        /* A session without samples has no seconds for a weight, but is 0 in any unit. */
        for (enum side side = BEFORE; side < SIDE_COUNT; side++)
                is_timed &= !isnan(diff->profiles[side]->seconds_per_weight) ||
                            !diff->profiles[side]->trust.samples;

        if (diff->is_normalized)
                diff->unit = DIFF_PERCENT;
        else
                diff->unit = is_timed ? DIFF_SECONDS : DIFF_EVENTS;
        if (diff->unit != DIFF_EVENTS || text_equal(event_name(before), event_name(after)))
                return 0;

        error_format(err, 0, "one session counts %s and the other %s", event_name(before),
                     event_name(after));
        return error_remedy(
                err, -EINVAL,
                "Choose an event that both have with --event, or compare shares with --normalize.");
}

static int check_ranges(const struct diff *diff, struct error *err)
{
        for (enum side side = BEFORE; side < SIDE_COUNT && diff->is_of_ranges; side++) {
                const struct profile *profile = diff->profiles[side];

                if (profile_length_ns(profile) >
                    session_covered_ns(profile->session, profile_span(profile))) {
                        error_format(
                                err, 0,
                                "the wall time of a range with a pause in it cannot be compared");
                        return error_remedy(err, -EINVAL,
                                            "Choose ranges on either side of the pause.");
                }
        }
        return 0;
}

static int choose_scale(struct comparison *comparison)
{
        const double least_difference = 0.001;
        struct diff *diff = comparison->diff;
        double before_s = (double)profile_length_ns(diff->profiles[BEFORE]) / NS_PER_S,
               after_s = (double)profile_length_ns(diff->profiles[AFTER]) / NS_PER_S;

        diff->before_scale = 1;
        if (!diff->is_of_ranges || diff->is_normalized || !(before_s > 0) ||
            fabs(after_s / before_s - 1) < least_difference)
                return 0;

        diff->before_scale = after_s / before_s;
        return add_note(comparison, text_format("the ranges hold %.1f s and %.1f s of recording, "
                                                "so the amounts before are multiplied by %.3g",
                                                before_s, after_s, diff->before_scale));
}

static double amount_of(const struct diff *diff, enum side side, const struct cost *cost)
{
        if (!cost->weight)
                return 0;
        if (diff->unit == DIFF_PERCENT)
                return profile_percent(diff->profiles[side], cost);

        double scale = side == BEFORE ? diff->before_scale : 1;
        if (diff->unit == DIFF_EVENTS)
                return scale * (double)cost->weight;
        return scale * profile_seconds(diff->profiles[side], cost);
}

/* The chance that two runs of one program would differ this much. If nothing changed, each count of
 * samples is Poisson about one true amount, or binomial where shares are compared. */
static double p_value(const struct diff *diff, const struct diff_row *row)
{
        double per_sample[SIDE_COUNT]; /* the amount that one sample stands for */

        if (diff->unit == DIFF_SECONDS &&
            profile_change_is_clear(diff->profiles[AFTER], row == &diff->total,
                                    row->amounts[BEFORE], row->amounts[AFTER]))
                return 0;

        for (enum side side = BEFORE; side < SIDE_COUNT; side++) {
                const struct cost *basis =
                        row->costs[side].samples ? &row->costs[side] : &diff->profiles[side]->whole;
                per_sample[side] =
                        basis->samples ? amount_of(diff, side, basis) / (double)basis->samples : 0;
        }

        double early = per_sample[BEFORE] ?: per_sample[AFTER],
               late = per_sample[AFTER] ?: per_sample[BEFORE];
        double pooled =
                (row->amounts[BEFORE] * late + row->amounts[AFTER] * early) / (early + late);
        double variance =
                pooled * (early + late) * (diff->unit == DIFF_PERCENT ? 1 - pooled / 100 : 1);

        /* A continuity correction: counts are whole numbers, which matters where they are small. */
        double distance = fabs(diff_change(row)) - (early + late) / 2;
        return distance > 0 && variance > 0 ? erfc(distance / sqrt(2 * variance)) : 1;
}

/* With Bonferroni's correction: the risk of a false alarm is divided among the rows and the total.
 */
static void test_row(const struct diff *diff, struct diff_row *row)
{
        const double false_alarm_risk = 0.01, least_share = 0.01;

        for (enum side side = BEFORE; side < SIDE_COUNT; side++)
                row->amounts[side] = amount_of(diff, side, &row->costs[side]);
        row->is_significant =
                fabs(diff_change(row)) >= least_share * MAX(diff->total.amounts[BEFORE],
                                                            diff->total.amounts[AFTER]) &&
                p_value(diff, row) * (double)(diff->rows.count + 1) < false_alarm_risk;
}

static int compare_rows(const void *left, const void *right)
{
        const struct diff_row *a = left, *b = right;

        if (a->is_significant != b->is_significant)
                return COMPARE(b->is_significant, a->is_significant);

        int order = COMPARE(fabs(diff_change(b)), fabs(diff_change(a)));
        if (order)
                return order;
        return COMPARE(b->amounts[AFTER], a->amounts[AFTER]) ?: strcmp(a->function, b->function);
}

static int build_rows(struct comparison *comparison, struct error *err)
{
        struct diff *diff = comparison->diff;

        int r = module_pairs_find(diff->profiles[BEFORE]->session, diff->profiles[AFTER]->session,
                                  &comparison->modules);
        if (r < 0)
                return r;

        for (enum side side = BEFORE; side < SIDE_COUNT; side++) {
                diff->total.costs[side] = diff->profiles[side]->shown;
                if (diff->by == BY_LINE) {
                        r = source_load(&comparison->sources[side], diff->profiles[side]->session,
                                        err);
                        if (r < 0)
                                return r;
                }

                r = add_entries(comparison, side);
                if (r < 0)
                        return r;
        }

        vector_foreach(entry, &comparison->entries) {
                r = add_to_row(comparison, entry);
                if (r < 0)
                        return r;
        }
        return 0;
}

int diff_build(struct diff *diff, struct error *err)
{
        _cleanup_(comparison_free) struct comparison comparison = { .diff = diff };

        assert(diff->by == BY_FUNCTION || diff->by == BY_LINE);
        assert(diff->rows.count == 0);

        int r = choose_unit(diff, err);
        if (r < 0)
                return r;

        r = check_ranges(diff, err);
        if (r < 0)
                return r;

        r = choose_scale(&comparison);
        if (r < 0)
                return r;

        r = build_rows(&comparison, err);
        if (r < 0)
                return r;

        test_row(diff, &diff->total);
        vector_foreach(row, &diff->rows) {
                test_row(diff, row);
                diff->significant_count += row->is_significant;
        }
        vector_sort(&diff->rows, compare_rows);

        /* Critical paths of ranges of different lengths cannot be compared. */
        if (diff->before_scale != 1)
                return 0;
        return path_diff_new(diff->profiles, &diff->path, err);
}

void diff_free(struct diff *diff)
{
        vector_free(&diff->rows);
        vector_free(&diff->notes);
        path_diff_free(diff->path);
        arena_free(&diff->arena);
}

const struct diff_row *diff_find_regression(const struct diff *diff, double percent)
{
        double allowed = percent / 100 * diff->total.amounts[BEFORE];

        if (diff->total.is_significant && diff_change(&diff->total) > allowed)
                return &diff->total;

        /* Work that moves into other functions is no regression if there is less of it. */
        if (diff->total.is_significant && diff_change(&diff->total) < 0)
                return NULL;

        /* A new row may be an old one renamed. If it is new work, the total has shown that. */
        vector_foreach(row, &diff->rows)
                if (row->is_significant && diff_change(row) > allowed &&
                    (row->locations[BEFORE] || diff->is_normalized))
                        return row;
        return NULL;
}
