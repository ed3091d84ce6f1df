/* A number with its unit, and the one way in which it is shown. */
#pragma once

#include "lib/base/numbers.h"

enum amount_unit {
        UNIT_COUNT,
        UNIT_SECONDS,
        UNIT_BYTES,
};

struct amount {
        double value;
        enum amount_unit unit;
};

/* 5.52 G, 4.10 s, 5.52 GB */
struct number_text amount_format(struct amount amount);

/* "count", "seconds" or "bytes". Returns NULL beyond the last unit. */
const char *amount_unit_name(uint32_t unit);
