#include "lib/naming/catalog.h"

#include <assert.h>
#include <inttypes.h>
#include <libdeflate.h>

#include "lib/base/log.h"
#include "lib/base/text.h"
#include "lib/naming/installed.h"

enum {
        LARGEST_STORED_FUNCTION = 1 << 20,
        FASTEST_COMPRESSION = 1,
};

void catalog_free(struct catalog *catalog)
{
        vector_foreach(file, &catalog->files)
                source_text_free(file);
        vector_free(&catalog->files);
        interner_free(&catalog->file_keys);
        vector_free(&catalog->function_ids);
        interner_free(&catalog->function_keys);
        interner_free(&catalog->stored_code);
        vector_free(&catalog->key);
        libdeflate_free_compressor(take_pointer(catalog->compressor));
        source_cache_free(&catalog->sources);
}

/* Interns some numbers followed by a string. */
static int intern(struct catalog *catalog, struct interner *interner, const void *numbers,
                  size_t size, const char *text, uint32_t *index)
{
        catalog->key.count = 0;
        if (vector_append(&catalog->key, numbers, size) < 0 ||
            vector_append(&catalog->key, text, strlen(text)) < 0)
                return -ENOMEM;
        return interner_add(interner, catalog->key.items, catalog->key.count, index);
}

/* Finds a source file, and stores its row if it is new. `*out` is NULL for an empty path, and is
 * valid until the next call. */
static int find_file(struct catalog *catalog, uint32_t binary_id, const char *path,
                     struct source_text **out)
{
        *out = NULL;
        if (!path[0])
                return 0;
        if (vector_reserve(&catalog->files, 1) < 0)
                return -ENOMEM;

        uint32_t index;
        int r = intern(catalog, &catalog->file_keys, &binary_id, sizeof(binary_id), path, &index);
        if (r < 0)
                return r;

        struct source_text *file = &catalog->files.items[index];
        if (r > 0) {
                assert(index == catalog->files.count);

                const char *key = interner_key(&catalog->file_keys, index);
                *file = (struct source_text){
                        .row = { .binary_id = binary_id, .path = key + sizeof(binary_id) },
                };
                catalog->files.count++;
                session_writer_put(catalog->writer, TABLE_FILES, &file->row);
        }

        *out = file;
        return 0;
}

/* Finds the id of the function that `row` describes, and stores the row if it is new. */
static int intern_function(struct catalog *catalog, struct function_row *row, uint64_t distinction,
                           uint32_t *id)
{
        if (vector_reserve(&catalog->function_ids, 1) < 0)
                return -ENOMEM;

        uint64_t numbers[] = { hashmap_pair(row->binary_id, row->file_id), row->line, distinction };
        uint32_t index;
        int r = intern(catalog, &catalog->function_keys, numbers, sizeof(numbers), row->name,
                       &index);
        if (r < 0)
                return r;

        if (r > 0) {
                assert(index == catalog->function_ids.count);
                catalog->function_ids.items[catalog->function_ids.count++] =
                        session_writer_put(catalog->writer, TABLE_FUNCTIONS, row);
        }

        *id = catalog->function_ids.items[index];
        return 0;
}

static const char *aliases_of(const struct source_location *location)
{
        return location && location->aliases && location->aliases[0] ? location->aliases : NULL;
}

static int find_unnamed_function(struct catalog *catalog, const struct binary_row *binary,
                                 const struct source_location *location, uint32_t *id)
{
        char name[NAME_MAX + 32];

        if (location)
                snprintf(name, sizeof(name), "%s+0x%" PRIx64, binary->name, location->distinction);
        else if (binary->name[0] == '[')
                text_copy(name, sizeof(name), "[unknown]");
        else
                snprintf(name, sizeof(name), "[unknown in %s]", binary->name);

        struct function_row row = {
                .binary_id = binary->id,
                .name = name,
                .aliases = aliases_of(location),
                .build_flags = location ? location->build_flags : 0,
        };
        return intern_function(catalog, &row, location ? location->distinction : 0, id);
}

/* `location` is NULL for code of which nothing is known. */
static int find_function(struct catalog *catalog, const struct binary_row *binary,
                         const struct source_location *location, uint32_t *id)
{
        if (!location || !location->name[0])
                return find_unnamed_function(catalog, binary, location, id);

        struct source_text *file;
        int r = find_file(catalog, binary->id, location->function_file, &file);
        if (r < 0)
                return r;

        struct function_row row = {
                .binary_id = binary->id,
                .name = location->name,
                .is_named = true,
                .is_folded = location->is_folded,
                .build_flags = location->build_flags,
                .file_id = file ? file->row.id : 0,
                .line = location->function_line,
                .aliases = aliases_of(location),
        };
        if (location->symbol[0] && !text_equal(location->symbol, location->name))
                row.symbol = location->symbol;
        return intern_function(catalog, &row, location->distinction, id);
}

/* Returns 1 if the function at this offset was not marked before, and 0 if it was. */
static int mark_code_stored(struct catalog *catalog, uint32_t binary_id, uint64_t file_offset)
{
        uint64_t key[] = { binary_id, file_offset };
        uint32_t index;

        return interner_add(&catalog->stored_code, key, sizeof(key), &index);
}

