#include "client/output/text/views/memory_view.h"

#include "client/output/text/bar_chart.h"
#include "client/output/text/cost_row.h"
#include "client/output/text/heading.h"
#include "lib/base/clock.h"
#include "lib/base/text.h"

static const struct {
        const char *value, *error;
} keys[MEMORY_ROLE_COUNT] = {
        [MEMORY_PEAK] = { "peak_bytes", "peak_bytes_error" },
        [MEMORY_END] = { "end_bytes", "end_bytes_error" },
        [MEMORY_TOUCHED] = { "touched_bytes", "touched_bytes_error" },
        [MEMORY_ALLOCATED] = { "allocated_bytes", "allocated_bytes_error" },
        [MEMORY_ALLOCATIONS] = { "allocations", "allocations_error" },
        [MEMORY_SHORT_LIVED] = { "short_lived", "short_lived_error" },
};

static void write_chart(const struct memory_use *use, const struct terminal *terminal)
{
        const struct profile *profile = use->profile;
        const struct session *session = profile->session;
        struct time_range span = profile_span(profile);
        uint64_t zero_ns = session->row.started_ns, from_ns = span.since_ns - zero_ns,
                 last_ns = MAX(span.until_ns - zero_ns, from_ns + 1) - 1;
        struct bar_chart chart = { .zero_ns = zero_ns, .top = (double)profile->whole.weight };
        if (use->timeline.count == 0 || !profile->whole.weight)
                return;

        /* Bars start at round times, so there may be a partial one at each end. */
        chart.top_label = format_scaled(chart.top, "B");
        chart.bar_ns =
                time_step_from((last_ns - from_ns) / (bar_chart_room(&chart, terminal) - 2) + 1);
        chart.start_ns = zero_ns + from_ns - from_ns % chart.bar_ns;
        chart.bar_count = last_ns / chart.bar_ns - from_ns / chart.bar_ns + 1;

        for (size_t i = 0; i < chart.bar_count; i++) {
                struct time_range bar = { chart.start_ns + i * chart.bar_ns,
                                          chart.start_ns + (i + 1) * chart.bar_ns };
                struct level_moment highest = memory_use_highest(
                        use, bar.since_ns - zero_ns,
                        i + 1 < chart.bar_count ? bar.until_ns - zero_ns : UINT64_MAX);

                if (session_covered_ns(session, bar))
                        chart.bars[i] = (struct bar){ .solid = (double)highest.shown_weight,
                                                      .faint = (double)highest.weight };
                else
                        chart.bars[i].solid = NAN;
        }

        bool is_narrowed = filter_has_patterns(profile->filter) || profile->filter->is_mine;
        terminal_line(terminal, STYLE_BOLD, "%s, at most in each %s%s%s%s",
                      profile->measure.memory == &heap_memory ? "Heap in use" : "Resident memory",
                      format_duration(chart.bar_ns).text, is_narrowed ? ": █ of " : "",
                      is_narrowed ? heading_shown_stacks(profile->filter) : "",
                      is_narrowed ? ", ░ of all" : "");
        bar_chart_write(&chart, terminal);
        fputc('\n', terminal->file);
}

static struct number_text format_total(const struct memory_total *total)
{
        return heading_amount(&total->measure, &total->whole);
}

static void write_title(const struct memory_use *use, enum memory_role role,
                        const struct terminal *terminal)
{
        const struct memory_total *total = &use->totals[role],
                                  *blocks = &use->totals[MEMORY_ALLOCATIONS];
        struct number_text sum = format_total(total),
                           when = heading_moment(use->profile->session, &total->measure,
                                                 total->moment_ns);

        if (role == MEMORY_PEAK)
                terminal_line(terminal, STYLE_BOLD, "Held%s: %s", when.text, sum.text);
        else if (role == MEMORY_END && total->measure.memory == &page_memory)
                terminal_line(terminal, STYLE_BOLD, "Resident%s: %s", when.text, sum.text);
        else if (role == MEMORY_END)
                terminal_line(terminal, STYLE_BOLD,
                              "Leaked, which means not freed%s, whether in use or not: %s",
                              when.text, sum.text);
        else if (role == MEMORY_TOUCHED)
                terminal_line(terminal, STYLE_BOLD, "Touched for the first time: %s", sum.text);
        else if (role == MEMORY_ALLOCATED && blocks->is_measured)
                terminal_line(terminal, STYLE_BOLD, "Allocated: %s, in %s blocks", sum.text,
                              format_total(blocks).text);
        else if (role == MEMORY_ALLOCATED)
                terminal_line(terminal, STYLE_BOLD, "Allocated: %s", sum.text);
        else
                terminal_line(terminal, STYLE_BOLD, "Short-lived, freed within 1 ms: %s blocks",
                              sum.text);
}

