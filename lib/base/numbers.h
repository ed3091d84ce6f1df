/* Numbers as people read them. Each result lasts until the end of the statement that asks for it.
 */
#pragma once

#include "lib/base/cleanup.h"

struct number_text {
        char text[40];
};

/* 4,088 */
struct number_text format_integer(uint64_t value);

/* 5.52 G, and with `unit` "B", 5.52 GB */
struct number_text format_scaled(double value, const char *unit);

/* 45.0%. It is 100% only for all of it. */
struct number_text format_percent(double value);

/* 4.10 s, 250 ms */
struct number_text format_seconds(double seconds);

/* The same up to two minutes, and then 12 min 30 s, 3 h 15 min, 2 d 4 h */
struct number_text format_duration(uint64_t ns);

/* Local time, from nanoseconds since 1970: 2026-12-25 03:15:00, or in ISO 8601 with the zone. */
struct number_text format_date(uint64_t time_ns);
struct number_text format_iso_date(uint64_t time_ns);
