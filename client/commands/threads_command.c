#include "client/cli/reading.h"
#include "client/commands/commands.h"
#include "client/output/text/views/threads_view.h"

enum {
        DEFAULT_TEXT_ROWS = 16
};

static int run_threads(const struct arguments *arguments, struct error *err)
{
        _cleanup_(reading_free) struct reading reading = { .selection.needs = NEEDS_WAITS };
        _cleanup_(pattern_freep) regex_t *spin = NULL;
        _cleanup_(threads_free) struct threads threads = { 0 };
        const char *spin_text = arguments_get(arguments, "spin");
        enum output_format format = arguments_get_format(arguments);
        uint64_t limit = 0;

        int r = arguments_get_limit(arguments, format, DEFAULT_TEXT_ROWS, &limit, err);
        if (r < 0)
                return r;

        if (spin_text) {
                r = pattern_compile(spin_text, &spin, err);
                if (r < 0)
                        return as_usage(r);
        }

        r = reading_open(&reading, arguments, /* reference= */ NULL, err);
        if (r < 0)
                return r;

        r = threads_analyse(reading.profile->on_cpu, spin, &threads, err);
        if (r < 0)
                return r;

        _cleanup_(terminal_close) struct terminal terminal = terminal_open_for(format);
        return format == OUTPUT_TEXT ? threads_view_write_text(&threads, limit, &terminal)
                                     : threads_view_write_data(&threads, format, stdout);
}

static const struct option_spec options[] = {
        { .name = "spin",
          .kind = VALUE_PATTERN,
          .help = "count the time in matching functions as spinning too" },
        { .name = "limit",
          .letter = 'n',
          .kind = VALUE_NUMBER,
          .help = "at most N rows in each table of text, or 0 for all" },
        { 0 },
};

const struct command threads_command = {
        .name = "threads",
        .summary = "Show where the wall time went: waits, wakers and the critical path",
        .details = "The session must have been recorded with --threads.\n"
                   "\n"
                   "Examples:\n"
                   "  sudo hotline record --threads -- ./server && hotline threads\n"
                   "  hotline threads --time 2s..2.1s\n"
                   "  hotline threads --spin '^poll_queue$' --format json\n",
        .options = { options, selection_options, format_options, filter_options },
        .run = run_threads,
};
