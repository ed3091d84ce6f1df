/* Times of day and their ranges, as they are typed. */

#include "lib/base/clock.h"
#include "query/session/time_range.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
        const uint64_t present_ns = 1798187400 * NS_PER_S;
        _cleanup_free_ char *text = fuzz_string(data, size);
        struct error err = { 0 };
        struct time_range range;
        uint64_t time_ns, again_ns;

        setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3", 0);
        if (time_parse(text, present_ns, &time_ns, &err) == 0) {
                fuzz_check(time_ns > 0 && time_ns % NS_PER_S == 0);
                if (time_parse(time_spell(time_ns).text, present_ns, &again_ns, &err) == 0)
                        fuzz_check(again_ns == time_ns);
        }
        if (time_range_parse_pair(text, present_ns, &range, &err) == 0)
                fuzz_check(range.since_ns < time_range_end(range));
        return 0;
}
