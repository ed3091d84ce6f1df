/* Times of day as people type them, in the local zone unless they name another. */
#pragma once

#include "lib/base/error.h"

/* Half-open, in nanoseconds since 1970. An end that is 0 is open, so a zeroed range is all time. */
struct time_range {
        uint64_t since_ns;
        uint64_t until_ns;
};

static inline bool time_range_is_set(struct time_range range)
{
        return range.since_ns || range.until_ns;
}

static inline uint64_t time_range_end(struct time_range range)
{
        return range.until_ns ?: UINT64_MAX;
}

/* It may be empty, or even end before it starts. */
static inline struct time_range time_range_overlap(struct time_range a, struct time_range b)
{
        return (struct time_range){ MAX(a.since_ns, b.since_ns),
                                    MIN(time_range_end(a), time_range_end(b)) };
}

/* The range must have an end. One that ends before it starts has the length 0. */
static inline uint64_t time_range_length(struct time_range range)
{
        return range.until_ns - MIN(range.since_ns, range.until_ns);
}

/* "10m" (ago), "now", "03:15" (the latest such time), "03:15:20", "2026-12-25 03:15", "2026-12-25",
 * "yesterday 03:15", "2026-12-25T03:15:00+01:00" or "@1798168500". The result is a whole second.
 * What could mean two times is refused. `present_ns` counts from 1970 too. */
int time_parse(const char *text, uint64_t present_ns, uint64_t *out_ns, struct error *err);

/* Either end may be NULL. After a `since` with a date or a time of day, an `until` that is a time
 * of day alone is on the same day, or on the next if it is not later and that has come. */
int time_range_parse(const char *since, const char *until, uint64_t present_ns,
                     struct time_range *out, struct error *err);

/* "SINCE..UNTIL", where either may be left out. */
int time_range_parse_pair(const char *text, uint64_t present_ns, struct time_range *out,
                          struct error *err);

struct range_text {
        char text[96];
};

/* "2026-12-25 03:15:00 to 03:25:00", for a range with both ends. The end is rounded up. */
struct range_text time_range_describe(struct time_range range);

/* The shortest round length of time that is at least `ns`, from 10 ms up to whole days. */
uint64_t time_step_from(uint64_t ns);

/* A time as a word that time_parse() reads back: in local time, with the zone only where the clocks
 * showed that time twice. */
struct range_text time_spell(uint64_t time_ns);
