#include "lib/naming/source_text.h"

#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/base/log.h"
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
        MOST_REJECTIONS = 32,
};

struct source_lines {
        char *contents;
        size_t size;
        uint64_t modified_ns;
        VECTOR(char *) lines;
};

static void source_lines_free(struct source_lines *file)
{
        if (!file)
                return;

        free(file->contents);
        vector_free(&file->lines);
        free(file);
}

DEFINE_CLEANUP(struct source_lines *, source_lines_free)

void source_cache_free(struct source_cache *cache)
{
        hashmap_foreach(entry, &cache->by_file_id)
                source_lines_free(hashmap_pointer(entry));
        hashmap_free(&cache->by_file_id);
        cache->bytes = 0;
}

void source_text_free(struct source_text *text)
{
        hashmap_free(&text->stored_blocks);
        free(take_pointer(text->guessed_path));
}

/* Cuts the line at `*rest` off in place. Lines end as compilers count them: LF, CRLF or CR. */
static char *take_line(char **rest)
{
        char *line = *rest;
        char *end = line + strcspn(line, "\r\n");

        if (end[0] == '\r' && end[1] == '\n')
                *rest = end + 2;
        else
                *rest = end[0] ? end + 1 : end;
        *end = '\0';
        return line;
}

static int split_lines(struct source_lines *file)
{
        const char *byte_order_mark = "\xef\xbb\xbf";
        char *rest = (char *)(text_after(file->contents, byte_order_mark) ?: file->contents);

        while (*rest)
                if (vector_push(&file->lines, take_line(&rest)) < 0)
                        return -ENOMEM;
        return 0;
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

                struct source_line_row row = { .file_id = text->row.id,
                                               .line = number,
                                               .text = utf8 };
                session_writer_put(writer, TABLE_SOURCE_LINES, &row);
        }
        return 0;
}

/* Fails unless the file is text. */
static int read_source(const struct source_candidate *candidate, struct source_lines **out)
{
        const struct file_opener *opener = candidate->opener;
        _cleanup_close_ int fd = opener->open(opener->context, candidate->path, /* rejected= */ 0);
        if (fd < 0)
                return fd;

        struct stat status;
        if (fstat(fd, &status) < 0)
                return negative_errno();

        /* Files of /proc and /sys claim to be empty, and a read of one can block. */
        if (status.st_size == 0)
                return -ENODATA;
        if (status.st_size > LARGEST_FILE)
                return -EFBIG;

        _cleanup_(source_lines_freep) struct source_lines *file = calloc(1, sizeof(*file));
        if (!file)
                return -ENOMEM;

        file->modified_ns = MAX(timespec_ns(status.st_mtim), 1);
        int r = file_read_fd(fd, status.st_size, &file->contents, &file->size);
        if (r < 0)
                return r;
        if (strlen(file->contents) != file->size)
                return -EILSEQ;

        r = split_lines(file);
        if (r < 0)
                return r;

        *out = take_pointer(file);
        return 0;
}

static bool fits(const struct source_lines *file, struct source_span span)
{
        return span.line <= file->lines.count &&
               source_declares(file->lines.items, file->lines.count, span.function,
                               span.function_line);
}

/* Reads the first candidate that is the file. -EAGAIN if one may be, but the span cannot confirm
 * it, and -EEXIST if it is the one that the session has. */
static int find_source(struct source_text *text, const struct source_candidates *candidates,
                       struct source_span span, struct source_lines **out)
{
        bool has_rejected = false;

        for (size_t i = 0; i < candidates->all.count; i++) {
                const struct source_candidate *candidate = &candidates->all.items[i];
                _cleanup_(source_lines_freep) struct source_lines *file = NULL;

                if (text->row.guessed_path && text_equal(candidate->path, text->row.guessed_path))
                        return -EEXIST;

                int r = read_source(candidate, &file);
                if (r < 0) {
                        log_ignored(r, /* err= */ NULL, "reading %s", candidate->path);
                        continue;
                }
                if (candidate->is_guess && !fits(file, span)) {
                        has_rejected = true;
                        continue;
                }

                text->guessed_path = candidate->is_guess ? strdup(candidate->path) : NULL;
                if (candidate->is_guess && !text->guessed_path)
                        return -ENOMEM;

                text->candidate = i;
                text->modified_ns = file->modified_ns;
                *out = take_pointer(file);
                return 0;
        }
        return has_rejected && ++text->rejections < MOST_REJECTIONS ? -EAGAIN : -ENOENT;
}

