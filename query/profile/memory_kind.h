/* The two kinds of memory that a session can hold, and which measure answers what in each. */
#pragma once

#include "query/session/session.h"

enum memory_role {
        MEMORY_PEAK, /* these two are levels */
        MEMORY_END,
        MEMORY_TOUCHED,
        MEMORY_ALLOCATED,
        MEMORY_ALLOCATIONS,
        MEMORY_SHORT_LIVED,
        MEMORY_ROLE_COUNT
};

struct memory_kind {
        const char *name;   /* in JSON */
        const char *title;  /* what its samples are samples of */
        const char *option; /* that records it */
        struct {
                const char *name;       /* NULL if this kind has no such measure */
                const char *when_empty; /* what it means that it has no samples */
        } measures[MEMORY_ROLE_COUNT];
};

extern const struct memory_kind heap_memory, page_memory;

/* NULL unless a measure of this name is one of memory. `name` may be NULL. */
const struct memory_kind *memory_kind_of_name(const char *name);
const struct memory_kind *memory_kind_of_event(const struct session *session, uint32_t event_id);

/* Returns 0 if the session lacks it. A merge has the flows, and no levels. */
uint32_t memory_kind_event(const struct memory_kind *kind, const struct session *session,
                           enum memory_role role);

bool memory_kind_is_recorded(const struct memory_kind *kind, const struct session *session);
bool memory_kind_has_samples(const struct memory_kind *kind, const struct session *session);

/* Why one of the kind's events has nothing in it, as a clause. */
const char *memory_kind_explain_empty(const struct memory_kind *kind, const struct session *session,
                                      uint32_t event_id);
