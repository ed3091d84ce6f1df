/* Finds the files that hold what was stripped from a binary. A file is used only if its build id or
 * its CRC proves that it belongs. Each function returns NULL where there is none. */
#pragma once

#include <elfutils/libdw.h>

#include "worker/elf/elf_file.h"

/* For a binary that is no longer at `path` as it was: a copy of that build, or its debug file. */
struct elf_file *debug_file_in_place_of(const char *path, const char *build_id);

/* The separate debug file of a binary. It is looked for by build id, and then by .gnu_debuglink
 * from the folder of `path`. */
struct elf_file *debug_file_of(const struct elf_file *binary, const char *path);

/* The file that dwz moved the shared parts of `dwarf` to. */
struct elf_file *debug_file_shared_by(Dwarf *dwarf, const char *path);

/* The MiniDebugInfo of a binary: an ELF file with a symbol table, compressed in .gnu_debugdata. */
struct elf_file *debug_file_embedded_in(const struct elf_file *binary);
