#include "client/output/output_file.h"

#include <sys/random.h>

#include "lib/base/file.h"
#include "lib/base/text.h"
#include "query/session/caller.h"

static int refuse(const struct output_file *output, int code, struct error *err)
{
        error_format(err, code, "cannot write %s", output->name);
        return code == -ENOSPC
                       ? code
                       : error_remedy(
                                 err, code,
                                 "Name a file in a folder that exists, and that you can write to.");
}

static char *folder_of(const char *path)
{
        size_t length = text_basename(path) - path;
        return length ? strndup(path, length) : strdup(".");
}

/* A link is followed, so that it goes on pointing at the file. */
static int resolve(struct output_file *output)
{
        output->path = realpath(output->name, NULL);
        if (output->path || errno != ENOENT)
                return output->path ? 0 : negative_errno();
        if (!text_basename(output->name)[0])
                return -ENOENT;

        _cleanup_free_ char *folder = folder_of(output->name);
        _cleanup_free_ char *real_folder = folder ? realpath(folder, NULL) : NULL;
        if (!real_folder)
                return negative_errno();

        output->path = text_format("%s/%s", text_equal(real_folder, "/") ? "" : real_folder,
                                   text_basename(output->name));
        return output->path ? 0 : -ENOMEM;
}

static int choose_temporary(struct output_file *output)
{
        _cleanup_free_ char *folder = folder_of(output->path);
        uint64_t noise;

        if (getrandom(&noise, sizeof(noise), 0) < 0)
                return negative_errno();
        output->temporary =
                folder ? text_format("%s.hotline-%016llx", folder, (unsigned long long)noise)
                       : NULL;
        return output->temporary ? 0 : -ENOMEM;
}

/* `replaced` is NULL for a new file. Where the file system can, nothing has a name until the end.
 */
static int open_replacement(struct output_file *output, const struct stat *replaced)
{
        int r = resolve(output);
        if (r < 0)
                return r;
        if (replaced && access(output->path, W_OK) < 0)
                return negative_errno();

        _cleanup_free_ char *folder = folder_of(output->path);
        _cleanup_close_ int fd = folder ? open(folder, O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666) : -1;
        if (fd < 0 && choose_temporary(output) == 0)
                fd = open(output->temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
        if (fd < 0)
                return negative_errno();

        /* Not every file system has owners and modes. */
        struct caller owner =
                replaced ? (struct caller){ replaced->st_uid, replaced->st_gid } : caller_get();
        if (owner.uid != geteuid() && fchown(fd, owner.uid, owner.gid) < 0 && errno != EPERM &&
            errno != EINVAL)
                return negative_errno();
        if (replaced)
                fchmod(fd, replaced->st_mode & 0777);
        return take_fd(fd);
}

int output_file_open(struct output_file *output, const char *path, struct error *err)
{
        bool is_standard = text_equal(path, "-") || text_equal(path, "/dev/stdout");
        struct stat status;

        *output = (struct output_file){ .name = strdup(is_standard ? "the output" : path) };
        if (!output->name)
                return error_no_memory(err);

        bool exists = stat(path, &status) == 0;
        _cleanup_close_ int fd = -1;
        if (is_standard)
                fd = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
        else if (exists && !S_ISREG(status.st_mode))
                fd = open(path, O_WRONLY | O_CLOEXEC | O_NOCTTY);
        else if ((fd = open_replacement(output, exists ? &status : NULL)) < 0)
                return refuse(output, fd, err);

        if (fd < 0 || !(output->stream = fdopen(fd, "w")))
                return refuse(output, negative_errno(), err);
        fd = -1;
        return 0;
}

static int publish(struct output_file *output)
{
        int fd = fileno(output->stream);
        if (fsync(fd) < 0)
                return negative_errno();

        if (!output->temporary) {
                char link[32];
                snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);

                int r = choose_temporary(output);
                if (r < 0 ||
                    linkat(AT_FDCWD, link, AT_FDCWD, output->temporary, AT_SYMLINK_FOLLOW) < 0)
                        return r ?: negative_errno();
        }
        if (rename(output->temporary, output->path) < 0)
                return negative_errno();

        free(take_pointer(output->temporary));

        /* The caller may now remove the only other copy. */
        _cleanup_free_ char *folder = folder_of(output->path);
        _cleanup_close_ int folder_fd =
                folder ? open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
        if (folder_fd >= 0)
                fsync(folder_fd);
        return 0;
}

void output_file_make_private(const struct output_file *output)
{
        if (output->path && access(output->path, F_OK) < 0)
                fchmod(fileno(output->stream), 0600);
}

int output_file_commit(struct output_file *output, struct error *err)
{
        int r = fflush(output->stream) != 0 || ferror(output->stream) ? negative_errno() : 0;
        if (r == 0 && output->path)
                r = publish(output);
        return r < 0 && r != -EPIPE ? refuse(output, r, err) : 0;
}

void output_file_close(struct output_file *output)
{
        if (output->stream)
                fclose(output->stream);
        if (output->temporary)
                unlink(output->temporary);
        free(output->name);
        free(output->path);
        free(output->temporary);
        *output = (struct output_file){ 0 };
}

int output_file_copy(struct output_file *output, const char *path, struct error *err)
{
        _cleanup_(fclosep) FILE *input = fopen(path, "re");
        char block[1 << 16];

        for (size_t size; input && (size = fread(block, 1, sizeof(block), input)) > 0;)
                if (fwrite(block, 1, size, output->stream) != size)
                        return refuse(output, negative_errno(), err);
        return !input || ferror(input) ? error_errno(err, "cannot read %s", path) : 0;
}
