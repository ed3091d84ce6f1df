#include "client/cli/reading.h"
#include "client/commands/commands.h"
#include "client/output/text/views/explain_view.h"
#include "lib/base/text.h"

static bool has_option(const struct option_spec *specs, const struct option_spec *wanted)
{
        for (const struct option_spec *spec = specs; spec->name; spec++)
                if (spec == wanted)
                        return true;
        return false;
}

/* The options that a finding's command needs, to be about the same samples. Each begins with a
 * space. Returns NULL if memory ran out. */
static const char *repeat_choices(const struct arguments *arguments, struct arena *arena)
{
        const char *text = "";

        vector_foreach(option, &arguments->options) {
                const struct option_spec *spec = option->spec;
                bool is_measure =
                        text_equal(spec->name, "measure") || text_equal(spec->name, "time-kind");
                if (!option->value[0] || is_measure ||
                    !(has_option(selection_options, spec) || has_option(filter_options, spec)))
                        continue;

                _cleanup_free_ char *value =
                        text_command_line(option->value, strlen(option->value) + 1);
                if (!value || !text)
                        return NULL;

                text = spec->letter ? arena_printf(arena, "%s -%c %s", text, spec->letter, value)
                                    : arena_printf(arena, "%s --%s %s", text, spec->name, value);
        }
        return text;
}

static int run_explain(const struct arguments *arguments, struct error *err)
{
        _cleanup_(reading_free) struct reading reading = { 0 };
        _cleanup_(explanation_free) struct explanation explanation = { 0 };
        enum output_format format = arguments_get_format(arguments);

        int r = reading_open(&reading, arguments, /* reference= */ NULL, err);
        if (r < 0)
                return r;

        const struct profile *profile = reading.profile->on_cpu;
        if (!profile_can_be_explained(profile)) {
                error_format(err, 0, "explain goes by time, which samples of %s do not tell",
                             profile_event_name(profile));
                return error_remedy(err, -ENODATA,
                                    "Leave out --measure and --event, or record again without -e.");
        }

        r = explanation_find(profile, &explanation, err);
        if (r < 0)
                return r;

        struct explain_view view = { .profile = profile,
                                     .explanation = &explanation,
                                     .choices = repeat_choices(arguments, &explanation.arena) };
        if (!view.choices)
                return error_no_memory(err);

        _cleanup_(terminal_close) struct terminal terminal = terminal_open_for(format);
        return explain_view_write(&view, format, &terminal);
}

const struct command explain_command = {
        .name = "explain",
        .summary = "Say why it is slow, in words, with the evidence and the line",
        .details =
                "Findings come costliest first. Each needs a tenth of the time, and its time is\n"
                "the most that a change could save. With record --threads, they include waits.\n"
                "\n"
                "Examples:\n"
                "  sudo hotline record -- ./program && hotline explain\n"
                "  hotline explain --time 2s..5s\n"
                "  hotline explain -s before --format json\n",
        .options = { selection_options, line_format_options, filter_options },
        .run = run_explain,
};
