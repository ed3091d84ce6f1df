#include "worker/names/variables.h"

#include <inttypes.h>

#include "lib/base/text.h"
#include "worker/names/demangle.h"

static bool is_loaded(Elf *elf, uint64_t address)
{
        GElf_Phdr header;

        for (int i = 0; gelf_getphdr(elf, i, &header); i++)
                if (header.p_type == PT_LOAD && address - header.p_vaddr < header.p_memsz)
                        return true;
        return false;
}

/* Few variables are ever asked for, so there is no index of them. */
static const char *find_variable(const struct elf_file *file, uint64_t address, uint64_t *start)
{
        for (Elf_Scn *section = NULL; file && (section = elf_nextscn(file->elf, section));) {
                GElf_Shdr header;
                GElf_Sym symbol;
                if (!gelf_getshdr(section, &header) ||
                    (header.sh_type != SHT_SYMTAB && header.sh_type != SHT_DYNSYM))
                        continue;

                Elf_Data *table = elf_getdata(section, NULL);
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

int variable_at(struct loaded_binary *binary, struct cursor *request, byte_vector *reply)
{
        uint64_t anchor = cursor_value(request, uint64_t),
                 distance = cursor_value(request, uint64_t), address, start = 0;

        if (!segments_translate(binary->segments.items, binary->segments.count, anchor, &address) &&
            binary->segments.count > 0)
                address = binary->segments.items[0].address -
                          binary->segments.items[0].file_offset + anchor;
        if (binary->segments.count == 0 || !is_loaded(binary->file->elf, address += distance))
                return message_add_string(reply, NULL);

        int r = loaded_binary_load_symbols(binary);
        const char *symbol = find_variable(binary->file, address, &start)
                                     ?: find_variable(binary->debug_file, address, &start);
        if (r < 0 || !symbol)
                return r ?: message_add_string(reply, NULL);

        /* A function's static variable ends in a number of the compiler's. */
        char plain[DEMANGLED_SIZE], name[DEMANGLED_SIZE];
        text_copy(plain,
                  MIN(sizeof(plain), (binary->is_go ? strlen(symbol) : strcspn(symbol, ".@")) + 1),
                  symbol);
        demangle(plain, name);

        _cleanup_free_ char *text =
                address > start ? text_format("%s+%" PRIu64, name, address - start) : strdup(name);
        return text ? message_add_string(reply, text) : -ENOMEM;
}
