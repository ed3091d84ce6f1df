#include "client/output/text/views/explain_view.h"

#include "client/output/text/heading.h"
#include "lib/base/numbers.h"

/* "copying, 640 ms (64% of the CPU time)". */
struct finding_title {
        char text[128];
};

static struct finding_title title_of(const struct explained *finding)
{
        struct finding_title title;
        struct number_text seconds = format_seconds(finding->seconds);

        if (isnan(finding->percent))
                snprintf(title.text, sizeof(title.text), "%s, %s", finding->kind, seconds.text);
        else
                snprintf(title.text, sizeof(title.text), "%s, %s (%.0f%% of the %s)", finding->kind,
                         seconds.text, finding->percent, finding->whole);
        return title;
}

static void fill_table(struct table_data *table, const struct explain_view *view)
{
        const struct session *session = view->profile->session;
        size_t count = view->explanation->findings.count;

        for (size_t i = 0; i < MAX(count, 1); i++) {
                const struct explained *finding =
                        count ? &view->explanation->findings.items[i] : &(struct explained){ 0 };
                struct code_place place = finding->place;

                table_add_row(table);
                table_put(table, COLUMN("kind"), cell_text(finding->kind));
                table_put(table, COLUMN("text"), cell_text(finding->text));
                table_put(table, COLUMN("seconds"), cell_real(finding->seconds));
                table_put(table, COLUMN("pct"), cell_real(finding->percent));
                table_put(table, COLUMN("pct_of"), cell_text(finding->whole));
                table_put(table, COLUMN("function"),
                          cell_text(session->functions.items[place.function_id].name));
                table_put(table, COLUMN("module"),
                          cell_text(session_module(session, place.function_id)->label));
                table_put(table, COLUMN("language"),
                          cell_text(session_language(session, place.function_id)));
                table_put(table, COLUMN("file"),
                          cell_text(session->files.items[place.file_id].path));
                table_put(table, COLUMN("line"), place.line ? cell_integer(place.line) : CELL_NONE);
                table_put(table, COLUMN("title"),
                          table_format(table, "%s", count ? title_of(finding).text : ""));
                table_put(table, COLUMN("evidence"), cell_text(finding->evidence));
                table_put(table, COLUMN("advice"), cell_text(finding->advice));
                table_put(
                        table, COLUMN("command"),
                        table_format(table, "hotline %s%s", finding->command ?: "", view->choices));
        }
        if (count == 0)
                table_clear_rows(table);
}

json_t *explain_view_to_json(const struct explain_view *view)
{
        _cleanup_(table_free) struct table_data table = { 0 };
        json_t *not_seen = json_array();

        fill_table(&table, view);
        vector_foreach(text, &view->explanation->not_seen)
                json_array_append_new(not_seen, cell_to_json(cell_text(*text)));

        const struct json_member members[] = {
                { "findings", table_to_json(&table) },
                { "looked_at", cell_to_json(cell_text(view->explanation->looked_at)) },
                { "not_seen", not_seen },
        };
        return json_from_members(members, ARRAY_SIZE(members));
}

static int write_json(const struct explain_view *view, FILE *file)
{
        json_t *document = json_pack("{so}", "session", heading_to_json(view->profile));

        if (json_object_update_new(document, explain_view_to_json(view)) < 0) {
                json_decref(document);
                return -ENOMEM;
        }
        return json_write(document, file);
}

static void write_all_clear(const struct explain_view *view, const struct terminal *terminal)
{
        const struct explanation *explanation = view->explanation;
        const struct terminal unbroken = { terminal->file };

        if (explanation->looked_at) {
                terminal_line(terminal, STYLE_BOLD, "nothing stands out");
                terminal_line(terminal, STYLE_PLAIN, "looked at: %s", explanation->looked_at);
        } else {
                terminal_line(terminal, STYLE_BOLD, "too little was recorded to say anything");
        }

        vector_foreach(text, &explanation->not_seen)
                terminal_line(terminal, STYLE_DIM, "not seen: %s", *text);
        if (explanation->looked_at)
                terminal_line(&unbroken, STYLE_PLAIN, "see: hotline report --by line --mine%s",
                              view->choices);
}

static void write_text(const struct explain_view *view, const struct terminal *terminal)
{
        const struct terminal unbroken = { terminal->file };
        size_t number = 0;

        heading_write(view->profile, terminal);
        vector_foreach(finding, &view->explanation->findings) {
                if (number > 0)
                        fputc('\n', terminal->file);

                terminal_line(terminal, STYLE_BOLD, "%zu. %s: %s", ++number, title_of(finding).text,
                              finding->text);
                if (finding->evidence)
                        terminal_line(terminal, STYLE_PLAIN, "   evidence: %s", finding->evidence);
                terminal_line(terminal, STYLE_PLAIN, "   usually: %s", finding->advice);
                terminal_line(&unbroken, STYLE_PLAIN, "   see: hotline %s%s", finding->command,
                              view->choices);
        }
        if (number == 0)
                write_all_clear(view, terminal);
}

static void write_quickfix(const struct explain_view *view, FILE *file)
{
        vector_foreach(finding, &view->explanation->findings) {
                const char *path = view->profile->session->files.items[finding->place.file_id].path;

                if (path)
                        terminal_line(&(struct terminal){ .file = file }, STYLE_PLAIN,
                                      "%s:%u: %s: %s", path, finding->place.line,
                                      title_of(finding).text, finding->text);
        }
}

void explain_view_write_first(const struct explain_view *view, const struct terminal *terminal)
{
        const struct explained *first = view->explanation->findings.items;
        size_t count = view->explanation->findings.count;
        char more[48] = "";

        if (count == 0)
                return;
        if (count > 1)
                snprintf(more, sizeof(more), ", and has %zu more finding%s", count - 1,
                         count > 2 ? "s" : "");

        terminal_line(terminal, STYLE_BOLD, "finding: %s: %s", title_of(first).text, first->text);
        terminal_line(&(struct terminal){ .file = terminal->file }, STYLE_PLAIN,
                      "  `hotline explain%s` says what to do about it%s", view->choices, more);
        fputc('\n', terminal->file);
}

int explain_view_write(const struct explain_view *view, enum output_format format,
                       const struct terminal *terminal)
{
        _cleanup_(table_free) struct table_data table = { 0 };

        if (format == OUTPUT_JSON)
                return write_json(view, terminal->file);
        if (format == OUTPUT_TEXT) {
                write_text(view, terminal);
                return 0;
        }
        if (format == OUTPUT_QUICKFIX) {
                write_quickfix(view, terminal->file);
                return 0;
        }

        fill_table(&table, view);
        return table_write_csv(&table, terminal->file);
}
