#include "client/commands/commands.h"
#include "client/debug_search.h"
#include "client/reading.h"
#include "client/renaming.h"
#include "client/session_edit.h"
#include "client/session_list.h"

static const char *const gains[DETAIL_COUNT] = {
        [DETAIL_NOTHING] = "the bounds of its functions",
        [DETAIL_EXPORTS] = "the names of its exported functions",
        [DETAIL_SYMBOLS] = "the names of its functions",
        [DETAIL_LINES] = "names and lines",
};

static void describe(const struct session *session, const struct renaming *renaming)
{
        struct terminal terminal = terminal_of(stdout);

        vector_foreach(entry, &renaming->binaries) {
                const struct binary_row *before = &session->binaries.items[entry->row.id];

                if (entry->is_described)
                        terminal_line(&terminal, STYLE_PLAIN, "%s: now has %s%s%s", before->name,
                                      gains[binary_detail_from_name(entry->row.detail)],
                                      entry->row.problem ? ", but " : "", entry->row.problem ?: "");
                else
                        terminal_line(&terminal, STYLE_DIM, "%s: no more was found%s%s",
                                      before->name, before->build_id ? " for build id " : "",
                                      before->build_id ?: "");
        }

        if (renaming->binaries.count == 0)
                terminal_line(&terminal, STYLE_PLAIN,
                              "every module of session %u has its lines already",
                              session->row.number);
        else if (renaming->improved == 0)
                terminal_line(&terminal, STYLE_PLAIN,
                              "session %u is unchanged; install the -dbgsym or -debuginfo "
                              "packages, or try --debug-dir or --debuginfod",
                              session->row.number);
}

static int run_symbolize(const struct arguments *arguments, struct error *err)
{
        _cleanup_(debug_search_free) struct debug_search search = { 0 };
        _cleanup_(session_freep) struct session *session = NULL;
        _cleanup_(session_edit_close) struct session_edit edit = { 0 };
        _cleanup_(renaming_free) struct renaming renaming = { 0 };

        int r = 0;
        vector_foreach(option, &arguments->options)
                if (r == 0 && strcmp(option->name, "debug-dir") == 0)
                        r = debug_search_add_folder(&search, option->value, err);
        if (r == 0 && arguments_get(arguments, "debuginfod"))
                r = debug_search_add_debuginfod(&search, err);
        if (r == 0)
                r = session_find(arguments->operands[0] ?: arguments_get(arguments, "session"),
                                 SESSION_WHOLE, &session, err);
        if (r == 0)
                r = session_edit_begin(&edit, session, err);
        if (r == 0)
                r = renaming_run(&renaming, session, edit.writer, &search, err);
        if (r == 0 && renaming.improved > 0)
                r = session_edit_commit(&edit, err);
        if (r != 0)
                return r;

        describe(session, &renaming);
        return debug_search_check(&search, err);
}

static const struct option_spec options[] = {
        { "debug-dir", 0, "DIR", "look here too, by build id or by name; may be repeated" },
        { "debuginfod", 0, NULL, "ask the servers in DEBUGINFOD_URLS" },
        { 0 },
};

const struct command symbolize_command = {
        .name = "symbolize",
        .operands = "[SESSION]",
        .summary = "Add names and lines from debug files found after the recording",
        .details = "It looks under /usr/lib/debug and beside each binary, and takes only files of "
                   "the\n"
                   "very build that was recorded. The session changes all at once, or not at all.\n"
                   "\n"
                   "Examples:\n"
                   "  sudo apt install libc6-dbg && hotline symbolize\n"
                   "  hotline symbolize -s server.hotline --debug-dir build/symbols\n"
                   "  hotline symbolize --debuginfod\n",
        .options = { options, session_options },
        .most_operands = 1,
        .run = run_symbolize,
};
