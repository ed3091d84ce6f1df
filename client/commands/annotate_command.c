#include "client/cli/reading.h"
#include "client/commands/commands.h"
#include "client/output/text/annotate_view.h"

static int run_annotate(const struct arguments *arguments, struct error *err)
{
        _cleanup_(reading_free) struct reading reading = { 0 };
        _cleanup_(source_free) struct source source = { 0 };
        _cleanup_(lookup_free) struct lookup lookup = { 0 };
        _cleanup_(annotated_code_vector_free) annotated_code_vector codes = { 0 };
        enum output_format format = arguments_get_format(arguments);
        bool wants_assembly = arguments_get(arguments, "asm");

        reading.selection.needs = NEEDS_SOURCE | (wants_assembly ? NEEDS_CODE : 0);
        int r = reading_open(&reading, arguments, /* reference= */ NULL, err);
        if (r < 0)
                return r;

        r = reading_look_up(&reading, arguments->operands[0], LOOKUP_FUNCTIONS_AND_FILES, &lookup,
                            err);
        if (r != 0)
                return r;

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
        return wants_assembly ? annotate_view_write_assembly(&view, format, &terminal)
                              : annotate_view_write_lines(&view, format, &terminal);
}

static const struct option_spec options[] = {
        { .name = "asm", .help = "show the instructions too, with the cost of each" },
        { 0 },
};

const struct command annotate_command = {
        .name = "annotate",
        .operands = "FUNCTION|FILE",
        .operand_kind = VALUE_FILE,
        .summary = "Show source text, with the cost of each line",
        .details =
                "FUNCTION is an exact name, else a name without its namespace or module, else a\n"
                "regular expression. The text comes from the session, and not from today's files.\n"
                "\n"
                "Examples:\n"
                "  hotline annotate hit_ball\n"
                "  hotline annotate hit_ball --asm\n"
                "  hotline annotate vec.h\n"
                "  hotline annotate 'parse_.*line' -s before --format csv\n",
        .options = { options, selection_options, format_options, filter_options },
        .fewest_operands = 1,
        .most_operands = 1,
        .run = run_annotate,
};
