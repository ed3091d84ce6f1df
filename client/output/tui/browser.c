#include "client/output/tui/browser.h"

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
        page_free(&browser->page);
        profile_free(browser->profile);
        free(browser->text);
        vector_free(&browser->lines);
}

static int lay_out(struct browser *browser)
{
        size_t size;

        free(take_pointer(browser->text));
        browser->lines.count = 0;
        struct terminal buffer = { open_memstream(&browser->text, &size),
                                   MAX(browser->width, CURSOR_WIDTH + 1) - CURSOR_WIDTH };
        if (!buffer.file)
                return -ENOMEM;

        int r = table_write_text(&browser->page.table, &buffer);
        if (fclose(buffer.file) != 0)
                return -ENOMEM;
        for (char *rest = browser->text;
             r == 0 && browser->lines.count <= browser->page.rows.count;)
                r = vector_push(&browser->lines, strsep(&rest, "\n") ?: "");
        return r;
}

int browser_set_width(struct browser *browser, size_t width)
{
        if (width == browser->width)
                return 0;
        browser->width = width;
        return lay_out(browser);
}

/* At the top of a list the cursor stays with the hottest row, and elsewhere with its own. */
static void move_to(struct browser *browser, size_t index)
{
        struct visit *visit = browser_visit(browser);
        size_t count = browser->page.rows.count;
        if (count == 0)
                return;

        visit->cursor = MIN(index, count - 1);
        visit->cursor_key = visit->cursor == 0 && page_is_list(visit->topic.kind)
                                    ? 0
                                    : browser->page.rows.items[visit->cursor].key;
        visit->has_cursor = true;
}

/* The hottest row of the line that was asked for, or of all. */
static size_t find_start(const struct page *page, const struct topic *topic)
{
        size_t best = 0;

        if (page_is_list(topic->kind) || topic->kind == PAGE_CALLERS)
                return 0;

        for (size_t i = 1; i < page->rows.count; i++) {
                const struct page_row *row = &page->rows.items[i], *other = &page->rows.items[best];
                int closeness =
                        topic->line ? COMPARE(row->mark == topic->line, other->mark == topic->line)
                                    : 0;

                if ((closeness ?: COMPARE(row->weight, other->weight)) > 0)
                        best = i;
        }
        return best;
}

static void place_cursor(struct browser *browser)
{
        struct visit *visit = browser_visit(browser);
        const struct page *page = &browser->page;

        if (!visit->has_cursor) {
                move_to(browser, find_start(page, &visit->topic));
                visit->first_shown = visit->cursor - MIN(visit->cursor, browser->rows_shown / 2);
                return;
        }

        size_t index = visit->cursor;
        if (visit->cursor_key &&
            (index >= page->rows.count || page->rows.items[index].key != visit->cursor_key))
                for (size_t i = page->rows.count; i-- > 0;)
                        if (page->rows.items[i].key == visit->cursor_key)
                                index = i;
        visit->cursor = MIN(index, MAX(page->rows.count, 1) - 1);
}

/* A page that cannot be made is empty, and says why. */
static int rebuild_page(struct browser *browser)
{
        struct visit *visit = browser_visit(browser);
        struct page_request request = { visit->topic, browser->order, visit->search };

        page_free(&browser->page);
        browser->problem = (struct error){ 0 };
        int r = page_build(browser->profile, &request, &browser->page, &browser->problem);
        if (r == -ENOMEM)
                return r;
        if (r < 0)
                page_free(&browser->page);

        place_cursor(browser);
        return lay_out(browser);
}

static int rebuild_profile(struct browser *browser, struct error *err)
{
        const struct session *session = feed_session(browser->feed);
        uint64_t duration_ns = session->row.duration_ns, bucket_ns = MAX(session->row.bucket_ns, 1);

        if (browser->window_ns)
                browser->filter->from_ns =
                        browser->shows_recent
                                ? (duration_ns - MIN(duration_ns, browser->window_ns)) / bucket_ns *
                                          bucket_ns
                                : 0;

        profile_free(take_pointer(browser->profile));
        return profile_new(session, browser->filter, &browser->profile, err)
                       ?: rebuild_page(browser);
}

