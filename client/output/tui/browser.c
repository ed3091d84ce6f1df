#include "client/output/tui/browser.h"

#include <assert.h>
#include <limits.h>
#include <wchar.h>

#include "client/output/tui/screen.h"
#include "lib/base/text.h"

enum {
        CURSOR_WIDTH = 2
};

void browser_free(struct browser *browser)
{
        vector_free(&browser->visits);
        sheet_free(&browser->sheet);
        profile_free(browser->profile);
        free(browser->text);
        vector_free(&browser->lines);
}

static int lay_out(struct browser *browser)
{
        size_t size;

        free(take_pointer(browser->text));
        browser->lines.count = 0;
        struct terminal buffer = { .file = open_memstream(&browser->text, &size),
                                   .width = MAX(browser->width, CURSOR_WIDTH + 1) - CURSOR_WIDTH };
        if (!buffer.file)
                return -ENOMEM;

        int r = table_write_text(&browser->sheet.table, &buffer);
        if (fclose(buffer.file) != 0)
                return -ENOMEM;
        if (r < 0)
                return r;

        char *rest = browser->text;
        while (browser->lines.count <= browser->sheet.rows.count) {
                r = vector_push(&browser->lines, strsep(&rest, "\n") ?: "");
                if (r < 0)
                        return r;
        }
        return 0;
}

int browser_set_width(struct browser *browser, size_t width)
{
        if (width == browser->width)
                return 0;
        browser->width = width;
        return lay_out(browser);
}

/* Rows change places as samples arrive. A cursor at the top of a list stays at the top, and one
 * that is anywhere else follows its row. */
static void move_to(struct browser *browser, size_t index)
{
        struct visit *visit = browser_visit(browser);
        size_t count = browser->sheet.rows.count;
        if (count == 0)
                return;

        visit->cursor = MIN(index, count - 1);
        visit->cursor_key = visit->cursor == 0 && sheet_is_list(visit->topic.kind)
                                    ? 0
                                    : browser->sheet.rows.items[visit->cursor].key;
        visit->has_cursor = true;
}

/* The row that the cursor starts on: the hottest of the topic's source line, or else of all. */
static size_t find_start(const struct sheet *sheet, const struct topic *topic)
{
        size_t best = 0;

        if (sheet_is_list(topic->kind) || topic->kind == SHEET_CALLERS)
                return 0;

        for (size_t i = 1; i < sheet->rows.count; i++) {
                const struct sheet_row *row = &sheet->rows.items[i],
                                       *other = &sheet->rows.items[best];
                int closeness = topic->line ? COMPARE(row->line_key == topic->line,
                                                      other->line_key == topic->line)
                                            : 0;

                if ((closeness ?: COMPARE(row->weight, other->weight)) > 0)
                        best = i;
        }
        return best;
}

static void place_cursor(struct browser *browser)
{
        struct visit *visit = browser_visit(browser);
        const struct sheet *sheet = &browser->sheet;

        if (!visit->has_cursor) {
                move_to(browser, find_start(sheet, &visit->topic));
                visit->first_shown = visit->cursor - MIN(visit->cursor, browser->rows_shown / 2);
                return;
        }

        size_t index = visit->cursor;
        if (visit->cursor_key &&
            (index >= sheet->rows.count || sheet->rows.items[index].key != visit->cursor_key))
                for (size_t i = sheet->rows.count; i-- > 0;)
                        if (sheet->rows.items[i].key == visit->cursor_key)
                                index = i;
        visit->cursor = MIN(index, MAX(sheet->rows.count, 1) - 1);
}

/* A sheet that cannot be made is empty, and says why. */
static int rebuild_sheet(struct browser *browser)
{
        struct visit *visit = browser_visit(browser);
        struct sheet_request request = { .topic = visit->topic,
                                         .order = browser->order,
                                         .search = visit->search };

        sheet_free(&browser->sheet);
        browser->problem = (struct error){ 0 };
        int r = sheet_build(browser->profile, &request, &browser->sheet, &browser->problem);
        if (r == -ENOMEM)
                return r;
        if (r < 0)
                sheet_free(&browser->sheet);

        place_cursor(browser);
        return lay_out(browser);
}

static int rebuild_profile(struct browser *browser, struct error *err)
{
        const struct session *session = feed_session(browser->feed);
        uint64_t duration_ns = session->row.duration_ns, bucket_ns = MAX(session->row.bucket_ns, 1);

        if (browser->window_ns) {
                uint64_t recent_ns = duration_ns - MIN(duration_ns, browser->window_ns);

                browser->filter->from_ns =
                        browser->shows_recent ? recent_ns / bucket_ns * bucket_ns : 0;
        }

        profile_free(take_pointer(browser->profile));
        int r = profile_new(session, browser->filter, &browser->profile, err);
        if (r < 0)
                return r;

        r = trust_note_own_code(&browser->profile->trust, session, browser->filter);
        if (r < 0)
                return r;

        return rebuild_sheet(browser);
}

