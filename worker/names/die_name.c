#include "worker/names/die_name.h"

#include <dwarf.h>

#include "lib/base/text.h"
#include "worker/elf/dwarf_units.h"

enum {
        LONGEST_CHAIN = 32
};

const char *die_symbol(Dwarf_Die *function)
{
        Dwarf_Attribute attribute;

        if (!dwarf_attr_integrate(function, DW_AT_linkage_name, &attribute) &&
            !dwarf_attr_integrate(function, DW_AT_MIPS_linkage_name, &attribute))
                return NULL;
        return dwarf_formstring(&attribute);
}

/* Only a function's declaration is nested in its namespaces and classes. Its definition and its
 * inlined instances can be anywhere, and refer to that. */
static Dwarf_Die declaration_of(Dwarf_Die die)
{
        for (int step = 0; step < LONGEST_CHAIN; step++) {
                Dwarf_Attribute attribute;
                if (!dwarf_attr(&die, DW_AT_abstract_origin, &attribute) &&
                    !dwarf_attr(&die, DW_AT_specification, &attribute))
                        break;

                Dwarf_Die referred;
                if (!dwarf_formref_die(&attribute, &referred))
                        break;
                die = referred;
        }
        return die;
}

static int language_of(Dwarf_Die *function)
{
        Dwarf_Die declaration = declaration_of(*function);
        Dwarf_Die unit;

        return unit_of_die(&declaration, &unit) ? dwarf_srclang(&unit) : -1;
}

bool die_is_fortran(Dwarf_Die *function)
{
        int language = language_of(function);
        return language == DW_LANG_Fortran77 || language == DW_LANG_Fortran90 ||
               language == DW_LANG_Fortran95 || language == DW_LANG_Fortran03 ||
               language == DW_LANG_Fortran08;
}

static bool has_scopes(Dwarf_Die *function)
{
        int language = language_of(function);
        return language != DW_LANG_C && language != DW_LANG_C89 && language != DW_LANG_C99 &&
               language != DW_LANG_C11 && language != DW_LANG_Go;
}

/* Moves `scope` to its child that is or holds `target`. DIEs have no link to their parents. */
static bool step_towards(Dwarf_Die *scope, const Dwarf_Die *target)
{
        Dwarf_Die next;
        if (dwarf_child(scope, scope) != 0)
                return false;

        while (dwarf_siblingof(scope, &next) == 0 && next.addr <= target->addr)
                *scope = next;
        return true;
}

static const char *scope_name(Dwarf_Die *scope)
{
        switch (dwarf_tag(scope)) {
        case DW_TAG_namespace:
                return dwarf_diename(scope) ?: "(anonymous namespace)";
        case DW_TAG_class_type:
        case DW_TAG_structure_type:
        case DW_TAG_union_type:
                return dwarf_diename(scope) ?: "{unnamed type}";
        case DW_TAG_module:
        case DW_TAG_subprogram:
                return dwarf_diename(scope);
        default:
                return NULL;
        }
}

/* Writes the scopes around a function, as in "outer::inner::", and returns their length. */
static size_t write_scopes(Dwarf_Die *function, char name[DEMANGLED_SIZE])
{
        Dwarf_Die declaration = declaration_of(*function);
        Dwarf_Die scope;
        if (!has_scopes(function) || !unit_of_die(&declaration, &scope))
                return 0;

        size_t used = 0;
        for (int depth = 0; depth < LONGEST_CHAIN; depth++) {
                if (!step_towards(&scope, &declaration) || scope.addr == declaration.addr)
                        break;

                const char *part = scope_name(&scope);
                if (part && used + strlen(part) < DEMANGLED_SIZE / 2)
                        used += sprintf(name + used, "%s::", part);
        }
        return used;
}

bool die_name(Dwarf_Die *function, char name[DEMANGLED_SIZE])
{
        const char *symbol = die_symbol(function);
        if (symbol && demangle(symbol, name))
                return true;

        const char *own = dwarf_diename(function) ?: symbol;
        if (!own || !own[0])
                return false;

        /* gcc gives no mangled name to what is local to a file. */
        size_t used = write_scopes(function, name);
        text_copy(name + used, DEMANGLED_SIZE - used, own);
        return true;
}
