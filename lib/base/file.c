#include "lib/base/file.h"

#include <limits.h>
#include <linux/openat2.h>
#include <mntent.h>
#include <stdarg.h>
#include <sys/syscall.h>

#include "lib/base/log.h"
#include "lib/base/parse.h"
#include "lib/base/text.h"

int file_read_fd(int fd, size_t limit, char **text, size_t *size)
{
        _cleanup_vector_ VECTOR(char) buffer = { 0 };

        for (;;) {
                if (vector_reserve(&buffer, 4096) < 0)
                        return -ENOMEM;

                ssize_t n = TEMP_FAILURE_RETRY(
                        read(fd, buffer.items + buffer.count, buffer.capacity - buffer.count));
                if (n < 0)
                        return negative_errno();
                if (n == 0)
                        break;

                buffer.count += n;
                if (buffer.count > limit)
                        return -EFBIG;
        }

        buffer.items[buffer.count] = '\0';
        if (size)
                *size = buffer.count;
        *text = take_pointer(buffer.items);
        return 0;
}

int file_read(char **text, size_t *size, const char *format, ...)
{
        char path[PATH_MAX];
        va_list arguments;
        va_start(arguments, format);
        int length = vsnprintf(path, sizeof(path), format, arguments);
        va_end(arguments);
        if (length >= (int)sizeof(path))
                return -ENAMETOOLONG;

        _cleanup_close_ int fd = open(path, O_RDONLY | O_CLOEXEC);
        if (fd < 0)
                return negative_errno();
        return file_read_fd(fd, 256 << 20, text, size);
}

int file_read_number(const char *path, long *out)
{
        _cleanup_free_ char *text = NULL;
        int r = file_read(&text, /* size= */ NULL, "%s", path);
        if (r < 0)
                return r;

        char *end;
        long value = strtol(text, &end, 10);
        if (end == text)
                return -EINVAL;

        *out = value;
        return 0;
}

int file_write_all(int fd, const void *data, size_t size)
{
        for (size_t done = 0; done < size;) {
                ssize_t n = TEMP_FAILURE_RETRY(write(fd, (const char *)data + done, size - done));
                if (n < 0)
                        return negative_errno();
                done += n;
        }
        return 0;
}

int file_list_numbers(const char *folder, const char *suffix, u32_vector *numbers)
{
        _cleanup_(closedirp) DIR *listing = opendir(folder);
        if (!listing)
                return errno == ENOENT || errno == ESRCH ? 0 : negative_errno();

        for (struct dirent *entry; (entry = readdir(listing));) {
                if (!text_ends_with(entry->d_name, suffix))
                        continue;

                uint64_t number;
                entry->d_name[strlen(entry->d_name) - strlen(suffix)] = '\0';
                if (parse_unsigned(entry->d_name, UINT32_MAX, &number) == 0 &&
                    vector_push(numbers, number) < 0)
                        return -ENOMEM;
        }
        return 0;
}

int file_make_folders(const char *path, mode_t mode)
{
        _cleanup_free_ char *partial = strdup(path);
        if (!partial)
                return -ENOMEM;
        if (!partial[0])
                return -ENOENT;

        for (char *end = partial;;) {
                end = strchrnul(end + 1, '/');
                char separator = *end;

                *end = '\0';
                if (mkdir(partial, mode) == 0) {
                        if (chmod(partial, mode) < 0)
                                return negative_errno();
                } else if (errno != EEXIST) {
                        return negative_errno();
                }

                *end = separator;
                if (!separator)
                        return 0;
        }
}

int file_find_in_root(int root_fd, const char *path, uint64_t resolve)
{
        struct open_how how = {
                .flags = O_PATH | O_CLOEXEC,
                .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS | resolve,
        };
        int fd = (int)syscall(SYS_openat2, root_fd, path, &how, sizeof(how));
        return fd < 0 ? negative_errno() : fd;
}

int file_reopen_regular(int path_fd)
{
        struct stat status;
        if (fstat(path_fd, &status) < 0)
                return negative_errno();
        if (!S_ISREG(status.st_mode))
                return S_ISDIR(status.st_mode) ? -EISDIR : -EBADFD;

        /* O_NONBLOCK, because a lease on the file would make the open wait. */
        char link[32];
        snprintf(link, sizeof(link), "/proc/self/fd/%d", path_fd);
        int fd = open(link, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
        return fd < 0 ? negative_errno() : fd;
}

int file_open_regular(const char *path)
{
        _cleanup_close_ int path_fd = open(path, O_PATH | O_CLOEXEC);
        return path_fd < 0 ? negative_errno() : file_reopen_regular(path_fd);
}

DEFINE_CLEANUP(FILE *, endmntent)

char *file_find_mount(const char *type)
{
        _cleanup_(endmntentp) FILE *mounts = setmntent("/proc/self/mounts", "re");
        if (!mounts) {
                log_ignored(negative_errno(), /* err= */ NULL, "reading /proc/self/mounts");
                return NULL;
        }

        for (const struct mntent *mount; (mount = getmntent(mounts));)
                if (text_equal(mount->mnt_type, type))
                        return strdup(mount->mnt_dir);
        return NULL;
}
