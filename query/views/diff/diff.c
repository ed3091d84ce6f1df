#include "query/views/diff/diff.h"

#include <assert.h>
#include <inttypes.h>

#include "lib/base/clock.h"
#include "lib/base/interner.h"
#include "lib/base/text.h"
#include "query/session/source.h"
#include "query/views/diff/module_pairs.h"
#include "query/views/diff/path_diff.h"
#include "query/views/diff/run_totals.h"
#include "query/views/diff/significance.h"

/* A location with self cost. */
struct entry {
        enum side side;
        const struct location_row *location;
        struct cost cost;
        uint32_t function; /* the same number on both sides */
        const char *name;
};

struct builder {
        struct diff *diff;
        struct module_pairs modules;
        struct source sources[SIDE_COUNT];
        VECTOR(struct entry) entries;
        struct interner functions;
        byte_vector lacks_text; /* by function: the text of a line is missing on either side */
        struct interner lines;
        struct interner notes;
        u32_vector row_of_location[SIDE_COUNT];
        struct interner system_calls;
        u32_vector row_of_sample[SIDE_COUNT]; /* by system call only */
};

static void builder_free(struct builder *builder)
{
        module_pairs_free(&builder->modules);
        source_free(&builder->sources[BEFORE]);
        source_free(&builder->sources[AFTER]);
        vector_free(&builder->entries);
        interner_free(&builder->functions);
        vector_free(&builder->lacks_text);
        interner_free(&builder->lines);
        interner_free(&builder->notes);
        vector_free(&builder->row_of_location[BEFORE]);
        vector_free(&builder->row_of_location[AFTER]);
        interner_free(&builder->system_calls);
        vector_free(&builder->row_of_sample[BEFORE]);
        vector_free(&builder->row_of_sample[AFTER]);
}

static const struct session *session_of(const struct builder *builder, const struct entry *entry)
{
        return builder->diff->profiles[entry->side]->session;
}

static const struct module_match *module_of(const struct builder *builder,
                                            const struct entry *entry)
{
        return &builder->modules.sides[entry->side].items[session_module_id(
                session_of(builder, entry), entry->location->function_id)];
}

/* Frees `formatted`, which is NULL if there was no memory for it. So does add_note(). */
static int intern_key(struct interner *keys, char *formatted, uint32_t *index)
{
        _cleanup_free_ char *key = formatted;
        return key ? interner_add_string(keys, key, index) : -ENOMEM;
}

static int add_note(struct builder *builder, char *formatted)
{
        struct diff *diff = builder->diff;
        uint32_t index;

        int r = intern_key(&builder->notes, formatted, &index);
        if (r <= 0)
                return r;

        const char *note = arena_strdup(&diff->arena, interner_key(&builder->notes, index));
        return note ? vector_push(&diff->notes, note) : -ENOMEM;
}

/* A package has many files, and functions of one name in them: `run`, `<module>`. So they go by
 * their file's path within the package too. It is "" for any other function. */
static const char *path_in_package(const struct session *session,
                                   const struct function_row *function)
{
        const struct module *module = session_module(session, function->id);
        const char *name = module->binary->name,
                   *path = session->files.items[function->file_id].path;
        const char *inside = NULL;
        if (!module->traits->is_script || module->binary->path || !path)
                return "";

        for (const char *slash = path; (slash = strchr(slash, '/')); slash++) {
                const char *rest = text_after(slash + 1, name);
                if (rest && rest[0] == '/')
                        inside = rest;
        }
        return inside ?: text_basename(path);
}

