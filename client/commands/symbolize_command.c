#include "client/cli/reading.h"
#include "client/commands/commands.h"
#include "client/symbolize/debug_search.h"
#include "client/symbolize/renaming.h"
#include "client/symbolize/source_mending.h"
#include "lib/base/interner.h"
#include "lib/base/log.h"
#include "lib/base/text.h"
#include "query/session/session_edit.h"
#include "query/session/session_list.h"

static const char *const gains[DETAIL_COUNT] = {
        [DETAIL_NOTHING] = "the bounds of its functions",
        [DETAIL_EXPORTS] = "the names of its exported functions",
        [DETAIL_SYMBOLS] = "the names of its functions",
        [DETAIL_LINES] = "names and lines",
};

/* Over all the parts of a series. */
struct outcome {
        struct interner lines; /* that have been printed, so that none is repeated */
        uint32_t number;
        size_t lacking; /* binaries that had no lines */
        size_t improved;
        struct mended_files sources;
};

static void outcome_free(struct outcome *outcome)
{
        interner_free(&outcome->lines);
}

/* Returns a string to free, or NULL. */
static char *describe_binary(const struct binary_row *before, const struct binary_row *after,
                             bool is_improved)
{
        if (!is_improved)
                return text_format("%s: no more was found%s%s", before->name,
                                   before->build_id ? " for build id " : "",
                                   before->build_id ?: "");
        return text_format("%s: now has %s%s%s", before->name,
                           gains[binary_detail_from_name(after->detail)],
                           after->problem ? ", but " : "", after->problem ?: "");
}

static int describe(const struct session *session, const struct renaming *renaming,
                    struct outcome *outcome)
{
        struct terminal terminal = terminal_of(stdout);

        vector_foreach(entry, &renaming->binaries) {
                const struct binary_row *before = &session->binaries.items[entry->row.id];
                uint32_t index;

                _cleanup_free_ char *line =
                        describe_binary(before, &entry->row, entry->is_described);
                if (!line)
                        return -ENOMEM;

                int r = interner_add_string(&outcome->lines, line, &index);
                if (r < 0)
                        return r;
                if (r > 0)
                        terminal_line(&terminal, entry->is_described ? STYLE_PLAIN : STYLE_DIM,
                                      "%s", line);
        }

        outcome->number = session->row.number;
        outcome->lacking += renaming->binaries.count;
        outcome->improved += renaming->improved;
        return 0;
}

static void conclude(const struct outcome *outcome, const struct debug_search *search)
{
        const struct mended_files *sources = &outcome->sources;
        struct terminal terminal = terminal_of(stdout);

        if (sources->added > 0)
                terminal_line(&terminal, STYLE_PLAIN,
                              "session %u now has the text of %zu more source file%s",
                              outcome->number, sources->added, sources->added > 1 ? "s" : "");
        if (sources->replaced > 0)
                terminal_line(&terminal, STYLE_PLAIN,
                              "session %u now has the text of %zu source file%s from --source-dir, "
                              "in place of a guess",
                              outcome->number, sources->replaced, sources->replaced > 1 ? "s" : "");
        if (sources->added > 0 || sources->replaced > 0)
                return;

        if (search->source_folders.count > 0 && outcome->improved == 0)
                terminal_line(&terminal, STYLE_PLAIN,
                              "session %u is unchanged: --source-dir has none of the source that "
                              "it lacks",
                              outcome->number);
        else if (outcome->lacking == 0)
                terminal_line(&terminal, STYLE_PLAIN,
                              "every module of session %u has its lines already", outcome->number);
        else if (outcome->improved == 0)
                terminal_line(&terminal, STYLE_PLAIN,
                              "session %u is unchanged; install the -dbgsym or -debuginfo "
                              "packages, or try --debug-dir or --debuginfod",
                              outcome->number);
}

static int add_source(const struct session *session, struct session_writer *writer,
                      const struct debug_search *search, struct mended_files *out,
                      struct error *err)
{
        if (search->source_folders.count == 0)
                return 0;
        if (!session->row.stores_source)
                return error_set(
                        err, -EINVAL,
                        "session %u was recorded with --no-source, and takes no source text",
                        session->row.number);

        struct source_search sources = debug_search_for_source(search);
        return source_mending_run(session, writer, &sources, out, err);
}

static int improve(const char *path, const struct debug_search *search, struct outcome *outcome,
                   struct error *err)
{
        _cleanup_(session_freep) struct session *session = NULL;
        _cleanup_(session_edit_close) struct session_edit edit = { 0 };
        _cleanup_(renaming_free) struct renaming renaming = { 0 };