int catalog_remember_code(struct catalog *catalog, uint32_t binary_id, uint64_t file_offset)
{
        int r = mark_code_stored(catalog, binary_id, file_offset);
        if (r < 0)
                return r;

        return 0;
}

static int store_code(struct catalog *catalog, uint32_t binary_id, int fd,
                      const struct address_names *names)
{
        if (fd < 0 || names->code_size == 0 || names->code_size > LARGEST_STORED_FUNCTION)
                return 0;

        int r = mark_code_stored(catalog, binary_id, names->code_offset);
        if (r <= 0)
                return r;

        if (!catalog->compressor)
                catalog->compressor = libdeflate_alloc_compressor(FASTEST_COMPRESSION);
        if (!catalog->compressor)
                return -ENOMEM;

        size_t deflated_size =
                libdeflate_zlib_compress_bound(catalog->compressor, names->code_size);
        _cleanup_free_ uint8_t *bytes = malloc(names->code_size + deflated_size);
        if (!bytes)
                return -ENOMEM;

        ssize_t n = pread(fd, bytes, names->code_size, (off_t)names->code_offset);
        if (n != names->code_size) {
                log_ignored(n < 0 ? negative_errno() : -ENODATA, /* err= */ NULL,
                            "reading the code at 0x%" PRIx64 " of binary %" PRIu32,
                            names->code_offset, binary_id);
                return 0;
        }

        uint8_t *deflated = bytes + names->code_size;
        deflated_size = libdeflate_zlib_compress(catalog->compressor, bytes, names->code_size,
                                                 deflated, deflated_size);

        struct code_row row = {
                .binary_id = binary_id,
                .file_offset = names->code_offset,
                .size = names->code_size,
                .deflated = { deflated, deflated_size },
        };
        session_writer_put(catalog->writer, TABLE_CODE, &row);
        return 0;
}

static int store_source(struct catalog *catalog, const struct binary_row *binary,
                        struct source_text *file, const struct source_location *location,
                        bool is_inlined, const struct worker_subject *subject)
{
        struct source_span span = { .function = location->name,
                                    .line = location->line,
                                    .is_inlined = is_inlined };

        if (text_equal(location->file, location->function_file))
                span.function_line = location->function_line;
        return source_text_store(file, &catalog->sources, catalog->writer, &subject->opener,
                                 binary->modified_ns, span);
}

static int store_location(struct catalog *catalog, const struct binary_row *binary,
                          struct location_row *row, const struct source_location *location,
                          const struct worker_subject *subject)
{
        int r = find_function(catalog, binary, location, &row->function_id);
        if (r < 0)
                return r;

        struct source_text *file = NULL;
        if (location && location->line) {
                r = find_file(catalog, location->file_binary_id ?: binary->id, location->file,
                              &file);
                if (r < 0)
                        return r;
        }

        if (file) {
                row->file_id = file->row.id;
                row->line = location->line;
        }
        session_writer_put(catalog->writer, TABLE_LOCATIONS, row);
        if (!file || !subject)
                return 0;

        return store_source(catalog, binary, file, location, row->is_inlined, subject);
}

int catalog_name_frame(struct catalog *catalog, const struct binary_row *binary, uint32_t frame_id,
                       const struct address_names *names, const struct worker_subject *subject)
{
        assert(names->location_count <= INLINE_DEPTH_LIMIT);

        if (!catalog->stores_source)
                subject = NULL;

        if (names->location_count == 0)
                return catalog_label_frame(catalog, binary, frame_id, /* name= */ NULL,
                                           /* distinction= */ 0);

        for (size_t depth = 0; depth < names->location_count; depth++) {
                struct location_row row = { .frame_id = frame_id,
                                            .depth = depth,
                                            .is_inlined = depth + 1 < names->location_count };
                int r = store_location(catalog, binary, &row, &names->locations[depth], subject);
                if (r < 0)
                        return r;
        }
        return subject ? store_code(catalog, binary->id, subject->fd, names) : 0;
}

int catalog_store_own_source(struct catalog *catalog, const struct binary_row *binary,
                             const struct address_names *names,
                             const struct worker_subject *subject)
{
        if (!catalog->stores_source || !binary->path || installed_has_binary(binary->path))
                return 0;

        for (size_t depth = 0; depth < names->location_count; depth++) {
                const struct source_location *location = &names->locations[depth];
                struct source_text *file;

                if (!location->line || !location->file[0] || installed_has_source(location->file))
                        continue;

                int r = find_file(catalog, binary->id, location->file, &file);
                if (r < 0)
                        return r;

                r = store_source(catalog, binary, file, location,
                                 /* is_inlined= */ depth + 1 < names->location_count, subject);
                if (r < 0)
                        return r;
        }
        return 0;
}

int catalog_label_frame(struct catalog *catalog, const struct binary_row *binary, uint32_t frame_id,
                        const char *name, uint64_t distinction)
{
        struct source_location location = { .name = name,
                                            .symbol = "",
                                            .function_file = "",
                                            .file = "",
                                            .distinction = distinction };
        struct location_row row = { .frame_id = frame_id };

        return store_location(catalog, binary, &row, name ? &location : NULL, /* subject= */ NULL);
}
