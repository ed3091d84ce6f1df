#include "client/cli/reading.h"
#include "client/commands/commands.h"
#include "client/import/inputs.h"
#include "client/import/store_counts.h"
#include "lib/base/text.h"
#include "query/session/session_edit.h"
#include "query/session/session_list.h"

static void describe(const struct session *session, const struct imported *imported,
                     const struct store_counts_summary *summary)
{
        struct terminal terminal = terminal_of(stdout);

        vector_foreach(input, &imported->skipped)
                terminal_line(&terminal, STYLE_PLAIN,
                              "note: %s is skipped: it has the same counts as %s", input->name,
                              input->same_as);
        if (summary->was_there) {
                terminal_line(&terminal, STYLE_PLAIN, "session %u has these counts already",
                              session->row.number);
                return;
        }

        terminal_line(&terminal, STYLE_PLAIN,
                      "session %u now has the calls of %zu function%s and the executions of %zu "
                      "line%s, from %s%s",
                      session->row.number, summary->functions, summary->functions == 1 ? "" : "s",
                      summary->lines, summary->lines == 1 ? "" : "s", imported->first_path,
                      imported_further_inputs(imported) ? " and more" : "");
        if (imported->found_program)
                terminal_line(&terminal, STYLE_PLAIN,
                              "note: its addresses fit %s, which gave the names",
                              imported->found_program);
        for (enum import_flaw flaw = 0; flaw < IMPORT_FLAW_COUNT; flaw++)
                if (imported->flaws[flaw])
                        terminal_line(&terminal, STYLE_PLAIN, "note: %s",
                                      imported_flaw_note(imported, flaw).text);
        if (summary->matched == 0)
                terminal_line(&terminal, STYLE_PLAIN, "note: none of those functions has samples");
        if (summary->is_by_name)
                terminal_line(&terminal, STYLE_PLAIN,
                              "note: functions were matched by name only, since a build lacks -g; "
                              "the counts may be of another program");
        if (summary->newer_file)
                terminal_line(&terminal, STYLE_PLAIN,
                              "note: %s has changed since the counted build was made",
                              summary->newer_file);
}

/* Each kind is matched against what the one before it added. */
static int import_kind(const struct session_edit *edit, struct imported *imported,
                       struct store_counts_summary *summary, struct error *err)
{
        _cleanup_(session_freep) struct session *draft = NULL;

        int r = session_open(edit->draft, SESSION_WHOLE, &draft, err);
        if (r < 0)
                return r;

        r = store_counts(draft, edit->writer, imported, summary, err);
        if (r < 0)
                return r;

        session_free(take_pointer(draft));
        return session_writer_commit(edit->writer, err);
}

static int import_all(const struct session *session, struct inputs *inputs, struct error *err)
{
        _cleanup_(session_edit_close) struct session_edit edit = { 0 };
        struct store_counts_summary summaries[INPUT_KIND_COUNT] = { 0 };
        bool has_changed = false;

        int r = session_edit_begin(&edit, session, err);
        if (r < 0)
                return r;

        for (size_t kind = 0; kind < INPUT_KIND_COUNT; kind++) {
                if (inputs->by_kind[kind].input_count == 0)
                        continue;

                r = import_kind(&edit, &inputs->by_kind[kind], &summaries[kind], err);
                if (r < 0)
                        return r;

                has_changed |= !summaries[kind].was_there;
        }
        if (has_changed) {
                r = session_edit_commit(&edit, err);
                if (r < 0)
                        return r;
        }

        for (size_t kind = 0; kind < INPUT_KIND_COUNT; kind++)
                if (inputs->by_kind[kind].input_count > 0)
                        describe(session, &inputs->by_kind[kind], &summaries[kind]);
        return 0;
}

static int run_import(const struct arguments *arguments, struct error *err)
{
        _cleanup_(inputs_free) struct inputs inputs = { .binary = arguments_get(arguments,
                                                                                "binary") };
        _cleanup_(session_freep) struct session *session = NULL;

        int r = session_find(arguments_get(arguments, "session"), SESSION_HEAD, &session, err);
        if (r < 0)
                return r;

        if (session->origin.parts) {
                error_format(err, 0, "session %u is a series, and counts belong to one run",
                             session->row.number);
                return error_remedy(
                        err, -EINVAL,
                        "Cut the run out with `hotline save`, and import into that file.");
        }

        for (size_t i = 0; i < arguments->operand_count; i++) {
                r = inputs_read(&inputs, arguments->operands[i], err);
                if (r < 0)
                        return r;
        }
        return import_all(session, &inputs, err);
}

static const struct option_spec options[] = {
        { .name = "binary",
          .kind = VALUE_FILE,
          .help = "the -pg build that wrote gmon.out, unless it lies near that" },
        { 0 },
};

const struct command import_command = {
        .name = "import",
        .operands = "FILE...",
        .operand_kind = VALUE_FILE,
        .summary = "Add exact counts from gmon.out, gcov or another session",
        .details =
                "A FILE is a gmon.out, a .gcda file or a folder of them, gcov's JSON, or a\n"
                "session that was recorded with --count. Counts are matched by name and source\n"
                "position, so they may come from another build of the same source. Those of one\n"
                "command add up, and replace any that the same functions had. The session changes\n"
                "all at once, or not at all. GCOV names the gcov to use.\n"
                "\n"
                "Examples:\n"
                "  cc -O0 --coverage ray.c -o counted && ./counted && hotline import *.gcda\n"
                "  cc -g -pg ray.c -o counted && ./counted && hotline import gmon.out\n"
                "  hotline import gmon.out --binary counted\n"
                "  hotline import -s timed probed\n",
        .options = { options, session_options },
        .fewest_operands = 1,
        .most_operands = SIZE_MAX,
        .run = run_import,
};
