#include "client/cli/reading.h"
#include "client/commands/commands.h"
#include "client/output/text/views/list_view.h"

static int run_list(const struct arguments *arguments, struct error *err)
{
        _cleanup_(store_listing_free) struct store_listing listing = { 0 };
        enum output_format format = arguments_get_format(arguments);
        bool is_everyones = arguments_get(arguments, "all");

        int r = store_listing_read(is_everyones, &listing, err);
        if (r < 0)
                return r;

        _cleanup_(terminal_close) struct terminal terminal = terminal_open_for(format);
        return list_view_write(&listing, format, &terminal);
}

static const struct option_spec options[] = {
        { .name = "all",
          .letter = 'a',
          .help = "under sudo, everyone's sessions and not only yours" },
        { 0 },
};

const struct command list_command = {
        .name = "list",
        .summary = "Show your sessions, oldest first",
        .details = "Examples:\n  hotline list\n  hotline list --format json\n",
        .options = { options, format_options },
        .run = run_list,
};
