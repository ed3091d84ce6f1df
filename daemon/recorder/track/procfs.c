#include "daemon/recorder/track/procfs.h"

#include <assert.h>
#include <sys/sysmacros.h>

#include "lib/base/file.h"
#include "lib/base/process_tree.h"
#include "lib/base/text.h"

enum {
        MOST_PID_NAMESPACE_LEVELS = 33 /* the kernel's limit, and the initial namespace */
};

/* Reads the numbers after "\nKEY:" into `numbers`, and returns how many there were. */
static size_t read_field(const char *status, const char *key, uint32_t *numbers, size_t capacity)
{
        const char *p = strstr(status, key);
        if (!p)
                return 0;

        size_t count = 0;
        for (p += strlen(key); count < capacity; count++) {
                char *end;
                p += strspn(p, " \t");
                if (*p < '0' || *p > '9')
                        break;
                numbers[count] = strtoul(p, &end, 10);
                p = end;
        }
        return count;
}

int procfs_read_status(uint32_t tid, struct task_status *out)
{
        _cleanup_free_ char *status = NULL;
        _cleanup_free_ char *name = NULL;
        size_t length = 0;

        int r = file_read(&status, NULL, "/proc/%u/status", tid);
        if (r < 0)
                return r;

        r = file_read(&name, &length, "/proc/%u/comm", tid);
        if (r < 0)
                return r;

        uint32_t pids[MOST_PID_NAMESPACE_LEVELS];
        size_t levels = read_field(status, "\nNStgid:", pids, ARRAY_SIZE(pids));

        *out = (struct task_status){ .is_zombie = strstr(status, "\nState:\tZ"),
                                     .inner_pid = levels ? pids[levels - 1] : 0 };
        read_field(status, "\nPPid:", &out->parent_pid, 1);
        /* The NUL takes the place of the newline that ends the file. */
        text_copy(out->name, MAX(MIN(length, sizeof(out->name)), 1), name);
        return 0;
}

/* A field in kB, as bytes. It is 0 if it is missing. */
static uint64_t read_bytes(const char *text, const char *key)
{
        const char *field = strstr(text, key);

        return field ? strtoull(field + strlen(key), NULL, 10) << 10 : 0;
}

int procfs_read_memory(uint32_t pid, struct process_memory *out)
{
        _cleanup_free_ char *status = NULL;

        int r = file_read(&status, /* size= */ NULL, "/proc/%u/status", pid);
        if (r < 0)
                return r;

        out->own_bytes = read_bytes(status, "\nRssAnon:") + read_bytes(status, "\nRssShmem:");
        out->peak_bytes = read_bytes(status, "\nVmHWM:");
        return out->peak_bytes ? 0 : -ESRCH;
}

int procfs_read_memory_share(uint32_t pid, uint64_t *bytes)
{
        _cleanup_free_ char *sums = NULL;

        int r = file_read(&sums, /* size= */ NULL, "/proc/%u/smaps_rollup", pid);
        if (r < 0)
                return r;

        *bytes = read_bytes(sums, "\nPss_Anon:") + read_bytes(sums, "\nPss_Shmem:");
        return 0;
}

int procfs_read_start_time(uint32_t pid, uint64_t *out)
{
        struct lineage lineage;

        int r = process_read_lineage(pid, &lineage);
        if (r < 0)
                return r;

        *out = lineage.started_ns;
        return 0;
}

/* "START-END rwxp OFFSET MAJOR:MINOR INODE   PATH". Returns false for any other line. */
static bool parse_mapping(char *p, struct listed_mapping *out)
{
        struct mapped_range *range = &out->range;

        range->start = strtoull(p, &p, 16);
        if (*p != '-')
                return false;
        range->end = strtoull(p + 1, &p, 16);
        if (strlen(p) < strlen(" rwxp "))
                return false;

        out->is_executable = p[3] == 'x';
        range->file_offset = strtoull(p + strlen(" rwxp "), &p, 16);
        unsigned device_major = strtoul(p, &p, 16);
        if (*p != ':')
                return false;
        range->device = makedev(device_major, strtoul(p + 1, &p, 16));
        range->inode = strtoull(p, &p, 10);
        out->path = p + strspn(p, " ");
        return true;
}

typedef VECTOR(struct listed_mapping) listed_mapping_vector;

/* Memory in huge pages has an inode, though it is anonymous. */
static bool is_of_file(const struct listed_mapping *mapping)
{
        return mapping->range.inode && !text_after(mapping->path, "/anon_hugepage");
}

static const struct listed_mapping *find_surrounding(const listed_mapping_vector *all,
                                                     const struct listed_mapping *mapping)
{
        const int most_pieces = 4;
        const struct listed_mapping *before = mapping, *after = mapping;

        for (int i = 0; i < most_pieces && before > all->items && !is_of_file(before); i++)
                before--;
        for (int i = 0; i < most_pieces && after < vector_last(all) && !is_of_file(after); i++)
                after++;

        bool is_one_file = is_of_file(before) && before->range.inode == after->range.inode &&
                           before->range.device == after->range.device;
        return is_one_file && before != mapping &&
                               before->range.file_offset <= after->range.file_offset
                       ? before
                       : NULL;
}

