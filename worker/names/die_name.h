/* The name of a function in DWARF. */
#pragma once

#include <elfutils/libdw.h>

#include "worker/names/demangle.h"

/* The mangled name, or NULL. */
const char *die_symbol(Dwarf_Die *function);

/* Writes the name with its namespaces, classes or module. Returns false if it has none. */
bool die_name(Dwarf_Die *function, char name[DEMANGLED_SIZE]);

/* Languages, grouped by how their functions are named. */
enum language_family {
        FAMILY_C,       /* and assembly: no scopes, and a symbol is the name */
        FAMILY_MANGLED, /* C++, Rust and D */
        FAMILY_FORTRAN,
        FAMILY_ADA,
        FAMILY_PASCAL,
        FAMILY_GO,
        FAMILY_OTHER,
};

enum language_family die_language(Dwarf_Die *function);

/* Finds the class of which the function is a member. Returns false if there is none. */
bool die_find_class(Dwarf_Die *function, Dwarf_Die *class);
