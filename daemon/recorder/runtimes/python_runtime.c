/* CPython. */

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "daemon/recorder/runtimes/script_runtime.h"
#include "lib/base/log.h"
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

static int ask_for_line(const struct script_context *context, const u64_vector *request,
                        uint32_t *out, struct error *err)
{
        struct cursor reply;

        int r = worker_send(context->worker, WORKER_PYTHON_LINE, &context->binary->named.subject,
                            request->items, request->count, err);
        if (r < 0)
                return r;

        r = worker_receive(context->worker, /* wait= */ true, &reply, err);
        if (r < 0)
                return r;

        *out = cursor_value(&reply, uint32_t);
        return 0;
}

/* The worker decodes the table. Its answers are kept, since many processes run the same code. */
static int find_line(const struct script_context *context, const struct script_frame *frame,
                     uint32_t *out)
{
        struct blob table = script_texts_find(context->texts, frame->detail);
        if (!table.data)
                return 0;

        struct python_line_request head = {
                .minor_version = context->binary->interpreter->head.layout.python.minor_version,
                .first_line = frame->first_line,
                .offset = frame->position,
                .table_size = table.size,
        };
        _cleanup_vector_ u64_vector request = { 0 };
        if (vector_extend_to(&request, howmany(sizeof(head) + table.size, sizeof(uint64_t))) < 0)
                return -ENOMEM;
        memcpy(mempcpy(request.items, &head, sizeof(head)), table.data, table.size);

        /* The seed keeps one user from finding a table with the hash of another's. */
        uint64_t key = XXH3_64bits_withSeed(request.items, request.count * sizeof(uint64_t),
                                            (uintptr_t)context->memo);
        uint64_t known = hashmap_get(context->memo, key);
        if (known) {
                *out = known - 1;
                return 0;
        }

        struct error err = { 0 };
        int r = ask_for_line(context, &request, out, &err);
        log_ignored(r, &err, "decoding a line table");
        return hashmap_put(context->memo, key, (uint64_t)*out + 1);
}

static int describe_frame(const struct script_context *context, const struct script_frame *frame,
                          struct script_place *out)
{
        decode(context, frame->name, out->name, sizeof(out->name));
        decode(context, frame->file, out->file, sizeof(out->file));
        text_copy(out->line_file, sizeof(out->line_file), out->file);
        out->first_line = frame->first_line;

        /* From 3.13 a class's __init__ runs under a frame that only checks its result. */
        out->is_hidden = text_equal(out->file, "__init__");
        return find_line(context, frame, &out->line);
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

/* The top-level package, as `import` names it. */
static void find_module(_unused_ const struct script_context *context,
                        const struct file_opener *opener, struct script_place *place)
{
        const char *installed = find_installed(place->file);
        char folder[PATH_MAX];

        if (installed) {
                snprintf(place->package, sizeof(place->package), "%.*s",
                         (int)strcspn(installed, "/.>"), installed);
                return;
        }

        text_copy(folder, sizeof(folder), place->file);
        for (char *slash; opener->open && (slash = strrchr(folder, '/')) && folder[0] == '/';) {
                *slash = '\0';
                if (!is_package(opener, folder))
                        return;
                text_copy(place->package, sizeof(place->package), text_basename(folder));
        }
}

const struct script_runtime python_runtime = {
        .title = "Python",
        .kind = BINARY_PYTHON,
        .describe_frame = describe_frame,
        .find_module = find_module,
};
