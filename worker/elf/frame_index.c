#include "worker/elf/frame_index.h"

#include <dwarf.h>

#include "lib/base/radix_sort.h"

/* Reads a number in a DW_EH_PE format. Compilers use only those of a fixed size for addresses. */
static uint64_t read_encoded(struct cursor *cursor, uint8_t encoding, const unsigned char *identity)
{
        switch (encoding & 0x0f) {
        case DW_EH_PE_absptr:
                return identity[EI_CLASS] == ELFCLASS32 ? cursor_value(cursor, uint32_t)
                                                        : cursor_value(cursor, uint64_t);
        case DW_EH_PE_udata4:
                return cursor_value(cursor, uint32_t);
        case DW_EH_PE_sdata4:
                return cursor_value(cursor, int32_t);
        case DW_EH_PE_udata8:
        case DW_EH_PE_sdata8:
                return cursor_value(cursor, uint64_t);
        default:
                cursor->failed = true;
                return 0;
        }
}

static bool read_entry(const struct frame_section *section, Dwarf_Off offset, bool is_cie,
                       Dwarf_CFI_Entry *entry)
{
        Dwarf_Off next;
        return dwarf_next_cfi(section->identity, (Elf_Data *)&section->data,
                              !section->is_debug_frame, offset, &next, entry) == 0 &&
               dwarf_cfi_cie_p(entry) == is_cie;
}

/* How the entries of a CIE write their addresses. */
static uint8_t address_encoding(const struct frame_section *section, const Dwarf_CIE *cie)
{
        struct cursor data = cursor_over(cie->augmentation_data, cie->augmentation_data_size);

        for (const char *letter = cie->augmentation; *letter; letter++) {
                uint8_t encoding = strchr("LPR", *letter) ? cursor_value(&data, uint8_t) : 0;
                if (*letter == 'R')
                        return data.failed ? DW_EH_PE_omit : encoding;
                if (*letter == 'P')
                        read_encoded(&data, encoding, section->identity);
        }
        return DW_EH_PE_absptr;
}

static int add_section(struct frame_index *index, const struct frame_section *section)
{
        Dwarf_Off cie = -1;
        uint8_t encoding = DW_EH_PE_omit;

        for (Dwarf_Off offset = 0, next = 0;; offset = next) {
                Dwarf_CFI_Entry entry;
                int result = dwarf_next_cfi(section->identity, (Elf_Data *)&section->data,
                                            !section->is_debug_frame, offset, &next, &entry);
                if (result > 0 || next <= offset || next == (Dwarf_Off)-1)
                        return 0;
                if (result < 0 || dwarf_cfi_cie_p(&entry))
                        continue;

                if (entry.fde.CIE_pointer != cie) {
                        Dwarf_CFI_Entry common;
                        cie = entry.fde.CIE_pointer;
                        encoding = read_entry(section, cie, true, &common)
                                           ? address_encoding(section, &common.cie)
                                           : DW_EH_PE_omit;
                }

                struct cursor cursor =
                        cursor_over(entry.fde.start, MAX(entry.fde.end - entry.fde.start, 0));
                uint64_t start = read_encoded(&cursor, encoding, section->identity);
                uint64_t size = read_encoded(&cursor, encoding, section->identity);

                /* The entries of functions that the linker dropped start at 0. */
                if (cursor.failed || start == 0 || size == 0 || size > UINT32_MAX ||
                    offset > INT32_MAX)
                        continue;
                if ((encoding & 0x70) == DW_EH_PE_pcrel)
                        start += section->address +
                                 (entry.fde.start - (const uint8_t *)section->data.d_buf);

                if (vector_push(&index->sorted, (struct frame_range){ start, size, offset,
                                                                      section->is_debug_frame }) <
                    0)
                        return -ENOMEM;
        }
}

