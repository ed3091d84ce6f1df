#include "lib/base/amount.h"

struct number_text amount_format(struct amount amount)
{
        if (amount.unit == UNIT_SECONDS)
                return format_seconds(amount.value);
        return format_scaled(amount.value, amount.unit == UNIT_BYTES ? "B" : "");
}

const char *amount_unit_name(uint32_t unit)
{
        static const char *const names[] = {
                [UNIT_COUNT] = "count",
                [UNIT_SECONDS] = "seconds",
                [UNIT_BYTES] = "bytes",
        };

        return unit < ARRAY_SIZE(names) ? names[unit] : NULL;
}
