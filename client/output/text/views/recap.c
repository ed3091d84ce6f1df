#include "client/output/text/views/recap.h"

#include "client/cli/reading.h"
#include "client/output/text/cost_row.h"
#include "client/output/text/heading.h"
#include "client/output/text/report_table.h"
#include "client/output/text/views/explain_view.h"
#include "lib/base/numbers.h"
#include "lib/base/text.h"
#include "query/views/function_names.h"
#include "query/views/own_lines.h"

enum {
        RECAP_ROWS = 10
};

static char *quote(const char *word)
{
        return text_command_line(word, strlen(word) + 1);
}

static const struct location_row *location_of(const struct profile *profile,
                                              const struct tally_row *row)
{
        return &profile->session->locations.items[row->location];
}

static void add_own_line(struct table_data *table, const struct profile *profile,
                         const struct source *source, const struct tally_row *row)
{
        const struct session *session = profile->session;
        const struct location_row *location = location_of(profile, row);
        const char *path = session->files.items[location->file_id].path,
                   *text = source_line(source, location->file_id, location->line);
        struct cost_row costs = { .profile = profile, .self = &row->self };

        table_add_row(table);
        cost_row_put_percent(table, &costs, COST_SELF, "share");
        cost_row_put_bar(table, &costs, COST_SELF, /* is_shown= */ true);
        cost_row_put_amount(table, &costs, COST_SELF, /* is_shown= */ true);
        table_put(table, TEXT_COLUMN("line", SHOW_NAME),
                  path ? table_format(table, "%s:%u", text_basename(path), location->line)
                       : CELL_NONE);
        table_link_cell(table, path);
        table_put_function(table, session_function_name(session, location->function_id),
                           /* is_inlined= */ false);
        table_put(table, TEXT_COLUMN("source", SHOW_SOURCE),
                  cell_text(text ? text + strspn(text, " \t") : NULL));
}

static int write_own_lines(const struct profile *profile, const struct own_lines *own,
                           const struct terminal *terminal, struct error *err)
{
        _cleanup_(source_free) struct source source = { 0 };
        _cleanup_(table_free) struct table_data table = { 0 };

        int r = source_load(&source, profile->session, err);
        if (r < 0)
                return r;

        table_use_names_of(&table, profile);
        vector_foreach(row, &own->rows)
                add_own_line(&table, profile, &source, row);

        terminal_line(terminal, STYLE_PLAIN,
                      "%s is outside your own code. Your %s, with what they call:",
                      format_percent(own->elsewhere_pct).text,
                      own->by == BY_LINE ? "lines" : "functions");
        r = table_write_text(&table, terminal);
        fputc('\n', terminal->file);
        return r;
}

/* The first function of the user's that has lines, quoted for a shell; or NULL. */
static char *choose_function(const struct profile *profile, const struct own_code *own,
                             const tally_vector *rows)
{
        vector_foreach(row, rows) {
                const struct location_row *location = location_of(profile, row);

                if (location->file_id && own_code_has(own, row->location))
                        return quote(name_as_shown(
                                profile,
                                session_function_name(profile->session, location->function_id)));
        }
        return NULL;
}

/* A command is never wrapped, so that it can be pasted. */
static void write_step(const char *lead, const char *command, const char *reference,
                       const char *rest, const char *function)
{
        _cleanup_free_ char *session = reference ? quote(reference) : NULL;

        terminal_line(&(struct terminal){ .file = stderr }, STYLE_PLAIN, "%s hotline %s%s%s%s%s%s",
                      lead, command, session ? " -s " : "", session ?: "", rest,
                      function ? " " : "", function ?: "");
}

static void write_steps_in_own_code(const struct profile *profile, const struct own_lines *own,
                                    const char *reference)
{
        _cleanup_free_ char *function =
                own->by == BY_LINE ? choose_function(profile, &own->code, &own->rows) : NULL;

        if (function)
                write_step("next:", "annotate", reference, " --mine", function);
        write_step(function ? "  or:" : "next:", "report", reference,
                   function ? " --mine --by line" : " --mine", /* function= */ NULL);
}

static void write_steps(const struct profile *profile, const struct own_code *own,
                        const tally_vector *rows, const char *reference)
{
        _cleanup_free_ char *function = choose_function(profile, own, rows);
        const char *option = function ? " --by line" : " --cum";

        if (session_count_processes(profile->session) > 1)
                option = " --by process";

        write_step("next:", "report", reference, option, /* function= */ NULL);
        if (function)
                write_step("  or:", "annotate", reference, "", function);
}

