#include "daemon/recorder/runtimes/script_modules.h"

#include <inttypes.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/base/text.h"

enum {
        LARGEST_SCRIPT = 32 << 20,
        DIGEST_SIZE = 17,
};

/* The digest stands in for a build id. It stays empty if the file cannot be read. */
static int digest_script(const struct file_view *view, const char *path, char out[DIGEST_SIZE])
{
        _cleanup_close_ int fd = view && path[0] == '/' ? file_view_open(view, path) : -ENOENT;
        _cleanup_free_ char *text = NULL;
        struct stat status;
        size_t size;
        if (fd < 0)
                return fd;

        /* Files of /proc and /sys claim to be empty, and a read of one can block. */
        if (fstat(fd, &status) < 0 || status.st_size == 0)
                return -ENODATA;

        int r = file_read_fd(fd, LARGEST_SCRIPT, &text, &size);
        if (r < 0)
                return r;

        snprintf(out, DIGEST_SIZE, "%016" PRIx64, (uint64_t)XXH3_64bits(text, size));
        return 0;
}

static int add_row(struct script_modules *modules, struct binary_row row)
{
        struct arena *strings = &modules->strings;
        const char **texts[] = { &row.name, &row.path, &row.build_id };

        for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
                if (*texts[i] && !(*texts[i] = arena_strdup(strings, *texts[i])))
                        return -ENOMEM;

        session_writer_put(modules->writer, TABLE_BINARIES, &row);
        return vector_push(&modules->rows, row);
}

int script_modules_find(struct script_modules *modules, const struct script_runtime *runtime,
                        const struct script_context *context, const struct file_view *view,
                        struct script_place *place, uint32_t *out)
{
        struct binary_row row = { .kind = runtime->kind,
                                  .size = NOT_MEASURED,
                                  .modified_ns = NOT_MEASURED };
        struct file_opener opener = file_view_opener(view);
        char digest[DIGEST_SIZE] = "", nameless[32];

        if (!place->package[0])
                runtime->find_module(context, &opener, place);

        snprintf(nameless, sizeof(nameless), "[%s script]", runtime->title);
        if (place->package[0] || !text_basename(place->file)[0]) {
                row.name = place->package[0] ? place->package : nameless;
        } else {
                log_ignored(digest_script(view, place->file, digest), /* err= */ NULL,
                            "reading the script %s", place->file);
                row.name = text_basename(place->file);
                row.path = place->file[0] == '/' ? place->file : NULL;
                row.build_id = digest[0] ? digest : NULL;
        }

        /* One path is different files under different roots. */
        struct root_identity root = view ? view->root : (struct root_identity){ 0 };
        _cleanup_free_ char *key =
                text_format("%d %" PRIu64 " %" PRIu64 " %s %s/%s", row.kind, root.mount_id,
                            root.inode, digest, row.name, row.path ?: "");
        if (!key || vector_reserve(&modules->rows, 1) < 0)
                return -ENOMEM;

        int r = interner_add_string(&modules->keys, key, out);
        return r > 0 ? add_row(modules, row) : r;
}

void script_modules_free(struct script_modules *modules)
{
        interner_free(&modules->keys);
        vector_free(&modules->rows);
        arena_free(&modules->strings);
}
