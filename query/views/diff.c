#include "query/views/diff.h"

#include "lib/base/clock.h"
#include "lib/base/interner.h"
#include "lib/base/text.h"
#include "query/session/source.h"
#include "query/views/module_pairs.h"
#include "query/views/path_diff.h"

/* A location with self cost. */
struct spot {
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
        VECTOR(struct spot) spots;
        struct interner functions;
        byte_vector lacks_text; /* by the number of a function: some line of it on some side does */
        struct interner lines;
        struct interner notes;
};

static void comparison_free(struct comparison *comparison)
{
        module_pairs_free(&comparison->modules);
        source_free(&comparison->sources[BEFORE]);
        source_free(&comparison->sources[AFTER]);
        vector_free(&comparison->spots);
        interner_free(&comparison->functions);
        vector_free(&comparison->lacks_text);
        interner_free(&comparison->lines);
        interner_free(&comparison->notes);
}

static const struct session *session_of(const struct comparison *comparison,
                                        const struct spot *spot)
{
        return comparison->diff->profiles[spot->side]->session;
}

static const struct module_match *module_of(const struct comparison *comparison,
                                            const struct spot *spot)
{
        return &comparison->modules.sides[spot->side].items[session_module_id(
                session_of(comparison, spot), spot->location->function_id)];
}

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

static int identify_function(struct comparison *comparison, struct spot *spot)
{
        const struct session *session = session_of(comparison, spot);
        const struct function_row *function =
                &session->functions.items[spot->location->function_id];
        const struct binary_row *binary = session_module(session, function->id)->binary;
        const struct module_match *module = module_of(comparison, spot);
        const char *offset = function->is_named ? NULL : strrchr(function->name, '+');

        spot->name = function->name;
        if (!text_equal(module->name, binary->name) &&
            add_note(comparison,
                     text_format("%s is compared with %s", binary->name, module->name)) < 0)
                return -ENOMEM;
        if (offset && module->has_same_build)
                return intern_key(
                        &comparison->functions,
                        text_format("%u/%s%s", module->family, binary->build_id ?: "", offset),
                        &spot->function);

        /* In another build, the same offset may be any other function. */
        if (offset && module->is_on_both_sides) {
                spot->name =
                        arena_printf(&comparison->diff->arena, "[unnamed in %s]", module->name);
                if (!spot->name ||
                    add_note(comparison, text_format("%s was rebuilt, so its functions without "
                                                     "names are compared as one",
                                                     module->name)) < 0)
                        return -ENOMEM;
        }
        return intern_key(&comparison->functions, text_format("%u %s", module->family, spot->name),
                          &spot->function);
}

static const char *text_at(const struct comparison *comparison, const struct spot *spot,
                           uint32_t line)
{
        const char *text =
                source_line(&comparison->sources[spot->side], spot->location->file_id, line);
        return text ? text + strspn(text, " \t") : NULL;
}

static int add_spots(struct comparison *comparison, enum side side)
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
                struct spot spot = { side, &session->locations.items[i], costs.items[i] };
                if (!spot.cost.samples)
                        continue;
                if (identify_function(comparison, &spot) < 0 ||
                    vector_extend_to(&comparison->lacks_text, spot.function + 1) < 0 ||
                    vector_push(&comparison->spots, spot) < 0)
                        return -ENOMEM;
                if (spot.location->line && !text_at(comparison, &spot, spot.location->line))
                        comparison->lacks_text.items[spot.function] = true;
        }
        return 0;
}

/* A line is known by its text, and by how many lines above it in its function read the same.
 * Without text, it is known by its distance from the function's first line. Both survive edits
 * elsewhere. */
static int identify_line(struct comparison *comparison, const struct spot *spot, uint32_t *index)
{
        const uint32_t farthest_twin = 10000;
        const struct session *session = session_of(comparison, spot);
        const struct location_row *location = spot->location;
        const struct function_row *function = &session->functions.items[location->function_id];
        const char *file = text_basename(session->files.items[location->file_id].path ?: "");
        uint32_t first =
                text_equal(file, text_basename(session->files.items[function->file_id].path ?: ""))
                        ? function->line
                        : 0;

        if (!location->line)
                return intern_key(&comparison->lines, text_format("%u", spot->function), index);
        if (comparison->lacks_text.items[spot->function])
                return intern_key(
                        &comparison->lines,
                        text_format("%u %s/%u", spot->function, file, location->line - first),
                        index);

        const char *text = text_at(comparison, spot, location->line);
        uint32_t twins = 0;
        for (uint32_t line = location->line - 1;
             line >= MAX(first, 1) && location->line - line < farthest_twin; line--) {
                const char *above = text_at(comparison, spot, line);
                if (!above)
                        break;
                twins += text_equal(above, text);
        }
        return intern_key(&comparison->lines,
                          text_format("%u %s/%u %s", spot->function, file, twins, text), index);
}

