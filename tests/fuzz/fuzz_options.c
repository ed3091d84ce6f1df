/* Durations, CPU lists and event lists, as they are typed. */

#include "lib/base/parse.h"
#include "lib/control/events.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
        _cleanup_free_ char *text = fuzz_string(data, size);
        struct error err = { 0 };

        uint64_t duration_ns;
        if (parse_duration(text, &duration_ns, &err) == 0)
                fuzz_check(duration_ns <= INT64_MAX);

        _cleanup_vector_ u32_vector cpus = { 0 };
        if (parse_cpu_list(text, &cpus, &err) == 0)
                for (size_t i = 0; i < cpus.count; i++)
                        fuzz_check(cpus.items[i] < CPU_NUMBER_LIMIT &&
                                   (i == 0 || cpus.items[i - 1] < cpus.items[i]));

        struct event_list events;
        struct event_type again;
        if (event_list_parse(text, &events, &err) == 0)
                for (size_t i = 0; i < events.count; i++)
                        fuzz_check(event_type_find(events.items[i].name, &again) &&
                                   again.perf_config == events.items[i].perf_config);
        return 0;
}
