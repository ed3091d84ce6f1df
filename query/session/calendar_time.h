/* Dates and times of day as people type them, and as logs and tools print them. */
#pragma once

#include <stdbool.h>
#include <time.h>

/* What was written of a date and a time of day. */
struct calendar_time {
        const char *text;
        struct tm parts;
        bool has_date;
        bool has_clock;
        bool has_zone;
        long zone_s; /* east of Greenwich */

        /* After a failure: what is wrong with a text that has the form of a time; or NULL. */
        const char *problem;
};

/* A date that is not written is that of `day`, and a year is the latest that does not put the date
 * after the next day. Returns false unless the whole text is a time. */
bool calendar_time_read(const char *text, time_t day, struct calendar_time *out);

void calendar_add_days(struct tm *parts, int days);

/* Reads "@1798164900". */
bool calendar_read_epoch(const char *text, time_t *out);