static int write_first_finding(const struct profile *profile, const char *reference,
                               const struct terminal *terminal, struct error *err)
{
        _cleanup_(explanation_free) struct explanation explanation = { 0 };
        _cleanup_free_ char *session = reference ? quote(reference) : NULL;
        struct explain_view view = {
                .profile = profile,
                .explanation = &explanation,
                .choices = session ? arena_printf(&explanation.arena, " -s %s", session) : "",
        };
        if (!view.choices)
                return error_no_memory(err);
        if (!profile_can_be_explained(profile))
                return 0;

        int r = explanation_is_quick(profile->session, err);
        if (r == 0)
                terminal_line(terminal, STYLE_DIM,
                              "`hotline explain%s` looks for findings among its many waits",
                              view.choices);
        if (r <= 0)
                return r;

        r = explanation_find(profile, &explanation, err);
        if (r < 0)
                return r;

        explain_view_write_first(&view, terminal);
        return 0;
}

/* Patches count calls, and only in a command that is launched. */
static void suggest_patches(const struct profile *profile, const struct terminal *terminal)
{
        const double bad_slowdown = 2;
        const struct session *session = profile->session;

        if (!profile->trust.is_patched && profile->trust.slowdown >= bad_slowdown &&
            text_equal(session->row.mode, "launch") && session->counts.lines.count == 0)
                terminal_line(terminal, STYLE_WARM,
                              "the probes took most of the time; add --count-by patch to count the "
                              "same calls at nearly full speed");
}

static int write_peak(const struct session *session, const struct memory_kind *kind,
                      const struct terminal *terminal, struct error *err)
{
        struct filter filter = { .measure.name = kind->measures[MEMORY_PEAK].name };
        _cleanup_(profile_freep) struct profile *peak = NULL;
        if (!memory_kind_event(kind, session, MEMORY_PEAK))
                return 0;

        int r = profile_new(session, &filter, &peak, err);
        if (r < 0)
                return r;

        terminal_line(terminal, STYLE_BOLD, "%s", heading_sum(peak).text);
        if (trust_is_doubtful(&peak->trust))
                terminal_line(terminal, STYLE_WARM, "%s", heading_trust(&peak->trust).text);
        if (peak->trust.advice_on_heap)
                terminal_line(terminal, STYLE_PLAIN, "note: %s", peak->trust.advice_on_heap);
        return 0;
}

static int write_memory(const struct profile *profile, const char *reference,
                        const struct terminal *terminal, struct error *err)
{
        const struct session *session = profile->session;

        int r = write_peak(session, &heap_memory, terminal, err);
        if (r < 0)
                return r;

        r = write_peak(session, &page_memory, terminal, err);
        if (r < 0)
                return r;

        write_step("next:", "memory", reference, "", /* function= */ NULL);
        suggest_patches(profile, terminal);
        return 0;
}

int recap_write(const char *path, const char *reference, struct error *err)
{
        _cleanup_(reading_free) struct reading reading = { 0 };
        _cleanup_(own_lines_free) struct own_lines own = { 0 };
        _cleanup_(table_free) struct table_data table = { 0 };
        _cleanup_vector_ tally_vector rows = { 0 };
        struct terminal terminal = terminal_of(stderr);

        int r = reading_open(&reading, &(struct arguments){ 0 }, path, err);
        if (r < 0)
                return r;

        const struct profile *profile = reading.profile;
        if (report_build(profile, BY_FUNCTION, ORDER_BY_SELF, &rows) < 0 ||
            own_lines_build(profile, &own) < 0)
                return error_no_memory(err);

        report_shorten(profile, BY_FUNCTION, RECAP_ROWS, (size_t)2 * RECAP_ROWS, &rows);
        report_table_fill(&table, profile, &(struct report_layout){ .by = BY_FUNCTION }, &rows,
                          rows.count);

        view_write_heading(profile, &terminal);
        if (own.rows.count > 0) {
                r = write_own_lines(profile, &own, &terminal, err);
                if (r < 0)
                        return r;
        }

        r = table_write_text(&table, &terminal);
        if (r < 0)
                return r;

        if (rows.count > 0)
                fputc('\n', terminal.file);
        r = write_first_finding(profile, reference, &terminal, err);
        if (r < 0)
                return r;

        if (memory_kind_is_recorded(&heap_memory, reading.session) ||
            memory_kind_is_recorded(&page_memory, reading.session))
                return write_memory(profile, reference, &terminal, err);
        if (rows.count == 0)
                return 0;

        if (own.rows.count > 0)
                write_steps_in_own_code(profile, &own, reference);
        else
                write_steps(profile, &own.code, &rows, reference);
        suggest_patches(profile, &terminal);
        return 0;
}
