#include "worker/probes/probe_match.h"

#include <assert.h>
#include <dwarf.h>

#include "lib/base/log.h"
#include "lib/base/text.h"
#include "worker/elf/dwarf_units.h"
#include "worker/names/die_name.h"

enum {
        DEEPEST_NESTING = 256
};

void probe_matches_free(struct probe_matches *matches)
{
        vector_foreach(branch, &matches->branches)
                pattern_free(*branch);
        vector_free(&matches->branches);
        vector_free(&matches->functions);
        interner_free(&matches->inlined_names);
        arena_free(&matches->strings);
}

static bool accepts(const regex_t *pattern, const char *name)
{
        return pattern && pattern_matches(pattern, name);
}

/* Also tries a name without its last underscore, because Fortran's solve has the symbol solve_. */
static bool accepts_symbol(const regex_t *pattern, const char *name)
{
        if (accepts(pattern, name))
                return true;
        if (!text_ends_with(name, "_"))
                return false;

        char undecorated[DEMANGLED_SIZE];
        text_copy(undecorated, strlen(name), name);
        return accepts(pattern, undecorated);
}

static void mark_branches(struct probe_matches *matches, const char *name)
{
        for (size_t i = 0; i < matches->branches.count; i++)
                if (accepts_symbol(matches->branches.items[i], name))
                        matches->matched_branches |= UINT64_C(1) << i;
}

/* Writes the demangled name without suffixes, and returns where those begin in `symbol_name`. */
static const char *name_of_symbol(const struct loaded_binary *binary, const char *symbol_name,
                                  char name[DEMANGLED_SIZE])
{
        char base[DEMANGLED_SIZE * 8];
        size_t length = binary->is_go ? strlen(symbol_name) : symbol_base_length(symbol_name);

        text_copy(base, MIN(length + 1, sizeof(base)), symbol_name);
        demangle(base, name);
        return symbol_name + length;
}

/* Patterns are tried on the demangled name only. A mangled one would match by the types of its
 * parameters. */
static int consider(struct probe_matches *matches, const struct loaded_binary *binary,
                    const GElf_Sym *symbol, const char *symbol_name)
{
        char name[DEMANGLED_SIZE];
        const char *suffixes = name_of_symbol(binary, symbol_name, name);
        if (strstr(suffixes, ".cold"))
                return 0;

        bool wants_lines = accepts_symbol(matches->lines, name);
        if (!wants_lines && !accepts_symbol(matches->calls, name))
                return 0;

        mark_branches(matches, name);

        struct probe_match match = {
                .range = { symbol->st_value, symbol->st_size },
                .symbol = symbol_name,
                .name = arena_strdup(&matches->strings, name),
                .wants_lines = wants_lines,
                .is_ifunc = GELF_ST_TYPE(symbol->st_info) == STT_GNU_IFUNC,
        };
        if (!match.name)
                return -ENOMEM;

        return vector_push(&matches->functions, match);
}

/* Notes a second name at the address of a match: compilers and linkers fold functions whose code is
 * identical. A name that begins with an underscore is only an alias, as __libc_malloc is. */
static int consider_folded(struct probe_matches *matches, const struct loaded_binary *binary,
                           const GElf_Sym *symbol, const char *symbol_name)
{
        size_t count = vector_count_up_to(&matches->functions, range.address, symbol->st_value);
        struct probe_match *match = count ? &matches->functions.items[count - 1] : NULL;
        char name[DEMANGLED_SIZE];
        if (!match || match->range.address != symbol->st_value || match->is_ifunc ||
            match->folded_with)
                return 0;

        name_of_symbol(binary, symbol_name, name);
        if (name[0] == '_' || text_equal(name, match->name))
                return 0;

        match->folded_with = arena_strdup(&matches->strings, name);
        return match->folded_with ? 0 : -ENOMEM;
}

typedef int symbol_visitor(struct probe_matches *matches, const struct loaded_binary *binary,
                           const GElf_Sym *symbol, const char *symbol_name);

static int search_file(struct probe_matches *matches, const struct loaded_binary *binary,
                       const struct elf_file *file, symbol_visitor *visit)
{
        Elf_Scn *section = NULL;
        GElf_Shdr header;

        while ((section = elf_file_next_symbol_table(file, section, &header))) {
                Elf_Data *table = elf_section_data(section);
                GElf_Sym symbol;

                for (int i = 0; gelf_getsym(table, i, &symbol); i++) {
                        const char *name = elf_strptr(file->elf, header.sh_link, symbol.st_name);
                        int type = GELF_ST_TYPE(symbol.st_info);
                        if (!name || !name[0] || symbol.st_shndx == SHN_UNDEF ||
                            (type != STT_FUNC && type != STT_GNU_IFUNC))
                                continue;

                        int r = visit(matches, binary, &symbol, name);
                        if (r < 0)
                                return r;
                }
        }
        return 0;
}

static int search_tables(struct probe_matches *matches, const struct loaded_binary *binary,
                         symbol_visitor *visit)
{
        const struct elf_file *files[] = { binary->file, binary->debug_file,
                                           binary->embedded_file };

        for (size_t i = 0; i < ARRAY_SIZE(files); i++) {
                int r = search_file(matches, binary, files[i], visit);
                if (r < 0)
                        return r;
        }
        return 0;
}