static struct visit first_visit(const struct browser *browser)
{
        if (browser->by == BY_PROGRAM)
                return (struct visit){ .topic.kind = SHEET_PROGRAMS, .name = "programs" };
        return (struct visit){ .topic.kind = SHEET_PROCESSES, .name = "processes" };
}

int browser_start(struct browser *browser, struct error *err)
{
        assert(browser->visits.count == 0);

        browser->shows_recent = browser->window_ns && feed_is_live(browser->feed);

        int r = vector_push(&browser->visits, first_visit(browser));
        if (r < 0)
                return r;

        if (browser->by == BY_SYSCALL) {
                r = vector_push(&browser->visits, (struct visit){ .topic.kind = SHEET_SYSTEM_CALLS,
                                                                  .name = "system calls" });
                if (r < 0)
                        return r;
        }

        browser->filter->splits_waits = true;
        return rebuild_profile(browser, err);
}

int browser_refresh(struct browser *browser, struct error *err)
{
        if (browser->is_frozen || !feed_is_live(browser->feed))
                return 0;

        int r = feed_refresh(browser->feed, err);
        if (r < 0)
                return r;

        /* The last seconds of a process that has ended may well be empty. */
        browser->shows_recent &= feed_is_live(browser->feed);
        return rebuild_profile(browser, err);
}

static const struct sheet_row *current_row(const struct browser *browser)
{
        static const struct sheet_row none;
        size_t cursor = browser_visit(browser)->cursor;

        if (browser->sheet.rows.count == 0)
                return &none;

        assert(cursor < browser->sheet.rows.count);
        return &browser->sheet.rows.items[cursor];
}

static int go_to(struct browser *browser, struct topic topic, const char *name)
{
        struct visit visit = { .topic = topic };

        if (topic.kind == SHEET_NONE)
                return 0;

        text_copy(visit.name, sizeof(visit.name), name ?: "assembly");
        browser_visit(browser)->cursor_key = current_row(browser)->key;

        int r = vector_push(&browser->visits, visit);
        if (r < 0)
                return r;

        return rebuild_sheet(browser);
}

static int go_back(struct browser *browser)
{
        if (browser->visits.count > 1)
                browser->visits.count--;
        return rebuild_sheet(browser);
}

/* Opens a sheet of another kind about the function under the cursor or, where the row has none,
 * about the function of the current sheet. */
static int go_aside(struct browser *browser, enum sheet_kind kind, const char *what)
{
        const struct visit *visit = browser_visit(browser);
        const struct sheet_row *row = current_row(browser);
        bool is_row = row->next.function && visit->topic.kind != SHEET_ASSEMBLY;
        struct topic topic = is_row ? row->next : visit->topic;
        char name[sizeof(visit->name)];

        if (!topic.function ||
            (visit->topic.kind == kind && topic.function == visit->topic.function))
                return 0;

        topic.kind = kind;
        snprintf(name, sizeof(name), "%s%s%s", what, is_row && row->name ? " of " : "",
                 is_row && row->name ? row->name : "");
        return go_to(browser, topic, name);
}

static void find_text(struct browser *browser, size_t first_step, bool is_forward)
{
        const struct visit *visit = browser_visit(browser);
        size_t count = browser->sheet.rows.count;

        for (size_t step = first_step; step < count && visit->search[0]; step++) {
                size_t index = (visit->cursor + (is_forward ? step : count - step)) % count;
                if (strcasestr(browser->lines.items[index + 1], visit->search)) {
                        move_to(browser, index);
                        return;
                }
        }
}

/* Goes down the rows in order of cost, and from the coolest back to the hottest. */
static void find_next_hottest(struct browser *browser)
{
        const struct sheet_row *rows = browser->sheet.rows.items, *from = current_row(browser),
                               *next = NULL, *hottest = NULL;

        vector_foreach(row, &browser->sheet.rows) {
                bool is_later =
                        row->weight < from->weight || (row->weight == from->weight && row > from);

                if (row->weight > (hottest ? hottest->weight : 0))
                        hottest = row;
                if (is_later && row->weight > (next ? next->weight : 0))
                        next = row;
        }
        if (hottest)
                move_to(browser, (next ?: hottest) - rows);
}

static int search_again(struct browser *browser)
{
        struct visit *visit = browser_visit(browser);

        if (!sheet_is_list(visit->topic.kind)) {
                find_text(browser, /* first_step= */ 0, /* is_forward= */ true);
                return 0;
        }
        visit->has_cursor = visit->search[0] == '\0' && visit->has_cursor;
        return rebuild_sheet(browser);
}

