#include "query/profile/memory_kind.h"

#include "lib/base/text.h"
#include "lib/store/memory_measures.h"

const struct memory_kind heap_memory = {
        .name = "heap",
        .title = "the heap",
        .option = "--heap",
        .measures = {
                [MEMORY_PEAK] = { MEASURE_HEAP_PEAK, "no sampled block was in use in that time" },
                [MEMORY_END] = { MEASURE_LEAKED, "every block that was sampled had been freed" },
                [MEMORY_ALLOCATED] = { MEASURE_ALLOCATED, "no allocation was sampled" },
                [MEMORY_ALLOCATIONS] = { MEASURE_ALLOCATIONS, "no allocation was sampled" },
                [MEMORY_SHORT_LIVED] = { MEASURE_SHORT_LIVED,
                                         "no sampled block was freed within 1 ms" },
        },
};

const struct memory_kind page_memory = {
        .name = "pages",
        .title = "resident pages",
        .option = "--memory",
        .measures = {
                [MEMORY_PEAK] = { MEASURE_RESIDENT_PEAK, "no sampled page was held then" },
                [MEMORY_END] = { MEASURE_RESIDENT, "no sampled page was resident by then" },
                [MEMORY_TOUCHED] = { MEASURE_TOUCHED, "no new page was sampled" },
        },
};

/* Returns MEMORY_ROLE_COUNT if the measure is not the kind's. */
static enum memory_role find_role(const struct memory_kind *kind, const char *name)
{
        enum memory_role role = 0;

        while (role < MEMORY_ROLE_COUNT &&
               !(kind->measures[role].name && text_equal(kind->measures[role].name, name)))
                role++;
        return role;
}

const struct memory_kind *memory_kind_of_name(const char *name)
{
        if (!name)
                return NULL;
        if (find_role(&heap_memory, name) < MEMORY_ROLE_COUNT)
                return &heap_memory;
        return find_role(&page_memory, name) < MEMORY_ROLE_COUNT ? &page_memory : NULL;
}

const struct memory_kind *memory_kind_of_event(const struct session *session, uint32_t event_id)
{
        const struct event_row *event = &session->events.items[event_id];

        return event->measure_id ? memory_kind_of_name(event->name) : NULL;
}

uint32_t memory_kind_event(const struct memory_kind *kind, const struct session *session,
                           enum memory_role role)
{
        const char *name = kind->measures[role].name;
        uint32_t id = name ? session_find_event(session, name) : 0;

        return session->events.items[id].measure_id ? id : 0;
}

bool memory_kind_is_recorded(const struct memory_kind *kind, const struct session *session)
{
        for (enum memory_role role = 0; role < MEMORY_ROLE_COUNT; role++)
                if (memory_kind_event(kind, session, role))
                        return true;
        return false;
}

bool memory_kind_has_samples(const struct memory_kind *kind, const struct session *session)
{
        for (enum memory_role role = 0; role < MEMORY_ROLE_COUNT; role++)
                if (session->events.items[memory_kind_event(kind, session, role)].samples)
                        return true;
        return false;
}

const char *memory_kind_explain_empty(const struct memory_kind *kind, const struct session *session,
                                      uint32_t event_id)
{
        enum memory_role role = find_role(kind, session->events.items[event_id].name);

        if (role == MEMORY_ROLE_COUNT || !memory_kind_has_samples(kind, session))
                role = kind == &heap_memory ? MEMORY_ALLOCATED : MEMORY_TOUCHED;
        return kind->measures[role].when_empty;
}
