#include "worker/runtimes/image.h"

#include "lib/base/text.h"

#ifdef __aarch64__
#define RELOCATION_OF_GOT_SLOT R_AARCH64_GLOB_DAT
#else
#define RELOCATION_OF_GOT_SLOT R_X86_64_GLOB_DAT
#endif

struct image_symbol image_find_symbol(const struct elf_file *file, const char *name)
{
        Elf_Scn *section = NULL;
        GElf_Shdr header;

        while ((section = elf_file_next_symbol_table(file, section, &header))) {
                Elf_Data *table = elf_section_data(section);
                GElf_Sym symbol;

                for (int i = 0; gelf_getsym(table, i, &symbol); i++)
                        if (symbol.st_shndx != SHN_UNDEF &&
                            text_equal(elf_strptr(file->elf, header.sh_link, symbol.st_name) ?: "",
                                       name))
                                return (struct image_symbol){ symbol.st_value, symbol.st_size };
        }
        return (struct image_symbol){ 0 };
}

bool image_file_offset(const struct elf_file *file, uint64_t address, uint64_t size, uint64_t *out)
{
        GElf_Phdr header;

        for (int i = 0; gelf_getphdr(file->elf, i, &header); i++) {
                uint64_t distance = address - header.p_vaddr;

                if (header.p_type == PT_LOAD && distance < header.p_filesz &&
                    size <= header.p_filesz - distance) {
                        *out = header.p_offset + distance;
                        return true;
                }
        }
        return false;
}

const uint8_t *image_bytes(const struct elf_file *file, uint64_t address, uint64_t size)
{
        uint64_t offset;

        if (!address || !image_file_offset(file, address, size, &offset))
                return NULL;
        return elf_file_bytes(file, offset, size);
}

uint64_t image_word(const struct elf_file *file, uint64_t address)
{
        const uint8_t *bytes = image_bytes(file, address, sizeof(uint64_t));
        uint64_t word = 0;

        if (bytes)
                memcpy(&word, bytes, sizeof(word));
        return word;
}

const char *image_string(const struct elf_file *file, uint64_t address)
{
        const size_t longest = 64;
        const char *text = (const char *)image_bytes(file, address, longest);

        return text && memchr(text, '\0', longest) ? text : "";
}

/* Visits the loader's relocations. Set `file`, and zero the rest. */
struct relocation_iterator {
        const struct elf_file *file;
        Elf_Data *relocations;
        Elf_Data *symbols;
        int next;

        GElf_Rela relocation;
        uint64_t target; /* the address that it puts there */
};

static bool next_relocation(struct relocation_iterator *iterator)
{
        GElf_Shdr header;
        GElf_Sym symbol = { 0 };

        if (iterator->next == 0) {
                Elf_Scn *section = elf_file_section(iterator->file, ".rela.dyn", &header);
                if (!section)
                        return false;

                iterator->relocations = elf_section_data(section);
                iterator->symbols =
                        elf_section_data(elf_getscn(iterator->file->elf, header.sh_link));
        }
        if (!gelf_getrela(iterator->relocations, iterator->next++, &iterator->relocation))
                return false;

        gelf_getsym(iterator->symbols, (int)GELF_R_SYM(iterator->relocation.r_info), &symbol);
        iterator->target = symbol.st_value + iterator->relocation.r_addend;
        return true;
}

bool image_read_relocated(const struct elf_file *file, uint64_t address, uint64_t *words,
                          size_t count)
{
        const uint8_t *bytes = image_bytes(file, address, count * sizeof(*words));
        if (!bytes)
                return false;

        memcpy(words, bytes, count * sizeof(*words));
        for (struct relocation_iterator each = { .file = file }; next_relocation(&each);) {
                uint64_t index = (each.relocation.r_offset - address) / sizeof(*words);
                if (index < count)
                        words[index] = each.target;
        }
        return true;
}

struct script_variable image_find_variable(const struct elf_file *file, const char *name)
{
        uint64_t address = image_find_symbol(file, name).address;

        for (struct relocation_iterator each = { .file = file }; address && next_relocation(&each);)
                if (GELF_R_TYPE(each.relocation.r_info) == RELOCATION_OF_GOT_SLOT &&
                    each.target == address)
                        return (struct script_variable){ .address = each.relocation.r_offset,
                                                         .loads = 1 };
        return (struct script_variable){ .address = address };
}
