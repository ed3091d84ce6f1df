#include "daemon/recorder/track/binaries.h"

#include <assert.h>
#include <elf.h>
#include <inttypes.h>
#include <linux/fs.h>
#include <sys/auxv.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include "lib/agent/agent_abi.h"
#include "lib/agent/patch_abi.h"
#include "lib/base/clock.h"
#include "lib/base/descriptor_limit.h"
#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/base/text.h"

/* What tells one file from another, and from an earlier version of itself. */
struct file_identity {
        uint64_t device;
        uint64_t inode;
        uint64_t size;
        uint64_t modified_ns;
};

struct binary *binary_new(enum binary_kind kind, const char *name, const char *path)
{
        struct binary *binary = calloc(1, sizeof(*binary));
        if (!binary)
                return NULL;

        struct namer_binary *named = &binary->named;
        binary->is_agent = text_equal(name, AGENT_FILE_NAME);
        binary->is_patcher = text_equal(name, PATCHER_FILE_NAME);
        named->row = (struct binary_row){
                .kind = kind,
                .name = arena_strdup(&named->strings, name),
                .path = path ? arena_strdup(&named->strings, path) : NULL,
                .size = NOT_MEASURED,
                .modified_ns = NOT_MEASURED,
        };
        named->subject = (struct worker_subject){ .key = (uintptr_t)binary,
                                                  .fd = -1,
                                                  .path = named->row.path };
        if (!named->row.name || (path && !named->row.path)) {
                binary_free(binary);
                return NULL;
        }
        return binary;
}

static void detach(struct binary *binary)
{
        closep(&binary->named.subject.fd);
        shared_view_release(take_pointer(binary->view));
        binary->named.subject.opener = (struct file_opener){ 0 };
}

void binary_free(struct binary *binary)
{
        if (!binary)
                return;

        detach(binary);
        namer_binary_free(&binary->named);
        hashmap_free(&binary->frames);
        interpreter_free(binary->interpreter);
        free(binary);
}

void binary_attach(struct binary *binary, int fd, struct shared_view *view)
{
        assert(binary->named.subject.fd < 0 || binary->named.subject.fd == fd);

        binary->named.subject.fd = fd;
        binary->view = shared_view_hold(view);
        if (view)
                binary->named.subject.opener = file_view_opener(&view->view);
}

/* Finds the binary that has this key, or adds one that is named after `map`. Returns 1 if it is
 * new. */
static int intern(struct binaries *binaries, const void *key, size_t size, enum binary_kind kind,
                  const struct change *map, struct binary **out)
{
        uint32_t index;
        if (interner_find(&binaries->identities, key, size, &index)) {
                *out = binaries->all.items[index];
                return 0;
        }

        _cleanup_free_ char *path = strdup(map->text);
        if (!path || vector_reserve(&binaries->all, 1) < 0)
                return -ENOMEM;
        if (text_ends_with(path, " (deleted)"))
                path[strlen(path) - strlen(" (deleted)")] = '\0';

        struct binary *binary = binary_new(kind, text_basename(path), path[0] == '/' ? path : NULL);
        if (!binary || interner_add(&binaries->identities, key, size, &index) < 0) {
                binary_free(binary);
                return -ENOMEM;
        }

        binary->first_mapped_ns = map->time_ns;
        *out = binaries->all.items[binaries->all.count++] = binary;
        return 1;
}

/* Code without a file to read. `problem` may be NULL. */
static int find_unreadable(struct binaries *binaries, const struct change *map, const char *problem,
                           struct binary **out)
{
        _cleanup_free_ char *key = text_format("unreadable %s", map->text);
        if (!key)
                return -ENOMEM;

        int r = intern(binaries, key, strlen(key), BINARY_UNKNOWN, map, out);
        if (r <= 0)
                return r;

        (*out)->named.has_failed = true;
        (*out)->named.row.problem = problem;
        return 0;
}

/* Copies our own vDSO to a file, for the worker to read. Returns its descriptor. */
static int copy_vdso(const Elf64_Ehdr *image)
{
        _cleanup_close_ int fd = memfd_create("vdso", MFD_CLOEXEC);
        if (fd < 0)
                return negative_errno();

        size_t size = image->e_shoff + (size_t)image->e_shnum * image->e_shentsize;
        int r = file_write_all(fd, image, size);
        if (r < 0)
                return r;

        return take_fd(fd);
}

