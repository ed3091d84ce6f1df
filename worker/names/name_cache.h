/* Names and paths that have been worked out once. Optimised C++ has a dozen inlined functions at an
 * address, and the same few hundred at every other. */
#pragma once

#include "lib/base/arena.h"
#include "lib/base/hashmap.h"
#include "lib/base/interner.h"
#include "worker/names/debug_info.h"

/* A function that an IFUNC may choose. */
struct ifunc_version {
        uint64_t address;
        const char *ifunc; /* its symbol */
};

/* Zero it to begin. */
struct name_cache {
        struct hashmap functions; /* by their DIE */
        struct hashmap builds;    /* by their DIE too; build_flags.c fills it */
        struct hashmap paths;     /* by libdw's string */
        struct hashmap symbols;   /* by address; names.c fills it */
        struct hashmap aliases;   /* by address; aliases.c fills it, and the versions */
        VECTOR(struct ifunc_version) versions; /* sorted by address */
        bool has_versions;
        struct hashmap folded;   /* by address; folding.c fills it, and `defined` */
        struct interner defined; /* the names of the functions that any unit defines */
        struct arena arena;
};

void name_cache_free(struct name_cache *cache);

/* Keeps a copy of `value` in one of the cache's maps. If memory runs out, it is just not kept. */
void name_cache_remember(struct name_cache *cache, struct hashmap *map, uint64_t key,
                         const void *value, size_t size);

struct declared_function {
        const char *name; /* each string may be NULL */
        const char *symbol;
        const char *file;
        uint32_t line;
};

/* Returns NULL if memory ran out. */
const struct declared_function *name_cache_function(struct name_cache *cache, Dwarf_Die *function);

/* The path of a position's source file, joined to its folder and with "." and ".." resolved, so
 * that a file has one spelling. NULL if the position has no file. */
const char *name_cache_path(struct name_cache *cache, struct source_position position);
