/* What a worker that has been taken over might send. */

#include "lib/worker/interpreter.h"
#include "lib/worker/reply.h"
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
        _cleanup_(reply_rows_free) struct reply_rows page = { 0 };

        if (reply_read_rows(&reply, &page))
                for (size_t i = 0; i < page.rows.count; i++)
                        fuzz_check(page.rows.items[i].start >= i &&
                                   page.rules.items[page.rows.items[i].rule].cfa_register <
                                           REGISTER_COUNT);
}

static void read_as_interpreter(struct cursor reply)
{
        _cleanup_(interpreter_freep) struct interpreter *found = NULL;

        if (interpreter_read(&reply, &found) == 0 && found)
                vector_foreach(landmark, &found->landmarks)
                        fuzz_check(strlen((char *)found->names.items + landmark->names) <
                                   found->names.count);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
        read_as_names(cursor_over(data, size));
        read_as_rows(cursor_over(data, size));
        read_as_interpreter(cursor_over(data, size));
        return 0;
}
