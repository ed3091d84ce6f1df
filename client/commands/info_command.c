#include "client/cli/reading.h"
#include "client/commands/commands.h"
#include "client/output/text/cpu_chart.h"
#include "client/output/text/heading.h"
#include "lib/base/clock.h"
#include "lib/base/numbers.h"
#include "lib/base/text.h"

enum {
        MOST_MODULES_IN_TEXT = 12
};

struct sections {
        struct table_data facts;
        struct table_data events;
        struct table_data truncations;
        struct table_data modules;
        struct cpu_use use;
        char *report; /* the command that reads the same samples */
};

static void sections_free(struct sections *sections)
{
        table_free(&sections->facts);
        table_free(&sections->events);
        table_free(&sections->truncations);
        table_free(&sections->modules);
        cpu_use_free(&sections->use);
        free(sections->report);
}

/* One row, which text shows turned on its side. */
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
        table_put(table, COLUMN("processes", "processes"),
                  session->origin.lacks_stacks ? CELL_NONE
                                               : cell_integer(session->processes.count - 1));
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

struct ranked {
        uint64_t samples;
        uint32_t id;
};

typedef VECTOR(struct ranked) ranking;

static int compare_ranked(const void *left, const void *right)
{
        const struct ranked *a = left, *b = right;
        return COMPARE(b->samples, a->samples) ?: COMPARE(a->id, b->id);
}

static int rank(const u64_vector *samples_by_id, ranking *out)
{
        for (uint32_t id = 1; id < samples_by_id->count; id++)
                if (vector_push(out, (struct ranked){ samples_by_id->items[id], id }) < 0)
                        return -ENOMEM;

        vector_sort(out, compare_ranked);
        return 0;
}

static void add_ranked_row(struct table_data *table, const struct trust *trust,
                           const struct ranked *ranked)
{
        table_add_row(table);
        table_put(table, COLUMN("samples", "samples", SHOW_COUNT), cell_integer(ranked->samples));
        table_put(table, COLUMN("pct", "share", SHOW_PERCENT),
                  trust->samples
                          ? cell_real(100.0 * (double)ranked->samples / (double)trust->samples)
                          : CELL_NONE);
}

static int fill_shares(struct sections *sections, const struct profile *profile,
                       size_t most_modules)
{
        const struct session *session = profile->session;
        _cleanup_vector_ ranking truncations = { 0 };
        _cleanup_vector_ ranking modules = { 0 };
        if (rank(&profile->trust.by_truncation, &truncations) < 0 ||
            rank(&profile->trust.by_module, &modules) < 0)
                return -ENOMEM;

        for (size_t i = 0; i < truncations.count && truncations.items[i].samples; i++) {
                const struct truncation_row *truncation =
                        &session->truncations.items[truncations.items[i].id];

                add_ranked_row(&sections->truncations, &profile->trust, &truncations.items[i]);
                table_put(&sections->truncations, COLUMN("name"), cell_text(truncation->name));
                table_put(&sections->truncations,
                          COLUMN("reason", "truncated because", SHOW_SOURCE),
                          cell_text(truncation->reason));
        }

        for (size_t i = 0; i < MIN(modules.count, most_modules); i++) {
                const struct module *module = &session->modules.items[modules.items[i].id];
                struct table_data *table = &sections->modules;

                add_ranked_row(table, &profile->trust, &modules.items[i]);
                table_put(table, COLUMN("module", "module", SHOW_NAME), cell_text(module->label));
                table_put(table, COLUMN("detail", "names from", SHOW_TEXT),
                          cell_text(module->is_kernel ? "kallsyms" : module->binary->detail));
                table_put(table, COLUMN("path", "path", SHOW_NAME),
                          cell_text(module->binary->path));
                table_put(table, COLUMN("build_id"), cell_text(module->binary->build_id));
                table_put(table, COLUMN("problem", "problem", SHOW_SOURCE),
                          cell_text(module->binary->problem));
        }
        return 0;
}

static int write_text(const struct profile *profile, const struct sections *sections)
{
        _cleanup_(terminal_close) struct terminal terminal = terminal_open_paged();
        const struct table_data *facts = &sections->facts,
                                *tables[] = { &sections->events, &sections->truncations,
                                              &sections->modules };
        int r = facts->has_failed ? -ENOMEM : 0;

        heading_write(profile, &terminal);
        for (size_t i = 0; i < facts->columns.count && r == 0; i++) {
                struct cell cell = facts->cells.items[i];
                const char *title = facts->columns.items[i].title;

                if (title && cell.type != CELL_NULL)
                        terminal_line(&terminal, STYLE_PLAIN, "%-10s %s", title,
                                      cell.type == CELL_TEXT ? cell.text
                                                             : format_integer(cell.integer).text);
        }

        cpu_chart_write(&sections->use, profile->session, sections->report, &terminal);
        for (size_t i = 0; i < ARRAY_SIZE(tables) && r == 0; i++) {
                if (tables[i]->row_count)
                        fputc('\n', terminal.file);
                r = table_write_text(tables[i], &terminal);
        }
        return r;
}

