#include "lib/naming/source_text.h"

#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/base/text.h"

enum {
        LARGEST_FILE = 32 << 20,
        LARGEST_WHOLE_FILE = 16 << 10,
        LONGEST_LINE = 1000,
        BLOCK_LINES = 4,
        LINES_BEFORE = 400, /* at most, to reach the top of the function */
        LINES_AROUND = 32,
        LINES_AROUND_INLINED = 6,
        LARGEST_CACHE = 4 << 20,
};

struct source_lines {
        char *contents;
        VECTOR(char *) lines;
};

void source_cache_free(struct source_cache *cache)
{
        hashmap_foreach(entry, &cache->by_file_id) {
                struct source_lines *file = hashmap_pointer(entry);
                free(file->contents);
                vector_free(&file->lines);
                free(file);
        }
        hashmap_free(&cache->by_file_id);
        cache->bytes = 0;
}

void source_text_free(struct source_text *text)
{
        hashmap_free(&text->stored_blocks);
}

/* Cuts the line at `*rest` off in place. Lines end as compilers count them: LF, CRLF or CR. */
static char *take_line(char **rest)
{
        char *line = *rest;
        char *end = line + strcspn(line, "\r\n");

        *rest = end + (end[0] == '\r' && end[1] == '\n' ? 2 : end[0] ? 1 : 0);
        *end = '\0';
        return line;
}

/* Takes over the contents. Returns NULL if memory ran out. */
static struct source_lines *cache_add(struct source_cache *cache, uint32_t file_id, char *contents,
                                      size_t size)
{
        const char *byte_order_mark = "\xef\xbb\xbf";
        if (cache->bytes + size > LARGEST_CACHE)
                source_cache_free(cache);

        struct source_lines *file = calloc(1, sizeof(*file));
        if (!file || hashmap_put_pointer(&cache->by_file_id, file_id, file) < 0) {
                free(file);
                free(contents);
                return NULL;
        }

        file->contents = contents;
        cache->bytes += size;
        for (char *rest = (char *)(text_after(contents, byte_order_mark) ?: contents); *rest;)
                if (vector_push(&file->lines, take_line(&rest)) < 0)
                        return NULL;
        return file;
}

static int store_lines(const struct source_text *text, struct session_writer *writer,
                       const struct source_lines *file, uint32_t first, uint32_t last)
{
        for (uint32_t number = MAX(first, 1); number <= MIN(last, file->lines.count); number++) {
                char *line = file->lines.items[number - 1];

                line[strnlen(line, LONGEST_LINE)] = '\0';
                _cleanup_free_ char *utf8 = text_utf8(line);
                if (!utf8)
                        return -ENOMEM;
                session_writer_put(writer, TABLE_SOURCE_LINES,
                                   &(struct source_line_row){ text->row.id, number, utf8 });
        }
        return 0;
}

/* Returns NULL unless the file is text, and is what it was at the first read. */
static char *read_source(struct source_text *text, const struct file_opener *opener, size_t *size)
{
        _cleanup_close_ int fd = opener->open && text->row.path[0] == '/'
                                         ? opener->open(opener->context, text->row.path, 0)
                                         : -1;
        struct stat status;

        /* Files of /proc and /sys claim to be empty, and a read of one can block. */
        if (fd < 0 || fstat(fd, &status) < 0 || status.st_size == 0 ||
            status.st_size > LARGEST_FILE)
                return NULL;
        if (text->modified_ns && text->modified_ns != timespec_ns(status.st_mtim))
                return NULL;
        text->modified_ns = timespec_ns(status.st_mtim);

        _cleanup_free_ char *contents = NULL;
        if (file_read_fd(fd, status.st_size, &contents, size) < 0 || strlen(contents) != *size)
                return NULL;
        return take_pointer(contents);
}

int source_text_store(struct source_text *text, struct source_cache *cache,
                      struct session_writer *writer, const struct file_opener *opener,
                      uint64_t binary_modified_ns, struct source_span span)
{
        if (text->is_settled || span.line > LARGEST_FILE)
                return 0;

        uint32_t around = span.is_inlined ? LINES_AROUND_INLINED : LINES_AROUND;
        uint32_t reach = span.function_line && span.function_line <= span.line
                                 ? MIN(span.line - span.function_line + 1, LINES_BEFORE)
                                 : around;
        uint32_t first = (span.line - MIN(reach, span.line)) / BLOCK_LINES,
                 last = (span.line + around) / BLOCK_LINES;
        while (first <= last && hashmap_get(&text->stored_blocks, first))
                first++;
        if (first > last)
                return 0;

        const struct source_lines *file = hashmap_get_pointer(&cache->by_file_id, text->row.id);
        if (!file) {
                size_t size = 0;
                char *contents = read_source(text, opener, &size);
                text->is_settled = !contents || size <= LARGEST_WHOLE_FILE;
                if (!contents)
                        return 0;
                if (!(file = cache_add(cache, text->row.id, contents, size)))
                        return -ENOMEM;
        }

        if (text->modified_ns > binary_modified_ns && !text->row.is_newer) {
                text->row.is_newer = true;
                session_writer_put(writer, TABLE_FILES, &text->row);
        }
        if (text->is_settled)
                return store_lines(text, writer, file, 1, UINT32_MAX);

        int r = 0;
        for (uint32_t block = first; block <= last && r == 0; block++)
                if (!hashmap_get(&text->stored_blocks, block))
                        r = hashmap_put(&text->stored_blocks, block, true)
                                    ?: store_lines(text, writer, file, block * BLOCK_LINES,
                                                   (block + 1) * BLOCK_LINES - 1);
        return r;
}
