/* The name of a function in DWARF. */
#pragma once

#include <elfutils/libdw.h>

#include "worker/names/demangle.h"

/* The mangled name, or NULL. */
const char *die_symbol(Dwarf_Die *function);

/* Writes the name with its namespaces, classes or module. Returns false if it has none. */
bool die_name(Dwarf_Die *function, char name[DEMANGLED_SIZE]);

bool die_is_fortran(Dwarf_Die *function);
