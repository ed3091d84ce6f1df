#include "worker/elf/debug_files.h"

#include <elfutils/libdwelf.h>
#include <lzma.h>
#include <zlib.h>

#include "lib/base/log.h"
#include "lib/base/text.h"
#include "worker/elf/files.h"

#define DEBUG_FOLDER "/usr/lib/debug"

enum {
        MOST_CANDIDATES = 64
};

/* What proves that a file is the one that is wanted. */
struct proof {
        const char *build_id;
        const GElf_Word *crc; /* used if either file has no build id; may be NULL */
        bool may_be_stripped;
};

static bool is_proven(const struct elf_file *file, struct proof proof)
{
        /* The stripped binary has the build id too, and often the same name. */
        if (!proof.may_be_stripped && !elf_file_has_section(file, ".symtab") &&
            !elf_file_has_section(file, ".debug_info") && !elf_file_has_section(file, ".debug_str"))
                return false;
        if (file->build_id[0] && proof.build_id[0])
                return text_equal(file->build_id, proof.build_id);

        size_t size = 0;
        const char *bytes = elf_rawfile(file->elf, &size);
        return proof.crc && bytes && crc32_z(0, (const Bytef *)bytes, size) == *proof.crc;
}

/* Takes over `fd`. */
static int open_candidate(int fd, struct proof proof, struct elf_file **out, struct error *err)
{
        _cleanup_(elf_file_freep) struct elf_file *file = NULL;
        int r = elf_file_open(fd, &file, err);
        if (r < 0)
                return r;
        if (!is_proven(file, proof))
                return error_set(err, -ESTALE, "it is stripped, or is of another build");

        *out = take_pointer(file);
        return 0;
}

/* Asks for the candidates for a path in turn, and returns the first that is proven. Frees `path`,
 * which may be NULL. */
static struct elf_file *request(char *path, struct proof proof)
{
        _cleanup_free_ char *owned = path;
        if (!owned)
                return NULL;

        for (uint32_t rejected = 0; rejected < MOST_CANDIDATES; rejected++) {
                int fd = files_request(owned, rejected);
                if (fd < 0)
                        break;

                struct elf_file *file = NULL;
                struct error err = { 0 };
                int r = open_candidate(fd, proof, &file, &err);
                if (r >= 0)
                        return file;

                log_ignored(r, &err, "candidate %u for %s", rejected + 1, owned);
        }
        return NULL;
}

static struct elf_file *request_by_build_id(const char *build_id)
{
        if (strlen(build_id) < 4)
                return NULL;
        return request(text_format(DEBUG_FOLDER "/.build-id/%.2s/%s.debug", build_id, build_id + 2),
                       (struct proof){ .build_id = build_id });
}

struct elf_file *debug_file_in_place_of(const char *path, const char *build_id)
{
        struct elf_file *found = request(
                strdup(path), (struct proof){ .build_id = build_id, .may_be_stripped = true });
        if (found)
                return found;

        found = request(text_format("%s.debug", path), (struct proof){ .build_id = build_id });
        if (found)
                return found;

        return request_by_build_id(build_id);
}

struct elf_file *debug_file_of(const struct elf_file *binary, const char *path)
{
        /* GDB's places for a debug link, as what comes before and after the binary's folder. */
        static const struct {
                const char *before;
                const char *after;
        } places[] = { { "", "" }, { "", ".debug/" }, { DEBUG_FOLDER, "" } };

        struct elf_file *found = request_by_build_id(binary->build_id);
        if (found)
                return found;

        GElf_Word crc;
        const char *link = dwelf_elf_gnu_debuglink(binary->elf, &crc);
        if (!link)
                return NULL;

        int folder_length = (int)(text_basename(path) - path);
        for (size_t i = 0; i < ARRAY_SIZE(places); i++) {
                char *candidate = text_format("%s%.*s%s%s", places[i].before, folder_length, path,
                                              places[i].after, link);

                found = request(candidate,
                                (struct proof){ .build_id = binary->build_id, .crc = &crc });
                if (found)
                        return found;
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
        struct elf_file *found = request(text_format("%.*s%s", folder_length, path, link),
                                         (struct proof){ .build_id = build_id });
        if (found)
                return found;

        return request_by_build_id(build_id);
}

/* The size of the result is not known beforehand, so the buffer grows until it is enough. */
static int open_xz_image(const Elf_Data *packed, struct elf_file **out, struct error *err)
{
        const size_t largest = 128 << 20;

        for (size_t capacity = packed->d_size * 8 + 4096; capacity <= largest; capacity *= 4) {
                _cleanup_free_ uint8_t *image = malloc(capacity);
                if (!image)
                        return error_no_memory(err);

                uint64_t memory_limit = largest;
                size_t used = 0, size = 0;
                lzma_ret result =
                        lzma_stream_buffer_decode(&memory_limit, /* flags= */ 0,
                                                  /* allocator= */ NULL, packed->d_buf, &used,
                                                  packed->d_size, image, &size, capacity);
                if (result == LZMA_OK)
                        return elf_file_from_memory(take_pointer(image), size, out, err);
                if (result != LZMA_BUF_ERROR)
                        return error_set(err, -EBADMSG, "liblzma failed with code %d", (int)result);
        }
        return -EFBIG;
}

struct elf_file *debug_file_embedded_in(const struct elf_file *binary)
{
        GElf_Shdr header;
        Elf_Scn *section = elf_file_section(binary, ".gnu_debugdata", &header);
        if (!section)
                return NULL;

        const Elf_Data *packed = elf_section_data(section);
        if (!packed || !packed->d_buf)
                return NULL;

        struct elf_file *file = NULL;
        struct error err = { 0 };
        int r = open_xz_image(packed, &file, &err);
        log_ignored(r, &err, "reading .gnu_debugdata");
        return file;
}
