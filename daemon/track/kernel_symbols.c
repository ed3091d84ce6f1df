#include "daemon/track/kernel_symbols.h"

#include "lib/base/text.h"

static int add(struct kernel_symbols *symbols, uint64_t address, const char *name, size_t length,
               const char *module)
{
        struct kernel_symbol symbol = { .address = address };

        if (name && !(symbol.name = arena_copy(&symbols->names, name, length)))
                return -ENOMEM;
        if (interner_add_string(&symbols->modules, module, &symbol.module) < 0)
                return -ENOMEM;
        return vector_push(&symbols->sorted, symbol);
}

/* "ADDRESS TYPE NAME", and for a module a tab and "[MODULE]". */
static int add_symbol(struct kernel_symbols *symbols, char *line)
{
        uint64_t address = strtoull(line, &line, 16);
        if (address == 0 || strlen(line) < strlen(" t x"))
                return 0;

        const char *name = line + strlen(" t ");
        const char *tab = strchr(name, '\t');
        const char *module = tab ? tab + 1 : "[kernel]";

        /* The padding before a function has a symbol, and .isra.0 and its kin are not part of a
         * name. */
        if (text_after(name, "__pfx_") || text_after(name, "__cfi_") || name[0] == '$')
                return 0;
        size_t length = 1 + strcspn(name + 1, ".\t");

        /* Symbols have no sizes. BPF programs come and go in shared pages, so nothing bounds
         * theirs. */
        bool is_code = strchr("tTwW", line[1]) && !text_equal(name, "_etext") &&
                       !text_equal(name, "_einittext") && !text_equal(module, "[bpf]") &&
                       !text_after(module, "[__builtin");
        return add(symbols, address, is_code ? name : NULL, length, module);
}

/* "NAME SIZE USES DEPENDENCIES STATE 0xADDRESS". */
static int add_module_end(struct kernel_symbols *symbols, char *line)
{
        const char *size = strchr(line, ' '), *address = strstr(line, " 0x");
        uint64_t start = address ? strtoull(address, NULL, 16) : 0;
        if (start == 0)
                return 0;

        /* From Linux 6.4 the size includes data that lies elsewhere, so the end may fall in a
         * neighbour. */
        uint64_t end = start + strtoull(size, NULL, 10);
        size_t first = vector_count_up_to(&symbols->sorted, address, start);
        uint32_t module = first ? symbols->sorted.items[first - 1].module : 0;

        for (size_t i = first ? first - 1 : 0;
             i < symbols->sorted.count && symbols->sorted.items[i].address < end; i++)
                if (symbols->sorted.items[i].module == module)
                        symbols->sorted.items[i].size_limit =
                                MIN(end - symbols->sorted.items[i].address, UINT32_MAX);
        return 0;
}

static int read_lines(struct kernel_symbols *symbols, const char *path,
                      int (*take)(struct kernel_symbols *, char *))
{
        _cleanup_(fclosep) FILE *file = fopen(path, "re");
        char line[1024];
        int r = 0;

        while (file && r == 0 && fgets(line, sizeof(line), file)) {
                *strchrnul(line, '\n') = '\0';
                r = take(symbols, line);
        }
        return r;
}

static int compare_symbols(const void *left, const void *right)
{
        const struct kernel_symbol *a = left, *b = right;

        /* The search finds the last of several names for an address: the one with fewest
         * underscores. */
        return COMPARE(a->address, b->address)
                       ?: COMPARE(b->name ? strspn(b->name, "_") : SIZE_MAX,
                                  a->name ? strspn(a->name, "_") : SIZE_MAX);
}

int kernel_symbols_load(struct kernel_symbols *symbols, const char *kallsyms_path,
                        const char *modules_path)
{
        uint32_t core;
        int r = interner_add_string(&symbols->modules, "[kernel]", &core);
        if (r >= 0)
                r = read_lines(symbols, kallsyms_path, add_symbol);

        vector_sort(&symbols->sorted, compare_symbols);
        return r < 0 ? r : read_lines(symbols, modules_path, add_module_end);
}

void kernel_symbols_free(struct kernel_symbols *symbols)
{
        vector_free(&symbols->sorted);
        interner_free(&symbols->modules);
        arena_free(&symbols->names);
}

const struct kernel_symbol *kernel_symbols_find(const struct kernel_symbols *symbols,
                                                uint64_t address)
{
        const uint32_t largest_function = 256 << 10;
        size_t count = vector_count_up_to(&symbols->sorted, address, address);
        const struct kernel_symbol *symbol = count ? &symbols->sorted.items[count - 1] : NULL;

        return symbol && symbol->name &&
                               address - symbol->address < (symbol->size_limit ?: largest_function)
                       ? symbol
                       : NULL;
}
