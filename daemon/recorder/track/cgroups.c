#include "daemon/recorder/track/cgroups.h"

#include <fts.h>

#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/base/text.h"

enum {
        CONTAINER_ID_LENGTH = 64,
        SHORT_ID_LENGTH = 12
};

static bool is_unit(const char *name)
{
        static const char *const kinds[] = { ".service", ".scope", ".socket", ".mount", ".swap" };

        for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
                if (text_ends_with(name, kinds[i]))
                        return true;
        return false;
}

/* Docker, Podman, containerd and CRI-O name a container's cgroup ID, RUNTIME-ID.scope or
 * SLICE:RUNTIME:ID. */
static const char *find_container_id(const char *name)
{
        /* conmon runs beside a container of Podman or CRI-O, in a cgroup with the same id. */
        if (strstr(name, "-conmon-"))
                return NULL;

        const char *separator = strrchr(name, ':') ?: strrchr(name, '-');
        const char *id = separator ? separator + 1 : name;
        if (strspn(id, "0123456789abcdef") != CONTAINER_ID_LENGTH)
                return NULL;

        const char *suffix = id + CONTAINER_ID_LENGTH;
        return !suffix[0] || text_equal(suffix, ".scope") ? id : NULL;
}

/* systemd writes the characters that a unit's name cannot have as \xNN. */
static void unescape(char *text)
{
        for (const char *in = text; (*text = *in); text++, in++)
                if (text_after(in, "\\x") && strspn(in + 2, "0123456789abcdef") >= 2) {
                        *text = (char)strtoul((char[]){ in[2], in[3], 0 }, NULL, 16);
                        in += strlen("xNN");
                }
}

static void name_container(char out[NAME_MAX + 1], const char *name, const char *parent)
{
        const char *id = find_container_id(name);
        const char *machine = text_after(name, "systemd-nspawn@") ?: text_after(name, "machine-");
        const char *lxc = text_equal(parent, "lxc") ? name : text_after(name, "lxc.payload.");

        if (id) {
                text_copy(out, SHORT_ID_LENGTH + 1, id);
        } else if (machine && is_unit(name) && !text_after(machine, "qemu")) {
                text_copy(out, strrchr(machine, '.') - machine + 1, machine);
                unescape(out);
        } else if (lxc) {
                text_copy(out, NAME_MAX + 1, lxc);
        }
}

/* The outermost unit and container count, because each names the cgroups below it as it likes. The
 * exception is user@UID.service, a user's own systemd, whose units are more telling than it is. */
struct cgroup_names cgroup_names_of(const char *path)
{
        struct cgroup_names names = { 0 };
        char copy[PATH_MAX];
        const char *parent = "";

        text_copy(copy, sizeof(copy), path);
        for (char *rest = copy, *name; !names.container[0] && (name = strsep(&rest, "/"));
             parent = name) {
                if (strlen(name) > NAME_MAX)
                        break;
                if (is_unit(name) && (!names.unit[0] || text_after(names.unit, "user@")))
                        text_copy(names.unit, sizeof(names.unit), name);
                name_container(names.container, name, parent);
        }
        return names;
}

/* The path of the task's cgroup, if that is still cgroup `id`: a string to free, or NULL. A
 * cgroup's id is the inode number of its folder. */
static char *path_of_task(const char *mount, uint64_t id, uint32_t tid)
{
        _cleanup_free_ char *lines = NULL;
        if (file_read(&lines, NULL, "/proc/%u/cgroup", tid) < 0)
                return NULL;

        for (char *rest = lines, *line; (line = strsep(&rest, "\n"));) {
                const char *path = text_after(line, "0::");
                if (!path)
                        continue;

                _cleanup_free_ char *folder = text_format("%s%s", mount, path);
                struct stat status;

                if (folder && stat(folder, &status) == 0 && status.st_ino == id)
                        return strdup(path);
        }
        return NULL;
}

static char *search_tree(char *mount, uint64_t id)
{
        char *roots[] = { mount, NULL };
        FTS *tree = fts_open(roots, FTS_PHYSICAL | FTS_NOCHDIR | FTS_NOSTAT, /* compar= */ NULL);
        if (!tree) {
                log_ignored(negative_errno(), /* err= */ NULL, "listing %s", mount);
                return NULL;
        }

        char *path = NULL;
        for (const FTSENT *entry; !path && (entry = fts_read(tree));)
                if (entry->fts_info == FTS_D && entry->fts_ino == id)
                        path = strdup(entry->fts_level ? entry->fts_path + strlen(mount) : "/");
        fts_close(tree);
        return path;
}

char *cgroup_find_folder(int folder_fd)
{
        _cleanup_free_ char *mount = file_find_mount("cgroup2");
        struct stat status;
        if (!mount || fstat(folder_fd, &status) < 0)
                return NULL;

        _cleanup_free_ char *path = search_tree(mount, status.st_ino);
        return path ? text_format("%s%s", mount, path) : NULL;
}

/* Returns a string to free, or NULL if the cgroup has gone. */
static char *find_path(struct cgroups *cgroups, uint64_t id, uint32_t tid)
{
        if (!cgroups->mount)
                cgroups->mount = file_find_mount("cgroup2");
        if (!cgroups->mount)
                return NULL;

        char *path = path_of_task(cgroups->mount, id, tid);
        if (path)
                return path;

        /* The task has ended, or moved. */
        return search_tree(cgroups->mount, id);
}

uint32_t cgroups_find(struct cgroups *cgroups, struct session_writer *writer, uint64_t id,
                      uint32_t tid)
{
        uint64_t known = hashmap_get(&cgroups->row_ids, id);
        if (known)
                return known - 1;

        _cleanup_free_ char *path = find_path(cgroups, id, tid);
        struct cgroup_names names = cgroup_names_of(path ?: "");
        struct cgroup_row row = {
                .path = path,
                .unit = names.unit[0] ? names.unit : NULL,
                .container = names.container[0] ? names.container : NULL,
        };

        if (path)
                session_writer_put(writer, TABLE_CGROUPS, &row);
        log_ignored(hashmap_put(&cgroups->row_ids, id, row.id + UINT64_C(1)), /* err= */ NULL,
                    "remembering a cgroup");
        return row.id;
}

void cgroups_free(struct cgroups *cgroups)
{
        free(take_pointer(cgroups->mount));
        hashmap_free(&cgroups->row_ids);
}
