#include "client/output/text/views/info_view.h"

#include <math.h>

#include "client/output/text/cpu_chart.h"
#include "client/output/text/heading.h"
#include "lib/base/clock.h"
#include "lib/base/numbers.h"
#include "lib/base/text.h"
#include "query/session/scheduler_frames.h"
#include "query/views/sample_shares.h"

enum {
        MOST_MODULES_IN_TEXT = 12
};

struct sections {
        struct table_data facts;
        struct table_data events;
        struct table_data truncations;
        struct table_data modules;
};

static void sections_free(struct sections *sections)
{
        table_free(&sections->facts);
        table_free(&sections->events);
        table_free(&sections->truncations);
        table_free(&sections->modules);
}

/* The table has one row. Text shows each of its columns on a line of its own. */
static void fill_facts(struct table_data *table, const struct session *session)
{
        const struct session_row *row = &session->row;
        const struct process_row *first =
                session->processes.count > 1 && text_equal(row->mode, "launch")
                        ? &session->processes.items[1]
                        : NULL;

        table_add_row(table);
        table_put(table, COLUMN("path", "file"),
                  cell_text(session->origin.inputs > 1 ? NULL : session->path));
        table_put(table, COLUMN("parts", "parts"),
                  session->origin.parts ? cell_integer(session->origin.parts) : CELL_NONE);
        table_put(table, COLUMN("keep_s"), row->keep_s ? cell_integer(row->keep_s) : CELL_NONE);
        table_put(table, COLUMN(NULL, "kept for"),
                  row->keep_s
                          ? table_format(table, "%s", format_duration(row->keep_s * NS_PER_S).text)
                          : CELL_NONE);
        table_put(table, COLUMN("state", "state"), cell_text(row->state));
        table_put(table, COLUMN("mode", "mode"), cell_text(row->mode));
        table_put(table, COLUMN("command", "command"), cell_text(first ? first->arguments : NULL));
        table_put(table, COLUMN("started"),
                  table_format(table, "%s", format_iso_date(row->started_ns).text));
        table_put(table, COLUMN(NULL, "started"),
                  table_format(table, "%s", format_date(row->started_ns).text));
        table_put(table, COLUMN(NULL, "CPU time"),
                  row->cpu_time_ns == NOT_MEASURED
                          ? CELL_NONE
                          : table_format(table, "%s",
                                         format_seconds((double)row->cpu_time_ns / NS_PER_S).text));
        table_put(table, COLUMN(NULL, "peak RSS"),
                  row->peak_rss_kib
                          ? table_format(table, "%s",
                                         format_scaled(1024.0 * row->peak_rss_kib, "B").text)
                          : CELL_NONE);
        table_put(table, COLUMN("processes", "processes"),
                  session->origin.lacks_stacks ? CELL_NONE
                                               : cell_integer(session_count_processes(session)));
        table_put(table, COLUMN("frequency", "rate (Hz)"), cell_integer(row->frequency));
        table_put(table, COLUMN("unwind", "unwinding"), cell_text(row->unwind));
        table_put(table, COLUMN("cpus", "CPUs"), cell_text(row->cpus));
        table_put(table, COLUMN("cpu_model", "processor"), cell_text(row->cpu_model));
        table_put(table, COLUMN("architecture", "machine"), cell_text(row->architecture));
        table_put(table, COLUMN("host", "host"), cell_text(row->host));
        table_put(table, COLUMN("kernel", "kernel"), cell_text(row->kernel));
        table_put(table, COLUMN("version", "hotline"), cell_text(row->version));
}

static void fill_events(struct table_data *table, const struct session *session)
{
        for (size_t id = 1; id < session->events.count; id++) {
                const struct event_row *event = &session->events.items[id];

                table_add_row(table);
                table_put(table, COLUMN("event", "event", SHOW_TEXT), cell_text(event->name));
                table_put(table, COLUMN("samples", "samples", SHOW_COUNT),
                          cell_integer(event->samples));
                table_put(table, COLUMN("lost", "lost", SHOW_COUNT), cell_integer(event->lost));
                table_put(table, COLUMN("period", "period", SHOW_COUNT),
                          cell_integer(event->period));
                table_put(table, COLUMN("sampled_total", "sampled total", SHOW_COUNT),
                          cell_integer(event->weight));
                table_put(table, COLUMN("exact_total", "exact total", SHOW_COUNT),
                          cell_integer(event->exact_total));
        }
}

static void add_share(struct table_data *table, const struct sample_share *share)
{
        table_add_row(table);
        table_put(table, COLUMN("samples", "samples", SHOW_COUNT), cell_integer(share->samples));
        table_put(table, COLUMN("pct", "share", SHOW_PERCENT),
                  isnan(share->percent) ? CELL_NONE : cell_real(share->percent));
}