static void put_figure(struct table_data *table, const struct memory_use *use,
                       const struct memory_line *line, enum memory_role role)
{
        const struct measure *measure = &use->totals[role].measure;
        const struct cost *cost = &line->costs[role];
        bool is_bytes = measure->unit == UNIT_BYTES;

        table_put(table,
                  TEXT_COLUMN(is_bytes ? "bytes" : "blocks", is_bytes ? SHOW_BYTES : SHOW_SCALED),
                  cell_real((double)cost->weight));
        table_put(table, TEXT_COLUMN("±", is_bytes ? SHOW_BYTES : SHOW_SCALED),
                  cost->variance > 0 ? cell_real(cost_error(cost)) : CELL_NONE);
}

/* Without a line, text has the module in its place. */
static void put_place(struct table_data *table, const struct memory_view *view,
                      const struct memory_line *line)
{
        const struct session *session = view->use->profile->session;
        const struct location_row *at = line->location;
        const char *path = session->files.items[at->file_id].path,
                   *module = session_module(session, at->function_id)->label,
                   *text = source_line(view->source, at->file_id, at->line);

        table_put(table, TEXT_COLUMN("line", SHOW_NAME),
                  path && at->line ? table_format(table, "%s:%u", text_basename(path), at->line)
                                   : cell_text(module));
        table_link_cell(table, path);
        table_put_function(table, session_function_name(session, at->function_id),
                           /* is_inlined= */ false);
        table_put(table, COLUMN("module"), cell_text(module));
        table_put(table, COLUMN("language"), cell_text(session_language(session, at->function_id)));
        table_put(table, COLUMN("file"), cell_text(path));
        table_put(table, COLUMN("line"), at->line ? cell_integer(at->line) : CELL_NONE);
        table_put(table, COLUMN("own"), cell_boolean(line->is_own));
        table_put(table, COLUMN("source", "source", SHOW_SOURCE),
                  cell_text(text ? text + strspn(text, " \t") : NULL));
}

static int write_ranking(const struct memory_view *view, enum memory_role role,
                         const struct terminal *terminal)
{
        const struct memory_use *use = view->use;
        _cleanup_(table_free) struct table_data table = { 0 };
        _cleanup_vector_ u32_vector ranked = { 0 };

        int r = memory_use_rank(use, role, &ranked);
        if (r < 0)
                return r;

        table_use_names_of(&table, use->profile);
        for (size_t i = 0; i < MIN(ranked.count, view->most_lines); i++) {
                const struct memory_line *line = &use->lines.items[ranked.items[i]];
                double percent = memory_use_percent(use, line, role);
                if (i > 0 && percent < view->least_pct)
                        break;

                table_add_row(&table);
                table_put(&table, TEXT_COLUMN("share", SHOW_PERCENT), cell_real(percent));
                put_figure(&table, use, line, role);
                if (role == MEMORY_ALLOCATED && use->totals[MEMORY_ALLOCATIONS].is_measured)
                        put_figure(&table, use, line, MEMORY_ALLOCATIONS);
                put_place(&table, view, line);
        }

        write_title(use, role, terminal);
        r = table_write_text(&table, terminal);
        fputc('\n', terminal->file);
        return r;
}

static void write_remarks(const struct memory_use *use, const struct terminal *terminal)
{
        const struct measure *measure = &use->profile->measure;
        bool is_heap = measure->memory == &heap_memory;
        const struct memory_kind *other = is_heap ? &page_memory : &heap_memory;

        terminal_line(terminal, STYLE_DIM,
                      "A line is the nearest of your own to where %s, if there is one. %s",
                      is_heap ? "a block was allocated" : "a page was first touched",
                      measure->noise == NOISE_EXACT ? "All figures are exact."
                                                    : "± is one standard error of sampling.");
        if (memory_kind_is_recorded(other, use->profile->session))
                terminal_line(terminal, STYLE_DIM, "--measure %s shows %s.",
                              other->measures[is_heap ? MEMORY_TOUCHED : MEMORY_ALLOCATED].name,
                              other->title);
}

