#include "lib/store/layout.h"

#include <string.h>
#include <sys/file.h>

/* SQLite's own limit is 512, and names are added to the root. */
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

struct store_path store_file(const struct store_path *root, enum store_area area, uid_t owner,
                             uint32_t id)
{
        struct store_path path = store_folder(root, area, owner);
        size_t used = strlen(path.text);
        snprintf(path.text + used, sizeof(path.text) - used, "/%u" SESSION_SUFFIX, id);
        return path;
}

bool store_is_being_recorded(const char *path)
{
        _cleanup_close_ int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
        return fd >= 0 && flock(fd, LOCK_SH | LOCK_NB) < 0 && errno == EWOULDBLOCK;
}
