#include "client/cli/reading.h"
#include "client/commands/commands.h"
#include "client/output/text/views/info_view.h"
#include "lib/base/text.h"

static bool is_filter(const struct option_spec *option)
{
        for (const struct option_spec *filter = filter_options; filter->name; filter++)
                if (filter == option)
                        return true;
        return false;
}

static bool has_filters(const struct arguments *arguments)
{
        vector_foreach(option, &arguments->options)
                if (is_filter(option->spec))
                        return true;
        return false;
}

/* Ends the word with a NUL, as text_command_line() expects. */
static void put_word(FILE *words, const char *prefix, const char *word)
{
        fprintf(words, "%s%s%c", prefix, word, '\0');
}

/* The `hotline report` with the same sessions and filters. It has no --time, because the chart adds
 * that of the peak. Returns a string to free, or NULL. */
static char *spell_report_command(const struct arguments *arguments, const struct reading *reading)
{
        _cleanup_free_ char *text = NULL;
        size_t size;
        char id[16];

        FILE *words = open_memstream(&text, &size);
        if (!words)
                return NULL;

        put_word(words, "", "hotline");
        put_word(words, "", "report");
        snprintf(id, sizeof(id), "%u", reading->session->row.number);
        vector_foreach(place, &reading->selection.places) {
                bool has_id = place->is_in_store && reading->selection.places.count == 1;
                put_word(words, "-", "s");
                put_word(words, "", has_id ? id : session_place_path(place));
        }
        vector_foreach(option, &arguments->options) {
                if (!is_filter(option->spec) || text_equal(option->spec->name, "time"))
                        continue;

                put_word(words, "--", option->spec->name);
                if (option->spec->kind != VALUE_NONE)
                        put_word(words, "", option->value);
        }
        return fclose(words) == 0 ? text_command_line(text, size) : NULL;
}

static int run_info(const struct arguments *arguments, struct error *err)
{
        _cleanup_(reading_free) struct reading reading = { 0 };
        _cleanup_(cpu_use_free) struct cpu_use cpu_use = { 0 };
        enum output_format format = arguments_get_format(arguments);

        reading.selection.needs = NEEDS_NO_CALLERS;
        reading.selection.needs |=
                has_filters(arguments) ? NEEDS_TIMES : NEEDS_TIME_SUMS | NEEDS_HASTE;

        int r = reading_open(&reading, arguments, arguments->operands[0], err);
        if (r < 0)
                return r;

        r = cpu_use_build(reading.profile->on_cpu, &cpu_use, err);
        if (r < 0)
                return r;

        _cleanup_free_ char *report = spell_report_command(arguments, &reading);
        if (!report)
                return error_no_memory(err);

        _cleanup_(terminal_close) struct terminal terminal = terminal_open_for(format);
        struct info_view view = {
                .profile = reading.profile,
                .cpu_use = &cpu_use,
                .report_command = report,
        };
        return info_view_write(&view, format, &terminal);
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
