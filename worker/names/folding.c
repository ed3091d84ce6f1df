#include "worker/names/folding.h"

#include <dwarf.h>

#include "lib/base/text.h"
#include "worker/elf/dwarf_units.h"
#include "worker/names/demangle.h"

/* A name at the address. Nobody writes an alias for a mangled one. For the others, DWARF tells a
 * function from an alias, and where there is none their look has to. */
struct candidate {
        const char *name;
        bool is_mangled;
        bool looks_like_alias; /* weak, reserved, of an old version, or a stripped library's export
                                */
        bool is_function;
};

struct candidates {
        struct interner names;
        VECTOR(struct candidate) all; /* by the index of the name */
};

static void candidates_free(struct candidates *candidates)
{
        interner_free(&candidates->names);
        vector_free(&candidates->all);
}

static int add_candidate(struct candidates *candidates, const struct symbols *symbols,
                         const struct symbol *symbol)
{
        char base[DEMANGLED_SIZE * 8], name[DEMANGLED_SIZE];
        const char *version = strchr(symbol->name, '@');
        uint32_t index;

        if (symbol->size == 0)
                return 0;

        text_copy(base, MIN(symbol_base_length(symbol->name) + 1, sizeof(base)), symbol->name);
        bool is_mangled = demangle(base, name);
        int r = interner_add_string(&candidates->names, name, &index);
        if (r <= 0)
                return r;

        struct candidate candidate = {
                .name = interner_key(&candidates->names, index),
                .is_mangled = is_mangled,
                .looks_like_alias = (version && version[1] != '@') ||
                                    (!is_mangled &&
                                     (symbol->is_weak || name[0] == '_' || !symbols->has_locals)),
        };
        return vector_push(&candidates->all, candidate);
}

static int list_candidates(const struct symbols *symbols, uint64_t address,
                           struct candidates *candidates)
{
        const struct symbol *aliases = symbols->aliases.items;

        for (size_t i = vector_count_up_to(&symbols->aliases, address, address);
             i-- > 0 && aliases[i].address == address;)
                if (add_candidate(candidates, symbols, &aliases[i]) < 0)
                        return -ENOMEM;

        if (candidates->all.count == 0)
                return 0;
        return add_candidate(candidates, symbols, symbols_preceding(symbols, address));
}

/* A function that was folded away has lost its addresses, but is still not a declaration. The
 * inline definitions of a header are left out, since an alias may stand behind one. */
static int add_definitions(Dwarf_Die *unit, struct interner *names)
{
        Dwarf_Die die;
        uint32_t index;

        /* An assembler describes every symbol as a function. */
        if (dwarf_srclang(unit) == DW_LANG_Mips_Assembler || dwarf_child(unit, &die) != 0)
                return 0;

        do {
                if (dwarf_tag(&die) != DW_TAG_subprogram ||
                    dwarf_hasattr(&die, DW_AT_declaration) ||
                    (dwarf_hasattr(&die, DW_AT_inline) && dwarf_hasattr(&die, DW_AT_external)))
                        continue;

                const char *name = dwarf_diename(&die);
                if (name && interner_add_string(names, name, &index) < 0)
                        return -ENOMEM;
        } while (dwarf_siblingof(&die, &die) == 0);
        return 0;
}

static int index_all_definitions(struct loaded_binary *binary)
{
        Dwarf *dwarf = debug_info_dwarf(binary->debug_info);
        Dwarf_CU *cu = NULL;
        Dwarf_Die unit, split;
        uint8_t type;

        if (binary->names.defined.keys.count > 0)
                return 0;

        while (dwarf_get_units(dwarf, cu, &cu, /* version= */ NULL, &type, &unit, &split) == 0) {
                bool is_split = type == DW_UT_skeleton && split.addr;

                if (add_definitions(is_split ? &split : &unit, &binary->names.defined) < 0)
                        return -ENOMEM;
        }
        return 0;
}

