/* A line table, as a process that imitates Python might have it. */

#include "daemon/recorder/runtimes/python_lines.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
        struct cursor input = cursor_over(data, size);
        uint32_t first_line = cursor_value(&input, uint32_t);
        int32_t offset = cursor_value(&input, int16_t);

        for (uint32_t minor = 9; minor <= 11; minor++) {
                struct python_line_table table = { .minor_version = minor,
                                                   .first_line = first_line,
                                                   .bytes = input };
                fuzz_check(python_lines_find(table, offset) <= INT32_MAX);
        }
        return 0;
}
