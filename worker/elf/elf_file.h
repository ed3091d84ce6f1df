/* An open ELF file: its sections, segments, bytes and build id. */
#pragma once

#include <gelf.h>

#include "lib/base/error.h"
#include "lib/worker/worker_protocol.h"

enum {
        BUILD_ID_TEXT_SIZE = 129
};

struct elf_file {
        Elf *elf;
        int fd;
        void *image; /* for a file that exists only in memory */
        GElf_Ehdr header;
        /* The PLT sections. They are kept because every address without a symbol is looked for in
         * them. */
        GElf_Shdr plts[4];
        size_t plt_count;
        char build_id[BUILD_ID_TEXT_SIZE]; /* hexadecimal, or empty */
};

/* These take over `fd` and `image`, even if they fail. */
int elf_file_open(int fd, struct elf_file **out, struct error *err);
int elf_file_from_memory(void *image, size_t size, struct elf_file **out, struct error *err);

void elf_file_free(struct elf_file *file);
DEFINE_CLEANUP(struct elf_file *, elf_file_free)

/* Returns the section if it has contents in this file, else NULL. `file` may be NULL. */
Elf_Scn *elf_file_section(const struct elf_file *file, const char *name, GElf_Shdr *header);
bool elf_file_has_section(const struct elf_file *file, const char *name);

/* Returns the next .symtab or .dynsym after `previous`, which is NULL for the first. Returns NULL
 * after the last, or if `file` is NULL. */
Elf_Scn *elf_file_next_symbol_table(const struct elf_file *file, Elf_Scn *previous,
                                    GElf_Shdr *header);

/* The contents of a section, or NULL. `section` may be NULL. */
static inline Elf_Data *elf_section_data(Elf_Scn *section)
{
        return elf_getdata(section, /* previous= */ NULL);
}

/* Returns `size` bytes at a file offset, or NULL. */
const uint8_t *elf_file_bytes(const struct elf_file *file, uint64_t offset, uint64_t size);

/* Lets go of the pages that have been read from a large file, which may be NULL. They come back
 * from the page cache when they are next needed. */
void elf_file_release_pages(const struct elf_file *file);

/* Appends the executable segments, until the vector has SEGMENT_LIMIT. */
int elf_file_code_segments(const struct elf_file *file, segment_vector *segments);

/* Writes a build id as text. One that is too long comes out empty. */
void build_id_format(const void *bytes, size_t size, char text[BUILD_ID_TEXT_SIZE]);
