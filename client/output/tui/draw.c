#include "client/output/tui/draw.h"

#include <assert.h>
#include <stdarg.h>

#include "client/output/text/brief_notes.h"
#include "client/output/text/heading.h"
#include "lib/base/clock.h"
#include "lib/base/numbers.h"
#include "lib/base/text.h"

enum {
        LOWEST_WITH_HEADING = 7,
        LOWEST_WITH_KEYS = 4,
        ROWS_FOR_EACH_NOTE = 6,
        SCROLL_MARGIN = 2,
        LONGEST_LINE = 1024,
};

/* Where the next line is drawn. */
struct pen {
        struct screen *screen;
        size_t line;
};

_printf_(4, 5) static void put(struct pen *pen, enum style style, bool is_reversed,
                               const char *format, ...)
{
        va_list arguments;

        va_start(arguments, format);
        _cleanup_free_ char *text = text_vformat(format, arguments);
        va_end(arguments);
        screen_put(pen->screen, pen->line++, style, is_reversed, text ?: "");
}

static const char *state_of(const struct browser *browser)
{
        const char *state = browser->profile->session->row.state;

        if (browser->is_frozen)
                return "frozen";
        return text_equal(state, "recording") ? "live" : state;
}

static const char *extent_of(const struct browser *browser)
{
        if (browser->shows_recent)
                return "last";
        return browser->profile->filter->until_ns ? "a range of" : "all";
}

static void draw_heading(struct pen *pen, const struct browser *browser)
{
        const struct profile *profile = browser->profile;
        const struct session *session = profile->session;
        const struct filter *filter = profile->filter;
        double seconds = (double)profile_length_ns(profile) / NS_PER_S,
               cpus = profile_seconds(profile, &profile->whole) / seconds;
        char load[96] = "", matching[64] = "";

        if (isfinite(cpus) && profile->measure.rate)
                snprintf(load, sizeof(load), ", %.2f %s", cpus, profile->measure.rate->unit);
        else if (!profile->measure.is_told_in_samples)
                snprintf(load, sizeof(load), ", %s%s",
                         amount_format(profile_amount(profile, &profile->whole)).text,
                         heading_moment(session, &profile->measure, profile->moment_ns).text);
        put(pen, STYLE_BOLD, /* is_reversed= */ true, " %s: %s, %s %s, %s samples of %s%s",
            session->row.target, state_of(browser), extent_of(browser),
            format_seconds(seconds).text, format_integer(profile->whole.samples).text,
            profile_event_name(profile), load);

        if (profile->shown.samples < profile->whole.samples)
                snprintf(matching, sizeof(matching), "; %.32s make up %.8s",
                         heading_shown_stacks(filter),
                         format_percent(profile_percent(profile, &profile->shown)).text);

        bool is_doubtful = trust_is_doubtful(&profile->trust);
        put(pen, is_doubtful ? STYLE_WARM : STYLE_PLAIN, /* is_reversed= */ false, " %s%s%s%s",
            heading_trust(&profile->trust).text, filter->is_mine ? "; only your code" : "",
            filter_selects(filter) ? "; filtered" : "", matching);
}

static size_t note_width(const struct pen *pen)
{
        return MAX(screen_width(pen->screen), 20) - 3;
}

/* Breaks notes between words, and stops short of the line `end`. */
static void draw_notes(struct pen *pen, const string_vector *notes, size_t end)
{
        size_t width = note_width(pen);

        vector_foreach(note, notes) {
                _cleanup_free_ char *raw = text_format("note: %s", *note);
                _cleanup_free_ char *text = raw ? text_printable(raw) : NULL;

                for (const char *rest = text; rest && *rest && pen->line < end;) {
                        size_t length = text_fit(rest, width);
                        const char *space = rest[length] ? memrchr(rest, ' ', length + 1) : NULL;

                        length = space && space > rest ? (size_t)(space - rest) : length;
                        put(pen, STYLE_DIM, /* is_reversed= */ false, "%s%.*s%s",
                            rest == text ? " " : "   ", (int)length, rest,
                            rest[length] && pen->line + 1 == end ? "…" : "");
                        rest += length + strspn(rest + length, " ");
                }
        }
}

static int draw_brief_notes(struct pen *pen, const string_vector *notes, size_t end)
{
        _cleanup_(brief_notes_free) struct brief_notes brief = { 0 };

        int r = brief_notes_choose(notes, note_width(pen), "on the help page", &brief);
        if (r < 0)
                return r;

        draw_notes(pen, &brief.lines, end);
        return 0;
}

/* The names of the sheets that led to this one. If they do not fit, the first are left out. */
static void draw_path(struct pen *pen, const struct browser *browser)
{
        const char *arrow = " › ";
        size_t first = browser->visits.count - 1,
               width = text_width(browser_visit(browser)->name) + strlen(" ... > "), used = 0;
        char path[LONGEST_LINE] = "";

        for (; first > 0; first--) {
                width += text_width(browser->visits.items[first - 1].name) + text_width(arrow);
                if (width > screen_width(pen->screen))
                        break;
        }
        for (size_t i = first; i < browser->visits.count && used < sizeof(path); i++)
                used += snprintf(path + used, sizeof(path) - used, "%s%s", i ? arrow : "",
                                 browser->visits.items[i].name);
        put(pen, STYLE_HOT, /* is_reversed= */ false, " %s%s", first ? "…" : "", path);
}

