/* Distributions compress their debug files. libdw would inflate every section with zlib, which for
 * the C library is most of the worker's time. This inflates only what names need, and faster. */
#pragma once

#include "worker/elf/elf_file.h"

/* An ELF file in memory with those sections of `file`, or NULL where libdw had better see to it. */
struct elf_file *inflated_dwarf_of(const struct elf_file *file);
