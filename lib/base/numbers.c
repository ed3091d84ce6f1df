#include "lib/base/numbers.h"

#include <inttypes.h>
#include <math.h>

#include "lib/base/clock.h"

struct number_text format_integer(uint64_t value)
{
        struct number_text out = { "" };
        char digits[24];
        int count = snprintf(digits, sizeof(digits), "%" PRIu64, value), used = 0;

        for (int i = 0; i < count; i++) {
                if (i > 0 && (count - i) % 3 == 0)
                        out.text[used++] = ',';
                out.text[used++] = digits[i];
        }
        return out;
}

struct number_text format_scaled(double value, const char *unit)
{
        static const char *const prefixes[] = { "", "k", "M", "G", "T", "P", "E" };
        struct number_text out;
        size_t scale = 0;

        for (; value >= 999.5 && scale + 1 < ARRAY_SIZE(prefixes); scale++)
                value /= 1000;
        int decimals = scale == 0 || value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2;
        snprintf(out.text, sizeof(out.text), "%.*f%s%s%s", decimals, value,
                 scale || unit[0] ? " " : "", prefixes[scale], unit);
        return out;
}

struct number_text format_percent(double value)
{
        struct number_text out;

        if (fabs(value - 100) < 1e-9)
                snprintf(out.text, sizeof(out.text), "100%%");
        else
                snprintf(out.text, sizeof(out.text), "%.1f%%",
                         value < 100 ? MIN(value, 99.9) : value);
        return out;
}

struct number_text format_seconds(double seconds)
{
        struct number_text out;

        if (seconds == 0)
                snprintf(out.text, sizeof(out.text), "0 s");
        else if (fabs(seconds) < 0.9995)
                snprintf(out.text, sizeof(out.text), "%.*f ms", fabs(seconds) < 0.00995 ? 1 : 0,
                         seconds * 1000);
        else
                snprintf(out.text, sizeof(out.text), "%.*f s", fabs(seconds) < 9.995 ? 2 : 1,
                         seconds);
        return out;
}

struct number_text format_duration(uint64_t ns)
{
        static const struct {
                const char *name;
                unsigned seconds;
        } units[] = { { "d", 86400 }, { "h", 3600 }, { "min", 60 }, { "s", 1 } };
        uint64_t seconds = ns / NS_PER_S + (ns % NS_PER_S >= NS_PER_S / 2);
        struct number_text out;

        for (size_t i = 0; i + 1 < ARRAY_SIZE(units); i++) {
                unsigned whole = seconds / units[i].seconds,
                         rest = seconds % units[i].seconds / units[i + 1].seconds;
                if (whole < 2)
                        continue;

                int used = snprintf(out.text, sizeof(out.text), "%u %s", whole, units[i].name);
                if (rest)
                        snprintf(out.text + used, sizeof(out.text) - used, " %u %s", rest,
                                 units[i + 1].name);
                return out;
        }
        return format_seconds((double)ns / NS_PER_S);
}

static struct tm local_time(uint64_t time_ns)
{
        struct tm parts = { 0 };

        localtime_r(&(time_t){ (time_t)(time_ns / NS_PER_S) }, &parts);
        return parts;
}

struct number_text format_date(uint64_t time_ns)
{
        struct number_text out = { "" };
        struct tm parts = local_time(time_ns);

        strftime(out.text, sizeof(out.text), "%F %T", &parts);
        return out;
}

struct number_text format_iso_date(uint64_t time_ns)
{
        struct number_text out = { "" };
        struct tm parts = local_time(time_ns);
        size_t used = strftime(out.text, sizeof(out.text), "%FT%T", &parts);
        long minutes = labs(parts.tm_gmtoff) / 60;

        snprintf(out.text + used, sizeof(out.text) - used, "%c%02ld:%02ld",
                 parts.tm_gmtoff < 0 ? '-' : '+', minutes / 60 % 100, minutes % 60);
        return out;
}
