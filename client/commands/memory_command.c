#include "client/cli/reading.h"
#include "client/commands/commands.h"
#include "client/output/text/views/memory_view.h"

enum {
        DEFAULT_TEXT_LINES = 5,
        DEFAULT_LEAST_PCT = 1,
};

static int run_memory(const struct arguments *arguments, struct error *err)
{
        _cleanup_(reading_free) struct reading reading = {
                .selection.needs = NEEDS_SOURCE,
                .choose_measure = memory_use_choose,
        };
        _cleanup_(memory_use_free) struct memory_use use = { 0 };
        _cleanup_(source_free) struct source source = { 0 };
        enum output_format format = arguments_get_format(arguments);
        uint64_t limit;

        int r = arguments_get_limit(arguments, format, DEFAULT_TEXT_LINES, &limit, err);
        if (r < 0)
                return r;

        r = reading_open(&reading, arguments, /* reference= */ NULL, err);
        if (r < 0)
                return r;

        r = source_load(&source, reading.session, err);
        if (r < 0)
                return r;

        r = memory_use_build(reading.profile, &use, err);
        if (r < 0)
                return r;

        if (limit && memory_use_shorten(&use, limit) < 0)
                return error_no_memory(err);

        _cleanup_(terminal_close) struct terminal terminal = terminal_open_for(format);
        struct memory_view view = {
                .use = &use,
                .source = &source,
                .most_lines = limit ?: SIZE_MAX,
                .least_pct = arguments_get(arguments, "limit") ? 0 : DEFAULT_LEAST_PCT,
        };
        return memory_view_write(&view, format, &terminal);
}

static const struct option_spec options[] = {
        { .name = "limit",
          .letter = 'n',
          .kind = VALUE_NUMBER,
          .help = "the first N lines of each ranking, or 0 for all (5 in text)" },
        { 0 },
};

const struct command memory_command = {
        .name = "memory",
        .summary = "Show memory over time, its peak, and the lines that hold or leak it",
        .details = "The session must have been recorded with --heap or --memory. If it has both,\n"
                   "the heap is shown, and --measure resident shows the pages.\n"
                   "\n"
                   "Examples:\n"
                   "  sudo hotline record --heap -- ./server && hotline memory\n"
                   "  hotline memory --time 2s..5s --limit 10\n"
                   "  hotline memory --measure resident --format json\n",
        .options = { options, selection_options, format_options, filter_options },
        .run = run_memory,
};
