/* Finds the functions, inlined or not, and the source lines at an address, from DWARF. */
#pragma once

#include <elfutils/libdw.h>

#include "worker/elf/elf_file.h"

struct debug_info;

/* `file` must outlive the result. `path` is the binary's, to find files that lie beside it. */
int debug_info_open(const struct elf_file *file, const char *path, struct debug_info **out,
                    struct error *err);
void debug_info_free(struct debug_info *info);
DEFINE_CLEANUP(struct debug_info *, debug_info_free)

/* While libdw opens a file for debug_info_open(), the path that was given; otherwise NULL. */
const char *debug_info_path_being_opened(void);

Dwarf *debug_info_dwarf(const struct debug_info *info);

/* A file as DWARF names it: `path` may be relative to `folder`. Either may be NULL. */
struct source_position {
        const char *folder;
        const char *path;
        uint32_t line;
};

/* What DWARF says about one address. */
struct debug_scopes {
        struct source_position position; /* of the address itself */
        size_t count;
        /* The function that the code is in, and then each one that is inlined into the last. */
        Dwarf_Die functions[INLINE_DEPTH_LIMIT];
        struct source_position call_sites[INLINE_DEPTH_LIMIT]; /* of the inlined ones */
        bool lacks_split_file; /* the .dwo file of the unit was not found */
};

static inline void debug_scopes_clear(struct debug_scopes *scopes)
{
        scopes->position = (struct source_position){ 0 };
        scopes->count = 0;
        scopes->lacks_split_file = false;
}

/* Replaces what `out` holds. An address that DWARF does not cover is no failure. Code from an
 * assembler has a position and no functions. */
int debug_info_find(struct debug_info *info, uint64_t address, struct debug_scopes *out);

/* Where a function is declared. */
struct source_position debug_info_declaration(Dwarf_Die *function);