static int identify_function(struct builder *builder, struct entry *entry)
{
        const struct session *session = session_of(builder, entry);
        const struct function_row *function =
                &session->functions.items[entry->location->function_id];
        const struct binary_row *binary = session_module(session, function->id)->binary;
        const struct module_match *module = module_of(builder, entry);
        const char *offset = function->is_named ? NULL : strrchr(function->name, '+');

        entry->name = function->name;
        if (!text_equal(module->name, binary->name)) {
                int r = add_note(builder,
                                 text_format("%s is compared with %s", binary->name, module->name));
                if (r < 0)
                        return r;
        }
        if (builder->diff->by == BY_MODULE) {
                entry->name = NULL;
                return intern_key(&builder->functions, text_format("%u", module->family),
                                  &entry->function);
        }
        if (offset && module->has_same_build)
                return intern_key(
                        &builder->functions,
                        text_format("%u/%s%s", module->family, binary->build_id ?: "", offset),
                        &entry->function);

        /* In another build, the same offset may be any other function. */
        if (offset && module->is_on_both_sides) {
                entry->name = arena_printf(&builder->diff->arena, "[unnamed in %s]", module->name);
                if (!entry->name ||
                    add_note(builder, text_format("%s was rebuilt, so its functions without "
                                                  "names are compared as one",
                                                  module->name)) < 0)
                        return -ENOMEM;
        }
        return intern_key(&builder->functions,
                          text_format("%u %s\n%s", module->family, entry->name,
                                      path_in_package(session, function)),
                          &entry->function);
}

static const char *text_at(const struct builder *builder, const struct entry *entry, uint32_t line)
{
        const char *text =
                source_line(&builder->sources[entry->side], entry->location->file_id, line);
        return text ? text + strspn(text, " \t") : NULL;
}

static int add_entries(struct builder *builder, enum side side)
{
        const struct profile *profile = builder->diff->profiles[side];
        const struct session *session = profile->session;
        _cleanup_vector_ VECTOR(struct cost) costs = { 0 };
        if (vector_extend_to(&costs, session->locations.count) < 0 ||
            vector_extend_to(&builder->row_of_location[side], session->locations.count) < 0)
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
                if (identify_function(builder, &entry) < 0 ||
                    vector_extend_to(&builder->lacks_text, entry.function + 1) < 0 ||
                    vector_push(&builder->entries, entry) < 0)
                        return -ENOMEM;
                if (entry.location->line && !text_at(builder, &entry, entry.location->line))
                        builder->lacks_text.items[entry.function] = true;
        }
        return 0;
}

/* A line is known by its text, and by how many lines above it in its function read the same.
 * Without text, it is known by its distance from the function's first line. Both survive edits
 * elsewhere. */
static int identify_line(struct builder *builder, const struct entry *entry, uint32_t *index)
{
        const uint32_t farthest_repeat = 10000;
        const struct session *session = session_of(builder, entry);
        const struct location_row *location = entry->location;
        const struct function_row *function = &session->functions.items[location->function_id];
        const char *file = text_basename(session->files.items[location->file_id].path ?: "");
        uint32_t first =
                text_equal(file, text_basename(session->files.items[function->file_id].path ?: ""))
                        ? function->line
                        : 0;

        if (!location->line)
                return intern_key(&builder->lines, text_format("%u", entry->function), index);
        if (builder->lacks_text.items[entry->function])
                return intern_key(
                        &builder->lines,
                        text_format("%u %s/%u", entry->function, file, location->line - first),
                        index);

        const char *text = text_at(builder, entry, location->line);
        uint32_t repeats = 0;
        for (uint32_t line = location->line - 1;
             line >= MAX(first, 1) && location->line - line < farthest_repeat; line--) {
                const char *above = text_at(builder, entry, line);
                if (!above)
                        break;
                repeats += text_equal(above, text);
        }
        return intern_key(&builder->lines,
                          text_format("%u %s/%u %s", entry->function, file, repeats, text), index);
}

static int add_to_row(struct builder *builder, const struct entry *entry)
{
        struct diff *diff = builder->diff;
        uint32_t index = entry->function;

        if ((diff->by == BY_LINE && identify_line(builder, entry, &index) < 0) ||
            vector_extend_to(&diff->rows, index + 1) < 0)
                return -ENOMEM;

        struct diff_row *row = &diff->rows.items[index];
        const char *text = text_at(builder, entry, entry->location->line);
        if (text && !row->locations[entry->side]) {
                row->source = arena_strdup(&diff->arena, text);
                if (!row->source)
                        return -ENOMEM;
        }

        row->is_inlined =
                entry->name && (row->is_inlined || !row->function) && entry->location->is_inlined;
        row->function = entry->name;
        row->language = session_language(session_of(builder, entry), entry->location->function_id);
        row->module = module_of(builder, entry)->name;
        row->locations[entry->side] = entry->location;
        cost_add(&row->costs[entry->side], &entry->cost);

        size_t location = entry->location - session_of(builder, entry)->locations.items;
        builder->row_of_location[entry->side].items[location] = index;
        return 0;
}