int procfs_read_mappings(uint32_t tid,
                         int (*visit)(void *context, const struct listed_mapping *mapping,
                                      const struct listed_mapping *surrounding),
                         void *context)
{
        _cleanup_vector_ listed_mapping_vector all = { 0 };
        _cleanup_free_ char *text = NULL;
        int r = file_read(&text, NULL, "/proc/%u/maps", tid);
        if (r < 0)
                return r;

        /* Under chroot, the paths are given from our root and not from the process's. */
        char link[32], root[PATH_MAX] = "";
        snprintf(link, sizeof(link), "/proc/%u/root", tid);
        if (readlink(link, root, sizeof(root) - 1) < 0)
                root[0] = '\0';

        for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
                struct listed_mapping mapping = { 0 };
                if (!parse_mapping(line, &mapping))
                        continue;

                const char *inside = text_after(mapping.path, root);
                if (inside && inside[0] == '/')
                        mapping.path = inside;
                if (vector_push(&all, mapping) < 0)
                        return -ENOMEM;
        }

        vector_foreach(mapping, &all) {
                if (!mapping->is_executable)
                        continue;

                r = visit(context, mapping, find_surrounding(&all, mapping));
                if (r != 0)
                        return r;
        }
        return 0;
}

bool procfs_was_started_with(uint32_t tid, const char *text)
{
        static const char *const files[] = { "cmdline", "environ" };

        for (size_t i = 0; i < ARRAY_SIZE(files); i++) {
                _cleanup_free_ char *contents = NULL;
                size_t size;
                if (file_read(&contents, &size, "/proc/%u/%s", tid, files[i]) == 0 &&
                    memmem(contents, size, text, strlen(text)))
                        return true;
        }
        return false;
}

DEFINE_CLEANUP(struct shared_view *, shared_view_release)

/* Takes over both descriptors, also when it fails. Returns NULL if one is negative, or if memory
 * ran out. */
static struct shared_view *new_view(int root_fd, int namespace_fd)
{
        struct shared_view *shared =
                root_fd < 0 || namespace_fd < 0 ? NULL : malloc(sizeof(*shared));
        if (!shared) {
                closep(&root_fd);
                closep(&namespace_fd);
                return NULL;
        }

        *shared = (struct shared_view){ .view.root_fd = root_fd,
                                        .namespace_fd = namespace_fd,
                                        .references = 1 };
        return shared;
}

static bool views_equal(const struct file_view *a, const struct file_view *b)
{
        return memcmp(&a->root, &b->root, sizeof(a->root)) == 0 &&
               memcmp(&a->rights, &b->rights, sizeof(a->rights)) == 0;
}

int shared_view_update(struct shared_view **view, uint32_t tid, struct file_access *access)
{
        _cleanup_free_ char *status = NULL;
        int r = file_read(&status, NULL, "/proc/%u/status", tid);
        if (r < 0)
                return r;

        char root_link[32], namespace_link[32];
        snprintf(root_link, sizeof(root_link), "/proc/%u/root", tid);
        snprintf(namespace_link, sizeof(namespace_link), "/proc/%u/ns/mnt", tid);
        _cleanup_(shared_view_releasep) struct shared_view *fresh =
                new_view(open(root_link, O_PATH | O_DIRECTORY | O_CLOEXEC),
                         open(namespace_link, O_RDONLY | O_CLOEXEC));
        if (!fresh)
                return negative_errno();

        struct statx root;
        if (statx(fresh->view.root_fd, "", AT_EMPTY_PATH, STATX_INO | STATX_MNT_ID, &root) < 0)
                return negative_errno();

        /* The real ids, so that a setuid program lends its user nothing. */
        struct rights *rights = &fresh->view.rights;
        if (!read_field(status, "\nUid:", &rights->uid, 1) ||
            !read_field(status, "\nGid:", &rights->gid, 1))
                return -EBADMSG;

        rights->group_count = read_field(status, "\nGroups:", rights->groups, MOST_GROUPS);
        fresh->view.root = (struct root_identity){ root.stx_mnt_id, root.stx_ino };
        fresh->view.access = access;

        if (!*view || !views_equal(&(*view)->view, &fresh->view)) {
                shared_view_release(*view);
                *view = take_pointer(fresh);
        }
        return 0;
}

struct shared_view *shared_view_with_rights(const struct shared_view *view,
                                            const struct rights *rights)
{
        struct shared_view *shared = new_view(fcntl(view->view.root_fd, F_DUPFD_CLOEXEC, 0),
                                              fcntl(view->namespace_fd, F_DUPFD_CLOEXEC, 0));

        if (!shared)
                return NULL;

        shared->view.access = view->view.access;
        shared->view.root = view->view.root;
        shared->view.rights = *rights;
        return shared;
}

struct shared_view *shared_view_as_user(const struct shared_view *view, uid_t uid)
{
        /* A process must have some gid. Files do belong to nogroup, and on NFS to -2. */
        const gid_t unused_group = (gid_t)-3;

        return shared_view_with_rights(view, &(struct rights){ .uid = uid, .gid = unused_group });
}

struct shared_view *shared_view_hold(struct shared_view *view)
{
        if (view)
                view->references++;
        return view;
}

void shared_view_release(struct shared_view *view)
{
        if (!view)
                return;

        assert(view->references > 0);
        if (--view->references > 0)
                return;

        closep(&view->view.root_fd);
        closep(&view->namespace_fd);
        free(view);
}
