#include "client/debug_search.h"

#include <dlfcn.h>

#include "lib/base/file.h"
#include "lib/base/text.h"

#define DEBUG_FOLDER "/usr/lib/debug"

/* The library is loaded only when it is asked for: it brings curl and TLS with it. */
struct debuginfod {
        void *client;
        void (*end)(void *client);
        int (*find_debuginfo)(void *client, const char *build_id, int zero, char **path);
        int (*find_source)(void *client, const char *build_id, int zero, const char *file,
                           char **path);
};

int debug_search_add_folder(struct debug_search *search, const char *folder, struct error *err)
{
        _cleanup_close_ int fd = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
        if (fd < 0)
                return error_errno(err, "cannot look for debug files in %s", folder);
        return vector_push(&search->folders, folder);
}

int debug_search_add_debuginfod(struct debug_search *search, struct error *err)
{
        const char *servers = getenv("DEBUGINFOD_URLS");
        if (!servers || !servers[0]) {
                error_format(err, 0, "--debuginfod has no server to ask");
                return error_remedy(
                        err, -EINVAL,
                        "Set DEBUGINFOD_URLS to your distribution's debuginfod server.");
        }

        void *library = dlopen("libdebuginfod.so.1", RTLD_NOW);
        void *(*begin)(void) = library ? dlsym(library, "debuginfod_begin") : NULL;
        if (!begin) {
                error_format(err, 0, "--debuginfod needs libdebuginfod.so.1");
                return error_remedy(err, -ENOENT, "Install the package libdebuginfod1.");
        }

        search->debuginfod = malloc(sizeof(*search->debuginfod));
        if (!search->debuginfod)
                return error_no_memory(err);
        *search->debuginfod = (struct debuginfod){ begin(), dlsym(library, "debuginfod_end"),
                                                   dlsym(library, "debuginfod_find_debuginfo"),
                                                   dlsym(library, "debuginfod_find_source") };
        return search->debuginfod->client ? 0
                                          : error_set(err, -EIO, "libdebuginfod does not start");
}

void debug_search_free(struct debug_search *search)
{
        if (search->debuginfod)
                search->debuginfod->end(search->debuginfod->client);
        free(search->debuginfod);
        vector_free(&search->folders);
}

static int open_joined(const char *folder, const char *path, const char *ending)
{
        _cleanup_free_ char *joined = text_format("%s/%s%s", folder, path, ending);
        return joined ? file_open_regular(joined) : -ENOMEM;
}

/* A folder may be an unpacked package, a copy of /usr/lib/debug, or just hold the files. */
static int open_in_folder(const char *folder, const struct binary_row *binary, const char *path,
                          bool is_by_build_id)
{
        const char *inside = text_after(path, DEBUG_FOLDER "/");

        int fd = open_joined(folder, path, "");
        if (fd < 0 && inside)
                fd = open_joined(folder, inside, "");
        if (fd < 0 && inside)
                fd = open_joined(folder, text_basename(path), "");
        if (fd < 0 && is_by_build_id)
                fd = open_joined(folder, binary->name, ".debug");
        if (fd < 0 && is_by_build_id)
                fd = open_joined(folder, binary->name, "");
        return fd;
}

int debug_search_open(const struct debug_search *search, const struct binary_row *binary,
                      const char *path)
{
        const struct debuginfod *debuginfod = search->debuginfod;
        const char *rest = text_after(path, DEBUG_FOLDER "/.build-id/");
        char build_id[160] = "";

        if (rest && strlen(rest) > strlen("xx/.debug"))
                snprintf(build_id, sizeof(build_id), "%.2s%.*s", rest,
                         (int)(strlen(rest) - strlen("xx/.debug")), rest + strlen("xx/"));

        int fd = file_open_regular(path);
        for (size_t i = 0; i < search->folders.count && fd < 0; i++)
                fd = open_in_folder(search->folders.items[i], binary, path,
                                    binary->build_id && text_equal(build_id, binary->build_id));
        if (fd >= 0 || !debuginfod)
                return fd;

        /* A length of zero says that the build id is in hexadecimal. */
        if (build_id[0])
                return debuginfod->find_debuginfo(debuginfod->client, build_id, 0, NULL);
        return binary->build_id && !text_ends_with(path, ".debug")
                       ? debuginfod->find_source(debuginfod->client, binary->build_id, 0, path,
                                                 NULL)
                       : fd;
}
