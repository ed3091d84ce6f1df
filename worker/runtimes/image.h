/* A binary as the loader would leave it in memory, at its own addresses: what is at an address, and
 * where a symbol is. Each search goes through a whole table, since few are ever made. */
#pragma once

#include "lib/script/script_layout.h"
#include "worker/elf/elf_file.h"

struct image_symbol {
        uint64_t address; /* 0 if the binary does not define it */
        uint64_t size;
};

/* Looks among the exported symbols, and then among any others. */
struct image_symbol image_find_symbol(const struct elf_file *file, const char *name);

/* The file offset of an address. Returns false unless `size` bytes from there are in the file. */
bool image_file_offset(const struct elf_file *file, uint64_t address, uint64_t size, uint64_t *out);

/* Returns NULL unless all of them are in the file. */
const uint8_t *image_bytes(const struct elf_file *file, uint64_t address, uint64_t size);

/* These two give 0 and "" where the file has nothing. The word is not relocated. */
uint64_t image_word(const struct elf_file *file, uint64_t address);
const char *image_string(const struct elf_file *file, uint64_t address);

/* Copies words, with the pointers among them relocated. Returns false if they are not there. */
bool image_read_relocated(const struct elf_file *file, uint64_t address, uint64_t *words,
                          size_t count);

/* How the binary's own code finds the address of a global. All zero if it has no such global. */
struct script_variable image_find_variable(const struct elf_file *file, const char *name);
