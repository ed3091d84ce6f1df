/* The function symbols of a binary, from all of its symbol tables. */
#pragma once

#include "worker/elf/elf_file.h"

struct symbol {
        uint64_t address;
        uint64_t size;  /* may be 0 */
        uint64_t reach; /* the furthest end of this symbol and those before it */
        uint64_t section_end;
        const char *name; /* belongs to the ELF file */
        uint32_t unit;    /* a local symbol's compilation unit, from 1; 0 for a global symbol */
        uint32_t rank;    /* among aliases, the lowest is the name that a person would write */
        bool is_weak;
};

struct symbols {
        /* Each of these is in the order of addresses. */
        VECTOR(struct symbol) sorted;  /* the best name at each address */
        VECTOR(struct symbol) aliases; /* the other names there */
        VECTOR(struct symbol) ifuncs;  /* again those that name an IFUNC's resolver */
        bool has_locals;               /* there was a full table, and not only the exports */
};

/* Adds the tables of `file`, which may be NULL and must outlive the symbols. */
int symbols_add(struct symbols *symbols, const struct elf_file *file);

/* Sorts the symbols and chooses the best alias at each address. Call it once, after the last
 * symbols_add() and before any search. -ENOMEM leaves the table empty, so it is safe to search. */
int symbols_sort(struct symbols *symbols);

void symbols_free(struct symbols *symbols);

/* The symbol whose size covers `address`, or NULL. */
const struct symbol *symbols_covering(const struct symbols *symbols, uint64_t address);

/* The nearest symbol at or below `address`, whatever its size, or NULL. */
const struct symbol *symbols_preceding(const struct symbols *symbols, uint64_t address);

/* A symbol whose name is the first `length` bytes of `name`, preferably of `unit`. Slow. */
const struct symbol *symbols_named(const struct symbols *symbols, const char *name, size_t length,
                                   uint32_t unit);
