#include "worker/elf/plt.h"

#include "lib/base/cursor.h"

/* These two return the address of the GOT slot that a stub jumps through, or 0. */

static uint64_t slot_on_x86(const uint8_t *code, size_t size, uint64_t address)
{
        static const uint8_t endbr64[] = { 0xf3, 0x0f, 0x1e, 0xfa };
        const uint8_t bnd_prefix = 0xf2;
        const uint16_t jump_through_memory = 0x25ff; /* jmp *displacement(%rip) */
        struct cursor cursor = cursor_over(code, size);

        if (memcmp(code, endbr64, sizeof(endbr64)) == 0)
                cursor_take(&cursor, sizeof(endbr64));
        if (*cursor.position == bnd_prefix)
                cursor_take(&cursor, 1);
        if (cursor_value(&cursor, uint16_t) != jump_through_memory)
                return 0;

        int32_t displacement = cursor_value(&cursor, int32_t);
        return cursor.failed ? 0 : address + (size - cursor.remaining) + displacement;
}

static uint64_t slot_on_arm64(const uint8_t *code, size_t size, uint64_t address)
{
        struct cursor cursor = cursor_over(code, size);
        uint32_t adrp = cursor_value(&cursor, uint32_t);
        uint32_t load = cursor_value(&cursor, uint32_t);

        /* adrp x16, PAGE; ldr x17, [x16, OFFSET] */
        if ((adrp & 0x9f00001f) != 0x90000010 || (load & 0xffc003ff) != 0xf9400211)
                return 0;

        int64_t pages = (adrp >> 29 & 3) | (adrp >> 5 & 0x7ffff) << 2;
        pages -= (pages & 1 << 20) * 2; /* the number has 21 bits, and a sign */
        return (address & ~UINT64_C(0xfff)) + (uint64_t)pages * 4096 +
               (uint64_t)(load >> 10 & 0xfff) * 8;
}

static const char *relocation_target(Elf *elf, const GElf_Shdr *section,
                                     const GElf_Rela *relocation, const struct symbols *symbols)
{
        if (GELF_R_SYM(relocation->r_info) == 0) {
                /* An IFUNC of this file. The addend is the address of its resolver. */
                const struct symbol *resolver = symbols_preceding(symbols, relocation->r_addend);
                if (!resolver || resolver->address != (uint64_t)relocation->r_addend)
                        return NULL;
                return resolver->name;
        }

        Elf_Scn *table = elf_getscn(elf, section->sh_link);
        GElf_Shdr header;
        GElf_Sym symbol;
        if (!gelf_getshdr(table, &header) ||
            !gelf_getsym(elf_section_data(table), (int)GELF_R_SYM(relocation->r_info), &symbol))
                return NULL;
        return elf_strptr(elf, header.sh_link, symbol.st_name);
}

static const char *slot_target(const struct elf_file *file, const struct symbols *symbols,
                               uint64_t slot)
{
        static const char *const sections[] = { ".rela.plt", ".rela.dyn" };

        for (size_t i = 0; i < ARRAY_SIZE(sections); i++) {
                GElf_Shdr header;
                GElf_Rela relocation;
                Elf_Data *data = elf_section_data(elf_file_section(file, sections[i], &header));

                for (int k = 0; data && gelf_getrela(data, k, &relocation); k++)
                        if (relocation.r_offset == slot)
                                return relocation_target(file->elf, &header, &relocation, symbols);
        }
        return NULL;
}

static uint64_t stub_size(const struct elf_file *file, const GElf_Shdr *section)
{
        if (section->sh_entsize == 8)
                return 8;
        if (elf_file_has_section(file, ".dynamic"))
                return 16;

        /* A static executable can have short stubs without saying so. Each begins with a jump. */
        const uint8_t *first = elf_file_bytes(file, section->sh_offset, 16);
        return first && first[0] == 0xff && first[8] == 0xff ? 8 : 16;
}

static uint64_t slot_of_stub(const struct elf_file *file, uint64_t file_offset,
                             const struct plt_entry *stub)
{
        const uint8_t *code = elf_file_bytes(file, file_offset, stub->size);
        if (!code)
                return 0;

        switch (file->header.e_machine) {
        case EM_X86_64:
                return slot_on_x86(code, stub->size, stub->address);
        case EM_AARCH64:
                return slot_on_arm64(code, stub->size, stub->address);
        default:
                return 0;
        }
}

bool plt_find(const struct elf_file *file, const struct symbols *symbols, uint64_t address,
              struct plt_entry *out)
{
        for (size_t i = 0; i < file->plt_count; i++) {
                const GElf_Shdr *section = &file->plts[i];
                if (address - section->sh_addr >= section->sh_size)
                        continue;

                uint64_t size = stub_size(file, section);
                uint64_t offset = (address - section->sh_addr) / size * size;
                *out = (struct plt_entry){ .address = section->sh_addr + offset, .size = size };

                uint64_t slot = slot_of_stub(file, section->sh_offset + offset, out);
                if (slot)
                        out->target = slot_target(file, symbols, slot);
                return true;
        }
        return false;
}
