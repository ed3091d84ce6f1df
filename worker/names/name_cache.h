/* Names and paths that have been worked out once. Optimised C++ has a dozen inlined functions at an
 * address, and the same few hundred at every other. */
#pragma once

#include "lib/base/arena.h"
#include "lib/base/hashmap.h"
#include "worker/names/debug_info.h"

/* Zero it to begin. */
struct name_cache {
        struct hashmap functions; /* by their DIE */
        struct hashmap paths;     /* by libdw's string */
        struct hashmap symbols;   /* for names.c */
        struct arena arena;
};

void name_cache_free(struct name_cache *cache);

struct declared_function {
        const char *name; /* each string may be NULL */
        const char *symbol;
        const char *file;
        uint32_t line;
};

/* Returns NULL if memory ran out. */
const struct declared_function *name_cache_function(struct name_cache *cache, Dwarf_Die *function);

/* The one name of a source file: whole, and without "." and "..". NULL if it has none. */
const char *name_cache_path(struct name_cache *cache, struct source_position position);
