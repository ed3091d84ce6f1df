#include "worker/elf/inflated_dwarf.h"

#include <libdeflate.h>

#include "lib/base/cursor.h"

enum {
        /* Less is not worth it. That also leaves out the skeletons of split DWARF, whose other
         * files libdw finds by the descriptor. */
        SMALLEST_INFO = 256 << 10,
        LARGEST_IMAGE = 1 << 30,

        NAME_SIZE = 24,
};

static const char wanted[][NAME_SIZE] = {
        ".shstrtab",   ".debug_info",        ".debug_abbrev", ".debug_str",
        ".debug_line", ".debug_line_str",    ".debug_ranges", ".debug_rnglists",
        ".debug_addr", ".debug_str_offsets", ".debug_types",  ".gnu_debugaltlink",
};

enum {
        NAMES,
        INFO,
        SECTION_COUNT = ARRAY_SIZE(wanted)
};

struct image {
        Elf64_Ehdr header;
        Elf64_Shdr sections[1 + SECTION_COUNT];
        uint8_t contents[];
};

struct source {
        struct cursor bytes;
        uint64_t size; /* once inflated */
        bool is_compressed;
};

static bool find_source(const struct elf_file *file, const char *name, struct source *out)
{
        GElf_Shdr header;
        if (!elf_file_section(file, name, &header))
                return true;

        const uint8_t *bytes = elf_file_bytes(file, header.sh_offset, header.sh_size);
        *out = (struct source){ cursor_over(bytes, header.sh_size), header.sh_size,
                                header.sh_flags & SHF_COMPRESSED };
        if (!bytes || !out->is_compressed)
                return bytes;

        Elf64_Chdr compression = cursor_value(&out->bytes, Elf64_Chdr);
        out->size = compression.ch_size;
        return compression.ch_type == ELFCOMPRESS_ZLIB && out->size < LARGEST_IMAGE;
}

static bool fill(struct image *image, const struct source *sources)
{
        struct libdeflate_decompressor *inflater = libdeflate_alloc_decompressor();
        size_t offset = offsetof(struct image, contents), count = 1;
        bool is_whole = inflater;

        for (size_t i = 0; i < SECTION_COUNT && is_whole;
             offset += roundup(sources[i].size, 8), i++) {
                const struct source *source = &sources[i];
                uint8_t *place = (uint8_t *)image + offset;
                if (source->size == 0)
                        continue;

                image->sections[count++] =
                        (Elf64_Shdr){ .sh_name = i * NAME_SIZE,
                                      .sh_type = i == NAMES ? SHT_STRTAB : SHT_PROGBITS,
                                      .sh_offset = offset,
                                      .sh_size = source->size };
                if (source->is_compressed)
                        is_whole = libdeflate_zlib_decompress(inflater, source->bytes.position,
                                                              source->bytes.remaining, place,
                                                              source->size,
                                                              NULL) == LIBDEFLATE_SUCCESS;
                else
                        memcpy(place, source->bytes.position, source->size);
        }

        libdeflate_free_decompressor(inflater);
        image->header.e_shnum = count;
        return is_whole;
}

struct elf_file *inflated_dwarf_of(const struct elf_file *file)
{
        struct source sources[SECTION_COUNT] = { [NAMES] = { cursor_over(wanted, sizeof(wanted)),
                                                             sizeof(wanted) } };
        size_t size = sizeof(struct image) + sizeof(wanted);

        if (file->header.e_ident[EI_CLASS] != ELFCLASS64 ||
            file->header.e_ident[EI_DATA] != ELFDATA2LSB)
                return NULL;
        for (size_t i = INFO; i < SECTION_COUNT; i++) {
                if (!find_source(file, wanted[i], &sources[i]))
                        return NULL;
                size += roundup(sources[i].size, 8);
        }
        if (!sources[INFO].is_compressed || sources[INFO].size < SMALLEST_INFO ||
            size > LARGEST_IMAGE)
                return NULL;

        _cleanup_free_ struct image *image = malloc(size);
        if (!image)
                return NULL;

        *image = (struct image){ file->header };
        image->header.e_phoff = image->header.e_phnum = 0;
        image->header.e_shoff = offsetof(struct image, sections);
        image->header.e_shstrndx = 1 + NAMES;

        struct elf_file *inflated = NULL;
        if (fill(image, sources))
                elf_file_from_memory(take_pointer(image), size, &inflated, &(struct error){ 0 });
        return inflated;
}
