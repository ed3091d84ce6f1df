/* What a worker that has been taken over might send. */

#include "lib/symbols/reply.h"
#include "tests/fuzz/fuzz.h"

static void read_as_names(struct cursor reply)
{
        const char *end = (const char *)reply.position + reply.remaining;
        struct binary_facts facts;
        struct address_names names;
        if (!reply_read_facts(&reply, &facts))
                return;

        fuzz_check(facts.detail < DETAIL_COUNT && facts.segment_count <= SEGMENT_LIMIT);
        while (reply_read_names(&reply, &names))
                for (size_t i = 0; i < names.location_count; i++)
                        fuzz_check(strchr(names.locations[i].file, '\0') < end);
}

static void read_as_rows(struct cursor reply)
{
        struct page_row previous, row;

        for (size_t i = 0; reply_read_row(&reply, i ? &previous : NULL, &row); i++, previous = row)
                fuzz_check(row.start >= i && row.start < UNWIND_PAGE_SIZE &&
                           row.rule.cfa_register < REGISTER_COUNT);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
        read_as_names(cursor_over(data, size));
        read_as_rows(cursor_over(data, size));
        return 0;
}
