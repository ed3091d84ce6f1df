#include "query/session/time_range.h"

#include <ctype.h>
#include <strings.h>

#include "lib/base/clock.h"
#include "lib/base/numbers.h"
#include "lib/base/parse.h"
#include "lib/base/text.h"

enum {
        DAY_S = 86400,
        LAST_YEAR = 2200
};

#define DIGITS "0123456789"

/* What was written of a date and a time of day. */
struct calendar_time {
        const char *text;
        struct tm parts;
        bool has_date;
        bool has_clock;
        bool has_zone;
        long zone_s; /* east of Greenwich */
};

static bool take(const char **text, const char *word)
{
        if (strncasecmp(*text, word, strlen(word)) != 0)
                return false;

        *text += strlen(word);
        return true;
}

static bool take_number(const char **text, int fewest_digits, int most_digits, int highest,
                        int *out)
{
        int count = 0;

        for (*out = 0; count < most_digits && isdigit((unsigned char)**text); count++)
                *out = *out * 10 + *(*text)++ - '0';
        return count >= fewest_digits && *out <= highest;
}

static void skip_fraction(const char **text)
{
        if ((**text == '.' || **text == ',') && isdigit((unsigned char)(*text)[1]))
                *text += 1 + strspn(*text + 1, DIGITS);
}

/* timegm() carries the days over into the month and the year. */
static void add_days(struct tm *parts, int days)
{
        parts->tm_mday += days;
        timegm(parts);
}

/* `parts` holds today's date on entry. */
static bool take_date(const char **text, struct tm *parts)
{
        const char *rest = *text;
        int year, month, day;

        if (take(text, "today"))
                return true;
        if (take(text, "yesterday")) {
                add_days(parts, -1);
                return true;
        }

        /* A date without dashes is taken only before a T, since eight digits could be anything. */
        bool is_compact = strspn(rest, DIGITS) == 8 && toupper((unsigned char)rest[8]) == 'T';
        if (!take_number(&rest, 4, 4, LAST_YEAR, &year) || !(is_compact || take(&rest, "-")) ||
            !take_number(&rest, 1, 2, 12, &month) || !(is_compact || take(&rest, "-")) ||
            !take_number(&rest, 1, 2, 31, &day))
                return false;

        struct tm date = { .tm_year = year - 1900, .tm_mon = month - 1, .tm_mday = day };
        timegm(&date);
        if (date.tm_mon != month - 1)
                return false;

        *parts = date;
        *text = rest;
        return true;
}

static bool take_clock(const char **text, struct tm *parts)
{
        if (!take_number(text, 1, 2, 23, &parts->tm_hour) || !take(text, ":") ||
            !take_number(text, 2, 2, 59, &parts->tm_min))
                return false;
        if (!take(text, ":"))
                return true;
        if (!take_number(text, 2, 2, 59, &parts->tm_sec))
                return false;
        skip_fraction(text);
        return true;
}

/* After its T, ISO 8601 also has 03, 0315 and 031520. */
static bool take_compact_clock(const char **text, struct tm *parts)
{
        size_t digits = strspn(*text, DIGITS);

        if (!take_number(text, 2, 2, 23, &parts->tm_hour) ||
            (digits > 2 && !take_number(text, 2, 2, 59, &parts->tm_min)) ||
            (digits > 4 && !take_number(text, 2, 2, 59, &parts->tm_sec)))
                return false;
        if (digits == 6)
                skip_fraction(text);
        return true;
}

static bool take_zone(const char **text, long *zone_s)
{
        int hours, minutes = 0;

        if (take(text, "Z") || take(text, "UTC"))
                return true;

        bool is_west = take(text, "-");
        if ((!is_west && !take(text, "+")) || !take_number(text, 2, 2, 23, &hours) ||
            ((take(text, ":") || **text) && !take_number(text, 2, 2, 59, &minutes)))
                return false;
        *zone_s = (is_west ? -60L : 60L) * (hours * 60 + minutes);
        return true;
}

