/* The procedure linkage table, whose stubs have no symbols. */
#pragma once

#include "worker/elf/symbols.h"

struct plt_entry {
        uint64_t address;
        uint64_t size;
        const char *target; /* NULL for a stub that leads to the dynamic linker */
};

/* Returns false if `address` is in no PLT. */
bool plt_find(const struct elf_file *file, const struct symbols *symbols, uint64_t address,
              struct plt_entry *out);