static int write_json(const struct profile *profile, const struct sections *sections)
{
        json_auto_t *facts = table_to_json(&sections->facts);
        json_auto_t *session = heading_to_json(profile);
        if (json_object_update_missing(session, json_array_get(facts, 0)) < 0)
                return -ENOMEM;

        return json_write(
                json_pack("{sO so so so so}", "session", session, "cpu_use",
                          cpu_chart_to_json(&sections->use, profile->session, sections->report),
                          "events", table_to_json(&sections->events), "truncations",
                          table_to_json(&sections->truncations), "modules",
                          table_to_json(&sections->modules)),
                stdout);
}

static bool is_filter(const char *name)
{
        for (const struct option_spec *spec = filter_options; spec->name; spec++)
                if (text_equal(spec->name, name))
                        return true;
        return false;
}

static int add_word(byte_vector *words, const char *prefix, const char *word)
{
        return vector_append(words, prefix, strlen(prefix))
                       ?: vector_append(words, word, strlen(word) + 1);
}

/* Returns a string to free, or NULL. */
static char *spell_report(const struct arguments *arguments, const struct reading *reading)
{
        _cleanup_vector_ byte_vector words = { 0 };
        char id[16];
        int r = add_word(&words, "", "hotline") ?: add_word(&words, "", "report");

        snprintf(id, sizeof(id), "%u", reading->session->row.number);
        vector_foreach(place, &reading->selection.places)
                r = r ?: add_word(&words, "-", "s") ?: add_word(&words, "", place->is_in_store && reading->selection.places.count == 1 ? id : session_place_path(place));
        vector_foreach(option, &arguments->options)
                if (is_filter(option->spec->name) && !text_equal(option->spec->name, "time"))
                        r = r ?: add_word(&words, "--", option->spec->name) ?: (text_equal(option->spec->name, "no-inline") ? 0 : add_word(&words, "", option->value));
        return r < 0 ? NULL : text_command_line((const char *)words.items, words.count);
}

static int run_info(const struct arguments *arguments, struct error *err)
{
        _cleanup_(reading_free) struct reading reading = { .selection.needs = NEEDS_TIME_SUMS |
                                                                              NEEDS_NO_CALLERS |
                                                                              NEEDS_HASTE };
        _cleanup_(sections_free) struct sections sections = { 0 };
        enum output_format format = arguments_get_format(arguments);

        vector_foreach(option, &arguments->options)
                if (is_filter(option->spec->name))
                        reading.selection.needs = NEEDS_TIMES | NEEDS_NO_CALLERS;

        int r = reading_open(&reading, arguments, arguments->operands[0], err);
        if (r < 0)
                return r;

        fill_facts(&sections.facts, reading.session);
        fill_events(&sections.events, reading.session);
        sections.report = spell_report(arguments, &reading);
        r = sections.report ? cpu_use_measure(reading.profile->on_cpu, &sections.use, err)
                            : -ENOMEM;
        if (r == 0)
                r = fill_shares(&sections, reading.profile,
                                format == OUTPUT_TEXT ? MOST_MODULES_IN_TEXT : SIZE_MAX);
        if (r < 0)
                return r;

        if (format == OUTPUT_CSV)
                return table_write_csv(&sections.events, stdout);
        return format == OUTPUT_JSON ? write_json(reading.profile, &sections)
                                     : write_text(reading.profile, &sections);
}

const struct command info_command = {
        .name = "info",
        .operands = "[SESSION]",
        .operand_kind = VALUE_SESSION,
        .summary = "Show how a session was recorded, and how far to trust it",
        .details = "It draws CPU use over time, with the command that shows the peak. It has each\n"
                   "event's totals, why stacks were cut short, and where each module's names came\n"
                   "from. CSV has the events alone.\n"
                   "\n"
                   "Examples:\n"
                   "  hotline info\n"
                   "  hotline info --since 'yesterday 22:00' --unit nginx\n"
                   "  hotline info before --format json\n",
        .options = { selection_options, format_options, filter_options },
        .most_operands = 1,
        .run = run_info,
};
