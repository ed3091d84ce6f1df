#include "query/session/time_range.h"

#include <ctype.h>
#include <strings.h>

#include "lib/base/clock.h"
#include "lib/base/numbers.h"
#include "lib/base/parse.h"
#include "lib/base/text.h"
#include "query/session/calendar_time.h"

enum {
        DAY_S = 86400,
        LONGEST_TEXT = 128
};

#define DIGITS "0123456789"

static long zone_at(time_t time)
{
        struct tm parts = { 0 };

        localtime_r(&time, &parts);
        return parts.tm_gmtoff;
}

/* When the clocks showed a time. Around a change of the clocks, they did so twice or never. */
struct instants {
        time_t first, last;
        bool is_skipped;
};

static struct instants find_instants(const struct calendar_time *time)
{
        struct tm parts = time->parts;
        time_t shown = timegm(&parts);
        if (time->has_zone)
                return (struct instants){ .first = shown - time->zone_s,
                                          .last = shown - time->zone_s };

        /* Try the offsets from UTC of the day before and of the day after. */
        time_t by_old = shown - zone_at(shown - DAY_S);
        time_t by_new = shown - zone_at(shown + DAY_S);
        bool is_old = by_old + zone_at(by_old) == shown;
        bool is_new = by_new + zone_at(by_new) == shown;

        if (is_old != is_new)
                by_old = by_new = is_old ? by_old : by_new;
        return (struct instants){
                .first = MIN(by_old, by_new),
                .last = MAX(by_old, by_new),
                .is_skipped = !is_old && !is_new,
        };
}

static int resolve(const struct calendar_time *time, time_t present, time_t *out, struct error *err)
{
        struct instants found = find_instants(time);

        /* Where the clocks change at midnight, a day still has one beginning. */
        if (!time->has_clock)
                found.first = found.last = found.is_skipped ? found.last : found.first;
        else if (!time->has_date && !found.is_skipped && found.first <= present &&
                 found.last > present)
                found.last = found.first;

        *out = found.first;
        if (found.first == found.last)
                return 0;

        error_format(err, 0,
                     found.is_skipped ? "there was no '%s': the clocks went forward over it"
                                      : "'%s' came twice, because the clocks went back",
                     time->text);
        return error_remedy(err, -EINVAL, "Give the zone too: %s or %s.",
                            format_iso_date(found.first * NS_PER_S).text,
                            format_iso_date(found.last * NS_PER_S).text);
}

/* 12/11/2026 or 12.11.26 */
static bool has_year_last(const char *text)
{
        size_t digits = strspn(text, DIGITS);

        return digits >= 1 && digits <= 2 && text[digits] && strchr("/.-", text[digits]) &&
               isdigit((unsigned char)text[digits + 1]) &&
               (text[digits] == '/' || strchr(text + digits + 1, text[digits]));
}

static int refuse(const struct calendar_time *written, struct error *err)
{
        const char *text = written->text;

        if (written->problem) {
                error_format(err, 0, "'%s' %s", text, written->problem);
                return error_remedy(err, -EINVAL, "Write it as in 2026-12-25T03:15+01:00.");
        }
        if (text[0] && !text[strspn(text, DIGITS ".")]) {
                error_format(err, 0, "'%s' could be a time of day, or a time ago in any unit",
                             text);
                return error_remedy(err, -EINVAL,
                                    "Write 10m for ten minutes ago, 10:00 for ten o'clock, or "
                                    "@1798168500 for seconds since 1970.");
        }
        if (has_year_last(text)) {
                error_format(err, 0, "'%s' has its year last, so the day or the month may be first",
                             text);
                return error_remedy(err, -EINVAL,
                                    "Write the year, the month and the day, as in 2026-12-25.");
        }
        error_format(err, 0, "'%s' is not a time", text);
        return error_remedy(
                err, -EINVAL,
                "Write it as 10m, '1 hour ago', now, 03:15, 'yesterday 03:15', '2026-12-25 "
                "03:15:20' or 2026-12-25T03:15+01:00.");
}

static bool read_ago(const char *text, uint64_t present_ns, time_t *out)
{
        char duration[LONGEST_TEXT];
        uint64_t ns;

        const char *unit = text_after(text, "an ") ?: text_after(text, "a ");
        snprintf(duration, sizeof(duration), "%s%s", unit ? "1 " : "",
                 unit ?: text + (text[0] == '-'));

        size_t length = strlen(duration), suffix = strlen(" ago");
        if (length > suffix && strcasecmp(duration + length - suffix, " ago") == 0)
                duration[length - suffix] = '\0';
        if (!duration[strspn(duration, DIGITS ". ")] ||
            parse_duration(duration, &ns, &(struct error){ 0 }) < 0)
                return false;

        *out = (time_t)((present_ns - MIN(ns, present_ns)) / NS_PER_S);
        return true;
}

/* What is pasted has spaces around it, and newer locales put a narrow one before PM. Returns `text`
 * itself if it is too long to be a time. */
static const char *tidy(const char *text, char out[LONGEST_TEXT])
{
        const uint32_t no_break_space = 0xa0, narrow_no_break_space = 0x202f;
        size_t used = 0;

        if (strlen(text) >= LONGEST_TEXT / 2)
                return text;

        while (*text) {
                uint32_t character = text_next_character(&text);
                bool is_space = character == no_break_space || character == narrow_no_break_space ||
                                (character < 0x80 && isspace((int)character));

                if (used > 0 || !is_space)
                        used += text_put_character(out + used, is_space ? ' ' : character);
        }
        while (used > 0 && out[used - 1] == ' ')
                used--;
        out[used] = '\0';
        return out;
}