        int r = session_open(path, SESSION_WHOLE, &session, err);
        if (r < 0)
                return r;

        r = session_edit_begin(&edit, session, err);
        if (r < 0)
                return r;

        r = renaming_run(&renaming, session, edit.writer, search, err);
        if (r < 0)
                return r;

        struct mended_files sources = { 0 };
        r = add_source(session, edit.writer, search, &sources, err);
        if (r < 0)
                return r;

        outcome->sources.added += sources.added;
        outcome->sources.replaced += sources.replaced;
        if (renaming.improved > 0 || sources.added > 0 || sources.replaced > 0) {
                r = session_edit_commit(&edit, err);
                if (r < 0)
                        return r;
        }
        return describe(session, &renaming, outcome);
}

static int improve_series(const struct session_place *place, const struct debug_search *search,
                          struct outcome *outcome, struct error *err)
{
        _cleanup_vector_ u32_vector parts = { 0 };

        int r = store_list_parts(&place->path, &parts);
        if (r < 0)
                return error_system(err, r, "cannot list %s", place->path.text);
        if (parts.count == 0)
                return error_set(err, -EBUSY, "the series has no finished part yet");

        vector_foreach(part, &parts) {
                struct store_path path = store_part(&place->path, *part);

                r = improve(path.text, search, outcome, err);
                if (r < 0 && access(path.text, F_OK) == 0)
                        return r;

                /* The daemon may remove the oldest parts at any time. */
                log_ignored(r, err, "symbolizing %s", path.text);
                *err = (struct error){ 0 };
        }

        if (outcome->improved && session_place_is_being_recorded(place))
                terminal_line(&(struct terminal){ .file = stdout }, STYLE_PLAIN,
                              "note: the part that is being recorded, and later ones, have only "
                              "the names that hotlined finds");
        return 0;
}

static int set_up_search(struct debug_search *search, const struct arguments *arguments,
                         struct error *err)
{
        vector_foreach(option, &arguments->options) {
                int r = 0;

                if (text_equal(option->spec->name, "debug-dir"))
                        r = debug_search_add_folder(search, option->value, err);
                else if (text_equal(option->spec->name, "source-dir"))
                        r = debug_search_add_source_folder(search, option->value, err);
                if (r < 0)
                        return r;
        }
        return arguments_get(arguments, "debuginfod") ? debug_search_add_debuginfod(search, err)
                                                      : 0;
}

static int run_symbolize(const struct arguments *arguments, struct error *err)
{
        _cleanup_(debug_search_free) struct debug_search search = { 0 };
        _cleanup_(outcome_free) struct outcome outcome = { 0 };
        const char *reference = arguments->operands[0] ?: arguments_get(arguments, "session");
        struct session_place place;

        int r = set_up_search(&search, arguments, err);
        if (r < 0)
                return r;

        r = session_find_place(reference, &place, err);
        if (r < 0)
                return r;

        r = place.is_series ? improve_series(&place, &search, &outcome, err)
                            : improve(session_place_path(&place), &search, &outcome, err);
        if (r < 0)
                return r;

        conclude(&outcome, &search);
        return debug_search_check(&search, err);
}

static const struct option_spec options[] = {
        { .name = "debug-dir",
          .kind = VALUE_FOLDER,
          .help = "look here too, by build id or by name; may be repeated" },
        { .name = "source-dir",
          .kind = VALUE_FOLDER,
          .help = "where relative or moved source is; may be repeated" },
        { .name = "debuginfod", .help = "ask the servers in DEBUGINFOD_URLS" },
        { 0 },
};

const struct command symbolize_command = {
        .name = "symbolize",
        .operands = "[SESSION]",
        .operand_kind = VALUE_SESSION,
        .summary = "Add names and lines from debug files found after the recording",
        .details = "It looks under /usr/lib/debug and beside each binary, and takes only files of\n"
                   "the very build that was recorded. The session changes all at once, or not at\n"
                   "all.\n"
                   "\n"
                   "Examples:\n"
                   "  sudo apt install libc6-dbg && hotline symbolize\n"
                   "  hotline symbolize -s server.hotline --debug-dir build/symbols\n"
                   "  hotline symbolize --source-dir ~/src/server\n"
                   "  hotline symbolize --debuginfod\n",
        .options = { options, session_options },
        .most_operands = 1,
        .run = run_symbolize,
};
