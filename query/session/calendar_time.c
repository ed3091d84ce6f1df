#include "query/session/calendar_time.h"

#include <ctype.h>
#include <strings.h>

#include "lib/base/text.h"

enum {
        DAY_S = 86400,
        LAST_YEAR = 2200,
        NOT_WRITTEN = -1
};

#define DIGITS "0123456789"

/* The fields that can be checked only once all of the text has been read. */
struct written {
        int year, month, day, weekday; /* each may be NOT_WRITTEN; January is 1, and Sunday 0 */
        const char *zone_name;
        size_t zone_length;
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
void calendar_add_days(struct tm *parts, int days)
{
        parts->tm_mday += days;
        timegm(parts);
}

static size_t word_length(const char *text)
{
        size_t length = 0;

        while (isalpha((unsigned char)text[length]))
                length++;
        return length;
}

static bool skip(const char **text, const char *separators)
{
        size_t length = strspn(*text, separators);

        *text += length;
        return length > 0;
}

/* Takes one of the names, or at least its first three letters. Returns its index or NOT_WRITTEN. */
static int take_name(const char **text, const char *const *names, int count)
{
        size_t length = word_length(*text);

        for (int i = 0; length >= 3 && i < count; i++)
                if (strncasecmp(*text, names[i], length) == 0) {
                        *text += length;
                        return i;
                }
        return NOT_WRITTEN;
}

static int take_weekday(const char **text)
{
        static const char *const names[] = { "Sunday",   "Monday", "Tuesday", "Wednesday",
                                             "Thursday", "Friday", "Saturday" };

        return take_name(text, names, ARRAY_SIZE(names));
}

static bool take_month(const char **text, int *month)
{
        static const char *const names[] = { "January",   "February", "March",    "April",
                                             "May",       "June",     "July",     "August",
                                             "September", "October",  "November", "December" };

        *month = take_name(text, names, ARRAY_SIZE(names)) + 1;
        return *month > 0;
}

/* Takes a year if one comes next, after any of the separators. */
static void take_any_year(const char **text, const char *separators, struct written *written)
{
        const char *rest = *text;
        int year;

        if (written->year == NOT_WRITTEN && skip(&rest, separators) && strspn(rest, DIGITS) == 4 &&
            take_number(&rest, 4, 4, LAST_YEAR, &year)) {
                written->year = year;
                *text = rest;
        }
}

/* 2026-12-25, 2026/12/25 or 20261225T. */
static bool take_numeric_date(const char **text, struct written *written)
{
        /* A date without dashes is taken only before a T, since eight digits could be anything. */
        bool is_compact = strspn(*text, DIGITS) == 8 && toupper((unsigned char)(*text)[8]) == 'T';
        if (!take_number(text, 4, 4, LAST_YEAR, &written->year))
                return false;

        const char *separator = **text == '/' ? "/" : "-";
        if (is_compact)
                separator = "";
        return take(text, separator) && take_number(text, 1, 2, 12, &written->month) &&
               take(text, separator) && take_number(text, 1, 2, 31, &written->day);
}

/* Dec 25, or December 25, 2026. */
static bool take_month_and_day(const char **text, struct written *written)
{
        if (!take_month(text, &written->month) || !skip(text, " ") ||
            !take_number(text, 1, 2, 31, &written->day))
                return false;

        take_any_year(text, ", ", written);
        return true;
}

/* 25 Dec, or 25/Dec/2026. */
static bool take_day_and_month(const char **text, struct written *written)
{
        if (!take_number(text, 1, 2, 31, &written->day) || !skip(text, " /-") ||
            !take_month(text, &written->month))
                return false;

        take_any_year(text, " /-", written);
        return true;
}

/* `parts` holds today's date on entry. A date that is named by a word is put there. */
static bool take_date(const char **text, struct written *written, struct tm *parts)
{
        static bool (*const forms[])(const char **, struct written *) = {
                take_numeric_date,
                take_month_and_day,
                take_day_and_month,
        };

        if (take(text, "today"))
                return true;
        if (take(text, "yesterday")) {
                calendar_add_days(parts, -1);
                return true;
        }

        for (size_t i = 0; i < ARRAY_SIZE(forms); i++) {
                const char *rest = *text;
                struct written tried = *written;

                if (forms[i](&rest, &tried)) {
                        *written = tried;
                        *text = rest;
                        return true;
                }
        }
        return false;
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

/* Takes AM or PM if it comes next. Returns false if the hour does not go with it. */
static bool take_any_half_of_day(const char **text, struct tm *parts)
{
        const char *rest = *text + strspn(*text, " ");
        bool is_word = word_length(rest) == 2;
        bool is_afternoon = is_word && take(&rest, "pm");
        if (!is_afternoon && !(is_word && take(&rest, "am")))
                return true;
        if (parts->tm_hour < 1 || parts->tm_hour > 12)
                return false;

        parts->tm_hour = parts->tm_hour % 12 + (is_afternoon ? 12 : 0);
        *text = rest;
        return true;
}

static bool take_offset(const char **text, long *zone_s)
{
        int hours, minutes = 0;

        bool is_west = take(text, "-");
        if ((!is_west && !take(text, "+")) || !take_number(text, 2, 2, 23, &hours))
                return false;
        if ((take(text, ":") || isdigit((unsigned char)**text)) &&
            !take_number(text, 2, 2, 59, &minutes))
                return false;

        *zone_s = (is_west ? -60L : 60L) * (hours * 60 + minutes);
        return true;
}

/* Takes an offset, a zone's name, or both, as Go prints them. Returns false for a bad offset. */
static bool take_any_zone(const char **text, struct written *written, struct calendar_time *out)
{
        const char *rest = *text + strspn(*text, " ");

        if (*rest == '+' || *rest == '-') {
                out->has_zone = take_offset(&rest, &out->zone_s);
                if (!out->has_zone)
                        return false;

                *text = rest;
                skip(&rest, " ");
        }

        written->zone_name = rest;
        written->zone_length = word_length(rest);
        if (written->zone_length > 0)
                *text = rest + written->zone_length;
        return true;
}

static bool take_time_of_day(const char **text, struct written *written, struct calendar_time *out)
{
        bool is_iso = out->has_date && take(text, "T");
        if (out->has_date && !is_iso && !take(text, ":") && !skip(text, ", "))
                return false;

        skip(text, " ");
        if (is_iso && (*text)[strspn(*text, DIGITS)] != ':')
                out->has_clock = take_compact_clock(text, &out->parts);
        else
                out->has_clock = take_clock(text, &out->parts);
        if (!out->has_clock || !take_any_half_of_day(text, &out->parts))
                return false;

        /* date puts the year after the zone, and git before it. */
        const char *before_year = written->month == NOT_WRITTEN ? "" : " ";
        take_any_year(text, before_year, written);
        if (!take_any_zone(text, written, out))
                return false;

        take_any_year(text, before_year, written);
        return true;
}

/* Returns the start of the day as if it were in UTC, or -1 if the year has no such day. */
static time_t find_day(const struct written *written, int year, struct tm *date)
{
        *date = (struct tm){ .tm_year = year - 1900,
                             .tm_mon = written->month - 1,
                             .tm_mday = written->day };

        time_t start = timegm(date);
        return date->tm_mon == written->month - 1 ? start : -1;
}

static bool settle_date(const struct written *written, time_t today, struct tm *parts)
{
        const int years_between_leap_days = 8;
        struct tm date;

        if (written->month == NOT_WRITTEN)
                return true;

        /* On the last day of a year, tomorrow is in the next. */
        bool has_year = written->year != NOT_WRITTEN;
        int latest = has_year ? written->year : parts->tm_year + 1900 + 1;
        for (int year = latest; year >= latest - (has_year ? 0 : years_between_leap_days); year--) {
                time_t start = find_day(written, year, &date);
                if (start == -1 || (!has_year && start > today + DAY_S))
                        continue;

                parts->tm_year = date.tm_year;
                parts->tm_mon = date.tm_mon;
                parts->tm_mday = date.tm_mday;
                parts->tm_wday = date.tm_wday;
                return true;
        }
        return false;
}

static bool is_zone(const struct written *written, const char *name)
{
        return strlen(name) == written->zone_length &&
               strncasecmp(name, written->zone_name, written->zone_length) == 0;
}

/* Names such as CST and IST stand for several zones, so only the local ones are known. */
static bool settle_zone(const struct written *written, struct calendar_time *out)
{
        static const int days_away[] = { 0, -1, 1, -182, 182 };
        struct tm parts = out->parts;
        time_t shown = timegm(&parts);

        if (out->has_zone || written->zone_length == 0)
                return true;

        out->has_zone = true;
        if (is_zone(written, "Z") || is_zone(written, "UTC") || is_zone(written, "GMT"))
                return true;

        for (size_t i = 0; i < ARRAY_SIZE(days_away); i++)
                if (localtime_r(&(time_t){ shown + (time_t)days_away[i] * DAY_S }, &parts) &&
                    is_zone(written, parts.tm_zone)) {
                        out->zone_s = parts.tm_gmtoff;
                        return true;
                }

        out->problem = "names a zone that is neither the local one nor UTC";
        return false;
}

/* systemctl goes on with "; 2h ago". */
static bool is_at_end(const char *text, bool is_bracketed)
{
        if (is_bracketed)
                return text_equal(text, "]");
        return !*text || (*text == ';' && text_ends_with(text, " ago"));
}

bool calendar_time_read(const char *text, time_t day, struct calendar_time *out)
{
        struct written written = { .year = NOT_WRITTEN, .month = NOT_WRITTEN, .day = NOT_WRITTEN };

        *out = (struct calendar_time){ .text = text };
        localtime_r(&day, &out->parts);
        out->parts.tm_hour = out->parts.tm_min = out->parts.tm_sec = 0;
        struct tm midnight = out->parts;

        bool is_bracketed = take(&text, "[");
        written.weekday = take_weekday(&text);
        if (written.weekday != NOT_WRITTEN)
                skip(&text, ", ");

        out->has_date = take_date(&text, &written, &out->parts);
        if (!out->has_date && written.weekday != NOT_WRITTEN)
                return false;
        if (!(out->has_date && is_at_end(text, is_bracketed)) &&
            !take_time_of_day(&text, &written, out))
                return false;
        if (!is_at_end(text, is_bracketed) ||
            !settle_date(&written, timegm(&midnight), &out->parts) || !settle_zone(&written, out))
                return false;

        if (written.weekday != NOT_WRITTEN && written.weekday != out->parts.tm_wday) {
                out->problem = "names another day of the week than its date has";
                return false;
        }

        if (out->has_zone && !out->has_date) {
                struct tm there;
                gmtime_r(&(time_t){ day + out->zone_s }, &there);
                out->parts.tm_year = there.tm_year;
                out->parts.tm_mon = there.tm_mon;
                out->parts.tm_mday = there.tm_mday;
        }
        return true;
}

bool calendar_read_epoch(const char *text, time_t *out)
{
        const time_t latest = (LAST_YEAR - 1970 + 1) * 366L * DAY_S;
        if (!take(&text, "@") || !isdigit((unsigned char)*text))
                return false;

        for (*out = 0; isdigit((unsigned char)*text) && *out <= latest; text++)
                *out = *out * 10 + *text - '0';
        skip_fraction(&text);
        return !*text && *out <= latest;
}
