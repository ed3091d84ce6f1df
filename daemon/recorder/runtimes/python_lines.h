/* CPython's tables from offsets in bytecode to lines, in their three formats. Any bytes at all may
 * be given. */
#pragma once

#include "lib/base/cursor.h"

struct python_line_table {
        uint32_t minor_version;
        uint32_t first_line; /* of the function */
        struct cursor bytes;
        bool is_cut; /* only its start is here */
};

/* The line of an offset in bytes, or 0 if it has none. */
uint32_t python_lines_find(struct python_line_table table, int32_t offset);
