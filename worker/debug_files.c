#include "worker/debug_files.h"

#include <elfutils/libdwelf.h>
#include <lzma.h>
#include <zlib.h>

#include "lib/base/text.h"
#include "worker/files.h"

#define DEBUG_FOLDER "/usr/lib/debug"

/* Frees `path`, which may be NULL. */
static struct elf_file *request(char *path)
{
        int fd = path ? files_request(path) : -ENOMEM;
        free(path);

        struct elf_file *file = NULL;
        struct error ignored;
        if (fd >= 0)
                elf_file_open(fd, &file, &ignored);
        return file;
}

static struct elf_file *request_build(char *path, const char *build_id)
{
        _cleanup_(elf_file_freep) struct elf_file *file = request(path);
        return file && text_equal(file->build_id, build_id) ? take_pointer(file) : NULL;
}

struct elf_file *debug_file_by_build_id(const char *build_id)
{
        if (strlen(build_id) < 4)
                return NULL;
        return request_build(
                text_format(DEBUG_FOLDER "/.build-id/%.2s/%s.debug", build_id, build_id + 2),
                build_id);
}

static bool belongs(const struct elf_file *file, const struct elf_file *binary, GElf_Word crc)
{
        if (file->build_id[0] && binary->build_id[0]) {
                /* A link may have the name of the stripped binary itself. */
                bool adds_something = elf_file_section(file, ".debug_info", NULL) ||
                                      elf_file_section(file, ".symtab", NULL);
                return adds_something && text_equal(file->build_id, binary->build_id);
        }

        size_t size = 0;
        const char *bytes = elf_rawfile(file->elf, &size);
        return bytes && crc32_z(0, (const Bytef *)bytes, size) == crc;
}

struct elf_file *debug_file_of(const struct elf_file *binary, const char *path)
{
        struct elf_file *found = debug_file_by_build_id(binary->build_id);
        GElf_Word crc;
        const char *link = dwelf_elf_gnu_debuglink(binary->elf, &crc);
        if (found || !link)
                return found;

        static const struct {
                const char *before;
                const char *after;
        } places[] = { { "", "" }, { "", ".debug/" }, { DEBUG_FOLDER, "" } };
        int folder_length = (int)(text_basename(path) - path);

        for (size_t i = 0; i < ARRAY_SIZE(places); i++) {
                _cleanup_(elf_file_freep) struct elf_file *file =
                        request(text_format("%s%.*s%s%s", places[i].before, folder_length, path,
                                            places[i].after, link));
                if (file && belongs(file, binary, crc))
                        return take_pointer(file);
        }
        return NULL;
}

struct elf_file *debug_file_shared_by(Dwarf *dwarf, const char *path)
{
        const char *link;
        const void *bytes;
        ssize_t size = dwelf_dwarf_gnu_debugaltlink(dwarf, &link, &bytes);
        if (size <= 0)
                return NULL;

        char build_id[BUILD_ID_TEXT_SIZE];
        build_id_format(bytes, size, build_id);

        int folder_length = link[0] == '/' ? 0 : (int)(text_basename(path) - path);
        return request_build(text_format("%.*s%s", folder_length, path, link), build_id)
                       ?: debug_file_by_build_id(build_id);
}

struct elf_file *debug_file_embedded_in(const struct elf_file *binary)
{
        const size_t largest = 128 << 20;
        Elf_Scn *section = elf_file_section(binary, ".gnu_debugdata", NULL);
        Elf_Data *packed = section ? elf_getdata(section, NULL) : NULL;
        if (!packed || !packed->d_buf)
                return NULL;

        for (size_t capacity = packed->d_size * 8 + 4096; capacity <= largest; capacity *= 4) {
                _cleanup_free_ uint8_t *image = malloc(capacity);
                uint64_t memory_limit = largest;
                size_t used = 0, size = 0;
                if (!image)
                        return NULL;

                lzma_ret result =
                        lzma_stream_buffer_decode(&memory_limit, 0, NULL, packed->d_buf, &used,
                                                  packed->d_size, image, &size, capacity);
                if (result == LZMA_BUF_ERROR)
                        continue;

                struct elf_file *file = NULL;
                struct error ignored;
                if (result == LZMA_OK)
                        elf_file_from_memory(take_pointer(image), size, &file, &ignored);
                return file;
        }
        return NULL;
}
