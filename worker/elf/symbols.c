#include "worker/elf/symbols.h"

#include "lib/base/radix_sort.h"
#include "lib/base/text.h"

/* In order of weight, an alias is better if it has a size, is of the default version, has fewer
 * leading underscores, is global, and is shorter. */
static uint32_t rank_of(const char *name, const GElf_Sym *symbol)
{
        const char *version = strchr(name, '@');
        bool is_old_version = version && version[1] != '@';
        bool is_mangled = text_after(name, "_Z") || text_after(name, "_R");
        uint32_t underscores = is_mangled ? 0 : MIN(strspn(name, "_"), 3);

        return (symbol->st_size == 0) << 24 | is_old_version << 23 | underscores << 21 |
               (GELF_ST_BIND(symbol->st_info) == STB_LOCAL) << 20 | MIN(strcspn(name, "@"), 0xffff);
}

static bool is_code(Elf *elf, const GElf_Sym *symbol, const char *name, GElf_Shdr *section)
{
        int type = GELF_ST_TYPE(symbol->st_info);
        if (type != STT_FUNC && type != STT_GNU_IFUNC && type != STT_NOTYPE)
                return false;

        /* arm64 marks code and data with $x and $d; the rest are labels that annotate the code. */
        if (!name || !name[0] || name[0] == '$' || text_after(name, ".L") ||
            text_after(name, ".annobin"))
                return false;

        return symbol->st_shndx != SHN_UNDEF && symbol->st_shndx < SHN_LORESERVE &&
               gelf_getshdr(elf_getscn(elf, symbol->st_shndx), section) &&
               section->sh_flags & SHF_EXECINSTR;
}

static int add_table(struct symbols *symbols, Elf *elf, Elf_Data *table, size_t strings)
{
        uint32_t unit = 1;
        GElf_Sym symbol;

        for (int i = 0; gelf_getsym(table, i, &symbol); i++) {
                const char *name = elf_strptr(elf, strings, symbol.st_name);
                GElf_Shdr section;

                if (GELF_ST_TYPE(symbol.st_info) == STT_FILE)
                        unit++;
                if (!is_code(elf, &symbol, name, &section))
                        continue;

                struct symbol added = {
                        .address = symbol.st_value,
                        .size = symbol.st_size,
                        .section_end = section.sh_addr + section.sh_size,
                        .name = name,
                        .unit = GELF_ST_BIND(symbol.st_info) == STB_LOCAL ? unit : 0,
                        .rank = rank_of(name, &symbol),
                        .is_weak = GELF_ST_BIND(symbol.st_info) == STB_WEAK,
                };
                if (vector_push(&symbols->sorted, added) < 0)
                        return -ENOMEM;
                if (GELF_ST_TYPE(symbol.st_info) == STT_GNU_IFUNC &&
                    vector_push(&symbols->ifuncs, added) < 0)
                        return -ENOMEM;
        }
        return 0;
}

int symbols_add(struct symbols *symbols, const struct elf_file *file)
{
        Elf_Scn *section = NULL;
        GElf_Shdr header;

        while ((section = elf_file_next_symbol_table(file, section, &header))) {
                size_t before = symbols->sorted.count;
                int r = add_table(symbols, file->elf, elf_section_data(section), header.sh_link);
                if (r < 0)
                        return r;

                if (header.sh_type == SHT_SYMTAB && symbols->sorted.count > before)
                        symbols->has_locals = true;
        }
        return 0;
}

static uint64_t address_of(const void *symbol)
{
        return ((const struct symbol *)symbol)->address;
}

static bool is_better_alias(const struct symbol *a, const struct symbol *b)
{
        return (COMPARE(a->rank, b->rank) ?: strcmp(a->name, b->name)) < 0;
}

/* Leaves one symbol at each address, and moves the others to the aliases. */
static int set_aliases_apart(struct symbols *symbols)
{
        struct symbol *kept = symbols->sorted.items;
        size_t count = 0;

        vector_foreach(symbol, &symbols->sorted) {
                if (count == 0 || kept[count - 1].address != symbol->address) {
                        kept[count++] = *symbol;
                        continue;
                }

                struct symbol alias = *symbol;
                if (is_better_alias(symbol, &kept[count - 1])) {
                        alias = kept[count - 1];
                        kept[count - 1] = *symbol;
                }

                /* An exported function is in two tables. */
                if (!text_equal(alias.name, kept[count - 1].name) &&
                    vector_push(&symbols->aliases, alias) < 0)
                        return -ENOMEM;
        }
        symbols->sorted.count = count;
        return 0;
}

int symbols_sort(struct symbols *symbols)
{
        if (radix_sort(&symbols->sorted, address_of, /* compare_ties= */ NULL) < 0 ||
            radix_sort(&symbols->ifuncs, address_of, /* compare_ties= */ NULL) < 0 ||
            set_aliases_apart(symbols) < 0) {
                symbols_free(symbols);
                return -ENOMEM;
        }

        uint64_t reach = 0;
        vector_foreach(symbol, &symbols->sorted) {
                uint64_t end = symbol->address + MIN(symbol->size, UINT64_MAX - symbol->address);

                reach = MAX(reach, end);
                symbol->reach = reach;
        }
        return 0;
}

void symbols_free(struct symbols *symbols)
{
        vector_free(&symbols->sorted);
        vector_free(&symbols->aliases);
        vector_free(&symbols->ifuncs);
}

const struct symbol *symbols_preceding(const struct symbols *symbols, uint64_t address)
{
        size_t count = vector_count_up_to(&symbols->sorted, address, address);
        return count ? &symbols->sorted.items[count - 1] : NULL;
}

const struct symbol *symbols_covering(const struct symbols *symbols, uint64_t address)
{
        /* Hand-written functions have labels, and other functions, inside them. */
        const size_t most_inner_symbols = 1024;
        size_t count = vector_count_up_to(&symbols->sorted, address, address);

        for (size_t back = 1; back <= MIN(count, most_inner_symbols); back++) {
                const struct symbol *symbol = &symbols->sorted.items[count - back];
                if (address - symbol->address < symbol->size)
                        return symbol;
                if (address >= symbol->reach)
                        break;
        }
        return NULL;
}

const struct symbol *symbols_named(const struct symbols *symbols, const char *name, size_t length,
                                   uint32_t unit)
{
        const struct symbol *found = NULL;

        vector_foreach(symbol, &symbols->sorted) {
                if (strncmp(symbol->name, name, length) != 0 || symbol->name[length] != '\0')
                        continue;
                if (symbol->unit == unit)
                        return symbol;
                if (symbol->unit == 0)
                        found = symbol;
        }
        return found;
}
