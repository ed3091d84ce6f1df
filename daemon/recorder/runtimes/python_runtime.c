/* CPython. */

#include "daemon/recorder/runtimes/python_lines.h"
#include "daemon/recorder/runtimes/script_runtime.h"
#include "lib/base/text.h"

/* A string is a byte that gives the width of its characters, and then those. Python keeps a byte of
 * a file's name that is not UTF-8 as a surrogate, which becomes that byte again here. */
static void decode(const struct script_context *context, uint64_t id, char *out, size_t size)
{
        const uint32_t escaped_bytes = 0xdc00;
        struct blob text = script_texts_find(context->texts, id);
        struct cursor cursor = cursor_over(text.data, text.size);
        uint8_t width = cursor_value(&cursor, uint8_t);
        size_t used = 0;

        while ((width == 1 || width == 2 || width == 4) && used + LONGEST_CHARACTER < size) {
                uint32_t character = 0;
                if (!cursor_read(&cursor, &character, width))
                        break;

                if ((character & ~0x7fU) == escaped_bytes + 0x80)
                        out[used++] = (char)(character - escaped_bytes);
                else
                        used += text_put_character(out + used, character);
        }
        out[used] = '\0';
}

static uint32_t find_line(const struct script_context *context, const struct script_frame *frame)
{
        struct blob text = script_texts_find(context->texts, frame->detail);
        struct python_line_table table = {
                .minor_version = context->interpreter->head.layout.python.minor_version,
                .first_line = frame->first_line,
                .bytes = cursor_over(text.data, text.size),
                .is_cut = text.size == SCRIPT_TEXT_LIMIT,
        };

        return text.data ? python_lines_find(table, frame->position) : 0;
}

static void describe_frame(const struct script_context *context, const struct script_frame *frame,
                           struct script_place *out)
{
        decode(context, frame->name, out->name, sizeof(out->name));
        decode(context, frame->file, out->file, sizeof(out->file));
        text_copy(out->line_file, sizeof(out->line_file), out->file);
        out->first_line = frame->first_line;
        out->line = find_line(context, frame);

        /* From 3.13 a class's __init__ runs under a frame that only checks its result. */
        out->is_hidden = text_equal(out->file, "__init__");
}

/* What follows the folder of installed packages or of the standard library, or NULL. */
static const char *find_installed(const char *path)
{
        const char *found = strstr(path, "/site-packages/") ?: strstr(path, "/dist-packages/");

        if (found)
                return strchr(found + 1, '/') + 1;
        if (text_after(path, "<frozen "))
                return strchr(path, ' ') + 1;

        found = strstr(path, "/lib/python3.") ?: strstr(path, "/lib64/python3.");
        found = found ? strchr(strstr(found, "python3."), '/') : NULL;
        return found ? found + 1 : NULL;
}

static bool is_package(const struct file_opener *opener, const char *folder)
{
        _cleanup_free_ char *path = text_format("%s/__init__.py", folder);
        _cleanup_close_ int fd = path ? opener->open(opener->context, path, /* rejected= */ 0) : -1;

        return fd >= 0;
}

/* Shortens an absolute path to that of its folder, with no "." or ".." at its end. Returns false at
 * the root. */
static bool go_up(char *path)
{
        for (int left = 1; left > 0 || text_ends_with(path, "/.") || text_ends_with(path, "/..");) {
                char *slash = strrchr(path, '/');
                if (!slash)
                        return false;

                if (text_equal(slash, "/.."))
                        left++;
                else if (!text_equal(slash, "/."))
                        left--;
                *slash = '\0';
        }
        return path[0] == '/';
}

/* The top-level package, as `import` names it. */
static bool find_module(_unused_ const struct script_context *context,
                        const struct file_opener *opener, struct script_place *place)
{
        const char *installed = find_installed(place->file);
        char folder[PATH_MAX];

        if (installed) {
                snprintf(place->package, sizeof(place->package), "%.*s",
                         (int)strcspn(installed, "/.>"), installed);
                return true;
        }

        text_copy(folder, sizeof(folder), place->file);
        while (opener->open && go_up(folder) && is_package(opener, folder))
                text_copy(place->package, sizeof(place->package), text_basename(folder));
        return false;
}

const struct script_runtime python_runtime = {
        .title = "Python",
        .kind = BINARY_PYTHON,
        .describe_frame = describe_frame,
        .find_module = find_module,
};
