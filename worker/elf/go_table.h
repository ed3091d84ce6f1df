/* Reads .gopclntab, as Go 1.18 and later write it. Go's runtime unwinds its own stacks with this
 * table of functions, so even a stripped program has it. */
#pragma once

#include "lib/base/cursor.h"
#include "worker/elf/elf_file.h"

struct go_table {
        uint64_t text_start;
        size_t function_count;
        uint8_t instruction_unit; /* lengths of code are in units of so many bytes */
        bool has_start_lines;     /* Go 1.20 added this field to the record of a function */
        struct cursor names;
        struct cursor values;
        struct cursor functions;
};

struct go_function {
        uint64_t start;
        uint64_t end; /* where the next one starts */
        const char *name;
        bool writes_sp; /* it switches or aligns stacks, so its frame has no fixed size */
        struct cursor frame_sizes; /* its pcsp table, for go_function_next_run() */
};

/* A run of instructions over which the stack pointer is `size` bytes below its value on entry. */
struct go_frame_run {
        uint64_t start;
        uint64_t end;
        int64_t size;
};

/* Returns false if the file has no table that can be read. The table points into the file. */
bool go_table_open(const struct elf_file *file, struct go_table *out);

/* The index of the last function that starts at or below `address`, or else 0. */
size_t go_table_search(const struct go_table *table, uint64_t address);

/* Returns false past the last function, or if the entry is corrupt. */
bool go_table_function(const struct go_table *table, size_t index, struct go_function *out);

/* Moves `*run`, which starts zeroed, to the function's next one. Returns false after the last. */
bool go_function_next_run(const struct go_table *table, struct go_function *function,
                          struct go_frame_run *run);