/* Every 64-bit process has the vDSO that we have. */
static int find_vdso(struct binaries *binaries, const struct change *map, struct binary **out)
{
        const Elf64_Ehdr *image = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
        if (!image || map->range.start <= UINT32_MAX)
                return find_unreadable(binaries, map, /* problem= */ NULL, out);

        int r = intern(binaries, "vdso", strlen("vdso"), BINARY_VDSO, map, out);
        if (r < 0)
                return r;
        if ((*out)->named.subject.fd >= 0)
                return 0;

        int fd = copy_vdso(image);
        if (fd < 0)
                log_ignored(fd, /* err= */ NULL, "copying the vDSO");
        else
                binary_attach(*out, fd, /* view= */ NULL);
        return 0;
}

/* Devices are not compared: overlayfs and btrfs report one in a mapping and another in stat(). */
static bool is_mapped_file(int fd, const struct change *map)
{
        struct stat status;
        long generation = 0;
        if (fd < 0 || fstat(fd, &status) < 0 || status.st_ino != map->range.inode)
                return false;

        /* Inode numbers are reused at once when a file is rebuilt. */
        return !map->range.inode_generation || ioctl(fd, FS_IOC_GETVERSION, &generation) < 0 ||
               (uint32_t)generation == (uint32_t)map->range.inode_generation;
}

/* Looks through all of the process's mappings for one of the same file. */
static int search_map_files(const struct change *map)
{
        char folder[32];

        snprintf(folder, sizeof(folder), "/proc/%u/map_files", map->pid);
        _cleanup_(closedirp) DIR *listing = opendir(folder);
        if (!listing)
                return -ENOENT;

        for (struct dirent *entry; (entry = readdir(listing));) {
                struct stat status;
                if (fstatat(dirfd(listing), entry->d_name, &status, 0) < 0 ||
                    status.st_ino != map->range.inode)
                        continue;

                _cleanup_close_ int path_fd =
                        openat(dirfd(listing), entry->d_name, O_PATH | O_CLOEXEC);
                _cleanup_close_ int fd = file_reopen_regular(path_fd);
                return is_mapped_file(fd, map) ? take_fd(fd) : -ENOENT;
        }
        return -ENOENT;
}

static int open_through_proc(const struct change *map)
{
        char link[80];

        snprintf(link, sizeof(link), "/proc/%u/map_files/%" PRIx64 "-%" PRIx64, map->tid,
                 map->range.start, map->range.end);
        _cleanup_close_ int fd = file_open_regular(link);
        if (fd == -EMFILE || is_mapped_file(fd, map))
                return take_fd(fd);
        closep(&fd);

        /* The mapping may have been split or joined since. The search is worth its cost only for a
         * file that no path leads to. */
        if (!text_ends_with(map->text, " (deleted)"))
                return -ENOENT;
        return search_map_files(map);
}

/* Opens the file of a process that has already gone. It does so with that process's rights, because
 * by now the path may lead anywhere. */
static int open_by_path(const struct change *map, const struct shared_view *view)
{
        if (!view)
                return -ENOENT;

        _cleanup_close_ int fd = file_view_open(&view->view, map->text);
        if (fd == -ETIMEDOUT || fd == -EMFILE)
                return fd;

        struct stat status;
        if (!is_mapped_file(fd, map) || fstat(fd, &status) < 0)
                return -ENOENT;

        /* A file that was written after it was mapped does not hold the code that ran. */
        if (timespec_ns(status.st_mtim) > wall_time_ns(map->time_ns) &&
            timespec_ns(status.st_ctim) > wall_time_ns(map->time_ns))
                return -ENOENT;
        return take_fd(fd);
}

/* The view through which a binary's debug files and sources are opened, for the caller to release.
 * A process that was last seen as root and has gone may have dropped its privileges in between, so
 * its view gets no more rights than the binary's owner has. */
