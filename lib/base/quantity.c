#include "lib/base/quantity.h"

#include <inttypes.h>
#include <string.h>

#define KIB UINT64_C(1024)
#define DAY UINT64_C(86400)

const struct quantity quantity_count = { "a whole number", { { " ", 1 } } };
const struct quantity quantity_rate = { "a rate, such as 5000 or 5 kHz",
                                        { { "kHz k ", 1000 }, { "Hz  ", 1 } } };
const struct quantity quantity_size = { "a size with its unit, such as 500M or 1.5G",
                                        { { "T TB TiB ", KIB << 30 },
                                          { "G GB GiB ", KIB << 20 },
                                          { "M MB MiB ", KIB << 10 },
                                          { "K KB KiB ", KIB },
                                          { "B byte bytes ", 1 } } };

/* There is no "m": to take months for minutes would remove everything. */
const struct quantity quantity_age = { "a time with its unit, such as 12 hours or 30 days",
                                       { { "y year years ", 365 * DAY },
                                         { "w week weeks ", 7 * DAY },
                                         { "d day days ", DAY },
                                         { "h hr hrs hour hours ", 3600 },
                                         { "min mins minute minutes ", 60 },
                                         { "s sec secs second seconds ", 1 } } };

static bool is_spelled(const char *word, const char *spellings)
{
        for (const char *end; (end = strchr(spellings, ' ')); spellings = end + 1)
                if (strlen(word) == (size_t)(end - spellings) &&
                    strncasecmp(word, spellings, end - spellings) == 0)
                        return true;
        return false;
}

int quantity_parse(const char *text, const struct quantity *quantity, uint64_t *out)
{
        if (is_spelled(text, "unlimited infinity ")) {
                *out = UNLIMITED;
                return 0;
        }

        /* Three decimals are refused, because 10.000 is ten to some and ten thousand to others. */
        size_t whole = strspn(text, "0123456789");
        size_t decimals = text[whole] == '.' ? strspn(text + whole + 1, "0123456789") : 0;
        const char *suffix = text + whole + (decimals ? decimals + 1 : 0);
        if (whole == 0 || decimals > 2)
                return -EINVAL;

        for (const struct unit *unit = quantity->units; unit->spellings; unit++) {
                if (!is_spelled(suffix + strspn(suffix, " \t"), unit->spellings))
                        continue;

                double value = strtod(text, NULL) * (double)unit->factor;
                if (value >= 0x1p62 || (unit->factor == 1 && value != (double)(uint64_t)value))
                        return -EINVAL;
                *out = (uint64_t)(value + 0.5);
                return 0;
        }
        return -EINVAL;
}

void quantity_write(uint64_t value, const struct quantity *quantity, FILE *file)
{
        const struct unit *unit = quantity->units;

        while (value % unit->factor != 0)
                unit++;
        if (value == UNLIMITED)
                fputs("unlimited", file);
        else
                fprintf(file, "%" PRIu64 "%.*s", value / unit->factor,
                        (int)strcspn(unit->spellings, " "), unit->spellings);
}

struct size_text quantity_format_size(uint64_t bytes)
{
        const struct unit *unit = quantity_size.units;
        struct size_text out;

        while (unit->factor > MAX(bytes, 1))
                unit++;
        snprintf(out.text, sizeof(out.text), "%.4g%c", (double)bytes / (double)unit->factor,
                 unit->spellings[0]);
        return out;
}
