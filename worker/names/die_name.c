#include "worker/names/die_name.h"

#include <dwarf.h>

#include "lib/base/text.h"
#include "worker/elf/dwarf_units.h"

enum {
        LONGEST_CHAIN = 32,
        SCOPE_NAME_SIZE = 48,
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

enum language_family die_language(Dwarf_Die *function)
{
        /* DWARF 6 adds these, and older headers lack them. */
        enum {
                LANG_CPP_17 = 0x2a,
                LANG_CPP_20 = 0x2b,
                LANG_C17 = 0x2c,
                LANG_FORTRAN_18 = 0x2d,
                LANG_ADA_2005 = 0x2e,
                LANG_ADA_2012 = 0x2f,
                LANG_ASSEMBLY = 0x31,
        };
        Dwarf_Die declaration = declaration_of(*function);
        Dwarf_Die unit;

        switch (unit_of_die(&declaration, &unit) ? dwarf_srclang(&unit) : -1) {
        case DW_LANG_C:
        case DW_LANG_C89:
        case DW_LANG_C99:
        case DW_LANG_C11:
        case LANG_C17:
        case DW_LANG_Mips_Assembler:
        case LANG_ASSEMBLY:
                return FAMILY_C;
        case -1: /* the partial units of dwz state no language */
        case DW_LANG_C_plus_plus:
        case DW_LANG_C_plus_plus_03:
        case DW_LANG_C_plus_plus_11:
        case DW_LANG_C_plus_plus_14:
        case LANG_CPP_17:
        case LANG_CPP_20:
        case DW_LANG_Rust:
        case DW_LANG_D:
                return FAMILY_MANGLED;
        case DW_LANG_Fortran77:
        case DW_LANG_Fortran90:
        case DW_LANG_Fortran95:
        case DW_LANG_Fortran03:
        case DW_LANG_Fortran08:
        case LANG_FORTRAN_18:
                return FAMILY_FORTRAN;
        case DW_LANG_Ada83:
        case DW_LANG_Ada95:
        case LANG_ADA_2005:
        case LANG_ADA_2012:
                return FAMILY_ADA;
        case DW_LANG_Pascal83:
                return FAMILY_PASCAL;
        case DW_LANG_Go:
                return FAMILY_GO;
        default:
                return FAMILY_OTHER;
        }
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

static bool is_class(Dwarf_Die *die)
{
        int tag = dwarf_tag(die);
        return tag == DW_TAG_class_type || tag == DW_TAG_structure_type || tag == DW_TAG_union_type;
}

bool die_find_class(Dwarf_Die *function, Dwarf_Die *class)
{
        Dwarf_Die declaration = declaration_of(*function);
        Dwarf_Die scope;
        if (!unit_of_die(&declaration, &scope))
                return false;

        for (int depth = 0; depth < LONGEST_CHAIN; depth++) {
                *class = scope;
                if (!step_towards(&scope, &declaration))
                        return false;
                if (scope.addr == declaration.addr)
                        return is_class(class);
        }
        return false;
}

/* gcc calls the constructors of a closure type "<lambda>", and older versions the type itself. */
static bool is_closure(Dwarf_Die *class)
{
        Dwarf_Die member;

        if (dwarf_diename(class))
                return text_after(dwarf_diename(class), "<lambda");
        if (dwarf_child(class, &member) != 0)
                return false;

        do {
                const char *name = dwarf_diename(&member) ?: "";
                if (strstr(name, "<lambda>") ||
                    (text_after(name, "operator()") && dwarf_hasattr(&member, DW_AT_artificial)))
                        return true;
        } while (dwarf_siblingof(&member, &member) == 0);
        return false;
}

/* A class without a name goes by its line and column, as in a compiler's messages. */
static const char *class_name(Dwarf_Die *class, char buffer[SCOPE_NAME_SIZE])
{
        bool is_lambda = is_closure(class);
        const char *kind = is_lambda ? "lambda" : "unnamed type";
        int line, column;

        if (!is_lambda && dwarf_diename(class))
                return dwarf_diename(class);

        if (dwarf_decl_line(class, &line) != 0)
                snprintf(buffer, SCOPE_NAME_SIZE, "{%s}", kind);
        else if (dwarf_decl_column(class, &column) != 0)
                snprintf(buffer, SCOPE_NAME_SIZE, "{%s at %d}", kind, line);
        else
                snprintf(buffer, SCOPE_NAME_SIZE, "{%s at %d:%d}", kind, line, column);
        return buffer;
}

/* NULL for a scope that is no part of a name. The result may be in `buffer`. */
static const char *scope_name(Dwarf_Die *scope, char buffer[SCOPE_NAME_SIZE])
{
        if (is_class(scope))
                return class_name(scope, buffer);

        switch (dwarf_tag(scope)) {
        case DW_TAG_namespace:
                return dwarf_diename(scope) ?: "(anonymous namespace)";
        case DW_TAG_module:
        case DW_TAG_subprogram:
                return dwarf_diename(scope);
        default:
                return NULL;
        }
}

/* Writes the scopes around a function, as in "outer::inner::", and returns their length. */
static size_t write_scopes(Dwarf_Die *function, enum language_family language,
                           char name[DEMANGLED_SIZE])
{
        Dwarf_Die declaration = declaration_of(*function);
        Dwarf_Die scope;
        if (language == FAMILY_C || language == FAMILY_GO || !unit_of_die(&declaration, &scope))
                return 0;

        const char *separator = language == FAMILY_PASCAL ? "." : "::";
        size_t used = 0;
        for (int depth = 0; depth < LONGEST_CHAIN; depth++) {
                if (!step_towards(&scope, &declaration) || scope.addr == declaration.addr)
                        break;

                char buffer[SCOPE_NAME_SIZE];
                const char *part = scope_name(&scope, buffer);
                if (part && used + strlen(part) < DEMANGLED_SIZE / 2)
                        used += sprintf(name + used, "%s%s", part, separator);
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

        enum language_family language = die_language(function);
        if (language == FAMILY_ADA) {
                demangle_ada(own, name);
                return true;
        }

        /* gcc gives no mangled name to what is local to a file. */
        size_t used = write_scopes(function, language, name);
        text_copy(name + used, DEMANGLED_SIZE - used, own);
        return true;
}
