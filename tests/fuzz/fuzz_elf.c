/* All that the worker reads from a binary: segments, symbols, the PLT, the frame index, unwind
 * rows, DWARF, and the layout of an interpreter. Seeds: binaries */

#include "lib/worker/reply.h"
#include "tests/fuzz/fuzz.h"
#include "worker/elf/files.h"
#include "worker/names/names.h"
#include "worker/runtimes/layouts.h"
#include "worker/unwind/page_rows.h"

int files_request(_unused_ const char *path, _unused_ uint32_t rejected)
{
        return -ENOENT;
}

static void ask_for_rows(struct loaded_binary *binary, uint64_t page)
{
        _cleanup_vector_ byte_vector reply = { 0 };
        struct error err = { 0 };
        if (page_rows_answer(binary, page, &reply, &err) < 0)
                return;

        struct cursor rows = cursor_over(reply.items, reply.count);
        _cleanup_(reply_rows_free) struct reply_rows read = { 0 };
        fuzz_check(reply_read_rows(&rows, &read));
}

static void ask_for_names(struct loaded_binary *binary, const struct segment *segment)
{
        _cleanup_vector_ byte_vector reply = { 0 };
        uint64_t offsets[128];

        for (size_t i = 0; i < ARRAY_SIZE(offsets); i++)
                offsets[i] = segment->file_offset + segment->size / ARRAY_SIZE(offsets) * i;

        struct cursor request = cursor_over(offsets, sizeof(offsets));
        names_answer(binary, &request, &reply);
}

static void ask_for_layout(struct loaded_binary *binary)
{
        _cleanup_(interpreter_freep) struct interpreter *read = NULL;
        _cleanup_vector_ byte_vector reply = { 0 };
        if (layouts_answer(binary, &reply) < 0)
                return;

        struct cursor cursor = cursor_over(reply.items, reply.count);
        fuzz_check(interpreter_read(&cursor, &read) == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
        _cleanup_(loaded_binary_freep) struct loaded_binary *binary = NULL;
        struct error err = { 0 };
        if (loaded_binary_open(fuzz_file(data, size).fd, "/input", /* build_id= */ "",
                               &(segment_vector){ 0 }, &binary, &err) < 0)
                return 0;

        ask_for_layout(binary);
        for (size_t i = 0; i < MIN(binary->segments.count, 2); i++) {
                ask_for_rows(binary, binary->segments.items[i].file_offset >> UNWIND_PAGE_SHIFT);
                ask_for_names(binary, &binary->segments.items[i]);
        }
        return 0;
}
