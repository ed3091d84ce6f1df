/* Whatever a perf map holds, the reply is well formed and answers every address. */

#include "lib/worker/reply.h"
#include "tests/fuzz/fuzz.h"
#include "worker/names/perf_map.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
        const uint64_t addresses[] = { 0x1010, 0, 1, 0x1000, 0x1010, 0x7f0000001000, UINT64_MAX };
        struct cursor request = cursor_over(addresses, sizeof(addresses));
        _cleanup_vector_ byte_vector reply = { 0 };
        fuzz_check(perf_map_names((const char *)data, size, &request, &reply) == 0);

        struct cursor answers = cursor_over(reply.items, reply.count);
        struct binary_facts facts;
        struct address_names names;
        fuzz_check(reply_read_facts(&answers, &facts));
        for (size_t i = 0; i < ARRAY_SIZE(addresses); i++)
                fuzz_check(reply_read_names(&answers, &names) && names.location_count <= 1);
        fuzz_check(answers.remaining == 0);
        return 0;
}