static int edit_search(struct browser *browser, uint32_t key)
{
        char *search = browser_visit(browser)->search;
        size_t length = strlen(search);

        browser->is_typing = key != PRESS_ENTER && key != PRESS_ESCAPE;
        if (key == PRESS_ESCAPE) {
                length = 0;
        } else if (key == PRESS_BACKSPACE) {
                /* Removes a whole character: its UTF-8 continuation bytes, and its first. */
                while (length > 0 && (search[--length] & 0xc0) == 0x80)
                        continue;
        } else if (key >= ' ' && length + MB_LEN_MAX < sizeof(browser_visit(browser)->search)) {
                size_t added = wcrtomb(search + length, (wchar_t)key, &(mbstate_t){ 0 });
                length += added == (size_t)-1 ? 0 : added;
        } else {
                return 0;
        }

        search[length] = '\0';
        return search_again(browser);
}

static void move(struct browser *browser, uint32_t key)
{
        size_t cursor = browser_visit(browser)->cursor, screenful = MAX(browser->rows_shown, 1);

        if (key == PRESS_UP || key == 'k')
                move_to(browser, cursor - MIN(cursor, 1));
        else if (key == PRESS_DOWN || key == 'j')
                move_to(browser, cursor + 1);
        else if (key == PRESS_PAGE_UP)
                move_to(browser, cursor - MIN(cursor, screenful));
        else if (key == PRESS_PAGE_DOWN)
                move_to(browser, cursor + screenful);
        else if (key == PRESS_HOME || key == 'g')
                move_to(browser, 0);
        else if (key == PRESS_END || key == 'G')
                move_to(browser, SIZE_MAX);
        else if (key == 'n' || key == 'N')
                find_text(browser, /* first_step= */ 1, /* is_forward= */ key == 'n');
        else if (key == '\t')
                find_next_hottest(browser);
}

int browser_press(struct browser *browser, uint32_t key, struct error *err)
{
        struct visit *visit = browser_visit(browser);

        if (browser->is_typing && key < PRESS_UP)
                return edit_search(browser, key);
        browser->is_typing = false;

        switch (key) {
        case 'q':
                browser->wants_to_quit = true;
                return 0;
        case PRESS_ENTER:
        case PRESS_RIGHT:
                return go_to(browser, current_row(browser)->next, current_row(browser)->name);
        case PRESS_ESCAPE:
                return visit->search[0] ? edit_search(browser, key) : go_back(browser);
        case PRESS_LEFT:
        case PRESS_BACKSPACE:
                return go_back(browser);
        case 'p':
                if (browser->visits.count > 1)
                        return 0;
                browser->by = browser->by == BY_PROGRAM ? BY_PROCESS : BY_PROGRAM;
                *visit = first_visit(browser);
                return rebuild_sheet(browser);
        case 'f':
                if (visit->topic.kind == SHEET_FUNCTIONS && !visit->topic.module &&
                    !visit->topic.system_call)
                        return 0;
                return go_to(
                        browser,
                        (struct topic){ .kind = SHEET_FUNCTIONS, .process = visit->topic.process },
                        "all functions");
        case 'y':
                if (visit->topic.kind == SHEET_SYSTEM_CALLS)
                        return 0;
                return go_to(browser,
                             (struct topic){ .kind = SHEET_SYSTEM_CALLS,
                                             .process = visit->topic.process },
                             "system calls");
        case 'c':
                return go_aside(browser, SHEET_CALLERS, "callers");
        case 'a':
                return go_aside(browser, SHEET_ASSEMBLY, "assembly");
        case '?':
        case 'h':
                if (visit->topic.kind == SHEET_HELP)
                        return go_back(browser);
                return go_to(browser, (struct topic){ .kind = SHEET_HELP }, "help");
        case '/':
                browser->is_typing = true;
                visit->search[0] = '\0';
                return search_again(browser);
        case 's':
                if (!sheet_is_list(visit->topic.kind))
                        return 0;
                browser->order = (browser->order + 1) % SHEET_ORDER_COUNT;
                visit->has_cursor = false;
                return rebuild_sheet(browser);
        case 'w':
                browser->shows_recent = browser->window_ns && !browser->shows_recent;
                return rebuild_profile(browser, err);
        case 'm':
                browser->filter->is_mine = !browser->filter->is_mine;
                return rebuild_profile(browser, err);
        case ' ':
                browser->is_frozen = feed_is_live(browser->feed) && !browser->is_frozen;
                return 0;
        default:
                move(browser, key);
                return 0;
        }
}
