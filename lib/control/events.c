#include "lib/control/events.h"

#include <linux/perf_event.h>
#include <strings.h>

#include "lib/base/text.h"

#define HARDWARE(config, rate)                                                                     \
        .perf_type = PERF_TYPE_HARDWARE, .perf_config = PERF_COUNT_HW_##config, .per_cycle = (rate)
#define SOFTWARE(config, rate)                                                                     \
        .perf_type = PERF_TYPE_SOFTWARE, .perf_config = PERF_COUNT_SW_##config, .per_second = (rate)

/* The rates only choose periods. They differ, so that no two events overflow in step. */
static const struct event_type known[] = {
        { "cycles", HARDWARE(CPU_CYCLES, 1), .measures_time = true },
        { "instructions", HARDWARE(INSTRUCTIONS, 1.236) },
        { "ref-cycles", HARDWARE(REF_CPU_CYCLES, 0.91), .measures_time = true },
        { "bus-cycles", HARDWARE(BUS_CYCLES, 0.031) },
        { "branches", HARDWARE(BRANCH_INSTRUCTIONS, 0.23) },
        { "branch-misses", HARDWARE(BRANCH_MISSES, 0.0041) },
        { "cache-references", HARDWARE(CACHE_REFERENCES, 0.011) },
        { "cache-misses", HARDWARE(CACHE_MISSES, 0.0023) },
        { "stalled-cycles-frontend", HARDWARE(STALLED_CYCLES_FRONTEND, 0.29) },
        { "stalled-cycles-backend", HARDWARE(STALLED_CYCLES_BACKEND, 0.37) },
        { "cpu-clock", SOFTWARE(CPU_CLOCK, 1e9), .measures_time = true,
          .counts_nanoseconds = true },
        { "page-faults", SOFTWARE(PAGE_FAULTS, 37e3) },
        { "minor-faults", SOFTWARE(PAGE_FAULTS_MIN, 31e3) },
        { "major-faults", SOFTWARE(PAGE_FAULTS_MAJ, 1e3) },
        { "context-switches", SOFTWARE(CONTEXT_SWITCHES, 7e3) },
        { "cpu-migrations", SOFTWARE(CPU_MIGRATIONS, 1e3) },
};

static const char *canonical_name(const char *name)
{
        static const char *const aliases[][2] = {
                { "cpu-cycles", "cycles" },    { "branch-instructions", "branches" },
                { "task-clock", "cpu-clock" }, { "faults", "page-faults" },
                { "cs", "context-switches" },  { "migrations", "cpu-migrations" },
        };

        for (size_t i = 0; i < ARRAY_SIZE(aliases); i++)
                if (strcasecmp(name, aliases[i][0]) == 0)
                        return aliases[i][1];
        return name;
}

bool event_type_find(const char *name, struct event_type *out)
{
        name = canonical_name(name);
        for (size_t i = 0; i < ARRAY_SIZE(known); i++)
                if (strcasecmp(name, known[i].name) == 0) {
                        *out = known[i];
                        return true;
                }

        size_t digits = name[0] == 'r' ? strspn(name + 1, "0123456789abcdefABCDEF") : 0;
        if (digits == 0 || digits > 16 || name[1 + digits])
                return false;

        *out = (struct event_type){ .perf_type = PERF_TYPE_RAW,
                                    .perf_config = strtoull(name + 1, NULL, 16) };
        text_copy(out->name, sizeof(out->name), name);
        return true;
}

const char *event_type_name(size_t index)
{
        return index < ARRAY_SIZE(known) ? known[index].name : NULL;
}

static bool list_has(const struct event_list *list, const char *name)
{
        for (size_t i = 0; i < list->count; i++)
                if (text_equal(list->items[i].name, name))
                        return true;
        return false;
}

int event_list_parse(const char *text, struct event_list *out, struct error *err)
{
        _cleanup_free_ char *copy = strdup(text);
        struct event_list list = { 0 };
        if (!copy)
                return error_no_memory(err);

        for (char *rest = copy, *name; (name = strsep(&rest, ", "));) {
                struct event_type type;
                if (!name[0])
                        continue;
                if (!event_type_find(name, &type)) {
                        error_format(err, 0, "unknown event '%s'", name);
                        return error_remedy(
                                err, -EINVAL,
                                "Use cycles, instructions, cpu-clock, cache-misses, branch-misses, "
                                "page-faults or a raw rNNNN; `hotline record --help` lists all.");
                }

                if (list_has(&list, type.name))
                        continue;
                if (list.count == MOST_EVENTS)
                        return error_set(err, -E2BIG, "at most %d events can be sampled at once",
                                         MOST_EVENTS);
                list.items[list.count++] = type;
        }
        if (list.count == 0)
                return error_set(err, -EINVAL, "the list of events is empty");

        *out = list;
        return 0;
}

bool event_measures_time(const char *name)
{
        struct event_type type;

        return event_type_find(name, &type) && type.measures_time;
}

bool event_counts_nanoseconds(const char *name)
{
        struct event_type type;

        return event_type_find(name, &type) && type.counts_nanoseconds;
}
