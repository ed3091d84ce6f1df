#include "worker/elf/frame_index.h"

#include <assert.h>
#include <dwarf.h>

#include "lib/base/log.h"
#include "lib/base/radix_sort.h"

/* The two halves of a DW_EH_PE encoding. */
enum {
        ENCODING_FORMAT = 0x0f,
        ENCODING_BASE = 0x70, /* what the number is relative to */
};

/* Reads a number in a DW_EH_PE format. Compilers use only those of a fixed size for addresses. */
static uint64_t read_encoded(struct cursor *cursor, uint8_t encoding, const unsigned char *identity)
{
        switch (encoding & ENCODING_FORMAT) {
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

/* The DW_EH_PE encoding of the addresses in the FDEs that refer to a CIE. */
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

static uint8_t address_encoding_at(const struct frame_section *section, Dwarf_Off cie_offset)
{
        Dwarf_CFI_Entry entry;
        if (!read_entry(section, cie_offset, /* is_cie= */ true, &entry))
                return DW_EH_PE_omit;

        return address_encoding(section, &entry.cie);
}

/* Adds the FDE at `offset`, unless it is malformed or covers no code. */
static int add_fde(struct frame_index *index, const struct frame_section *section, Dwarf_Off offset,
                   const Dwarf_FDE *fde, uint8_t encoding)
{
        struct cursor cursor = cursor_over(fde->start, MAX(fde->end - fde->start, 0));
        uint64_t start = read_encoded(&cursor, encoding, section->identity);
        uint64_t size = read_encoded(&cursor, encoding, section->identity);

        /* The entries of functions that the linker dropped start at 0. */
        if (cursor.failed || start == 0 || size == 0 || size > UINT32_MAX || offset > INT32_MAX)
                return 0;
        if ((encoding & ENCODING_BASE) == DW_EH_PE_pcrel)
                start += section->address + (fde->start - (const uint8_t *)section->data.d_buf);

        struct frame_range range = {
                .start = start,
                .size = size,
                .entry = offset,
                .is_debug_frame = section->is_debug_frame,
        };
        return vector_push(&index->sorted, range);
}

/* The encoding of the addresses in the FDEs of the CIE that was last used. */
struct recent_cie {
        Dwarf_Off offset;
        uint8_t encoding;
};

static uint8_t encoding_of(const struct frame_section *section, const Dwarf_FDE *fde,
                           struct recent_cie *recent)
{
        if (fde->CIE_pointer != recent->offset)
                *recent = (struct recent_cie){
                        .offset = fde->CIE_pointer,
                        .encoding = address_encoding_at(section, fde->CIE_pointer),
                };
        return recent->encoding;
}

/* Adds the entries up to the first terminator, and gives its offset. */
static int add_section(struct frame_index *index, const struct frame_section *section,
                       Dwarf_Off *end)
{
        struct recent_cie recent = { .offset = -1 };

        index->sections[section->is_debug_frame] = *section;

        for (Dwarf_Off offset = 0, next = 0;; offset = next) {
                Dwarf_CFI_Entry entry;
                int result = dwarf_next_cfi(section->identity, (Elf_Data *)&section->data,
                                            !section->is_debug_frame, offset, &next, &entry);
                *end = offset;
                if (result > 0 || next <= offset || next == (Dwarf_Off)-1)
                        return 0;
                if (result < 0 || dwarf_cfi_cie_p(&entry))
                        continue;

                int r = add_fde(index, section, offset, &entry.fde,
                                encoding_of(section, &entry.fde, &recent));
                if (r < 0)
                        return r;
        }
}

/* .eh_frame_hdr, with the encodings that every linker gives it. */
struct search_table {
        uint64_t address;
        uint64_t eh_frame_address; /* 0 if there is no table */
        struct cursor entries;     /* the distances from `address` to a function and to its FDE */
};

static struct search_table find_search_table(const struct elf_file *file)
{
        struct search_table table = { 0 };
        GElf_Phdr header;

        for (int i = 0; gelf_getphdr(file->elf, i, &header); i++) {
                if (header.p_type != PT_GNU_EH_FRAME)
                        continue;

                /* A version, and the encodings of the pointer, the count and the entries. */
                const uint8_t *bytes = elf_file_bytes(file, header.p_offset, header.p_filesz);
                if (!bytes || header.p_filesz < 8 || bytes[1] != (DW_EH_PE_pcrel | DW_EH_PE_sdata4))
                        continue;

                struct cursor rest = cursor_over(bytes + 4, header.p_filesz - 4);
                table.address = header.p_vaddr;
                table.eh_frame_address = header.p_vaddr + 4 + cursor_value(&rest, int32_t);
                if (bytes[2] != DW_EH_PE_udata4 || bytes[3] != (DW_EH_PE_datarel | DW_EH_PE_sdata4))
                        continue;

                size_t size = cursor_value(&rest, uint32_t) * (2 * sizeof(int32_t));
                table.entries = cursor_over(rest.position, MIN(size, rest.remaining));
        }
        return table;
}

/* BOLT writes its new entries, a terminator, and then the old entries. Some of those describe code
 * that has been written over, and the search table lists the ones that still hold. */
static int add_listed_after(struct frame_index *index, const struct frame_section *section,
                            struct search_table table, Dwarf_Off terminator)
{
        struct recent_cie recent = { .offset = -1 };
        if (terminator + sizeof(uint32_t) >= section->data.d_size)
                return 0;

        while (cursor_has_more(&table.entries)) {
                cursor_take(&table.entries, sizeof(int32_t));
                Dwarf_Off offset =
                        table.address + cursor_value(&table.entries, int32_t) - section->address;
                Dwarf_CFI_Entry entry;

                if (offset <= terminator || offset >= section->data.d_size ||
                    !read_entry(section, offset, /* is_cie= */ false, &entry))
                        continue;

                int r = add_fde(index, section, offset, &entry.fde,
                                encoding_of(section, &entry.fde, &recent));
                if (r < 0)
                        return r;
        }
        return 0;
}

bool frame_index_read(const struct frame_index *index, const struct frame_range *range,
                      Dwarf_CIE *cie, struct cursor *instructions)
{
        const struct frame_section *section = &index->sections[range->is_debug_frame];
        Dwarf_CFI_Entry own, common;
        if (!read_entry(section, range->entry, /* is_cie= */ false, &own) ||
            !read_entry(section, own.fde.CIE_pointer, /* is_cie= */ true, &common) ||
            common.cie.initial_instructions > common.cie.initial_instructions_end)
                return false;

        uint8_t encoding = address_encoding(section, &common.cie);
        *cie = common.cie;
        *instructions = cursor_over(own.fde.start, MAX(own.fde.end - own.fde.start, 0));
        read_encoded(instructions, encoding, section->identity); /* the start and the size */
        read_encoded(instructions, encoding, section->identity);
        if (cie->augmentation[0] == 'z')
                cursor_take(instructions, cursor_uleb128(instructions));
        else if (cie->augmentation[0] != '\0')
                return false; /* the length of its data is unknown */
        return !instructions->failed;
}

static bool find_by_name(const struct elf_file *file, const char *name, struct frame_section *out)
{
        GElf_Shdr header;
        Elf_Scn *section = elf_file_section(file, name, &header);
        if (!section)
                return false;

        if (header.sh_flags & SHF_COMPRESSED &&
            elf_compress(section, /* type= */ 0, /* flags= */ 0) < 0) {
                log_ignored(-EBADMSG, /* err= */ NULL, "inflating %s (%s)", name, elf_errmsg(-1));
                return false;
        }

        const Elf_Data *data = elf_section_data(section);
        if (!data || !data->d_buf)
                return false;

        out->data = *data;
        out->address = header.sh_addr;
        return true;
}

/* For a file without section headers. .eh_frame ends with a terminator, so the rest of its segment
 * will do for a size. */
static bool find_by_segment(const struct elf_file *file, uint64_t address,
                            struct frame_section *out)
{
        GElf_Phdr header;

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

/* If both sections describe a function, .eh_frame should win. A search finds the last of the ranges
 * that start at one address. */
static int compare_ties(const void *left, const void *right)
{
        const struct frame_range *a = left, *b = right;
        return COMPARE(b->is_debug_frame, a->is_debug_frame);
}

int frame_index_add_debug_frame(struct frame_index *index, const struct elf_file *file)
{
        assert(!index->sections[DEBUG_FRAME].elf);

        struct frame_section section = {
                .elf = file->elf,
                .identity = file->header.e_ident,
                .is_debug_frame = true,
        };
        Dwarf_Off end;
        int r = 0;
        if (find_by_name(file, ".debug_frame", &section))
                r = add_section(index, &section, &end);

        /* Sorted even after a failure, because it will still be searched. */
        if (radix_sort(&index->sorted, start_of, compare_ties) < 0) {
                frame_index_free(index);
                return -ENOMEM;
        }
        return r;
}

int frame_index_build(struct frame_index *index, const struct elf_file *file)
{
        assert(index->sorted.count == 0);

        struct frame_section section = { .elf = file->elf, .identity = file->header.e_ident };
        struct search_table table = find_search_table(file);

        if (find_by_name(file, ".eh_frame", &section) ||
            find_by_segment(file, table.eh_frame_address, &section)) {
                Dwarf_Off end;

                int r = add_section(index, &section, &end);
                if (r < 0)
                        return r;

                r = add_listed_after(index, &section, table, end);
                if (r < 0)
                        return r;
        }
        return frame_index_add_debug_frame(index, file);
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
