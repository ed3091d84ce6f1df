#include "worker/names/variables.h"

#include <inttypes.h>

#include "lib/base/text.h"
#include "lib/store/rows.h"
#include "worker/names/demangle.h"

static bool is_loaded(Elf *elf, uint64_t address)
{
        GElf_Phdr header;

        for (int i = 0; gelf_getphdr(elf, i, &header); i++)
                if (header.p_type == PT_LOAD && address - header.p_vaddr < header.p_memsz)
                        return true;
        return false;
}

/* Few variables are ever asked for, so there is no index of them. `file` may be NULL. */
static const char *find_variable(const struct elf_file *file, uint64_t address, uint64_t *start)
{
        Elf_Scn *section = NULL;
        GElf_Shdr header;

        while ((section = elf_file_next_symbol_table(file, section, &header))) {
                Elf_Data *table = elf_section_data(section);
                GElf_Sym symbol;

                for (int i = 0; gelf_getsym(table, i, &symbol); i++)
                        if (GELF_ST_TYPE(symbol.st_info) == STT_OBJECT &&
                            symbol.st_shndx != SHN_UNDEF &&
                            address - symbol.st_value < symbol.st_size) {
                                *start = symbol.st_value;
                                return elf_strptr(file->elf, header.sh_link, symbol.st_name);
                        }
        }
        return NULL;
}

/* Finds the address that is `distance` bytes from the code at a file offset. Returns false if the
 * binary occupies no memory there. */
static bool find_address(const struct loaded_binary *binary, uint64_t code_offset,
                         uint64_t distance, uint64_t *out)
{
        if (binary->segments.count == 0)
                return false;

        /* A mapping starts at a page boundary, which can lie before its segment. */
        uint64_t code_address;
        if (!loaded_binary_address_of(binary, code_offset, &code_address)) {
                const struct segment *first = &binary->segments.items[0];
                code_address = first->address - first->file_offset + code_offset;
        }

        *out = code_address + distance;
        return is_loaded(binary->file->elf, *out);
}

static int add_name(const struct loaded_binary *binary, const char *symbol, uint64_t offset,
                    byte_vector *reply)
{
        /* The compiler ends the symbol of a function's static variable in a dot and a number. */
        size_t length = binary->is_go ? strlen(symbol) : strcspn(symbol, ".@");
        char plain[DEMANGLED_SIZE], name[DEMANGLED_SIZE];

        text_copy(plain, MIN(sizeof(plain), length + 1), symbol);
        demangle(plain, name);
        if (offset == 0)
                return message_add_string(reply, name);

        _cleanup_free_ char *text = text_format("%s+%" PRIu64, name, offset);
        if (!text)
                return -ENOMEM;

        return message_add_string(reply, text);
}

int variables_answer(struct loaded_binary *binary, struct cursor *request, byte_vector *reply)
{
        uint64_t code_offset = cursor_value(request, uint64_t);
        uint64_t distance = cursor_value(request, uint64_t);
        uint64_t address;
        if (!find_address(binary, code_offset, distance, &address))
                return message_add_string(reply, "");

        int r = loaded_binary_load_symbols(binary);
        if (r < 0)
                return r;

        uint64_t start = 0;
        const char *symbol = find_variable(binary->file, address, &start);
        if (!symbol)
                symbol = find_variable(binary->debug_file, address, &start);
        if (!symbol)
                return message_add_string(reply, "");

        /* CPython keeps all of its other locks on the heap. */
        if (text_equal(symbol, "_PyRuntime"))
                return message_add_string(reply, GIL_NAME);

        return add_name(binary, symbol, address - MIN(start, address), reply);
}