static int add_system_calls(struct builder *builder, enum side side)
{
        struct diff *diff = builder->diff;
        const struct profile *profile = diff->profiles[side];
        _cleanup_vector_ kernel_work_vector works = { 0 };

        int r = profile_kernel_work(profile, &works);
        if (r < 0)
                return r;

        for (size_t i = 0; i < profile->samples.count; i++) {
                const struct sample_row *sample = &profile->samples.items[i];
                const char *name = works.items[profile->stack_ids.items[i]].name;
                uint32_t index = 0;

                if (sample->event_id == profile->measure.event_id) {
                        if (interner_add_string(&builder->system_calls, name, &index) < 0 ||
                            vector_extend_to(&diff->rows, index + 1) < 0)
                                return -ENOMEM;

                        diff->rows.items[index].system_call = name;
                        profile_add_sample(profile, &diff->rows.items[index].costs[side], sample);
                }
                if (vector_push(&builder->row_of_sample[side], index) < 0)
                        return -ENOMEM;
        }
        return 0;
}

static uint32_t row_of(const struct builder *builder, enum side side,
                       const struct sample_row *sample)
{
        const struct profile *profile = builder->diff->profiles[side];

        if (builder->diff->by == BY_SYSCALL)
                return builder->row_of_sample[side].items[sample - profile->samples.items];
        return builder->row_of_location[side].items[profile->calls.items[sample->node_id].location];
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

static int choose_scale(struct builder *builder)
{
        const double least_difference = 0.001;
        struct diff *diff = builder->diff;
        double before_s = (double)profile_length_ns(diff->profiles[BEFORE]) / NS_PER_S,
               after_s = (double)profile_length_ns(diff->profiles[AFTER]) / NS_PER_S;

        if (!diff->is_of_ranges || diff->is_normalized ||
            measure_is_level(&diff->profiles[AFTER]->measure) || !(before_s > 0) ||
            fabs(after_s / before_s - 1) < least_difference)
                return 0;

        diff->comparison.before_scale = after_s / before_s;
        return add_note(builder, text_format("the ranges hold %.1f s and %.1f s of recording, "
                                             "so the amounts before are multiplied by %.3g",
                                             before_s, after_s, diff->comparison.before_scale));
}

/* What a weight in one run comes to in the comparison's unit. */
static double amount_in_run(const struct diff *diff, enum side side, uint64_t weight,
                            uint64_t run_weight)
{
        const struct cost *shown = &diff->profiles[side]->shown;
        double mean = comparison_amount(&diff->comparison, side, shown);

        if (diff->is_normalized)
                return mean * (double)weight / (double)run_weight;
        return mean * diff->comparison.runs[side] * (double)weight / (double)shown->weight;
}

static int add_spreads(struct builder *builder, enum side side)
{
        struct diff *diff = builder->diff;
        const struct profile *profile = diff->profiles[side];
        _cleanup_(hashmap_free) struct hashmap weights = { 0 }; /* by row and run */
        _cleanup_vector_ u64_vector run_weights = { 0 };

        if (vector_extend_to(&run_weights, diff->comparison.runs[side]) < 0)
                return -ENOMEM;

        vector_foreach(sample, &profile->samples) {
                if (sample->event_id != profile->measure.event_id || !sample->count ||
                    !sample->weight)
                        continue;

                uint32_t run =
                        run_weights.count > 1
                                ? session_process(profile->session, sample->thread_id)->run_id - 1
                                : 0;
                uint64_t key = hashmap_pair(row_of(builder, side, sample), run);

                run_weights.items[run] += sample->weight;
                if (hashmap_put(&weights, key,
                                MAX(hashmap_get(&weights, key) + sample->weight, 1)) < 0)
                        return -ENOMEM;
        }

        hashmap_foreach(entry, &weights)
                spread_add(&diff->rows.items[entry->key >> 32].spreads[side],
                           amount_in_run(diff, side, entry->value,
                                         run_weights.items[(uint32_t)entry->key]));
        vector_foreach(weight, &run_weights)
                if (*weight)
                        spread_add(&diff->total.spreads[side],
                                   amount_in_run(diff, side, *weight, *weight));
        return 0;
}

static void set_amounts(const struct diff *diff, struct diff_row *row)
{
        for (enum side side = BEFORE; side < SIDE_COUNT; side++)
                row->amounts[side] = comparison_amount(&diff->comparison, side, &row->costs[side]);
}

static bool has_amounts(const struct diff_row *row)
{
        return !isnan(row->amounts[BEFORE]) && !isnan(row->amounts[AFTER]);
}

/* Samples only divide a total among code. Where the counters have it, it has no sampling noise. */
static void set_total(struct diff *diff)
{
        struct diff_row counted = diff->total;

        for (enum side side = BEFORE; side < SIDE_COUNT; side++)
                counted.amounts[side] =
                        run_totals_counted(&diff->comparison, side, &counted.spreads[side]);
        counted.is_measured = has_amounts(&counted) && !diff->is_of_ranges;

        if (diff->is_of_wall_time)
                diff->total = diff->wall;
        else if (counted.is_measured)
                diff->total = counted;
        else
                set_amounts(diff, &diff->total);
}

static void set_wall_time(struct diff *diff)
{
        struct diff_row *wall = &diff->wall;

        for (enum side side = BEFORE; side < SIDE_COUNT; side++)
                wall->amounts[side] =
                        diff->path
                                ? (double)span_ns(diff->path->sides[side].timeline.range) / NS_PER_S
                                : run_totals_elapsed(diff->profiles[side], &wall->spreads[side]);
        wall->is_measured = has_amounts(wall);
        wall->is_significant = wall->is_measured && row_is_significant(diff, wall);
}

static void judge(struct diff *diff)
{
        const struct diff_row *largest = NULL;

        set_wall_time(diff);
        set_total(diff);
        diff->total.is_significant = row_is_significant(diff, &diff->total);

        vector_foreach(row, &diff->rows) {
                set_amounts(diff, row);
                row->is_significant = row_is_significant(diff, row);
                diff->significant_count += row->is_significant;
                if (!largest || row->amounts[BEFORE] > largest->amounts[BEFORE])
                        largest = row;
        }

        diff->row_resolution_pct = largest ? row_resolution_pct(diff, largest) : NAN;
        diff->resolution_pct = diff->is_normalized ? diff->row_resolution_pct
                                                   : row_resolution_pct(diff, &diff->total);
}

static int compare_rows(const void *left, const void *right)
{
        const struct diff_row *a = left, *b = right;

        if (a->is_significant != b->is_significant)
                return COMPARE(b->is_significant, a->is_significant);

        int order = COMPARE(fabs(diff_change(b)), fabs(diff_change(a)));
        if (order)
                return order;
        return COMPARE(b->amounts[AFTER], a->amounts[AFTER])
                       ?: strcmp(diff_row_name(a), diff_row_name(b));
}

static int build_rows(struct builder *builder, struct error *err)
{
        struct diff *diff = builder->diff;

        int r = module_pairs_find(diff->profiles[BEFORE]->session, diff->profiles[AFTER]->session,
                                  &builder->modules);
        if (r < 0)
                return r;

        for (enum side side = BEFORE; side < SIDE_COUNT; side++) {
                diff->total.costs[side] = diff->profiles[side]->shown;
                if (diff->by == BY_LINE) {
                        r = source_load(&builder->sources[side], diff->profiles[side]->session,
                                        err);
                        if (r < 0)
                                return r;
                }

                r = diff->by == BY_SYSCALL ? add_system_calls(builder, side)
                                           : add_entries(builder, side);
                if (r < 0)
                        return r;
        }

        vector_foreach(entry, &builder->entries) {
                r = add_to_row(builder, entry);
                if (r < 0)
                        return r;
        }

        for (enum side side = BEFORE; side < SIDE_COUNT && diff_has_runs(diff); side++) {
                r = add_spreads(builder, side);
                if (r < 0)
                        return r;
        }
        return 0;
}

static int count_runs(struct builder *builder, enum side side)
{
        struct diff *diff = builder->diff;
        const struct session *session = diff->profiles[side]->session;
        const char *which = side == BEFORE ? "earlier" : "later";
        uint32_t runs = diff->is_of_ranges ? 1 : profile_count_runs(diff->profiles[side]);

        diff->comparison.runs[side] = runs;
        if (runs == 1 && session->runs.count > 2 && !diff->is_of_ranges)
                return add_note(builder,
                                text_format("the runs of the %s session are taken as one", which));
        return 0;
}

static bool has_failed(const struct run_row *run)
{
        return run->end_ns == NOT_MEASURED ||
               (run->exit_status && run->exit_status != NOT_MEASURED);
}

static const struct run_row *find_failed_run(const struct session *session)
{
        vector_foreach(run, &session->runs)
                if (run->id && has_failed(run))
                        return run;
        return NULL;
}

/* As with a server that -d always cuts short, or a test that always fails. */
static bool all_runs_end_like(const struct diff *diff, const struct run_row *model)
{
        for (enum side side = BEFORE; side < SIDE_COUNT; side++)
                vector_foreach(run, &diff->profiles[side]->session->runs)
                        if (run->id && run->exit_status != model->exit_status)
                                return false;
        return true;
}

static int check_runs(struct diff *diff, enum side side)
{
        const struct session *session = diff->profiles[side]->session;
        const struct run_row *run = diff->is_of_ranges ? NULL : find_failed_run(session);
        char subject[32] = "the command", end[64] = "had not ended when the recording did";
        if (!run)
                return 0;

        bool is_usual = all_runs_end_like(diff, run);
        if (is_usual && run->end_ns == NOT_MEASURED)
                return 0;

        if (session->runs.count > 2)
                snprintf(subject, sizeof(subject), "run %u", run->id);
        if (run->end_ns != NOT_MEASURED)
                snprintf(end, sizeof(end), "ended with exit status %" PRIu64, run->exit_status);
        diff->has_new_failure |= side == AFTER && !is_usual;
        diff->failed_runs[side] = arena_printf(&diff->arena, "%s of the %s session %s", subject,
                                               side == BEFORE ? "earlier" : "later", end);
        return diff->failed_runs[side] ? vector_push(&diff->notes, diff->failed_runs[side])
                                       : -ENOMEM;
}

/* Critical paths cannot be compared for ranges of different lengths, or for several runs. */
static int compare_paths(struct diff *diff, struct error *err)
{
        if (diff->comparison.before_scale != 1 || diff_has_runs(diff))
                return 0;
        return path_diff_new(diff->profiles, &diff->path, err);
}

int diff_build(struct diff *diff, struct error *err)
{
        _cleanup_(builder_free) struct builder builder = { .diff = diff };

        assert(diff->by == BY_FUNCTION || diff->by == BY_LINE || diff->by == BY_MODULE ||
               diff->by == BY_SYSCALL);
        assert(diff->rows.count == 0);

        int r = comparison_begin(&diff->comparison, diff->profiles[BEFORE], diff->profiles[AFTER],
                                 diff->is_normalized, err);
        if (r < 0)
                return r;

        r = check_ranges(diff, err);
        if (r < 0)
                return r;

        r = choose_scale(&builder);
        if (r < 0)
                return r;

        for (enum side side = BEFORE; side < SIDE_COUNT; side++) {
                r = count_runs(&builder, side);
                if (r < 0)
                        return r;

                r = check_runs(diff, side);
                if (r < 0)
                        return r;
        }

        if (diff->is_of_wall_time) {
                diff->comparison.unit = UNIT_SECONDS;
                judge(diff);
                return 0;
        }

        r = build_rows(&builder, err);
        if (r < 0)
                return r;

        r = compare_paths(diff, err);
        if (r < 0)
                return r;

        judge(diff);
        vector_sort(&diff->rows, compare_rows);
        return 0;
}

void diff_free(struct diff *diff)
{
        vector_free(&diff->rows);
        vector_free(&diff->notes);
        path_diff_free(diff->path);
        arena_free(&diff->arena);
}
