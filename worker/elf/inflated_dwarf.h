/* Distributions compress their debug files. libdw would inflate every section with zlib, which for
 * the C library is most of the worker's time. This inflates only what names need, and faster. */
#pragma once

#include "worker/elf/elf_file.h"

/* Returns an ELF file in memory that has those sections of `file`, inflated. Returns NULL if that
 * fails or would gain nothing; libdw is then given `file` itself. */
struct elf_file *inflated_dwarf_of(const struct elf_file *file);