/* By address. Among aliases, an IFUNC comes first, and then the shortest name. */
static int compare_matches(const void *left, const void *right)
{
        const struct probe_match *a = left, *b = right;

        if (a->range.address != b->range.address)
                return COMPARE(a->range.address, b->range.address);
        if (a->is_ifunc != b->is_ifunc)
                return COMPARE(b->is_ifunc, a->is_ifunc);
        return COMPARE(strlen(a->name), strlen(b->name)) ?: strcmp(a->symbol, b->symbol);
}

/* Sorts the matches, and keeps one for each address. */
static void merge_aliases(struct probe_matches *matches)
{
        vector_sort(&matches->functions, compare_matches);

        size_t kept = 0;
        vector_foreach(match, &matches->functions) {
                struct probe_match *last = kept ? &matches->functions.items[kept - 1] : NULL;
                if (last && last->range.address == match->range.address) {
                        last->wants_lines |= match->wants_lines;
                        last->range.size = MAX(last->range.size, match->range.size);
                } else {
                        matches->functions.items[kept++] = *match;
                }
        }
        matches->functions.count = kept;
}

int probe_matches_find(struct probe_matches *matches, struct loaded_binary *binary)
{
        assert(matches->functions.count == 0);

        int r = loaded_binary_load_symbols(binary);
        if (r < 0)
                return r;

        r = search_tables(matches, binary, consider);
        if (r < 0)
                return r;
        if (matches->functions.count == 0)
                return 0;

        merge_aliases(matches);
        return search_tables(matches, binary, consider_folded);
}

static int consider_inlined(struct probe_matches *matches, struct hashmap *seen, Dwarf_Die *copy)
{
        char name[DEMANGLED_SIZE];
        Dwarf_Attribute attribute;
        Dwarf_Die origin;
        uint32_t index;

        if (!dwarf_formref_die(dwarf_attr(copy, DW_AT_abstract_origin, &attribute), &origin) ||
            hashmap_get(seen, (uintptr_t)origin.addr))
                return 0;
        if (die_name(copy, name) &&
            (accepts(matches->calls, name) || accepts(matches->lines, name))) {
                mark_branches(matches, name);
                if (interner_add_string(&matches->inlined_names, name, &index) < 0)
                        return -ENOMEM;
        }
        return hashmap_put(seen, (uintptr_t)origin.addr, /* value= */ true);
}

static bool may_hold_inlined_code(int tag)
{
        return tag == DW_TAG_inlined_subroutine || tag == DW_TAG_subprogram ||
               tag == DW_TAG_lexical_block || tag == DW_TAG_namespace || tag == DW_TAG_module;
}

static int search_scope(struct probe_matches *matches, struct hashmap *seen, Dwarf_Die *scope,
                        int nesting)
{
        Dwarf_Die die;
        if (nesting > DEEPEST_NESTING || dwarf_child(scope, &die) != 0)
                return 0;

        do {
                int tag = dwarf_tag(&die);
                if (!may_hold_inlined_code(tag))
                        continue;
                if (tag == DW_TAG_inlined_subroutine && consider_inlined(matches, seen, &die) < 0)
                        return -ENOMEM;

                int r = search_scope(matches, seen, &die, nesting + 1);
                if (r < 0)
                        return r;
        } while (dwarf_siblingof(&die, &die) == 0);
        return 0;
}

/* Gets libdw's handle for all of the DWARF from the first symbol that has a DIE. */
static Dwarf *find_dwarf(const struct loaded_binary *binary)
{
        struct debug_scopes scopes;
        Dwarf_Die skeleton;
        uint8_t type;

        vector_foreach(symbol, &binary->symbols.sorted) {
                int r = debug_info_find(binary->debug_info, symbol->address, &scopes);
                log_ignored(r, /* err= */ NULL, "finding the DWARF of %s", symbol->name);
                if (r < 0 || scopes.count == 0)
                        continue;

                Dwarf_CU *cu = scopes.functions[0].cu;
                bool is_split = unit_type(cu, &type, &skeleton) && type == DW_UT_split_compile &&
                                skeleton.addr;
                return dwarf_cu_getdwarf(is_split ? skeleton.cu : cu);
        }
        return NULL;
}

int probe_matches_find_inlined(struct probe_matches *matches, struct loaded_binary *binary)
{
        Dwarf *dwarf = binary->debug_info ? find_dwarf(binary) : NULL;
        if (!dwarf)
                return 0;

        _cleanup_(hashmap_free) struct hashmap seen = { 0 };
        Dwarf_CU *cu = NULL;
        Dwarf_Die unit, split;
        uint8_t type;

        while (dwarf_get_units(dwarf, cu, &cu, /* version= */ NULL, &type, &unit, &split) == 0) {
                Dwarf_Die *root = type == DW_UT_skeleton && split.addr ? &split : &unit;

                int r = search_scope(matches, &seen, root, /* nesting= */ 0);
                if (r < 0)
                        return r;
        }
        return 0;
}
