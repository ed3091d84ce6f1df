/* One ELF file, and the few things that everything else asks of it. */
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
        GElf_Shdr plts[4]; /* the sections with stubs, which are looked in for every unnamed address
                            */
        size_t plt_count;
        char build_id[BUILD_ID_TEXT_SIZE]; /* hexadecimal, or empty */
};

/* Each takes over what it is given, also on failure. */
int elf_file_open(int fd, struct elf_file **out, struct error *err);
int elf_file_from_memory(void *image, size_t size, struct elf_file **out, struct error *err);

void elf_file_free(struct elf_file *file);
DEFINE_CLEANUP(struct elf_file *, elf_file_free)

/* Returns the section if it has contents in this file, else NULL. `header` may be NULL. */
Elf_Scn *elf_file_section(const struct elf_file *file, const char *name, GElf_Shdr *header);

/* Returns `size` bytes at a file offset, or NULL. */
const uint8_t *elf_file_bytes(const struct elf_file *file, uint64_t offset, uint64_t size);

/* Lets go of the pages that have been read from a large file, which may be NULL. They come back
 * from the page cache when they are next needed. */
void elf_file_release_pages(const struct elf_file *file);

int elf_file_code_segments(const struct elf_file *file, segment_vector *segments);

/* Writes a build id as text. One that is too long comes out empty. */
void build_id_format(const void *bytes, size_t size, char text[BUILD_ID_TEXT_SIZE]);
