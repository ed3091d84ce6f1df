#include "worker/names/build_flags.h"

#include <dwarf.h>

#include "lib/base/text.h"
#include "lib/store/rows.h"
#include "worker/elf/dwarf_units.h"

enum {
        DEEPEST_NESTING = 16,
        IS_CACHED = 1 << 30,
};

static uint32_t flag_of_symbol(const char *name, bool is_imported)
{
        static const struct {
                const char *name;
                enum build_flags flag;
                bool is_in_libc; /* so that only importing it means anything */
        } marks[] = {
                { "__asan_init", BUILD_ADDRESS_SANITIZER },
                { "__tsan_init", BUILD_THREAD_SANITIZER },
                { "__msan_init", BUILD_MEMORY_SANITIZER },
                { "__gcov_init", BUILD_COVERAGE },
                { "llvm_gcov_init", BUILD_COVERAGE },
                { "__llvm_profile_initialize", BUILD_COVERAGE },
                { "mcount", BUILD_PROFILING, .is_in_libc = true },
                { "_mcount", BUILD_PROFILING, .is_in_libc = true },
                { "__fentry__", BUILD_PROFILING, .is_in_libc = true },
                { "__cyg_profile_func_enter", BUILD_PROFILING, .is_in_libc = true },
        };

        if (!strchr("_lm", name[0]))
                return 0;

        for (size_t i = 0; i < ARRAY_SIZE(marks); i++)
                if ((is_imported || !marks[i].is_in_libc) && text_equal(name, marks[i].name))
                        return marks[i].flag;
        return text_after(name, "__ubsan_handle_") ? BUILD_UNDEFINED_SANITIZER : 0;
}

/* A weak import is of code that only asks whether a sanitizer is there. */
static uint32_t flags_of_imports(const struct elf_file *file)
{
        Elf_Scn *section = NULL;
        GElf_Shdr header;
        GElf_Sym symbol;
        uint32_t flags = 0;

        while ((section = elf_file_next_symbol_table(file, section, &header))) {
                Elf_Data *table = header.sh_type == SHT_DYNSYM ? elf_section_data(section) : NULL;

                for (int i = 0; table && gelf_getsym(table, i, &symbol); i++)
                        if (symbol.st_shndx == SHN_UNDEF &&
                            GELF_ST_BIND(symbol.st_info) != STB_WEAK)
                                flags |= flag_of_symbol(
                                        elf_strptr(file->elf, header.sh_link, symbol.st_name)
                                                ?: "?",
                                        /* is_imported= */ true);
        }
        return flags;
}

/* The runtimes that are linked in, or that the binary is. Each other sanitizer's includes UBSan's.
 */
static uint32_t flags_of_symbols(const struct loaded_binary *binary)
{
        uint32_t defined = 0;

        vector_foreach(symbol, &binary->symbols.sorted)
                if (!symbol->is_weak)
                        defined |= flag_of_symbol(symbol->name, /* is_imported= */ false);
        if (defined & BUILD_SANITIZERS & ~BUILD_UNDEFINED_SANITIZER)
                defined &= ~BUILD_UNDEFINED_SANITIZER;
        return defined | flags_of_imports(binary->file);
}

static uint32_t flags_of_binary(struct loaded_binary *binary)
{
        if (!binary->build_flags)
                binary->build_flags = flags_of_symbols(binary) | IS_CACHED;
        return binary->build_flags & ~IS_CACHED;
}

/* Without optimisation, each variable has one place in the frame for all of its life. */
struct variables {
        uint32_t in_frame;
        uint32_t in_registers; /* or in different places over time */
        uint32_t without_place;
};

static void count_variable(Dwarf_Die *die, struct variables *variables)
{
        Dwarf_Attribute attribute;
        Dwarf_Block block;

        if (!dwarf_attr(die, DW_AT_location, &attribute))
                variables->without_place += !dwarf_hasattr(die, DW_AT_declaration) &&
                                            !dwarf_hasattr(die, DW_AT_const_value);
        else if (dwarf_formblock(&attribute, &block) != 0 || block.length == 0 ||
                 (block.data[0] >= DW_OP_reg0 && block.data[0] <= DW_OP_reg31) ||
                 block.data[0] == DW_OP_regx)
                variables->in_registers++;
        else if (block.data[0] == DW_OP_fbreg)
                variables->in_frame++;
}

static void count_variables(Dwarf_Die *parent, int nesting, struct variables *variables)
{
        Dwarf_Die die;
        if (nesting > DEEPEST_NESTING || dwarf_child(parent, &die) != 0)
                return;

        do {
                int tag = dwarf_tag(&die);

                if (tag == DW_TAG_variable || tag == DW_TAG_formal_parameter)
                        count_variable(&die, variables);
                else if (tag == DW_TAG_lexical_block || tag == DW_TAG_inlined_subroutine)
                        count_variables(&die, nesting + 1, variables);
        } while (!variables->in_registers && dwarf_siblingof(&die, &die) == 0);
}

