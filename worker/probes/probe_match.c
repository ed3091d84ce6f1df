#include "worker/probes/probe_match.h"

#include <dwarf.h>

#include "lib/base/text.h"
#include "worker/names/die_name.h"

enum {
        DEEPEST_NESTING = 256
};

void matches_free(struct matches *matches)
{
        vector_free(&matches->functions);
        interner_free(&matches->inlined_names);
        arena_free(&matches->strings);
}

static bool accepts(const regex_t *pattern, const char *name)
{
        return pattern && pattern_matches(pattern, name);
}

/* Returns where the suffixes of `spelling` begin. */
static const char *spell_name(const struct loaded_binary *binary, const char *spelling,
                              char name[DEMANGLED_SIZE])
{
        char base[DEMANGLED_SIZE * 8];
        size_t length = binary->is_go ? strlen(spelling) : symbol_base_length(spelling);

        text_copy(base, MIN(length + 1, sizeof(base)), spelling);
        demangle(base, name);
        return spelling + length;
}

/* A mangled symbol is not tried: it would match by the types of its parameters. */
static int consider(struct matches *matches, const struct loaded_binary *binary,
                    const GElf_Sym *symbol, const char *spelling)
{
        char name[DEMANGLED_SIZE], undecorated[DEMANGLED_SIZE];
        if (strstr(spell_name(binary, spelling, name), ".cold"))
                return 0;

        /* Fortran's solve is solve_. */
        text_copy(undecorated, strlen(name) + (name[0] && text_ends_with(name, "_") ? 0 : 1), name);
        bool is_decorated = !text_equal(undecorated, name);
        bool wants_lines = accepts(matches->lines, name) ||
                           (is_decorated && accepts(matches->lines, undecorated));
        if (!wants_lines && !accepts(matches->calls, name) &&
            !(is_decorated && accepts(matches->calls, undecorated)))
                return 0;

        struct match match = { { symbol->st_value, symbol->st_size },
                               spelling,
                               arena_strdup(&matches->strings, name),
                               wants_lines,
                               GELF_ST_TYPE(symbol->st_info) == STT_GNU_IFUNC };
        return match.name ? vector_push(&matches->functions, match) : -ENOMEM;
}

/* Compilers and linkers fold functions that come out the same. A name that begins with an
 * underscore is only a library's own alias, as __libc_malloc is. */
static int consider_twin(struct matches *matches, const struct loaded_binary *binary,
                         const GElf_Sym *symbol, const char *spelling)
{
        size_t count = vector_count_up_to(&matches->functions, range.address, symbol->st_value);
        struct match *match = count ? &matches->functions.items[count - 1] : NULL;
        char name[DEMANGLED_SIZE];
        if (!match || match->range.address != symbol->st_value || match->is_ifunc || match->twin)
                return 0;

        spell_name(binary, spelling, name);
        if (name[0] == '_' || text_equal(name, match->name))
                return 0;

        match->twin = arena_strdup(&matches->strings, name);
        return match->twin ? 0 : -ENOMEM;
}

typedef int symbol_visitor(struct matches *matches, const struct loaded_binary *binary,
                           const GElf_Sym *symbol, const char *spelling);

static int search_file(struct matches *matches, const struct loaded_binary *binary,
                       const struct elf_file *file, symbol_visitor *visit)
{
        for (Elf_Scn *section = NULL; file && (section = elf_nextscn(file->elf, section));) {
                GElf_Shdr header;
                GElf_Sym symbol;
                if (!gelf_getshdr(section, &header) ||
                    (header.sh_type != SHT_SYMTAB && header.sh_type != SHT_DYNSYM))
                        continue;

                Elf_Data *table = elf_getdata(section, NULL);
                for (int i = 0; gelf_getsym(table, i, &symbol); i++) {
                        const char *name = elf_strptr(file->elf, header.sh_link, symbol.st_name);
                        int type = GELF_ST_TYPE(symbol.st_info);
                        bool is_function = name && name[0] && symbol.st_shndx != SHN_UNDEF &&
                                           (type == STT_FUNC || type == STT_GNU_IFUNC);

                        if (is_function && visit(matches, binary, &symbol, name) < 0)
                                return -ENOMEM;
                }
        }
        return 0;
}