/* The result may be in `buffer`. */
static const char *why_empty(const struct browser *browser, struct trust_text *buffer)
{
        const struct visit *visit = browser_visit(browser);
        const struct profile *profile = browser->profile;

        if (browser->problem.message[0])
                return browser->problem.message;
        if (visit->search[0] && sheet_is_list(visit->topic.kind))
                return "nothing matches the search";
        if (profile->trust.samples == 0) {
                *buffer = heading_no_samples(profile);
                return buffer->text;
        }
        if (browser->shows_recent && profile->measure.combination != COMBINE_LEVEL)
                return "no samples here in the last seconds; w shows the whole recording";
        return profile->shown.samples ? "no samples here" : "no samples match the filters";
}

static void draw_rows(struct pen *pen, struct browser *browser, size_t room)
{
        struct visit *visit = browser_visit(browser);
        size_t count = browser->sheet.rows.count;

        assert(room > 0);

        if (count == 0) {
                struct trust_text buffer;
                put(pen, STYLE_PLAIN, /* is_reversed= */ false, " %s", why_empty(browser, &buffer));
                return;
        }
        if (room > 1) {
                put(pen, STYLE_BOLD, /* is_reversed= */ false, "  %s", browser->lines.items[0]);
                room--;
        }

        size_t margin = MIN(SCROLL_MARGIN, (room - 1) / 2), lowest = visit->cursor + margin + 1;
        visit->first_shown = MIN(visit->first_shown, visit->cursor - MIN(visit->cursor, margin));
        visit->first_shown = MAX(visit->first_shown, lowest - MIN(lowest, room));
        visit->first_shown = MIN(visit->first_shown, count - MIN(count, room));
        browser->rows_shown = room;

        /* The '>' shows the cursor on a terminal that has no reverse video. */
        for (size_t i = visit->first_shown; i < MIN(visit->first_shown + room, count); i++)
                put(pen, browser->sheet.rows.items[i].style, i == visit->cursor, "%c %s",
                    i == visit->cursor ? '>' : ' ', browser->lines.items[i + 1]);
}

static void draw_keys(struct pen *pen, const struct browser *browser)
{
        static const char *const orders[] = {
                [SORT_BY_SELF] = "self", [SORT_BY_TOTAL] = "total", [SORT_BY_NAME] = "name"
        };
        static const char *const keys[] = {
                [SHEET_PROGRAMS] = "Enter modules  p processes  f functions  / search",
                [SHEET_PROCESSES] = "Enter modules  p programs  f functions  / search",
                [SHEET_SYSTEM_CALLS] = "Enter functions  Esc back  / search",
                [SHEET_MODULES] = "Enter functions  Esc back  m mine  / search",
                [SHEET_FUNCTIONS] = "Enter source  Esc back  c callers  m mine  / search",
                [SHEET_SOURCE] = "Enter assembly  Esc back  c callers  Tab next hottest",
                [SHEET_ASSEMBLY] = "Enter follow call  Esc back  Tab next hottest",
                [SHEET_CALLERS] = "Enter source  Esc back  c its callers",
                [SHEET_HELP] = "Esc back",
        };
        const struct visit *visit = browser_visit(browser);
        bool is_list = sheet_is_list(visit->topic.kind);

        if (browser->is_typing)
                put(pen, STYLE_PLAIN, /* is_reversed= */ true, " /%s_", visit->search);
        else if (visit->search[0])
                put(pen, STYLE_PLAIN, /* is_reversed= */ true, " /%s  %sEsc clears the search",
                    visit->search, is_list ? "" : "n next  N previous  ");
        else
                put(pen, STYLE_PLAIN, /* is_reversed= */ true, " q quit  ? help  %s%s%s",
                    keys[visit->topic.kind], is_list ? "  s sort: " : "",
                    is_list ? orders[browser->order] : "");
}

int draw(struct browser *browser, struct screen *screen)
{
        struct pen pen = { screen };
        size_t height = screen_height(screen), end = height - (height >= LOWEST_WITH_KEYS);
        enum sheet_kind kind = browser_visit(browser)->topic.kind;

        int r = browser_set_width(browser, screen_width(screen));
        if (r < 0)
                return r;

        screen_begin(screen);
        if (height >= LOWEST_WITH_HEADING) {
                draw_heading(&pen, browser);
                if (sheet_is_list(kind)) {
                        r = draw_brief_notes(&pen, &browser->profile->trust.notes,
                                             pen.line + height / ROWS_FOR_EACH_NOTE - 1);
                        if (r < 0)
                                return r;
                }
                draw_path(&pen, browser);
                draw_notes(&pen, &browser->sheet.notes, pen.line + height / ROWS_FOR_EACH_NOTE);
        }

        draw_rows(&pen, browser, end - pen.line);
        if (kind == SHEET_HELP) {
                pen.line++;
                draw_notes(&pen, &browser->profile->trust.notes, end);
        }

        pen.line = end;
        draw_keys(&pen, browser);
        screen_end(screen);
        return 0;
}
