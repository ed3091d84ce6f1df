#include "client/cli/reading.h"
#include "client/commands/commands.h"
#include "client/output/text/views/annotate_view.h"
#include "lib/base/numbers.h"

enum {
        DEFAULT_TEXT_FUNCTIONS = 30
};

static int run_annotate(const struct arguments *arguments, struct error *err)
{
        _cleanup_(reading_free) struct reading reading = { 0 };
        _cleanup_(source_free) struct source source = { 0 };
        _cleanup_(lookup_free) struct lookup lookup = { 0 };
        _cleanup_(annotated_code_vector_free) annotated_code_vector codes = { 0 };
        enum output_format format = arguments_get_format(arguments);
        bool wants_assembly = arguments_get(arguments, "asm");

        uint64_t limit;
        int r = arguments_get_limit(arguments, format, DEFAULT_TEXT_FUNCTIONS, &limit, err);
        if (r < 0)
                return r;

        reading.selection.needs = NEEDS_SOURCE | (wants_assembly ? NEEDS_CODE : 0);
        r = reading_open(&reading, arguments, /* reference= */ NULL, err);
        if (r < 0)
                return r;

        r = reading_look_up(&reading, arguments->operands[0],
                            LOOKUP_FILES | LOOKUP_SEVERAL | LOOKUP_BODIES, &lookup, err);
        if (r != 0)
                return r;

        size_t found = lookup.function_ids.count;
        if (limit)
                lookup.function_ids.count = MIN(found, limit);

        r = source_load(&source, reading.session, err);
        if (r < 0)
                return r;

        if (wants_assembly)
                r = annotated_code_build_assembly(reading.profile, &lookup, &codes, err);
        else
                r = annotated_code_build_lines(reading.profile, &source, &lookup, &codes);
        if (r < 0)
                return r;

        _cleanup_(terminal_close) struct terminal terminal = terminal_open_for(format);
        struct annotate_view view = { .profile = reading.profile,
                                      .source = &source,
                                      .codes = &codes };
        r = wants_assembly ? annotate_view_write_assembly(&view, format, &terminal)
                           : annotate_view_write_lines(&view, format, &terminal);
        if (r < 0)
                return r;

        if (format == OUTPUT_TEXT && found > lookup.function_ids.count)
                terminal_line(&terminal, STYLE_DIM, "%s more match; --limit 0 shows all",
                              format_integer(found - lookup.function_ids.count).text);
        return 0;
}

static const struct option_spec options[] = {
        { .name = "asm", .help = "show the instructions too, with the cost of each" },
        { .name = "limit",
          .letter = 'n',
          .kind = VALUE_NUMBER,
          .help = "at most N functions, or 0 for all; 30 in text" },
        { 0 },
};

const struct command annotate_command = {
        .name = "annotate",
        .operands = "FUNCTION|FILE",
        .operand_kind = VALUE_FILE,
        .summary = "Show source text, with the cost of each line",
        .details =
                "FUNCTION is an exact name, else a name without its namespace or module, else a\n"
                "regular expression. Each function that matches is shown, hottest first, with its\n"
                "OpenMP regions. The text comes from the session, and not from today's files.\n"
                "\n"
                "Examples:\n"
                "  hotline annotate hit_ball\n"
                "  hotline annotate hit_ball --asm\n"
                "  hotline annotate vec.h\n"
                "  hotline annotate 'parse_.*line' -s before --format csv\n",
        .options = { options, selection_options, line_format_options, filter_options },
        .fewest_operands = 1,
        .most_operands = 1,
        .run = run_annotate,
};
