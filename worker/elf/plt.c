#include "worker/elf/plt.h"

#include "lib/base/cursor.h"

/* Each returns the address of the slot that the stub jumps through, or 0. */

static uint64_t slot_on_x86(const uint8_t *code, size_t size, uint64_t address)
{
        static const uint8_t branch_target[] = { 0xf3, 0x0f, 0x1e, 0xfa }, bound_prefix = 0xf2;
        const uint16_t jump_through_memory = 0x25ff;
        struct cursor cursor = cursor_over(code, size);

        if (memcmp(code, branch_target, sizeof(branch_target)) == 0)
                cursor_take(&cursor, sizeof(branch_target));
        if (*cursor.position == bound_prefix)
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
        if ((adrp & 0x9f00001f) != 0x90000010 || (load & 0xffc003ff) != 0xf9400211)
                return 0;

        int64_t pages = (adrp >> 29 & 3) | (adrp >> 5 & 0x7ffff) << 2;
        pages -= (pages & 1 << 20) * 2;
        return (address & ~UINT64_C(0xfff)) + (uint64_t)pages * 4096 +
               (uint64_t)(load >> 10 & 0xfff) * 8;
}

static const char *relocation_target(Elf *elf, const GElf_Shdr *section,
                                     const GElf_Rela *relocation, const struct symbols *symbols)
{
        if (GELF_R_SYM(relocation->r_info) == 0) {
                /* A function of this file with several implementations; the addend is its resolver.
                 */
                const struct symbol *resolver = symbols_preceding(symbols, relocation->r_addend);
                return resolver && resolver->address == (uint64_t)relocation->r_addend
                               ? resolver->name
                               : NULL;
        }

        Elf_Scn *table = elf_getscn(elf, section->sh_link);
        GElf_Shdr header;
        GElf_Sym symbol;
        if (!gelf_getshdr(table, &header) ||
            !gelf_getsym(elf_getdata(table, NULL), (int)GELF_R_SYM(relocation->r_info), &symbol))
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
                Elf_Data *data = elf_getdata(elf_file_section(file, sections[i], &header), NULL);

                for (int k = 0; data && gelf_getrela(data, k, &relocation); k++)
                        if (relocation.r_offset == slot)
                                return relocation_target(file->elf, &header, &relocation, symbols);
        }
        return NULL;
}

bool plt_find(const struct elf_file *file, const struct symbols *symbols, uint64_t address,
              struct plt_entry *out)
{
        for (size_t i = 0; i < file->plt_count; i++) {
                GElf_Shdr header = file->plts[i];
                if (address - header.sh_addr >= header.sh_size)
                        continue;

                /* A static executable has short stubs, and does not say so. */
                bool is_static = !elf_file_section(file, ".dynamic", NULL);
                const uint8_t *first = elf_file_bytes(file, header.sh_offset, 16);
                bool is_short = header.sh_entsize == 8 ||
                                (is_static && first && first[0] == 0xff && first[8] == 0xff);
                uint64_t size = is_short ? 8 : 16;
                uint64_t offset = (address - header.sh_addr) / size * size;
                *out = (struct plt_entry){ header.sh_addr + offset, size, NULL };

                const uint8_t *code = elf_file_bytes(file, header.sh_offset + offset, size);
                uint64_t slot = 0;
                if (code && file->header.e_machine == EM_X86_64)
                        slot = slot_on_x86(code, size, out->address);
                if (code && file->header.e_machine == EM_AARCH64)
                        slot = slot_on_arm64(code, size, out->address);
                if (slot)
                        out->target = slot_target(file, symbols, slot);
                return true;
        }
        return false;
}