static struct shared_view *view_for_secondary_files(struct binaries *binaries,
                                                    const struct change *map,
                                                    struct shared_view **view, uid_t file_owner)
{
        bool is_current = shared_view_update(view, map->tid, &binaries->access) == 0 ||
                          shared_view_update(view, map->pid, &binaries->access) == 0;

        if (!is_current && *view && (*view)->view.rights.uid == 0 && file_owner != 0)
                return shared_view_as_user(*view, file_owner);
        return shared_view_hold(*view);
}

static bool is_elf(int fd)
{
        char magic[SELFMAG];
        return pread(fd, magic, sizeof(magic), 0) == sizeof(magic) &&
               memcmp(magic, ELFMAG, sizeof(magic)) == 0;
}

/* Whether `map` is of the file that the binary holds open, and that file has not changed. The inode
 * number is not enough: the mapping may be of an earlier file with that number, and under btrfs and
 * some FUSE servers several files share a number, at other devices or paths. */
static bool is_held_unchanged(const struct binary *binary, const struct change *map)
{
        const struct namer_binary *named = &binary->named;
        struct stat status;

        if (map->range.inode_generation && map->range.inode_generation != binary->inode_generation)
                return false;
        return named->subject.fd >= 0 && text_equal(map->text, named->row.path) &&
               fstat(named->subject.fd, &status) == 0 && status.st_dev == map->range.device &&
               status.st_ino == map->range.inode && (uint64_t)status.st_size == named->row.size &&
               timespec_ns(status.st_mtim) == named->row.modified_ns;
}

static uint64_t inode_key(const struct change *map)
{
        return map->range.inode ^ map->range.device << 40;
}

/* Finds or adds the binary for the open file `*fd`, which it takes if the binary has none. */
static int intern_file(struct binaries *binaries, const struct change *map,
                       struct shared_view **view, int *fd, struct binary **out)
{
        struct stat status;
        if (fstat(*fd, &status) < 0)
                return negative_errno();

        struct file_identity identity = {
                .device = status.st_dev,
                .inode = status.st_ino,
                .size = status.st_size,
                .modified_ns = timespec_ns(status.st_mtim),
        };
        int r = intern(binaries, &identity, sizeof(identity), BINARY_ELF, map, out);
        if (r < 0)
                return r;

        struct binary *binary = *out;
        binary->inode_generation = map->range.inode_generation;
        if (binary->named.subject.fd >= 0)
                return 0;

        struct shared_view *secondary =
                view_for_secondary_files(binaries, map, view, status.st_uid);
        binary_attach(binary, take_fd(*fd), secondary);
        shared_view_release(secondary);

        binary->named.row.size = identity.size;
        binary->named.row.modified_ns =
                status.st_mtim.tv_sec < 0 ? NOT_MEASURED : identity.modified_ns;
        binaries->open_count++;
        return hashmap_put_pointer(&binaries->by_inode, inode_key(map), binary);
}

static const char *explain_failure_to_open(int code)
{
        if (code == -ETIMEDOUT)
                return "a file system did not answer";
        if (code == -EMFILE)
                return "hotlined reached its limit on open files; raise that with `ulimit -n`, or "
                       "for the service with LimitNOFILE=";
        return "it was gone before it could be opened";
}

static int find_file(struct binaries *binaries, const struct change *map, struct shared_view **view,
                     struct binary **out)
{
        /* In a build, nearly every mapping is of a file that the last process had too. */
        *out = hashmap_get_pointer(&binaries->by_inode, inode_key(map));
        if (*out && is_held_unchanged(*out, map))
                return 0;

        _cleanup_close_ int fd = open_through_proc(map);
        if (fd < 0 && fd != -EMFILE)
                fd = open_by_path(map, *view);
        if (descriptor_is_spare(fd)) {
                close(fd);
                fd = -EMFILE;
        }
        if (fd < 0) {
                if (*out && is_mapped_file((*out)->named.subject.fd, map))
                        return 0;

                return find_unreadable(binaries, map, explain_failure_to_open(fd), out);
        }

        /* Some JITs write their code to a memfd. */
        if (text_after(map->text, "/memfd:") && !is_elf(fd)) {
                *out = NULL;
                return 0;
        }
        return intern_file(binaries, map, view, &fd, out);
}

