#include "worker/elf/debug_files.h"

#include <elfutils/libdwelf.h>
#include <lzma.h>
#include <zlib.h>

#include "lib/base/text.h"
#include "worker/elf/files.h"

#define DEBUG_FOLDER "/usr/lib/debug"

enum {
        MOST_CANDIDATES = 64
};

/* What proves that a file is the one that is wanted. */
struct proof {
        const char *build_id;
        const GElf_Word *crc; /* serves where either has no build id; may be NULL */
        bool may_be_stripped;
};

static bool is_proven(const struct elf_file *file, struct proof proof)
{
        /* The stripped binary has the build id too, and often the same name. */
        if (!proof.may_be_stripped && !elf_file_section(file, ".symtab", NULL) &&
            !elf_file_section(file, ".debug_info", NULL) &&
            !elf_file_section(file, ".debug_str", NULL))
                return false;
        if (file->build_id[0] && proof.build_id[0])
                return text_equal(file->build_id, proof.build_id);

        size_t size = 0;
        const char *bytes = elf_rawfile(file->elf, &size);
        return proof.crc && bytes && crc32_z(0, (const Bytef *)bytes, size) == *proof.crc;
}

/* Frees `path`, which may be NULL. */
static struct elf_file *request(char *path, struct proof proof)
{
        _cleanup_free_ char *owned = path;

        for (uint32_t rejected = 0; owned && rejected < MOST_CANDIDATES; rejected++) {
                _cleanup_(elf_file_freep) struct elf_file *file = NULL;
                struct error ignored;
                int fd = files_request(owned, rejected);
                if (fd < 0)
                        break;
                if (elf_file_open(fd, &file, &ignored) == 0 && is_proven(file, proof))
                        return take_pointer(file);
        }
        return NULL;
}

static struct elf_file *request_by_build_id(const char *build_id)
{
        if (strlen(build_id) < 4)
                return NULL;
        return request(text_format(DEBUG_FOLDER "/.build-id/%.2s/%s.debug", build_id, build_id + 2),
                       (struct proof){ build_id });
}

struct elf_file *debug_file_in_place_of(const char *path, const char *build_id)
{
        return request(strdup(path), (struct proof){ build_id, .may_be_stripped = true })
                ?: request(text_format("%s.debug", path), (struct proof){ build_id })
                ?: request_by_build_id(build_id);
}

struct elf_file *debug_file_of(const struct elf_file *binary, const char *path)
{
        static const struct {
                const char *before;
                const char *after;
        } places[] = { { "", "" }, { "", ".debug/" }, { DEBUG_FOLDER, "" } };
        int folder_length = (int)(text_basename(path) - path);

        struct elf_file *found = request_by_build_id(binary->build_id);
        GElf_Word crc;
        const char *link = dwelf_elf_gnu_debuglink(binary->elf, &crc);

        for (size_t i = 0; link && !found && i < ARRAY_SIZE(places); i++)
                found = request(text_format("%s%.*s%s%s", places[i].before, folder_length, path,
                                            places[i].after, link),
                                (struct proof){ binary->build_id, &crc });
        return found;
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
        return request(text_format("%.*s%s", folder_length, path, link), (struct proof){ build_id })
                       ?: request_by_build_id(build_id);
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
