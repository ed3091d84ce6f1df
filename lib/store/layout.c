#include "lib/store/layout.h"

#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/base/text.h"

/* SQLite takes paths of up to 512 bytes. This leaves room for the names below the root. */
enum {
        LONGEST_ROOT = 440
};

int store_root(struct store_path *out, struct error *err)
{
        const char *folder = getenv("HOTLINE_DIR");
        if (!folder || !folder[0])
                folder = "/var/lib/hotline";

        _cleanup_free_ char *here = NULL;
        if (folder[0] != '/' && !(here = getcwd(NULL, 0)))
                return error_errno(err, "cannot find the working folder");

        int length = snprintf(out->text, sizeof(out->text), "%s%s%s", here ?: "", here ? "/" : "",
                              folder);
        if (length > LONGEST_ROOT)
                return error_set(err, -ENAMETOOLONG,
                                 "the path of HOTLINE_DIR is over %d bytes long", LONGEST_ROOT);

        while (length > 1 && out->text[length - 1] == '/')
                out->text[--length] = '\0';
        return 0;
}

struct store_path store_folder(const struct store_path *root, enum store_area area, uid_t owner)
{
        struct store_path path;
        snprintf(path.text, sizeof(path.text), "%.*s/%s%u", LONGEST_ROOT, root->text,
                 area == STORE_LIVE ? "live/" : "", owner);
        return path;
}

static struct store_path numbered_in(struct store_path path, uint32_t number, const char *suffix)
{
        size_t used = strlen(path.text);
        snprintf(path.text + used, sizeof(path.text) - used, "/%u%s", number, suffix);
        return path;
}

struct store_path store_file(const struct store_path *root, enum store_area area, uid_t owner,
                             uint32_t id)
{
        return numbered_in(store_folder(root, area, owner), id, SESSION_SUFFIX);
}

struct store_path store_series(const struct store_path *root, enum store_area area, uid_t owner,
                               uint32_t id)
{
        return numbered_in(store_folder(root, area, owner), id, SERIES_SUFFIX);
}

struct store_path store_series_request(const struct store_path *root, uid_t owner, uint32_t id)
{
        return numbered_in(store_folder(root, STORE_LIVE, owner), id, SERIES_SUFFIX "/request");
}

struct store_path store_series_pause(const struct store_path *root, uid_t owner, uint32_t id)
{
        return numbered_in(store_folder(root, STORE_LIVE, owner), id, SERIES_SUFFIX "/paused");
}

struct store_path store_part(const struct store_path *series, uint32_t part)
{
        return numbered_in(*series, part, SESSION_SUFFIX);
}

static int compare_parts(const void *left, const void *right)
{
        return COMPARE(*(const uint32_t *)left, *(const uint32_t *)right);
}

int store_list_parts(const struct store_path *series, u32_vector *parts)
{
        int r = file_list_numbers(series->text, SESSION_SUFFIX, parts);

        vector_sort(parts, compare_parts);
        return r;
}

bool store_is_being_recorded(const char *path)
{
        _cleanup_close_ int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
        return fd >= 0 && flock(fd, LOCK_SH | LOCK_NB) < 0 && errno == EWOULDBLOCK;
}

uint64_t store_last_start_ns(void)
{
        struct store_path root;
        struct stat status;

        if (store_root(&root, &(struct error){ 0 }) < 0)
                return 0;

        _cleanup_free_ char *path = text_format("%s/last-id", root.text);
        return path && stat(path, &status) == 0 ? timespec_ns(status.st_mtim) : 0;
}