static int fill_truncations(struct table_data *table, const struct profile *profile)
{
        _cleanup_vector_ sample_share_vector shares = { 0 };

        int r = sample_shares_rank(&profile->trust.by_truncation, profile->trust.samples, &shares);
        if (r < 0)
                return r;

        for (size_t i = 0; i < shares.count && shares.items[i].samples > 0; i++) {
                const struct truncation_row *truncation =
                        &profile->session->truncations.items[shares.items[i].id];

                add_share(table, &shares.items[i]);
                table_put(table, COLUMN("name"), cell_text(truncation->name));
                table_put(table, COLUMN("reason", "truncated because", SHOW_SOURCE),
                          cell_text(truncation->reason));
        }
        return 0;
}

static int fill_modules(struct table_data *table, const struct profile *profile, size_t most_rows)
{
        _cleanup_vector_ sample_share_vector shares = { 0 };

        int r = sample_shares_rank(&profile->trust.by_module, profile->trust.samples, &shares);
        if (r < 0)
                return r;

        for (size_t i = 0; i < MIN(shares.count, most_rows); i++) {
                const struct module *module = &profile->session->modules.items[shares.items[i].id];
                if (profile->measure.source == SOURCE_SAMPLES &&
                    scheduler_is_module(profile->session, shares.items[i].id))
                        continue;

                add_share(table, &shares.items[i]);
                table_put(table, COLUMN("module", "module", SHOW_NAME), cell_text(module->label));
                table_put(
                        table, COLUMN("detail", "names from", SHOW_TEXT),
                        cell_text(module->traits->is_kernel ? "kallsyms" : module->binary->detail));
                table_put(table, COLUMN("path", "path", SHOW_NAME),
                          cell_text(module->binary->path));
                table_put(table, COLUMN("build_id"), cell_text(module->binary->build_id));
                table_put(table, COLUMN("problem", "problem", SHOW_SOURCE),
                          cell_text(module->binary->problem));
        }
        return 0;
}

static void write_facts(const struct table_data *facts, const struct terminal *terminal)
{
        for (size_t i = 0; i < facts->columns.count; i++) {
                struct cell cell = facts->cells.items[i];
                const char *title = facts->columns.items[i].title;

                if (title && cell.type != CELL_NULL)
                        terminal_line(terminal, STYLE_PLAIN, "%-10s %s", title,
                                      cell.type == CELL_TEXT ? cell.text
                                                             : format_integer(cell.integer).text);
        }
}

static int write_text(const struct info_view *view, const struct sections *sections,
                      const struct terminal *terminal)
{
        const struct table_data *tables[] = { &sections->events, &sections->truncations,
                                              &sections->modules };
        if (sections->facts.has_failed)
                return -ENOMEM;

        heading_write_as(view->profile, (struct heading_style){ .notes = NOTES_ALL }, terminal);
        write_facts(&sections->facts, terminal);
        cpu_chart_write(view->cpu_use, view->profile->session, view->report_command, terminal);
        for (size_t i = 0; i < ARRAY_SIZE(tables); i++) {
                if (tables[i]->row_count)
                        fputc('\n', terminal->file);

                int r = table_write_text(tables[i], terminal);
                if (r < 0)
                        return r;
        }
        return 0;
}

static int write_json(const struct info_view *view, const struct sections *sections, FILE *file)
{
        const struct profile *profile = view->profile;
        json_auto_t *facts = table_to_json(&sections->facts);
        json_auto_t *session = heading_to_json(profile);
        if (json_object_update_missing(session, json_array_get(facts, 0)) < 0)
                return -ENOMEM;

        return json_write(
                json_pack("{sO so so so so}", "session", session, "cpu_use",
                          cpu_chart_to_json(view->cpu_use, profile->session, view->report_command),
                          "events", table_to_json(&sections->events), "truncations",
                          table_to_json(&sections->truncations), "modules",
                          table_to_json(&sections->modules)),
                file);
}

int info_view_write(const struct info_view *view, enum output_format format,
                    const struct terminal *terminal)
{
        _cleanup_(sections_free) struct sections sections = { 0 };
        const struct profile *profile = view->profile;

        fill_events(&sections.events, profile->session);
        if (format == OUTPUT_CSV)
                return table_write_csv(&sections.events, terminal->file);

        fill_facts(&sections.facts, profile->session);
        int r = fill_truncations(&sections.truncations, profile);
        if (r < 0)
                return r;

        r = fill_modules(&sections.modules, profile,
                         format == OUTPUT_TEXT ? MOST_MODULES_IN_TEXT : SIZE_MAX);
        if (r < 0)
                return r;

        return format == OUTPUT_JSON ? write_json(view, &sections, terminal->file)
                                     : write_text(view, &sections, terminal);
}
