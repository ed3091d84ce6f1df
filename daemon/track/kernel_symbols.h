/* The kernel's functions, from /proc/kallsyms. A zeroed table is empty. */
#pragma once

#include "lib/base/interner.h"

struct kernel_symbol {
        uint64_t address;
        const char *name; /* NULL marks the end of a stretch of code */
        uint32_t module;  /* an index into `modules` */
        uint32_t size_limit;
};

struct kernel_symbols {
        VECTOR(struct kernel_symbol) sorted; /* empty if the kernel hides its addresses */
        struct interner modules;             /* "[kernel]", "[ext4]"... */
        struct arena names;
};

/* Reads the two files, in the formats of /proc/kallsyms and /proc/modules. */
int kernel_symbols_load(struct kernel_symbols *symbols, const char *kallsyms_path,
                        const char *modules_path);
void kernel_symbols_free(struct kernel_symbols *symbols);

/* The function that holds `address`, or NULL. Code that was loaded later has none. */
const struct kernel_symbol *kernel_symbols_find(const struct kernel_symbols *symbols,
                                                uint64_t address);
