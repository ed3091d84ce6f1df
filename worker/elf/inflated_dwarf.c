#include "worker/elf/inflated_dwarf.h"

#include <libdeflate.h>

#include "lib/base/cursor.h"
#include "lib/base/log.h"

enum {
        /* A smaller .debug_info gains too little. This limit also excludes the skeletons of split
         * DWARF, for which libdw needs a real file to find the .dwo files from. */
        SMALLEST_INFO = 256 << 10,
        LARGEST_IMAGE = 1 << 30,

        NAME_SIZE = 24,
};

/* The sections that are copied. The array itself is the image's table of section names. */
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

/* Where the contents of a section of the image come from. */
struct source {
        struct cursor bytes;
        uint64_t size; /* once inflated */
        bool is_compressed;
};

/* Returns false if the section exists and cannot be used. A missing one leaves `*out` alone. */
static bool find_source(const struct elf_file *file, const char *name, struct source *out)
{
        GElf_Shdr header;
        if (!elf_file_section(file, name, &header))
                return true;

        const uint8_t *bytes = elf_file_bytes(file, header.sh_offset, header.sh_size);
        if (!bytes)
                return false;

        *out = (struct source){
                .bytes = cursor_over(bytes, header.sh_size),
                .size = header.sh_size,
                .is_compressed = header.sh_flags & SHF_COMPRESSED,
        };
        if (!out->is_compressed)
                return true;

        Elf64_Chdr compression = cursor_value(&out->bytes, Elf64_Chdr);
        out->size = compression.ch_size;
        return compression.ch_type == ELFCOMPRESS_ZLIB && out->size < LARGEST_IMAGE;
}

DEFINE_CLEANUP(struct libdeflate_decompressor *, libdeflate_free_decompressor)

static int copy_section(struct libdeflate_decompressor *inflater, const struct source *source,
                        uint8_t *to)
{
        if (!source->is_compressed) {
                memcpy(to, source->bytes.position, source->size);
                return 0;
        }

        enum libdeflate_result result = libdeflate_zlib_decompress(
                inflater, source->bytes.position, source->bytes.remaining, to, source->size,
                /* actual_out_nbytes_ret= */ NULL);
        return result == LIBDEFLATE_SUCCESS ? 0 : -EBADMSG;
}

static int fill_image(struct image *image, const struct source *sources)
{
        _cleanup_(libdeflate_free_decompressorp) struct libdeflate_decompressor *inflater =
                libdeflate_alloc_decompressor();
        if (!inflater)
                return -ENOMEM;

        size_t offset = offsetof(struct image, contents);
        image->header.e_shnum = 1; /* section 0 is always empty */

        for (size_t i = 0; i < SECTION_COUNT; i++) {
                const struct source *source = &sources[i];
                if (source->size == 0)
                        continue;

                int r = copy_section(inflater, source, (uint8_t *)image + offset);
                if (r < 0)
                        return r;

                image->sections[image->header.e_shnum++] = (Elf64_Shdr){
                        .sh_name = i * NAME_SIZE,
                        .sh_type = i == NAMES ? SHT_STRTAB : SHT_PROGBITS,
                        .sh_offset = offset,
                        .sh_size = source->size,
                };
                offset += roundup(source->size, 8);
        }
        return 0;
}

static int build_image(const struct elf_file *file, const struct source *sources, size_t size,
                       struct elf_file **out, struct error *err)
{
        _cleanup_free_ struct image *image = malloc(size);
        if (!image)
                return error_no_memory(err);

        *image = (struct image){ .header = file->header };
        image->header.e_phoff = image->header.e_phnum = 0;
        image->header.e_shoff = offsetof(struct image, sections);
        image->header.e_shstrndx = 1 + NAMES;

        int r = fill_image(image, sources);
        if (r < 0)
                return r;

        return elf_file_from_memory(take_pointer(image), size, out, err);
}

struct elf_file *inflated_dwarf_of(const struct elf_file *file)
{
        struct source sources[SECTION_COUNT] = {
                [NAMES] = { .bytes = cursor_over(wanted, sizeof(wanted)), .size = sizeof(wanted) },
        };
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

        struct elf_file *inflated = NULL;
        struct error err = { 0 };
        int r = build_image(file, sources, size, &inflated, &err);
        log_ignored(r, &err, "inflating the DWARF of build %s", file->build_id);
        return inflated;
}