static bool has_name(const struct interner *names, const char *name)
{
        uint32_t index;
        return interner_find(names, name, strlen(name), &index);
}

/* Goes by the look of the names, and returns how many are taken for functions. */
static size_t judge_by_symbols(struct candidates *candidates)
{
        size_t count = 0;

        vector_foreach(candidate, &candidates->all) {
                candidate->is_function = !candidate->looks_like_alias;
                count += candidate->is_function;
        }
        return count;
}

/* A compiler folds within a unit, and a linker across them. Reading every unit is slow, so that is
 * done only to confirm what the symbols suggest. */
static int judge_by_dwarf(struct loaded_binary *binary, Dwarf_Die *die,
                          struct candidates *candidates)
{
        _cleanup_(interner_free) struct interner in_unit = { 0 };
        bool is_suspect = judge_by_symbols(candidates) > 1, has_plain_name = false;
        Dwarf_Die unit;

        vector_foreach(candidate, &candidates->all)
                has_plain_name |= !candidate->is_mangled;
        if (!has_plain_name || !unit_of_die(die, &unit))
                return 0;

        if (add_definitions(&unit, &in_unit) < 0 ||
            (is_suspect && index_all_definitions(binary) < 0))
                return -ENOMEM;

        vector_foreach(candidate, &candidates->all) {
                if (candidate->is_mangled)
                        continue;

                /* DWARF has the name that a Fortran symbol has before its underscore. */
                bool is_decorated = text_ends_with(candidate->name, "_");
                bool is_confirmed =
                        is_decorated || has_name(&binary->names.defined, candidate->name);

                candidate->is_function = has_name(&in_unit, candidate->name) ||
                                         (is_suspect && candidate->is_function && is_confirmed);
        }
        return 0;
}

static int compare_names(const void *left, const void *right)
{
        return strcmp(((const struct candidate *)left)->name,
                      ((const struct candidate *)right)->name);
}

/* Leaves the name empty unless there are several functions. */
static void join_names(struct candidates *candidates, char name[DEMANGLED_SIZE])
{
        const size_t room = DEMANGLED_SIZE - sizeof(" | 18446744073709551615 more");
        size_t used = 0, count = 0, left_out = 0;

        vector_sort(&candidates->all, compare_names);
        vector_foreach(candidate, &candidates->all) {
                if (!candidate->is_function)
                        continue;

                if (count == 0)
                        used = sprintf(name, "%.*s", (int)room, candidate->name);
                else if (used + strlen(" | ") + strlen(candidate->name) <= room)
                        used += sprintf(name + used, " | %s", candidate->name);
                else
                        left_out++;
                count++;
        }

        if (left_out > 0)
                sprintf(name + used, " | %zu more", left_out);
        if (count < 2)
                name[0] = '\0';
}

/* Gives a name in the cache's arena, which is empty if the code is one function's. */
static int work_out(struct loaded_binary *binary, uint64_t address, Dwarf_Die *die, char **out)
{
        _cleanup_(candidates_free) struct candidates candidates = { 0 };
        char name[DEMANGLED_SIZE];

        int r = list_candidates(&binary->symbols, address, &candidates);
        if (r < 0)
                return r;

        if (die && candidates.all.count > 1)
                r = judge_by_dwarf(binary, die, &candidates);
        else
                judge_by_symbols(&candidates);
        if (r < 0)
                return r;

        join_names(&candidates, name);
        *out = arena_strdup(&binary->names.arena, name);
        return *out ? hashmap_put_pointer(&binary->names.folded, address, *out) : -ENOMEM;
}

int folding_find(struct loaded_binary *binary, uint64_t address, Dwarf_Die *die, const char **out)
{
        char *name = hashmap_get_pointer(&binary->names.folded, address);

        if (!name) {
                int r = work_out(binary, address, die, &name);
                if (r < 0)
                        return r;
        }

        *out = name[0] ? name : NULL;
        return 0;
}
