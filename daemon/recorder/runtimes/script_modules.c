#include "daemon/recorder/runtimes/script_modules.h"

#include <inttypes.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/base/text.h"

enum {
        LARGEST_HASHED_SCRIPT = 1 << 20,
        MOST_KNOWN_FILES = 1 << 16,
};

/* A file that one process has named. */
struct known_file {
        uint32_t row; /* an index, plus one */
        bool is_package;
        bool is_installed; /* so it is not watched for changes */
        uint64_t checked_ns;
};

/* A script is known by its text, as a binary is by its build id. Returns NULL if it has none. */
static const char *hash_script(struct arena *strings, int fd, const struct binary_row *row)
{
        _cleanup_free_ char *text = NULL;
        size_t size;

        /* Files of /proc and /sys claim to be empty, and a read of one can block. */
        if (fd < 0 || row->size == 0 || row->size > LARGEST_HASHED_SCRIPT)
                return NULL;

        int r = file_read_fd(fd, LARGEST_HASHED_SCRIPT, &text, &size);
        log_ignored(r, /* err= */ NULL, "reading the script %s", row->path);
        return r < 0 ? NULL : arena_printf(strings, "%016" PRIx64, XXH3_64bits(text, size));
}

/* `script_fd` is negative unless the module is one script, which could be opened. */
static int intern_row(struct script_modules *modules, const struct file_view *view,
                      struct binary_row row, int script_fd, uint32_t *index)
{
        /* One path is different files under different roots. */
        struct root_identity root = view ? view->root : (struct root_identity){ 0 };
        _cleanup_free_ char *key = text_format(
                "%d %" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 " %s/%s", row.kind, root.mount_id,
                root.inode, row.size, row.modified_ns, row.name, row.path ?: "");
        if (!key || vector_reserve(&modules->rows, 1) < 0)
                return -ENOMEM;

        int r = interner_add_string(&modules->row_keys, key, index);
        if (r <= 0)
                return r;

        row.name = arena_strdup(&modules->strings, row.name);
        row.path = row.path ? arena_strdup(&modules->strings, row.path) : NULL;
        row.build_id = hash_script(&modules->strings, script_fd, &row);
        if (!row.name)
                return -ENOMEM;

        session_writer_put(modules->writer, TABLE_BINARIES, &row);
        return vector_push(&modules->rows, row);
}

/* Points `known` at the row for the file as it is now. */
static int look_at_file(struct script_modules *modules, const struct module_request *request,
                        const char *name, const char *path, struct known_file *known)
{
        bool is_watched = !known->is_installed && request->view && path[0] == '/';
        _cleanup_close_ int fd = is_watched ? file_view_open(request->view, path) : -ENOENT;
        struct stat status;
        struct binary_row row = { .kind = request->runtime->kind,
                                  .name = name,
                                  .path = known->is_package || path[0] != '/' ? NULL : path,
                                  .size = NOT_MEASURED,
                                  .modified_ns = NOT_MEASURED };

        known->checked_ns = is_watched ? request->time_ns : UINT64_MAX;
        if (fd >= 0 && fstat(fd, &status) == 0) {
                row.size = status.st_size;
                row.modified_ns = timespec_ns(status.st_mtim);
        }

        /* Samples are taken in a little late. One from before a change keeps the old version. */
        if (known->row && row.modified_ns > wall_time_ns(request->time_ns))
                return 0;

        uint32_t index;
        int r = intern_row(modules, request->view, row, known->is_package ? -1 : fd, &index);
        if (r < 0)
                return r;

        known->row = index + 1;
        return 0;
}

static int add_file(struct script_modules *modules, const struct module_request *request,
                    struct script_place *place, struct known_file *known)
{
        struct file_opener opener = file_view_opener(request->view);
        const char *script = text_basename(place->file);
        char nameless[32];

        known->is_installed = place->package[0] ||
                              request->runtime->find_module(request->context, &opener, place);
        known->is_package = place->package[0];

        snprintf(nameless, sizeof(nameless), "[%s script]", request->runtime->title);
        const char *name = known->is_package ? place->package : script;
        return look_at_file(modules, request, name[0] ? name : nameless, place->file, known);
}

static void forget_files(struct script_modules *modules)
{
        interner_free(&modules->file_keys);
        vector_free(&modules->files);
}

int script_modules_find(struct script_modules *modules, const struct module_request *request,
                        struct script_place *place, struct binary_row *out)
{
        const struct process *process = request->context->process;
        _cleanup_free_ char *key =
                text_format("%u %" PRIu64 " %d %s/%s", process->pid, process->start_ns,
                            request->runtime->kind, place->package, place->file);
        uint32_t index;
        if (!key)
                return -ENOMEM;
        if (!request->may_add && !interner_find(&modules->file_keys, key, strlen(key), &index))
                return 0;

        if (modules->files.count >= MOST_KNOWN_FILES)
                forget_files(modules);
        if (interner_add_string(&modules->file_keys, key, &index) < 0 ||
            vector_extend_to(&modules->files, index + 1) < 0)
                return -ENOMEM;

        struct known_file *known = &modules->files.items[index];
        int r = 0;
        if (!known->row)
                r = add_file(modules, request, place, known);
        else if (request->may_add && request->time_ns > known->checked_ns &&
                 request->time_ns - known->checked_ns > SCRIPT_RECHECK_NS)
                r = look_at_file(modules, request, modules->rows.items[known->row - 1].name,
                                 place->file, known);
        if (r < 0)
                return r;

        *out = modules->rows.items[known->row - 1];
        return 1;
}

void script_modules_free(struct script_modules *modules)
{
        forget_files(modules);
        interner_free(&modules->row_keys);
        vector_free(&modules->rows);
        arena_free(&modules->strings);
}
