/* libdw's functions for compilation units, without the many results that nobody here needs. Each
 * returns false if libdw fails. */
#pragma once

#include <stdbool.h>

#include <elfutils/libdw.h>

/* Finds the DIE of the unit that holds `die`. */
static inline bool unit_of_die(Dwarf_Die *die, Dwarf_Die *unit)
{
        return dwarf_diecu(die, unit, /* address_sizep= */ NULL, /* offset_sizep= */ NULL);
}

/* Finds a unit's DW_UT type. Under split DWARF, `other_half` is the split unit of a skeleton or the
 * skeleton of a split unit, and its `addr` is NULL if that was not found. */
static inline bool unit_type(Dwarf_CU *cu, uint8_t *type, Dwarf_Die *other_half)
{
        return dwarf_cu_info(cu, /* version= */ NULL, type, /* cudie= */ NULL, other_half,
                             /* unit_id= */ NULL, /* address_size= */ NULL,
                             /* offset_size= */ NULL) == 0;
}

/* Finds a unit's DIE and its version of DWARF. */
static inline bool unit_version(Dwarf_CU *cu, Dwarf_Die *unit, Dwarf_Half *version)
{
        return dwarf_cu_die(
                cu, unit, version, /* abbrev_offsetp= */ NULL, /* address_sizep= */ NULL,
                /* offset_sizep= */ NULL, /* type_signaturep= */ NULL, /* type_offsetp= */ NULL);
}
