#include <sys/stat.h>

#include "client/cli/reading.h"
#include "client/commands/commands.h"
#include "lib/base/clock.h"
#include "lib/base/numbers.h"
#include "lib/base/text.h"
#include "query/session/session_list.h"

/* A live session's newest rows are in its log. */
static uint64_t bytes_on_disk(const char *path)
{
        _cleanup_free_ char *log = text_format("%s-wal", path);
        struct stat file, log_file;

        if (stat(path, &file) < 0)
                return NOT_MEASURED;
        return file.st_size + (log && stat(log, &log_file) == 0 ? log_file.st_size : 0);
}

static uint64_t bytes_of(const struct session *session, const char *path)
{
        uint64_t sum = 0;
        if (!session || !session->origin.inputs)
                return bytes_on_disk(path);

        vector_foreach(part, &session->origin.paths) {
                uint64_t bytes = bytes_on_disk(*part);
                sum += bytes == NOT_MEASURED ? 0 : bytes;
        }
        return sum;
}

static struct cell copy_text(struct table_data *table, const char *text)
{
        return text ? table_format(table, "%s", text) : CELL_NONE;
}

/* `session` is NULL for a file that cannot be read, and `problem` then says why. */
static void add_row(struct table_data *table, uint32_t id, const char *path,
                    const struct session *session, const char *problem)
{
        const struct session_row *row =
                session ? &session->row
                        : &(struct session_row){ .state = "unreadable", .target = problem };

        table_add_row(table);
        table_put(table, COLUMN("id", "id", SHOW_NUMBER), cell_integer(id));
        table_put(table, COLUMN("name", "name", SHOW_NAME), copy_text(table, row->name));
        table_put(table, COLUMN("path"), copy_text(table, path));
        table_put(table, COLUMN("state", "state", SHOW_TEXT), copy_text(table, row->state));
        table_put(table, COLUMN("started"),
                  session ? copy_text(table, format_iso_date(row->started_ns).text) : CELL_NONE);
        table_put(table, COLUMN(NULL, "started", SHOW_TEXT),
                  session ? copy_text(table, format_date(row->started_ns).text) : CELL_NONE);
        table_put(table, COLUMN("duration_s"),
                  session ? cell_real((double)session->covered_ns / NS_PER_S) : CELL_NONE);
        table_put(table, COLUMN(NULL, "duration", SHOW_NUMBER),
                  session ? copy_text(table, format_duration(session->covered_ns).text)
                          : CELL_NONE);
        table_put(table, COLUMN("samples", "samples", SHOW_COUNT),
                  session ? cell_integer(session->events.items[1].samples) : CELL_NONE);
        table_put(table, COLUMN("bytes", "size", SHOW_BYTES),
                  cell_integer(bytes_of(session, path)));
        table_put(table, COLUMN("parts", "parts", SHOW_COUNT),
                  session && session->origin.parts ? cell_integer(session->origin.parts)
                                                   : CELL_NONE);
        table_put(table, COLUMN("target", "target", SHOW_NAME), copy_text(table, row->target));
}

static void add_session(struct table_data *table, const struct session_list *list,
                        struct listed_session entry)
{
        _cleanup_(session_freep) struct session *session = NULL;
        struct error problem = { 0 };

        struct session_place place = session_list_place(list, &entry);
        int r = session_open_place(&place, SESSION_HEAD, &session, &problem);

        /* A live one may be still in the making. */
        if (r == 0 || (r != -ENOENT && access(place.path.text, F_OK) == 0))
                add_row(table, entry.id, session_place_path(&place), session, problem.message);
}

static int run_list(const struct arguments *arguments, struct error *err)
{
        _cleanup_(session_list_free) struct session_list list = { .is_everyones = arguments_get(
                                                                          arguments, "all") };
        _cleanup_(table_free) struct table_data table = { 0 };
        enum output_format format = arguments_get_format(arguments);

        int r = session_list_read(&list, err);
        if (r < 0)
                return r;

        add_row(&table, 0, "", NULL, NULL);
        table_clear_rows(&table);
        vector_foreach(entry, &list.entries)
                add_session(&table, &list, *entry);

        if (format == OUTPUT_JSON)
                return json_write(json_pack("{so}", "rows", table_to_json(&table)), stdout);
        if (format == OUTPUT_CSV)
                return table_write_csv(&table, stdout);

        _cleanup_(terminal_close) struct terminal terminal = terminal_open_paged();
        if (table.row_count == 0)
                terminal_line(&terminal, STYLE_PLAIN,
                              "no sessions yet; `sudo hotline record -- COMMAND` makes one");
        return table_write_text(&table, &terminal);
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