static bool is_anonymous(const char *path)
{
        static const char *const prefixes[] = { "//anon",    "[anon",          "[heap]", "[stack",
                                                "/dev/zero", "/anon_hugepage", "/SYSV" };

        for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++)
                if (text_after(path, prefixes[i]))
                        return true;
        return !path[0];
}

int binaries_find(struct binaries *binaries, const struct change *map, struct shared_view **view,
                  struct binary **out)
{
        assert(map->type == CHANGE_MAP);

        if (is_anonymous(map->text)) {
                *out = NULL;
                return 0;
        }
        if (text_equal(map->text, "[vdso]"))
                return find_vdso(binaries, map, out);
        if (map->text[0] != '/')
                return find_unreadable(binaries, map, /* problem= */ NULL, out);

        *out = text_after(map->text, "/memfd:" STUBS_FILE_NAME)
                       ? hashmap_get_pointer(&binaries->stubs, map->range.inode)
                       : NULL;
        return *out ? 0 : find_file(binaries, map, view, out);
}

int binaries_add_stubs(struct binaries *binaries, int fd, struct binary *owner,
                       const struct patch_plan *plan, struct binary **out)
{
        _cleanup_close_ int file = fd;
        struct stat status;
        if (fstat(file, &status) < 0)
                return negative_errno();

        struct binary *stubs = binary_new(BINARY_UNKNOWN, STUBS_FILE_NAME, /* path= */ NULL);
        if (!stubs || hashmap_put_pointer(&binaries->stubs, status.st_ino, stubs) < 0) {
                binary_free(stubs);
                return -ENOMEM;
        }

        binary_attach(stubs, take_fd(file), /* view= */ NULL);
        stubs->stubs_plan = plan;
        stubs->stubs_owner = owner;
        *out = stubs;
        return 0;
}

void binaries_close_unmapped(struct binaries *binaries)
{
        vector_foreach(entry, &binaries->all) {
                struct binary *binary = *entry;

                if (!binary->is_mapped && !binary->named.is_queued &&
                    binary->named.subject.fd >= 0 && binary->named.row.path) {
                        detach(binary);
                        binaries->open_count--;
                }
        }
}

/* Replaces both indexes with ones of the mapped binaries alone, numbered as they will be once the
 * others have left `all`. */
static int index_mapped_binaries(struct binaries *binaries)
{
        _cleanup_(interner_free) struct interner identities = binaries->identities;
        _cleanup_(hashmap_free) struct hashmap by_inode = binaries->by_inode;

        binaries->identities = (struct interner){ 0 };
        binaries->by_inode = (struct hashmap){ 0 };

        hashmap_foreach(entry, &by_inode) {
                const struct binary *binary = hashmap_pointer(entry);
                if (!binary->is_mapped)
                        continue;

                int r = hashmap_put(&binaries->by_inode, entry->key, entry->value);
                if (r < 0)
                        return r;
        }

        for (size_t i = 0; i < binaries->all.count; i++) {
                if (!binaries->all.items[i]->is_mapped)
                        continue;

                uint32_t index;
                int r = interner_add(&binaries->identities, identities.keys.items[i].data,
                                     identities.keys.items[i].size, &index);
                if (r < 0)
                        return r;
        }
        return 0;
}

int binaries_forget_rows(struct binaries *binaries)
{
        binaries_close_unmapped(binaries);
        binaries->access.has_timed_out = false;

        /* The old session's ids must go even if this fails. */
        int r = index_mapped_binaries(binaries);

        size_t kept = 0;
        vector_foreach(entry, &binaries->all) {
                struct binary *binary = *entry;

                if (!binary->is_mapped) {
                        binary_free(binary);
                        continue;
                }
                hashmap_free(&binary->frames);
                namer_binary_forget(&binary->named);
                binaries->all.items[kept++] = binary;
        }
        binaries->all.count = kept;
        return r;
}

void binaries_free(struct binaries *binaries)
{
        vector_foreach(binary, &binaries->all)
                binary_free(*binary);
        vector_free(&binaries->all);
        interner_free(&binaries->identities);
        hashmap_free(&binaries->by_inode);
        hashmap_free(&binaries->stubs);
        file_access_free(&binaries->access);
}
