#include "client/cli/reading.h"
#include "client/commands/commands.h"
#include "client/output/text/heading.h"
#include "client/output/text/sql_table.h"

static int run_sql(const struct arguments *arguments, struct error *err)
{
        _cleanup_(reading_free) struct reading reading = { .selection.needs = NEEDS_DATABASE };
        _cleanup_(table_free) struct table_data table = { 0 };
        enum output_format format = arguments_get_format(arguments);

        int r = reading_open(&reading, arguments, /* reference= */ NULL, err);
        if (r < 0)
                return r;

        r = sql_table_fill(&table, reading.session, arguments->operands[0], err);
        if (r < 0)
                return r;

        _cleanup_(terminal_close) struct terminal terminal = terminal_open_for(format);
        return format == OUTPUT_TEXT ? table_write_text(&table, &terminal)
                                     : view_write(reading.profile, &table, format, &terminal);
}

const struct command sql_command = {
        .name = "sql",
        .operands = "QUERY",
        .operand_kind = VALUE_TEXT,
        .summary = "Run a read-only SQL query on a session",
        .details =
                "Views:\n"
                "  hot_functions  function, module, inlined, self_samples, self_pct, cycles,\n"
                "                 instructions, cpi, language\n"
                "  hot_lines      file, line, function, module, self_samples, self_pct, cycles,\n"
                "                 instructions, cpi, source, language\n"
                "  stacks         process, pid, thread, tid, event, stack, complete, samples,\n"
                "                 weight\n"
                "  levels         the same for memory that is held, with from_ns and until_ns\n"
                "  level_totals   event, time_ns, weight\n"
                "  modules        binary_id, module_id, module, language\n"
                "\n"
                "Tables: session, events, notes, processes, cgroups, threads, binaries, segments,\n"
                "files, functions, frames, locations, truncations, nodes, samples, source_lines,\n"
                "code.\n"
                "\n"
                "Examples:\n"
                "  hotline sql 'SELECT * FROM hot_lines LIMIT 5'\n"
                "  hotline sql \"SELECT sum(samples) FROM stacks WHERE stack LIKE '%;malloc%'\"\n",
        .options = { selection_options, format_options },
        .fewest_operands = 1,
        .most_operands = 1,
        .run = run_sql,
};