/* 0 stands for an open end, so nothing is earlier than the first second. */
static uint64_t to_ns(time_t time)
{
        return MAX(time, 1) * NS_PER_S;
}

int time_parse(const char *text, uint64_t present_ns, uint64_t *out_ns, struct error *err)
{
        time_t present = (time_t)(present_ns / NS_PER_S), time;
        struct calendar_time written;
        char tidied[LONGEST_TEXT];

        tzset();
        text = tidy(text, tidied);
        if (strcasecmp(text, "now") == 0) {
                /* A range that ends now holds the second that has begun. */
                time = present + (present_ns % NS_PER_S > 0);
        } else if (calendar_time_read(text, present, &written)) {
                if (!written.has_date && find_instants(&written).first > present)
                        calendar_add_days(&written.parts, -1);

                int r = resolve(&written, present, &time, err);
                if (r < 0)
                        return r;
        } else if (!calendar_read_epoch(text, &time) && !read_ago(text, present_ns, &time)) {
                return refuse(&written, err);
        }

        *out_ns = to_ns(time);
        return 0;
}

static int parse_until(const char *since, const char *until, uint64_t present_ns,
                       struct time_range *range, struct error *err)
{
        time_t start = (time_t)(range->since_ns / NS_PER_S);
        time_t present = (time_t)(present_ns / NS_PER_S);
        time_t end;
        struct calendar_time written;
        char tidied[LONGEST_TEXT];

        if (!since || !calendar_time_read(tidy(since, tidied), present, &written) ||
            !calendar_time_read(tidy(until, tidied), start, &written) || written.has_date)
                return time_parse(until, present_ns, &range->until_ns, err);

        /* Ends that are merely swapped must not make a range that runs until tomorrow. */
        struct calendar_time next = written;
        calendar_add_days(&next.parts, 1);
        bool is_overnight =
                find_instants(&written).last <= start && find_instants(&next).first <= present;

        int r = resolve(is_overnight ? &next : &written, present, &end, err);
        if (r < 0)
                return r;

        range->until_ns = to_ns(end);
        return 0;
}

int time_range_parse(const char *since, const char *until, uint64_t present_ns,
                     struct time_range *out, struct error *err)
{
        struct time_range range = { 0 };

        if (since) {
                int r = time_parse(since, present_ns, &range.since_ns, err);
                if (r < 0)
                        return r;
        }
        if (until) {
                int r = parse_until(since, until, present_ns, &range, err);
                if (r < 0)
                        return r;
        }

        if (range.since_ns >= time_range_end(range)) {
                error_format(err, 0, "the range is empty: it begins at %s and ends at %s",
                             format_date(range.since_ns).text, format_date(range.until_ns).text);
                return error_remedy(err, -EINVAL,
                                    "Give the earlier time first, as in --since 20m --until 10m.");
        }
        *out = range;
        return 0;
}

int time_range_parse_pair(const char *text, uint64_t present_ns, struct time_range *out,
                          struct error *err)
{
        const char *dots = strstr(text, "..");
        if (!dots || text_equal(text, "..")) {
                error_format(err, 0, "'%s' is not a range of time", text);
                return error_remedy(err, -EINVAL, "Write it as 03:15..03:25, 20m..10m or 10m..");
        }

        _cleanup_free_ char *since = strndup(text, dots - text);
        if (!since)
                return error_no_memory(err);
        return time_range_parse(since[0] ? since : NULL, dots[2] ? dots + 2 : NULL, present_ns, out,
                                err);
}

struct range_text time_range_describe(struct time_range range)
{
        const size_t date_length = strlen("2026-12-25 ");
        struct number_text since = format_date(range.since_ns);
        struct number_text until = format_date(range.until_ns + NS_PER_S - 1);
        bool is_same_day = strncmp(since.text, until.text, date_length) == 0;
        struct range_text out;

        snprintf(out.text, sizeof(out.text), "%s to %s", since.text,
                 is_same_day ? until.text + date_length : until.text);
        return out;
}

uint64_t time_step_from(uint64_t ns)
{
        static const uint32_t steps_ms[] = { 10,   20,   50,   100,   200,   500,
                                             1000, 2000, 5000, 10000, 15000, 30000 };
        static const uint32_t steps_min[] = { 1, 2, 5, 10, 15, 30, 60, 120, 180, 360, 720 };
        const uint64_t day_ns = DAY_S * NS_PER_S;

        for (size_t i = 0; i < ARRAY_SIZE(steps_ms); i++)
                if (steps_ms[i] * NS_PER_MS >= ns)
                        return steps_ms[i] * NS_PER_MS;
        for (size_t i = 0; i < ARRAY_SIZE(steps_min); i++)
                if (steps_min[i] * NS_PER_S * 60 >= ns)
                        return steps_min[i] * NS_PER_S * 60;
        return ((ns - 1) / day_ns + 1) * day_ns;
}

struct range_text time_spell(uint64_t time_ns)
{
        struct range_text out;
        uint64_t read_ns;

        text_copy(out.text, sizeof(out.text), format_iso_date(time_ns).text);
        out.text[strlen("2026-12-25T03:15:20")] = '\0';
        if (time_parse(out.text, time_ns, &read_ns, &(struct error){ 0 }) < 0)
                text_copy(out.text, sizeof(out.text), format_iso_date(time_ns).text);
        return out;
}
