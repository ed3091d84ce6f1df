#include "lib/base/parse.h"

#include <ctype.h>
#include <strings.h>

#include "lib/base/clock.h"

static const char *skip_spaces(const char *text)
{
        while (isspace((unsigned char)*text))
                text++;
        return text;
}

static int take_unsigned(const char **text, uint64_t max, uint64_t *out)
{
        if (!isdigit((unsigned char)**text))
                return -EINVAL;

        char *end;
        errno = 0;
        uint64_t value = strtoull(*text, &end, 10);
        if (errno || value > max)
                return -ERANGE;

        *text = end;
        *out = value;
        return 0;
}

int parse_unsigned(const char *text, uint64_t max, uint64_t *out)
{
        if (text[strspn(text, "0123456789")] != '\0')
                return -EINVAL;
        return take_unsigned(&text, max, out);
}

/* strtod() would follow the locale, and accept "nan", "-1" and "0x10". */
static bool take_decimal(const char **text, double *out)
{
        const char *p = *text;
        double digits = 0, divisor = 1;
        bool any = false;

        for (; isdigit((unsigned char)*p); p++, any = true)
                digits = digits * 10 + (*p - '0');
        if (*p == '.')
                for (p++; isdigit((unsigned char)*p); p++, any = true) {
                        digits = digits * 10 + (*p - '0');
                        divisor *= 10;
                }

        *text = p;
        *out = digits / divisor;
        return any;
}

/* Returns the unit in nanoseconds, or 0. */
static uint64_t take_unit(const char **text)
{
        static const struct {
                const char *names[6];
                uint64_t ns;
        } units[] = {
                { { "us", "usec" }, NS_PER_US },
                { { "ms", "msec" }, NS_PER_MS },
                { { "s", "sec", "secs", "second", "seconds" }, NS_PER_S },
                { { "m", "min", "mins", "minute", "minutes" }, 60 * NS_PER_S },
                { { "h", "hr", "hrs", "hour", "hours" }, 3600 * NS_PER_S },
                { { "d", "day", "days" }, 86400 * NS_PER_S },
                { { "w", "week", "weeks" }, 604800 * NS_PER_S },
        };

        size_t length = 0;
        while (isalpha((unsigned char)(*text)[length]))
                length++;

        for (size_t i = 0; i < ARRAY_SIZE(units); i++)
                for (const char *const *name = units[i].names; *name; name++)
                        if (strlen(*name) == length && strncasecmp(*text, *name, length) == 0) {
                                *text += length;
                                return units[i].ns;
                        }
        return 0;
}

int parse_duration(const char *text, uint64_t *out_ns, struct error *err)
{
        const double ten_years_ns = 3650.0 * 86400 * NS_PER_S;
        const char *p = skip_spaces(text);
        uint64_t previous_unit = UINT64_MAX;
        double total_ns = 0;

        do {
                double number;
                bool has_number = take_decimal(&p, &number);
                p = skip_spaces(p);

                bool is_bare = *p == '\0' && previous_unit == UINT64_MAX;
                uint64_t unit = is_bare ? NS_PER_S : take_unit(&p);
                if (!has_number || unit == 0 || unit >= previous_unit) {
                        error_format(err, 0, "'%s' is not a duration", text);
                        return error_remedy(err, -EINVAL,
                                            "Write it as 20, 20s, 500ms, 1.5m, 1m30s or 2h.");
                }

                total_ns += number * (double)unit;
                previous_unit = unit;
                p = skip_spaces(p);
        } while (*p);

        if (!(total_ns <= ten_years_ns))
                return error_set(err, -ERANGE, "the duration '%s' is over ten years", text);

        *out_ns = (uint64_t)(total_ns + 0.5);
        return 0;
}

/* Returns false unless the whole text is a list of CPUs. */
static bool mark_cpus(const char *text, bool listed[CPU_NUMBER_LIMIT])
{
        for (;;) {
                uint64_t first, last;
                text = skip_spaces(text);
                if (take_unsigned(&text, CPU_NUMBER_LIMIT - 1, &first) < 0)
                        return false;

                last = first;
                if (*text == '-') {
                        text++;
                        if (take_unsigned(&text, CPU_NUMBER_LIMIT - 1, &last) < 0 || last < first)
                                return false;
                }
                for (uint64_t cpu = first; cpu <= last; cpu++)
                        listed[cpu] = true;

                text = skip_spaces(text);
                if (*text != ',')
                        return *text == '\0';
                text++;
        }
}

int parse_cpu_list(const char *text, u32_vector *out, struct error *err)
{
        bool listed[CPU_NUMBER_LIMIT] = { false };
        if (!mark_cpus(text, listed)) {
                error_format(err, 0, "'%s' is not a list of CPUs", text);
                return error_remedy(err, -EINVAL, "Write it as 2, 0,2 or 0-3,8.");
        }

        u32_vector cpus = { 0 };
        for (uint32_t cpu = 0; cpu < CPU_NUMBER_LIMIT; cpu++)
                if (listed[cpu] && vector_push(&cpus, cpu) < 0) {
                        vector_free(&cpus);
                        return error_no_memory(err);
                }

        vector_free(out);
        *out = cpus;
        return 0;
}