static int add_to_row(struct comparison *comparison, const struct spot *spot)
{
        struct diff *diff = comparison->diff;
        uint32_t index = spot->function;

        if ((diff->by == BY_LINE && identify_line(comparison, spot, &index) < 0) ||
            vector_extend_to(&diff->rows, index + 1) < 0)
                return -ENOMEM;

        struct diff_row *row = &diff->rows.items[index];
        const char *text = text_at(comparison, spot, spot->location->line);
        if (text && !row->locations[spot->side] &&
            !(row->source = arena_strdup(&diff->arena, text)))
                return -ENOMEM;

        row->is_inlined = (row->is_inlined || !row->function) && spot->location->is_inlined;
        row->function = spot->name;
        row->module = module_of(comparison, spot)->name;
        row->locations[spot->side] = spot->location;
        cost_add(&row->costs[spot->side], &spot->cost);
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

        /* A session without samples has no rate of exchange, and needs none. */
        for (enum side side = BEFORE; side < SIDE_COUNT; side++)
                is_timed &= !isnan(diff->profiles[side]->seconds_per_weight) ||
                            !diff->profiles[side]->trust.samples;

        diff->unit = diff->is_normalized ? DIFF_PERCENT : is_timed ? DIFF_SECONDS : DIFF_EVENTS;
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
        return (side == BEFORE ? diff->before_scale : 1) *
               (diff->unit == DIFF_EVENTS ? (double)cost->weight
                                          : profile_seconds(diff->profiles[side], cost));
}

/* The chance that two runs of one program would differ this much. If nothing changed, each count of
 * samples is Poisson about one true amount, or binomial where shares are compared. */
static double chance_of(const struct diff *diff, const struct diff_row *row)
{
        double grains[SIDE_COUNT]; /* the amount that one sample stands for */

        if (diff->unit == DIFF_SECONDS &&
            profile_change_is_clear(diff->profiles[AFTER], row == &diff->total,
                                    row->amounts[BEFORE], row->amounts[AFTER]))
                return 0;

        for (enum side side = BEFORE; side < SIDE_COUNT; side++) {
                const struct cost *basis =
                        row->costs[side].samples ? &row->costs[side] : &diff->profiles[side]->whole;
                grains[side] =
                        basis->samples ? amount_of(diff, side, basis) / (double)basis->samples : 0;
        }

        double early = grains[BEFORE] ?: grains[AFTER], late = grains[AFTER] ?: grains[BEFORE];
        double pooled =
                (row->amounts[BEFORE] * late + row->amounts[AFTER] * early) / (early + late);
        double variance =
                pooled * (early + late) * (diff->unit == DIFF_PERCENT ? 1 - pooled / 100 : 1);

        /* Counts are whole numbers, which matters where they are small. */
        double distance = fabs(diff_change(row)) - (early + late) / 2;
        return distance > 0 && variance > 0 ? erfc(distance / sqrt(2 * variance)) : 1;
}

/* The risk of a false alarm is shared out among the rows and the total. */
static void judge(const struct diff *diff, struct diff_row *row)
{
        const double false_alarm_risk = 0.01, least_share = 0.01;

        for (enum side side = BEFORE; side < SIDE_COUNT; side++)
                row->amounts[side] = amount_of(diff, side, &row->costs[side]);
        row->is_significant =
                fabs(diff_change(row)) >= least_share * MAX(diff->total.amounts[BEFORE],
                                                            diff->total.amounts[AFTER]) &&
                chance_of(diff, row) * (double)(diff->rows.count + 1) < false_alarm_risk;
}

static int compare_rows(const void *left, const void *right)
{
        const struct diff_row *a = left, *b = right;
        int order = COMPARE(b->is_significant, a->is_significant)
                            ?: COMPARE(fabs(diff_change(b)), fabs(diff_change(a)));

        order = order ?: COMPARE(b->amounts[AFTER], a->amounts[AFTER]);
        return order ?: strcmp(a->function, b->function);
}

int diff_build(struct diff *diff, struct error *err)
{
        _cleanup_(comparison_free) struct comparison comparison = { diff };

        int r = choose_unit(diff, err) ?: check_ranges(diff, err) ?: choose_scale(&comparison)
                        ?: module_pairs_find(diff->profiles[BEFORE]->session,
                                             diff->profiles[AFTER]->session, &comparison.modules);
        for (enum side side = BEFORE; side < SIDE_COUNT && r == 0; side++) {
                diff->total.costs[side] = diff->profiles[side]->shown;
                if (diff->by == BY_LINE)
                        r = source_load(&comparison.sources[side], diff->profiles[side]->session,
                                        err);
                r = r ?: add_spots(&comparison, side);
        }
        for (size_t i = 0; i < comparison.spots.count && r == 0; i++)
                r = add_to_row(&comparison, &comparison.spots.items[i]);
        if (r < 0)
                return r;

        judge(diff, &diff->total);
        vector_foreach(row, &diff->rows) {
                judge(diff, row);
                diff->significant_count += row->is_significant;
        }
        vector_sort(&diff->rows, compare_rows);
        return diff->before_scale == 1 ? path_diff_new(diff->profiles, &diff->path, err) : 0;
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
