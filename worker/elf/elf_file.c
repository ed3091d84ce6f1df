#include "worker/elf/elf_file.h"

#include <elfutils/libdwelf.h>
#include <sys/mman.h>

#include "lib/base/text.h"

void build_id_format(const void *bytes, size_t size, char text[BUILD_ID_TEXT_SIZE])
{
        text[0] = '\0';
        for (size_t i = 0; i < size && size * 2 < BUILD_ID_TEXT_SIZE; i++)
                sprintf(text + i * 2, "%02x", ((const uint8_t *)bytes)[i]);
}

static void find_plts(struct elf_file *file)
{
        static const char *const names[ARRAY_SIZE(file->plts)] = {
                ".plt",
                ".plt.sec",
                ".plt.got",
                ".iplt",
        };

        for (size_t i = 0; i < ARRAY_SIZE(names); i++)
                if (elf_file_section(file, names[i], &file->plts[file->plt_count]))
                        file->plt_count++;
}

/* Makes a file that owns the `elf`, `fd` and `image` of `parts`. A failure releases them. */
static int adopt(struct elf_file parts, struct elf_file **out, struct error *err)
{
        _cleanup_(elf_file_freep) struct elf_file *file = malloc(sizeof(*file));
        if (!file) {
                elf_end(parts.elf);
                closep(&parts.fd);
                free(parts.image);
                return error_no_memory(err);
        }

        *file = parts;
        if (!file->elf || elf_kind(file->elf) != ELF_K_ELF ||
            !gelf_getehdr(file->elf, &file->header))
                return error_set(err, -ENOEXEC, "it is not a valid ELF file");

        find_plts(file);

        const void *build_id;
        ssize_t size = dwelf_elf_gnu_build_id(file->elf, &build_id);
        if (size > 0)
                build_id_format(build_id, size, file->build_id);

        *out = take_pointer(file);
        return 0;
}

int elf_file_open(int fd, struct elf_file **out, struct error *err)
{
        elf_version(EV_CURRENT);

        Elf *elf = elf_begin(fd, ELF_C_READ_MMAP, /* ref= */ NULL);
        return adopt((struct elf_file){ .elf = elf, .fd = fd }, out, err);
}

int elf_file_from_memory(void *image, size_t size, struct elf_file **out, struct error *err)
{
        elf_version(EV_CURRENT);

        Elf *elf = elf_memory(image, size);
        return adopt((struct elf_file){ .elf = elf, .fd = -1, .image = image }, out, err);
}

void elf_file_free(struct elf_file *file)
{
        if (!file)
                return;

        elf_end(file->elf);
        closep(&file->fd);
        free(file->image);
        free(file);
}

Elf_Scn *elf_file_section(const struct elf_file *file, const char *name, GElf_Shdr *header)
{
        size_t names;
        if (!file || elf_getshdrstrndx(file->elf, &names) < 0)
                return NULL;

        for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
                if (!gelf_getshdr(section, header) || header->sh_type == SHT_NOBITS)
                        continue;
                if (text_equal(elf_strptr(file->elf, names, header->sh_name) ?: "", name))
                        return section;
        }
        return NULL;
}

bool elf_file_has_section(const struct elf_file *file, const char *name)
{
        GElf_Shdr header;

        return elf_file_section(file, name, &header);
}

Elf_Scn *elf_file_next_symbol_table(const struct elf_file *file, Elf_Scn *previous,
                                    GElf_Shdr *header)
{
        if (!file)
                return NULL;

        for (Elf_Scn *section = previous; (section = elf_nextscn(file->elf, section));)
                if (gelf_getshdr(section, header) &&
                    (header->sh_type == SHT_SYMTAB || header->sh_type == SHT_DYNSYM))
                        return section;
        return NULL;
}

const uint8_t *elf_file_bytes(const struct elf_file *file, uint64_t offset, uint64_t size)
{
        size_t file_size = 0;
        const char *bytes = elf_rawfile(file->elf, &file_size);
        if (!bytes || offset > file_size || size > file_size - offset)
                return NULL;

        return (const uint8_t *)bytes + offset;
}

void elf_file_release_pages(const struct elf_file *file)
{
        const size_t large = 4 << 20;
        if (!file || file->image)
                return;

        size_t size = 0;
        char *mapping = elf_rawfile(file->elf, &size);
        if (mapping && size >= large)
                madvise(mapping, size, MADV_DONTNEED);
}

int elf_file_code_segments(const struct elf_file *file, segment_vector *segments)
{
        GElf_Phdr header;

        for (int i = 0; segments->count < SEGMENT_LIMIT && gelf_getphdr(file->elf, i, &header);
             i++) {
                if (header.p_type != PT_LOAD || !(header.p_flags & PF_X))
                        continue;

                struct segment segment = {
                        .file_offset = header.p_offset,
                        .address = header.p_vaddr,
                        .size = header.p_filesz,
                };
                if (vector_push(segments, segment) < 0)
                        return -ENOMEM;
        }
        return 0;
}