bool frame_index_read(const struct frame_index *index, const struct frame_range *range,
                      Dwarf_CIE *cie, struct cursor *instructions)
{
        const struct frame_section *section = &index->sections[range->is_debug_frame];
        Dwarf_CFI_Entry own, common;
        if (!read_entry(section, range->entry, false, &own) ||
            !read_entry(section, own.fde.CIE_pointer, true, &common) ||
            common.cie.initial_instructions > common.cie.initial_instructions_end)
                return false;

        uint8_t encoding = address_encoding(section, &common.cie);
        *cie = common.cie;
        *instructions = cursor_over(own.fde.start, MAX(own.fde.end - own.fde.start, 0));
        read_encoded(instructions, encoding, section->identity); /* the start and the size */
        read_encoded(instructions, encoding, section->identity);
        if (cie->augmentation[0] == 'z')
                cursor_take(instructions, cursor_uleb128(instructions));
        return !instructions->failed && strchr("z", cie->augmentation[0]);
}

static bool find_by_name(const struct elf_file *file, const char *name, struct frame_section *out)
{
        GElf_Shdr header;
        Elf_Scn *section = elf_file_section(file, name, &header);
        if (!section || (header.sh_flags & SHF_COMPRESSED && elf_compress(section, 0, 0) < 0))
                return false;

        const Elf_Data *data = elf_getdata(section, NULL);
        if (!data || !data->d_buf)
                return false;

        out->data = *data;
        out->address = header.sh_addr;
        return true;
}

/* For a file without section headers. .eh_frame ends with a terminator, so the rest of its segment
 * will do for a size. */
static bool find_by_segment(const struct elf_file *file, struct frame_section *out)
{
        GElf_Phdr header;
        uint64_t address = 0;

        for (int i = 0; gelf_getphdr(file->elf, i, &header); i++) {
                const uint8_t *table = header.p_type == PT_GNU_EH_FRAME
                                               ? elf_file_bytes(file, header.p_offset, 8)
                                               : NULL;
                if (!table || table[1] != (DW_EH_PE_pcrel | DW_EH_PE_sdata4))
                        continue;

                struct cursor cursor = cursor_over(table + 4, 4);
                address = header.p_vaddr + 4 + cursor_value(&cursor, int32_t);
        }

        for (int i = 0; address && gelf_getphdr(file->elf, i, &header); i++) {
                uint64_t skipped = address - header.p_vaddr;
                if (header.p_type != PT_LOAD || skipped >= header.p_filesz)
                        continue;

                out->address = address;
                out->data.d_size = header.p_filesz - skipped;
                out->data.d_buf =
                        (void *)elf_file_bytes(file, header.p_offset + skipped, out->data.d_size);
                return out->data.d_buf;
        }
        return false;
}

static uint64_t start_of(const void *range)
{
        return ((const struct frame_range *)range)->start;
}

/* Of two for one function the search finds the later, which should be .eh_frame's. */
static int compare_ties(const void *left, const void *right)
{
        const struct frame_range *a = left, *b = right;
        return COMPARE(b->is_debug_frame, a->is_debug_frame);
}

int frame_index_add_debug_frame(struct frame_index *index, const struct elf_file *file)
{
        struct frame_section section = { file->elf, file->header.e_ident, .is_debug_frame = true };
        int r = 0;

        if (find_by_name(file, ".debug_frame", &section)) {
                index->sections[true] = section;
                r = add_section(index, &section);
        }
        if (radix_sort(&index->sorted, start_of, compare_ties) == 0)
                return r;

        frame_index_free(index);
        return -ENOMEM;
}

int frame_index_build(struct frame_index *index, const struct elf_file *file)
{
        struct frame_section section = { file->elf, file->header.e_ident };
        int r = 0;

        if (find_by_name(file, ".eh_frame", &section) || find_by_segment(file, &section)) {
                index->sections[false] = section;
                r = add_section(index, &section);
        }
        return r ?: frame_index_add_debug_frame(index, file);
}

void frame_index_free(struct frame_index *index)
{
        vector_free(&index->sorted);
}

const struct frame_range *frame_index_preceding(const struct frame_index *index, uint64_t address)
{
        size_t count = vector_count_up_to(&index->sorted, start, address);
        return count ? &index->sorted.items[count - 1] : NULL;
}

const struct frame_range *frame_index_find(const struct frame_index *index, uint64_t address)
{
        const struct frame_range *range = frame_index_preceding(index, address);
        return range && address - range->start < range->size ? range : NULL;
}
