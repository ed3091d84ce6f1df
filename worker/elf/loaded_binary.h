/* A binary and all that has been read from it. Each part is loaded when it is first needed. */
#pragma once

#include "worker/elf/frame_index.h"
#include "worker/elf/go_table.h"
#include "worker/elf/symbols.h"
#include "worker/names/debug_info.h"
#include "worker/names/name_cache.h"

struct loaded_binary {
        char *path;
        struct elf_file *file; /* its debug file, if the binary itself has gone */
        segment_vector segments;
        unsigned request_count;

        bool is_go;
        bool has_sought_go_table;
        struct go_table go_table; /* it has no functions if none was found */

        bool has_frame_index;
        struct frame_index frame_index;
        Dwarf_CFI *eh_frame;
        Dwarf *debug_frame;

        bool has_sought_debug_file;
        struct elf_file *debug_file;

        bool has_symbols;
        struct elf_file *embedded_file; /* from .gnu_debugdata */
        struct symbols symbols;
        uint32_t build_flags; /* what those tell; build_flags.c fills it */

        bool has_debug_info;
        struct debug_info *debug_info; /* NULL where there is none */
        struct error problem;          /* why debug information that exists cannot be used */
        struct name_cache names;
};

/* Takes over `fd`. With a `build_id` that is not empty, `fd` may be -1 or another build: then a
 * debug file stands in for it, with `segments`. */
int loaded_binary_open(int fd, const char *path, const char *build_id,
                       const segment_vector *segments, struct loaded_binary **out,
                       struct error *err);

void loaded_binary_free(struct loaded_binary *binary);
DEFINE_CLEANUP(struct loaded_binary *, loaded_binary_free)

/* Each loads its part the first time, and does nothing after that. They fail only for want of
 * memory. Loading the debug information loads the symbols too. */
int loaded_binary_load_frame_index(struct loaded_binary *binary);
int loaded_binary_load_symbols(struct loaded_binary *binary);
int loaded_binary_load_debug_info(struct loaded_binary *binary);

/* NULL unless it is a Go program whose table of functions can be read. */
const struct go_table *loaded_binary_go_table(struct loaded_binary *binary);

/* The bytes of units and line tables in the binary or its debug file, once inflated. It reads none
 * of them. */
uint64_t loaded_binary_dwarf_size(struct loaded_binary *binary);

/* The address of a file offset. Returns false if it is in no executable segment. */
bool loaded_binary_address_of(const struct loaded_binary *binary, uint64_t file_offset,
                              uint64_t *address);

/* As debug_info_find(). It finds nothing unless debug information has been loaded. */
int loaded_binary_find_scopes(struct loaded_binary *binary, uint64_t address,
                              struct debug_scopes *out);
