/* The events that can be sampled, by the names that perf uses. */
#pragma once

#include "lib/base/error.h"

enum {
        MOST_EVENTS = 8
};

struct event_type {
        char name[32];
        uint64_t perf_config;
        uint32_t perf_type;

        bool measures_time;      /* its shares are shares of CPU time */
        bool counts_nanoseconds; /* and its weights are that time itself */

        /* About how often it happens on a busy CPU. A hardware event has the first, a software
         * event the second, and a raw event neither. */
        double per_cycle;
        double per_second;
};

struct event_list {
        struct event_type items[MOST_EVENTS];
        size_t count;
};

/* Parses "cycles,instructions". Names are made canonical, and one that is repeated counts once. */
int event_list_parse(const char *text, struct event_list *out, struct error *err);

/* Finds a name, an alias, or "rNNNN" for a raw event. */
bool event_type_find(const char *name, struct event_type *out);

/* The names of the known events, without aliases. NULL after the last. */
const char *event_type_name(size_t index);

/* Those two traits, by an event's name. */
bool event_measures_time(const char *name);
bool event_counts_nanoseconds(const char *name);