static int search_tables(struct matches *matches, const struct loaded_binary *binary,
                         symbol_visitor *visit)
{
        return search_file(matches, binary, binary->file, visit)
                       ?: search_file(matches, binary, binary->debug_file, visit)
                                  ?: search_file(matches, binary, binary->embedded_file, visit);
}

static int compare_matches(const void *left, const void *right)
{
        const struct match *a = left, *b = right;
        return COMPARE(a->range.address, b->range.address) ?: COMPARE(b->is_ifunc, a->is_ifunc) ?: COMPARE(strlen(a->name), strlen(b->name)) ?: strcmp(a->symbol, b->symbol);
}

int matches_find(struct matches *matches, struct loaded_binary *binary)
{
        int r = loaded_binary_load_symbols(binary) ?: search_tables(matches, binary, consider);
        vector_sort(&matches->functions, compare_matches);

        size_t kept = 0;
        vector_foreach(match, &matches->functions) {
                struct match *last = kept ? &matches->functions.items[kept - 1] : NULL;
                if (last && last->range.address == match->range.address) {
                        last->wants_lines |= match->wants_lines;
                        last->range.size = MAX(last->range.size, match->range.size);
                } else {
                        matches->functions.items[kept++] = *match;
                }
        }
        matches->functions.count = kept;
        return r < 0 || kept == 0 ? r : search_tables(matches, binary, consider_twin);
}

static int consider_inlined(struct matches *matches, struct hashmap *seen, Dwarf_Die *copy)
{
        char name[DEMANGLED_SIZE];
        Dwarf_Attribute attribute;
        Dwarf_Die origin;
        uint32_t index;

        if (!dwarf_formref_die(dwarf_attr(copy, DW_AT_abstract_origin, &attribute), &origin) ||
            hashmap_get(seen, (uintptr_t)origin.addr))
                return 0;
        if (die_name(copy, name) &&
            (accepts(matches->calls, name) || accepts(matches->lines, name)) &&
            interner_add_string(&matches->inlined_names, name, &index) < 0)
                return -ENOMEM;
        return hashmap_put(seen, (uintptr_t)origin.addr, true);
}

static int search_scope(struct matches *matches, struct hashmap *seen, Dwarf_Die *scope,
                        int nesting)
{
        Dwarf_Die die;
        if (nesting > DEEPEST_NESTING || dwarf_child(scope, &die) != 0)
                return 0;

        do {
                int tag = dwarf_tag(&die);
                int r = tag == DW_TAG_inlined_subroutine ? consider_inlined(matches, seen, &die)
                                                         : 0;

                if (r == 0 && (tag == DW_TAG_inlined_subroutine || tag == DW_TAG_subprogram ||
                               tag == DW_TAG_lexical_block || tag == DW_TAG_namespace ||
                               tag == DW_TAG_module))
                        r = search_scope(matches, seen, &die, nesting + 1);
                if (r < 0)
                        return r;
        } while (dwarf_siblingof(&die, &die) == 0);
        return 0;
}

/* Any function that DWARF knows leads to all of it. */
static Dwarf *find_dwarf(const struct loaded_binary *binary)
{
        struct debug_scopes scopes;
        Dwarf_Die skeleton;
        uint8_t type;

        vector_foreach(symbol, &binary->symbols.sorted) {
                if (debug_info_find(binary->debug_info, symbol->address, &scopes) < 0 ||
                    !scopes.count)
                        continue;

                Dwarf_CU *cu = scopes.functions[0].cu;
                bool is_split =
                        dwarf_cu_info(cu, NULL, &type, NULL, &skeleton, NULL, NULL, NULL) == 0 &&
                        type == DW_UT_split_compile && skeleton.addr;
                return dwarf_cu_getdwarf(is_split ? skeleton.cu : cu);
        }
        return NULL;
}

int matches_find_inlined(struct matches *matches, struct loaded_binary *binary)
{
        _cleanup_(hashmap_free) struct hashmap seen = { 0 };
        Dwarf *dwarf = binary->debug_info ? find_dwarf(binary) : NULL;
        Dwarf_Die unit, split;
        uint8_t type;
        int r = 0;

        for (Dwarf_CU *cu = NULL;
             r == 0 && dwarf && dwarf_get_units(dwarf, cu, &cu, NULL, &type, &unit, &split) == 0;)
                r = search_scope(matches, &seen,
                                 type == DW_UT_skeleton && split.addr ? &split : &unit, 0);
        return r;
}