static int write_text(const struct memory_view *view, const struct terminal *terminal)
{
        const struct memory_use *use = view->use;

        heading_write(use->profile, terminal);
        if (use->lines.count == 0)
                return 0;

        write_chart(use, terminal);
        for (enum memory_role role = 0; role < MEMORY_ROLE_COUNT; role++) {
                if (!use->totals[role].is_measured || role == MEMORY_ALLOCATIONS)
                        continue;

                int r = write_ranking(view, role, terminal);
                if (r < 0)
                        return r;
        }
        write_remarks(use, terminal);
        return 0;
}

static void put_values(struct table_data *table, const struct memory_use *use,
                       enum memory_role role, const struct cost *cost)
{
        bool is_measured = use->totals[role].is_measured;

        table_put(table, COLUMN(keys[role].value),
                  is_measured ? cell_integer(cost->weight) : CELL_NONE);
        table_put(table, COLUMN(keys[role].error),
                  is_measured ? cell_real(round(cost_error(cost))) : CELL_NONE);
}

static void fill_rows(struct table_data *table, const struct memory_view *view)
{
        const struct memory_use *use = view->use;
        const struct memory_line none = { .location = &(struct location_row){ 0 } };

        for (size_t i = 0; i < MAX(use->lines.count, 1); i++) {
                const struct memory_line *line = use->lines.count ? &use->lines.items[i] : &none;

                table_add_row(table);
                put_place(table, view, line);
                for (enum memory_role role = 0; role < MEMORY_ROLE_COUNT; role++)
                        put_values(table, use, role, &line->costs[role]);
        }
        if (use->lines.count == 0)
                table_clear_rows(table);
}

/* The table has one row, whose keys are those of the document. */
static void fill_totals(struct table_data *table, const struct memory_use *use)
{
        const struct memory_total *peak = &use->totals[MEMORY_PEAK];

        table_add_row(table);
        table_put(table, COLUMN("kind"), cell_text(use->profile->measure.memory->name));
        table_put(table, COLUMN("peak_time_s"),
                  peak->whole.weight ? cell_real((double)peak->moment_ns / NS_PER_S) : CELL_NONE);
        for (enum memory_role role = 0; role < MEMORY_ROLE_COUNT; role++)
                put_values(table, use, role, &use->totals[role].whole);
}

static void fill_timeline(struct table_data *table, const struct memory_use *use)
{
        vector_foreach(moment, &use->timeline) {
                table_add_row(table);
                table_put(table, COLUMN("time_s"), cell_real((double)moment->time_ns / NS_PER_S));
                table_put(table, COLUMN("bytes"), cell_integer(moment->weight));
                table_put(table, COLUMN("matching_bytes"), cell_integer(moment->shown_weight));
        }
}

static int write_json(const struct memory_use *use, const struct table_data *rows, FILE *file)
{
        _cleanup_(table_free) struct table_data totals = { 0 }, timeline = { 0 };

        fill_totals(&totals, use);
        fill_timeline(&timeline, use);

        json_auto_t *figures = table_to_json(&totals);
        json_auto_t *document = json_pack("{so}", "session", heading_to_json(use->profile));
        if (json_object_update(document, json_array_get(figures, 0)) < 0 ||
            json_object_set_new(document, "timeline", table_to_json(&timeline)) < 0 ||
            json_object_set_new(document, "rows", table_to_json(rows)) < 0)
                return -ENOMEM;

        return json_write(take_pointer(document), file);
}

int memory_view_write(const struct memory_view *view, enum output_format format,
                      const struct terminal *terminal)
{
        _cleanup_(table_free) struct table_data rows = { 0 };

        if (format == OUTPUT_TEXT)
                return write_text(view, terminal);

        fill_rows(&rows, view);
        return format == OUTPUT_CSV ? table_write_csv(&rows, terminal->file)
                                    : write_json(view->use, &rows, terminal->file);
}