/* A date that is not written is that of `day`. */
static bool read_calendar(const char *text, time_t day, struct calendar_time *out)
{
        *out = (struct calendar_time){ .text = text };
        localtime_r(&day, &out->parts);
        out->parts.tm_hour = out->parts.tm_min = out->parts.tm_sec = 0;

        out->has_date = take_date(&text, &out->parts);
        if (out->has_date && !*text)
                return true;
        bool is_iso = out->has_date && take(&text, "T");
        if (out->has_date && !is_iso && !take(&text, " "))
                return false;

        text += strspn(text, " ");
        if (is_iso && text[strspn(text, DIGITS)] != ':')
                out->has_clock = take_compact_clock(&text, &out->parts);
        else
                out->has_clock = take_clock(&text, &out->parts);
        if (!out->has_clock)
                return false;

        text += strspn(text, " ");
        out->has_zone = *text;
        if (out->has_zone && (!take_zone(&text, &out->zone_s) || *text))
                return false;

        if (out->has_zone && !out->has_date) {
                struct tm there;
                gmtime_r(&(time_t){ day + out->zone_s }, &there);
                out->parts.tm_year = there.tm_year;
                out->parts.tm_mon = there.tm_mon;
                out->parts.tm_mday = there.tm_mday;
        }
        return true;
}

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

static int refuse(const char *text, struct error *err)
{
        if (text[0] && !text[strspn(text, DIGITS ".")]) {
                error_format(err, 0, "'%s' could be a time of day, or a time ago in any unit",
                             text);
                return error_remedy(err, -EINVAL,
                                    "Write 10m for ten minutes ago, 10:00 for ten o'clock, or "
                                    "@1798168500 for seconds since 1970.");
        }
        if (strchr(text, '/') && isdigit((unsigned char)text[0])) {
                error_format(err, 0, "'%s' could have the day or the month first", text);
                return error_remedy(err, -EINVAL,
                                    "Write the year, the month and the day, as in 2026-12-25.");
        }
        error_format(err, 0, "'%s' is not a time", text);
        return error_remedy(err, -EINVAL,
                            "Write it as 10m (ago), now, 03:15, 'yesterday 03:15', '2026-12-25 "
                            "03:15:20' or 2026-12-25T03:15+01:00.");
}

static bool read_epoch(const char *text, time_t *out)
{
        const time_t latest = (LAST_YEAR - 1970 + 1) * 366L * DAY_S;
        if (!take(&text, "@") || !isdigit((unsigned char)*text))
                return false;

        for (*out = 0; isdigit((unsigned char)*text) && *out <= latest; text++)
                *out = *out * 10 + *text - '0';
        skip_fraction(&text);
        return !*text && *out <= latest;
}

static bool read_ago(const char *text, uint64_t present_ns, time_t *out)
{
        char duration[64];
        uint64_t ns;

        if (strlen(text) >= sizeof(duration))
                return false;
        text_copy(duration, sizeof(duration), text + (text[0] == '-'));
        if (text_ends_with(duration, " ago"))
                duration[strlen(duration) - strlen(" ago")] = '\0';
        if (!duration[strspn(duration, DIGITS ". ")] ||
            parse_duration(duration, &ns, &(struct error){ 0 }) < 0)
                return false;

        *out = (time_t)((present_ns - MIN(ns, present_ns)) / NS_PER_S);
        return true;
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

        tzset();
        if (strcasecmp(text, "now") == 0) {
                /* A range that ends now holds the second that has begun. */
                time = present + (present_ns % NS_PER_S > 0);
        } else if (read_calendar(text, present, &written)) {
                if (!written.has_date && find_instants(&written).first > present)
                        add_days(&written.parts, -1);

                int r = resolve(&written, present, &time, err);
                if (r < 0)
                        return r;
        } else if (!read_epoch(text, &time) && !read_ago(text, present_ns, &time)) {
                return refuse(text, err);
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

        if (!since || !read_calendar(since, present, &written) ||
            !read_calendar(until, start, &written) || written.has_date)
                return time_parse(until, present_ns, &range->until_ns, err);

        /* Ends that are merely swapped must not make a range that runs until tomorrow. */
        struct calendar_time next = written;
        add_days(&next.parts, 1);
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