/* Fails if the file has changed since it was first read. */
static int read_again(const struct source_text *text, const struct source_candidates *candidates,
                      struct source_lines **out)
{
        if (text->candidate >= candidates->all.count)
                return -ENOENT;

        int r = read_source(&candidates->all.items[text->candidate], out);
        if (r < 0)
                return r;

        return (*out)->modified_ns == text->modified_ns ? 0 : -ESTALE;
}

/* Finds the file's lines in the cache, or else reads them. `*out` is NULL if it cannot be read. */
static int load_lines(struct source_text *text, struct source_cache *cache,
                      const struct file_opener *opener, struct source_span span,
                      const struct source_lines **out)
{
        _cleanup_(source_candidates_free) struct source_candidates candidates = { 0 };
        _cleanup_(source_lines_freep) struct source_lines *file = NULL;

        *out = hashmap_get_pointer(&cache->by_file_id, text->row.id);
        if (*out)
                return 0;

        int r = source_search_list(&cache->search, opener, text->row.path, &candidates);
        if (r < 0)
                return r;

        r = text->modified_ns ? read_again(text, &candidates, &file)
                              : find_source(text, &candidates, span, &file);
        if (r < 0) {
                log_ignored(r, /* err= */ NULL, "finding the source file %s", text->row.path);
                text->is_complete = r != -EAGAIN;
                return 0;
        }

        if (cache->bytes + file->size > LARGEST_CACHE)
                source_cache_free(cache);
        if (hashmap_put_pointer(&cache->by_file_id, text->row.id, file) < 0)
                return -ENOMEM;

        cache->bytes += file->size;
        text->is_complete = file->size <= LARGEST_WHOLE_FILE;
        *out = take_pointer(file);
        return 0;
}

/* Blocks of BLOCK_LINES lines, by number. It is empty if `first` is beyond `last`. */
struct block_range {
        uint32_t first;
        uint32_t last;
};

static struct block_range blocks_around(struct source_span span)
{
        uint32_t after = span.is_inlined ? LINES_AROUND_INLINED : LINES_AROUND;
        uint32_t before = after;

        if (span.function_line && span.function_line <= span.line)
                before = MIN(span.line - span.function_line + 1, LINES_BEFORE);

        return (struct block_range){ .first = (span.line - MIN(before, span.line)) / BLOCK_LINES,
                                     .last = (span.line + after) / BLOCK_LINES };
}

static int store_blocks(struct source_text *text, struct session_writer *writer,
                        const struct source_lines *file, struct block_range blocks)
{
        for (uint32_t block = blocks.first; block <= blocks.last; block++) {
                if (hashmap_get(&text->stored_blocks, block))
                        continue;

                int r = hashmap_put(&text->stored_blocks, block, /* value= */ true);
                if (r < 0)
                        return r;

                r = store_lines(text, writer, file, block * BLOCK_LINES,
                                (block + 1) * BLOCK_LINES - 1);
                if (r < 0)
                        return r;
        }
        return 0;
}

/* For a file that has just been found. */
static void store_origin(struct source_text *text, struct session_writer *writer,
                         uint64_t binary_modified_ns)
{
        if (text->row.guessed_path)
                session_writer_clear_source(writer, text->row.id);

        text->row.is_newer = text->modified_ns > binary_modified_ns;
        text->row.guessed_path = text->guessed_path;
        session_writer_put(writer, TABLE_FILES, &text->row);
}

int source_text_store(struct source_text *text, struct source_cache *cache,
                      struct session_writer *writer, const struct file_opener *opener,
                      uint64_t binary_modified_ns, struct source_span span)
{
        if (text->is_complete || span.line > LARGEST_FILE)
                return 0;

        struct block_range blocks = blocks_around(span);
        while (blocks.first <= blocks.last && hashmap_get(&text->stored_blocks, blocks.first))
                blocks.first++;
        if (blocks.first > blocks.last)
                return 0;

        bool was_found = text->modified_ns != 0;
        const struct source_lines *file;
        int r = load_lines(text, cache, opener, span, &file);
        if (r < 0)
                return r;
        if (!file)
                return 0;

        if (!was_found)
                store_origin(text, writer, binary_modified_ns);

        /* A small file is stored whole, in this one call. */
        if (text->is_complete)
                return store_lines(text, writer, file, 1, UINT32_MAX);

        return store_blocks(text, writer, file, blocks);
}