int browser_start(struct browser *browser, struct error *err)
{
        browser->shows_recent = browser->window_ns && feed_is_live(browser->feed);
        return vector_push(&browser->visits, (struct visit){ { PAGE_PROCESSES }, "processes" })
                       ?: rebuild_profile(browser, err);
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

static const struct page_row *current_row(const struct browser *browser)
{
        static const struct page_row none;
        return browser->page.rows.count ? &browser->page.rows.items[browser_visit(browser)->cursor]
                                        : &none;
}

static int go_to(struct browser *browser, struct topic topic, const char *name)
{
        struct visit visit = { topic };

        if (topic.kind == PAGE_NONE)
                return 0;

        text_copy(visit.name, sizeof(visit.name), name ?: "assembly");
        browser_visit(browser)->cursor_key = current_row(browser)->key;
        return vector_push(&browser->visits, visit) ?: rebuild_page(browser);
}

static int go_back(struct browser *browser)
{
        if (browser->visits.count > 1)
                browser->visits.count--;
        return rebuild_page(browser);
}

/* Another page about the function under the cursor, or about the page's own. */
static int go_aside(struct browser *browser, enum page_kind kind, const char *what)
{
        const struct visit *visit = browser_visit(browser);
        const struct page_row *row = current_row(browser);
        bool is_row = row->next.function && visit->topic.kind != PAGE_ASSEMBLY;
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
        size_t count = browser->page.rows.count;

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
        const struct page_row *rows = browser->page.rows.items, *from = current_row(browser),
                              *next = NULL, *hottest = NULL;

        vector_foreach(row, &browser->page.rows) {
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

        if (!page_is_list(visit->topic.kind)) {
                find_text(browser, 0, true);
                return 0;
        }
        visit->has_cursor = visit->search[0] == '\0' && visit->has_cursor;
        return rebuild_page(browser);
}

static int type(struct browser *browser, uint32_t key)
{
        char *search = browser_visit(browser)->search;
        size_t length = strlen(search);

        browser->is_typing = key != PRESS_ENTER && key != PRESS_ESCAPE;
        if (key == PRESS_ESCAPE) {
                length = 0;
        } else if (key == PRESS_BACKSPACE) {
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
        size_t cursor = browser_visit(browser)->cursor, page = MAX(browser->rows_shown, 1);

        if (key == PRESS_UP || key == 'k')
                move_to(browser, cursor - MIN(cursor, 1));
        else if (key == PRESS_DOWN || key == 'j')
                move_to(browser, cursor + 1);
        else if (key == PRESS_PAGE_UP)
                move_to(browser, cursor - MIN(cursor, page));
        else if (key == PRESS_PAGE_DOWN)
                move_to(browser, cursor + page);
        else if (key == PRESS_HOME || key == 'g')
                move_to(browser, 0);
        else if (key == PRESS_END || key == 'G')
                move_to(browser, SIZE_MAX);
        else if (key == 'n' || key == 'N')
                find_text(browser, 1, key == 'n');
        else if (key == '\t')
                find_next_hottest(browser);
}

int browser_press(struct browser *browser, uint32_t key, struct error *err)
{
        struct visit *visit = browser_visit(browser);

        if (browser->is_typing && key < PRESS_UP)
                return type(browser, key);
        browser->is_typing = false;

        switch (key) {
        case 'q':
                browser->wants_to_quit = true;
                return 0;
        case PRESS_ENTER:
        case PRESS_RIGHT:
                return go_to(browser, current_row(browser)->next, current_row(browser)->name);
        case PRESS_ESCAPE:
                return visit->search[0] ? type(browser, key) : go_back(browser);
        case PRESS_LEFT:
        case PRESS_BACKSPACE:
                return go_back(browser);
        case 'f':
                if (visit->topic.kind == PAGE_FUNCTIONS && !visit->topic.module)
                        return 0;
                return go_to(browser, (struct topic){ PAGE_FUNCTIONS, visit->topic.process },
                             "all functions");
        case 'c':
                return go_aside(browser, PAGE_CALLERS, "callers");
        case 'a':
                return go_aside(browser, PAGE_ASSEMBLY, "assembly");
        case '?':
        case 'h':
                return visit->topic.kind == PAGE_HELP
                               ? go_back(browser)
                               : go_to(browser, (struct topic){ PAGE_HELP }, "help");
        case '/':
                browser->is_typing = true;
                visit->search[0] = '\0';
                return search_again(browser);
        case 's':
                if (!page_is_list(visit->topic.kind))
                        return 0;
                browser->order = (browser->order + 1) % PAGE_ORDER_COUNT;
                visit->has_cursor = false;
                return rebuild_page(browser);
        case 'w':
                browser->shows_recent = browser->window_ns && !browser->shows_recent;
                return rebuild_profile(browser, err);
        case ' ':
                browser->is_frozen = feed_is_live(browser->feed) && !browser->is_frozen;
                return 0;
        default:
                move(browser, key);
                return 0;
        }
}
