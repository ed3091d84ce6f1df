#include "client/output/text/recap.h"

#include "client/cli/reading.h"
#include "client/output/text/heading.h"
#include "client/output/text/report_table.h"
#include "lib/base/text.h"

enum {
        RECAP_ROWS = 10
};

static char *quote(const char *word)
{
        return text_command_line(word, strlen(word) + 1);
}

static void write_next_steps(const struct profile *profile, const tally_vector *rows,
                             const char *output, const struct terminal *terminal)
{
        const struct session *session = profile->session;
        _cleanup_free_ char *file = output ? quote(output) : NULL;
        _cleanup_free_ char *choice = file ? text_format(" -s %s", file) : NULL;
        _cleanup_free_ char *function = NULL;

        for (size_t i = 0; i < rows->count && !function; i++) {
                const struct location_row *location =
                        &session->locations.items[rows->items[i].location];
                if (location->file_id)
                        function = quote(session->functions.items[location->function_id].name);
        }

        const char *option = function ? "--by line" : "--cum";
        bool has_several_processes = session_count_processes(session) > 1;
        if (has_several_processes)
                option = "--by process";

        const struct terminal unbroken = { terminal->file };
        fputc('\n', terminal->file);
        terminal_line(&unbroken, STYLE_PLAIN, "next: hotline report%s %s", choice ?: "", option);
        if (function)
                terminal_line(&unbroken, STYLE_PLAIN, "  or: hotline annotate%s %s", choice ?: "",
                              function);
}

int recap_write(const char *path, const char *output, struct error *err)
{
        _cleanup_(reading_free) struct reading reading = { 0 };
        _cleanup_(table_free) struct table_data table = { 0 };
        _cleanup_vector_ tally_vector rows = { 0 };
        struct terminal terminal = terminal_of(stderr);

        int r = reading_open(&reading, &(struct arguments){ 0 }, path, err);
        if (r < 0)
                return r;

        r = report_build(reading.profile, BY_FUNCTION, ORDER_BY_SELF, &rows);
        if (r < 0)
                return r;

        report_shorten(reading.profile, BY_FUNCTION, RECAP_ROWS, (size_t)2 * RECAP_ROWS, &rows);
        report_table_fill(&table, reading.profile, &(struct report_layout){ .by = BY_FUNCTION },
                          &rows, rows.count);

        r = view_write(reading.profile, &table, OUTPUT_TEXT, &terminal);
        if (r < 0)
                return r;

        if (rows.count > 0)
                write_next_steps(reading.profile, &rows, output, &terminal);
        return 0;
}
