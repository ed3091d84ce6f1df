#include "lib/symbols/source_text.h"

#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/base/text.h"

enum {
        LARGEST_FILE = 32 << 20,
        LARGEST_WHOLE_FILE = 16 << 10,
        LONGEST_LINE = 1000,
        BLOCK_LINES = 32,
        LINES_BEFORE = 400, /* at most, to reach the top of the function */
        LINES_AROUND = 16,
};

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

static int store_lines(const struct source_text *text, struct session_writer *writer,
                       char *contents, uint32_t first, uint32_t last)
{
        const char *byte_order_mark = "\xef\xbb\xbf";
        char *rest =
                contents + (text_after(contents, byte_order_mark) ? strlen(byte_order_mark) : 0);

        for (uint32_t number = 1; *rest && number <= last; number++) {
                char *line = take_line(&rest);
                if (number < first)
                        continue;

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

int source_text_store(struct source_text *text, struct session_writer *writer,
                      const struct file_opener *opener, uint64_t binary_modified_ns,
                      uint32_t function_line, uint32_t line)
{
        if (text->is_settled || line > LARGEST_FILE)
                return 0;

        uint32_t reach = function_line && function_line <= line
                                 ? MIN(line - function_line, LINES_BEFORE)
                                 : LINES_AROUND;
        uint32_t first = (line - MIN(reach, line)) / BLOCK_LINES;
        uint32_t last = (line + LINES_AROUND) / BLOCK_LINES;
        while (first <= last && hashmap_get(&text->stored_blocks, first))
                first++;
        if (first > last)
                return 0;

        size_t size = 0;
        _cleanup_free_ char *contents = read_source(text, opener, &size);
        text->is_settled = !contents || size <= LARGEST_WHOLE_FILE;
        if (!contents)
                return 0;

        if (text->modified_ns > binary_modified_ns && !text->row.is_newer) {
                text->row.is_newer = true;
                session_writer_put(writer, TABLE_FILES, &text->row);
        }
        if (text->is_settled)
                return store_lines(text, writer, contents, 1, UINT32_MAX);

        for (uint32_t block = first; block <= last; block++)
                if (hashmap_put(&text->stored_blocks, block, true) < 0)
                        return -ENOMEM;
        return store_lines(text, writer, contents, first * BLOCK_LINES,
                           (last + 1) * BLOCK_LINES - 1);
}
