#include "client/cli/reading.h"
#include "client/commands/commands.h"
#include "client/output/output_file.h"
#include "lib/base/numbers.h"
#include "lib/base/text.h"

static void describe(const struct session *session, const char *path)
{
        struct terminal terminal = { .file = stderr };

        terminal_line(&terminal, STYLE_PLAIN, "hotline: saved %s samples from %s as %s",
                      format_integer(session->events.items[1].samples).text,
                      time_range_describe(session_span(session)).text, path);
        for (size_t id = 1; id < session->notes.count; id++)
                terminal_line(&terminal, STYLE_PLAIN, "note: %s", session->notes.items[id].text);
}

static bool is_finished(const struct session *session)
{
        _cleanup_free_ char *log = text_format("%s-wal", session->path);

        return !session_is_live(session) && log && access(log, F_OK) < 0;
}

/* A finished file that is wanted whole is copied, and so keeps its waits and its counts. */
static int write_session(const struct selection *selection, struct output_file *output,
                         struct session **summary, struct error *err)
{
        const struct session_place *place = &selection->places.items[0];

        if (selection_is_one_file(selection) && !time_range_is_set(selection->range)) {
                _cleanup_(session_freep) struct session *head = NULL;

                int r = session_place_open(place, 0, &head, err);
                if (r < 0)
                        return r;
                if (is_finished(head)) {
                        *summary = take_pointer(head);
                        return output_file_copy(output, (*summary)->path, err);
                }
        }
        return merge_save(selection, output->stream, summary, err);
}

static int run_save(const struct arguments *arguments, struct error *err)
{
        _cleanup_(selection_free) struct selection selection = { 0 };
        _cleanup_(output_file_close) struct output_file output = { 0 };
        _cleanup_(session_freep) struct session *summary = NULL;
        const char *path = arguments_get(arguments, "output");

        if (!path || (text_equal(path, "-") && isatty(STDOUT_FILENO))) {
                error_format(err, 0, "save needs a file to write");
                return error_remedy(
                        err, -EUSAGE,
                        "Name it with -o, as in `hotline save --since 10m -o spike.hotline`.");
        }

        int r = arguments_get_range(arguments, &selection.range, err);
        if (r < 0)
                return r;

        r = arguments_get_places(arguments, /* reference= */ NULL, &selection, err);
        if (r < 0)
                return r;

        r = output_file_open(&output, path, err);
        if (r < 0)
                return r;

        output_file_make_private(&output);
        r = write_session(&selection, &output, &summary, err);
        if (r < 0)
                return r;

        r = session_reader_load(summary->reader, TABLE_NOTES, &summary->notes, &summary->arena,
                                err);
        if (r < 0)
                return r;

        r = check_output_spares_session(path, summary, err);
        if (r < 0)
                return r;

        r = output_file_commit(&output, err);
        if (r < 0)
                return r;

        describe(summary, path);
        return 0;
}

static const struct option_spec options[] = {
        { .name = "output",
          .letter = 'o',
          .kind = VALUE_FILE,
          .help = "the file to write, or - for standard output" },
        { 0 },
};

const struct command save_command = {
        .name = "save",
        .summary = "Cut a range of time out of a series, as a session of its own",
        .details = "The file stands alone, with its source and code, and outlives the series.\n"
                   "Several -s are merged into it.\n"
                   "\n"
                   "Examples:\n"
                   "  hotline save --since 10m -o spike.hotline\n"
                   "  hotline save --since 03:15 --until 03:25 -o night.hotline\n"
                   "  hotline save -s web1.hotline -s web2.hotline -o fleet.hotline\n",
        .options = { options, selection_options },
        .run = run_save,
};
