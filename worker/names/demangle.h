/* From a linker's symbol to the name that a person would write. */
#pragma once

#include "lib/base/cleanup.h"

enum {
        DEMANGLED_SIZE = 1024
};

/* The length of a symbol without its version, and without the suffixes that mark the parts and
 * clones of a function: .cold, .isra.0, .part.1 and the like. */
size_t symbol_base_length(const char *symbol);

/* Handles C++, Rust, D, OCaml and gfortran's modules, and copies anything else. Parameters and
 * hashes are left out. A name that does not fit ends in "...". Returns whether it was mangled. */
bool demangle(const char *symbol, char name[DEMANGLED_SIZE]);

/* GNAT's names look like those of C, so the caller has to know the language. */
void demangle_ada(const char *symbol, char name[DEMANGLED_SIZE]);
