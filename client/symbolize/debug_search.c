#include "client/symbolize/debug_search.h"

#include <assert.h>
#include <dlfcn.h>
#include <sys/mman.h>
#include <sys/sendfile.h>

#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/base/text.h"

#define DEBUG_FOLDER "/usr/lib/debug"

/* The library is loaded only when it is asked for: it brings curl and TLS with it. */
struct debuginfod {
        void *client;
        void (*end)(void *client);
        int (*find_debuginfo)(void *client, const char *build_id, int zero, char **path);
        int (*find_source)(void *client, const char *build_id, int zero, const char *file,
                           char **path);
        int failure; /* the last, other than a file that no server has */
};

int debug_search_add_folder(struct debug_search *search, const char *folder, struct error *err)
{
        _cleanup_close_ int fd = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
        if (fd < 0)
                return error_errno(err, "cannot look for debug files in %s", folder);
        return vector_push(&search->folders, folder);
}

int debug_search_add_source_folder(struct debug_search *search, const char *folder,
                                   struct error *err)
{
        _cleanup_close_ int fd = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
        _cleanup_free_ char *path = fd < 0 ? NULL : realpath(folder, /* resolved= */ NULL);
        if (!path)
                return error_errno(err, "cannot look for source in %s", folder);

        const char *kept = arena_strdup(&search->paths, path);
        return kept ? vector_push(&search->source_folders, kept) : -ENOMEM;
}

static int open_plainly(_unused_ const void *context, const char *path, _unused_ uint32_t rejected)
{
        return file_open_regular(path);
}

struct source_search debug_search_for_source(const struct debug_search *search)
{
        return (struct source_search){ .folders = &search->source_folders,
                                       .working_folder = ".",
                                       .user_opener.open = open_plainly };
}

int debug_search_add_debuginfod(struct debug_search *search, struct error *err)
{
        assert(!search->debuginfod);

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
        *search->debuginfod = (struct debuginfod){
                .client = begin(),
                .end = dlsym(library, "debuginfod_end"),
                .find_debuginfo = dlsym(library, "debuginfod_find_debuginfo"),
                .find_source = dlsym(library, "debuginfod_find_source"),
        };
        if (!search->debuginfod->client)
                return error_set(err, -EIO, "libdebuginfod does not start");

        return 0;
}

void debug_search_free(struct debug_search *search)
{
        if (search->debuginfod)
                search->debuginfod->end(search->debuginfod->client);
        free(search->debuginfod);
        vector_free(&search->folders);
        vector_free(&search->source_folders);
        arena_free(&search->paths);
}

int debug_search_check(const struct debug_search *search, struct error *err)
{
        if (!search->debuginfod || !search->debuginfod->failure)
                return 0;

        error_format(err, search->debuginfod->failure, "cannot ask debuginfod");
        return error_remedy(err, search->debuginfod->failure,
                            "Check DEBUGINFOD_URLS; DEBUGINFOD_VERBOSE=1 shows each request.");
}

/* Picks one of the files that may stand for a path, as they are offered in order. */
struct candidates {
        uint32_t rejected; /* how many more to skip, because the worker has turned them down */
        int fd;            /* the one that was picked, or negative */
};

static void offer(struct candidates *candidates, int fd)
{
        if (fd < 0)
                return;

        if (candidates->fd < 0 && candidates->rejected-- == 0)
                candidates->fd = fd;
        else
                close(fd);
}

static int open_joined(const char *folder, const char *path, const char *ending)
{
        _cleanup_free_ char *joined = text_format("%s/%s%s", folder, path, ending);
        return joined ? file_open_regular(joined) : -ENOMEM;
}

static bool is_split_dwarf(const char *path)
{
        return text_ends_with(path, ".dwo") || text_ends_with(path, ".dwp");
}

/* A folder may be an unpacked package, a copy of /usr/lib/debug, or just hold the files. */
static void offer_folder(struct candidates *candidates, const char *folder,
                         const struct binary_row *binary, const char *path, bool is_by_build_id)
{
        const char *inside = text_after(path, DEBUG_FOLDER "/");

        offer(candidates, open_joined(folder, path, ""));
        if (inside)
                offer(candidates, open_joined(folder, inside, ""));
        if (inside || is_split_dwarf(path))
                offer(candidates, open_joined(folder, text_basename(path), ""));
        if (is_by_build_id) {
                offer(candidates, open_joined(folder, binary->name, ".debug"));
                offer(candidates, open_joined(folder, binary->name, ""));
        }
}

/* A server's source is that of the very build, so the time of its download must not mark it as
 * newer than the binary. Takes over `fd`, which may be an errno, and returns a copy. */
static int backdate(int fd)
{
        const struct timespec long_ago[] = { { .tv_sec = 1 }, { .tv_sec = 1 } };
        _cleanup_close_ int original = fd;
        if (original < 0)
                return original;

        _cleanup_close_ int copy = memfd_create("source", MFD_CLOEXEC);
        if (copy < 0 || sendfile(copy, original, &(off_t){ 0 }, INT_MAX) < 0 ||
            lseek(copy, 0, SEEK_SET) < 0 || futimens(copy, long_ago) < 0)
                return negative_errno();
        return take_fd(copy);
}

/* `build_id` is that of a debug file, or empty for any other. */
static int download(struct debuginfod *debuginfod, const struct binary_row *binary,
                    const char *path, const char *build_id)
{
        bool may_be_source = binary->build_id && path[0] == '/' &&
                             !text_ends_with(path, ".debug") && !is_split_dwarf(path) &&
                             !text_equal(path, binary->path ?: "");
        int fd = -ENOENT;

        /* A length of zero says that the build id is in hexadecimal. */
        if (build_id[0])
                fd = debuginfod->find_debuginfo(debuginfod->client, build_id, 0, /* path= */ NULL);
        else if (may_be_source)
                fd = backdate(debuginfod->find_source(debuginfod->client, binary->build_id, 0, path,
                                                      /* path= */ NULL));

        if (fd >= 0 || fd == -ENOENT)
                return fd;

        if (build_id[0])
                debuginfod->failure = fd;
        else
                log_ignored(fd, /* err= */ NULL, "downloading the source file %s", path);
        return fd;
}

int debug_search_open(const struct debug_search *search, const struct binary_row *binary,
                      const char *path, uint32_t rejected)
{
        struct candidates candidates = { rejected, -ENOENT };
        const char *rest = text_after(path, DEBUG_FOLDER "/.build-id/");
        char build_id[160] = "";

        if (rest && strlen(rest) > strlen("xx/.debug"))
                snprintf(build_id, sizeof(build_id), "%.2s%.*s", rest,
                         (int)(strlen(rest) - strlen("xx/.debug")), rest + strlen("xx/"));

        offer(&candidates, file_open_regular(path));
        vector_foreach(folder, &search->folders)
                offer_folder(&candidates, *folder, binary, path,
                             binary->build_id && text_equal(build_id, binary->build_id));
        if (candidates.fd < 0 && candidates.rejected == 0 && search->debuginfod)
                return download(search->debuginfod, binary, path, build_id);
        return candidates.fd;
}