static struct variables variables_of(Dwarf_Die *function)
{
        struct variables variables = { 0 };

        count_variables(function, /* nesting= */ 0, &variables);
        return variables;
}

/* `list` is what follows -fsanitize= or -fno-sanitize=. */
static uint32_t sanitizers_in(const char *list)
{
        uint32_t flags = 0;

        for (const char *item = list; *item && *item != ' '; item += *item == ',') {
                flags |= text_after(item, "address")     ? BUILD_ADDRESS_SANITIZER
                         : text_after(item, "thread")    ? BUILD_THREAD_SANITIZER
                         : text_after(item, "undefined") ? BUILD_UNDEFINED_SANITIZER
                         : text_after(item, "all")       ? BUILD_SANITIZERS
                                                         : 0;
                item += strcspn(item, ", ");
        }
        return flags;
}

static bool is_option(const char *word, const char *option)
{
        const char *rest = text_after(word, option);

        return rest && (!rest[0] || rest[0] == ' ' || rest[0] == '=');
}

/* GCC lists its options, and the last -O counts. A pragma can still optimise one function. */
static uint32_t flags_of_options(const char *options, Dwarf_Die *function)
{
        bool is_optimised = false;
        uint32_t flags = 0;

        for (const char *word = options; (word = strstr(word, " -"));) {
                word++;
                if (text_after(word, "-O"))
                        is_optimised = !is_option(word, "-O0");
                else if (text_after(word, "-fsanitize="))
                        flags |= sanitizers_in(strchr(word, '=') + 1);
                else if (text_after(word, "-fno-sanitize="))
                        flags &= ~sanitizers_in(strchr(word, '=') + 1);
                else if (is_option(word, "-p") || is_option(word, "-pg") ||
                         is_option(word, "-finstrument-functions"))
                        flags |= BUILD_PROFILING;
                else if (is_option(word, "-fprofile-arcs") || is_option(word, "-fprofile-generate"))
                        flags |= BUILD_COVERAGE;
        }

        is_optimised = is_optimised || variables_of(function).in_registers;
        return flags | (is_optimised ? BUILD_OPTIMISED : BUILD_UNOPTIMISED);
}

/* LLVM lists no options. Clang describes the calls of a function only if it optimises it. Rust
 * never does, so there it takes more variables to rule out that all happen to live in memory. */
static uint32_t flags_of_llvm(const char *producer, Dwarf_Die *function)
{
        uint32_t fewest = strstr(producer, "rustc") ? 3 : 1;

        if (dwarf_hasattr(function, DW_AT_call_all_calls) ||
            dwarf_hasattr(function, DW_AT_GNU_all_call_sites))
                return BUILD_OPTIMISED;

        struct variables variables = variables_of(function);
        if (variables.in_registers)
                return BUILD_OPTIMISED;
        return variables.in_frame >= fewest && !variables.without_place ? BUILD_UNOPTIMISED : 0;
}

static const char *producer_of(Dwarf_Die *die)
{
        Dwarf_Attribute attribute;
        Dwarf_Die unit;

        if (!unit_of_die(die, &unit))
                return "";
        return dwarf_formstring(dwarf_attr(&unit, DW_AT_producer, &attribute)) ?: "";
}

static uint32_t flags_of_function(struct loaded_binary *binary, Dwarf_Die *function)
{
        const char *producer = producer_of(function);
        Dwarf_Attribute attribute;
        Dwarf_Die origin;

        /* After link-time optimisation, a function keeps the options of the unit that it came from.
         */
        if (text_after(producer, "GNU GIMPLE") &&
            dwarf_formref_die(dwarf_attr(function, DW_AT_abstract_origin, &attribute), &origin))
                producer = producer_of(&origin);

        if (text_after(producer, "GNU ") && !text_after(producer, "GNU GIMPLE") &&
            strstr(producer, " -"))
                return flags_of_options(producer, function);
        if (text_after(producer, "Go cmd/compile"))
                return flags_of_binary(binary) |
                       (strstr(producer, " -N") ? BUILD_UNOPTIMISED : BUILD_OPTIMISED);
        if (strstr(producer, "clang"))
                return flags_of_binary(binary) | flags_of_llvm(producer, function);
        return flags_of_binary(binary) |
               (variables_of(function).in_registers ? BUILD_OPTIMISED : 0);
}

uint32_t build_flags_find(struct loaded_binary *binary, Dwarf_Die *function)
{
        if (!function)
                return flags_of_binary(binary);

        struct name_cache *cache = &binary->names;
        const uint32_t *known = hashmap_get_pointer(&cache->builds, (uintptr_t)function->addr);
        if (known)
                return *known;

        uint32_t flags = flags_of_function(binary, function);
        name_cache_remember(cache, &cache->builds, (uintptr_t)function->addr, &flags,
                            sizeof(flags));
        return flags;
}
