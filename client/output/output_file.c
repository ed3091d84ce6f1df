#include "client/output/output_file.h"

#include <assert.h>
#include <sys/random.h>

#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/base/text.h"
#include "query/session/caller.h"

static int refuse(const struct output_file *output, int code, struct error *err)
{
        error_format(err, code, "cannot write %s", output->name);
        if (code == -ENOSPC)
                return code;

        return error_remedy(err, code,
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
        if (output->path)
                return 0;
        if (errno != ENOENT)
                return negative_errno();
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
        if (!folder)
                return -ENOMEM;

        if (getrandom(&noise, sizeof(noise), 0) < 0)
                return negative_errno();

        output->temporary = text_format("%s.hotline-%016llx", folder, (unsigned long long)noise);
        return output->temporary ? 0 : -ENOMEM;
}

/* Opens the file that will take the path's place, and returns its descriptor. `replaced` is NULL if
 * nothing is there. Where the file system has O_TMPFILE, the file has no name until it is
 * committed. */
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
        if (replaced && fchmod(fd, replaced->st_mode & 0777) < 0)
                log_ignored(negative_errno(), /* err= */ NULL, "keeping the mode of %s",
                            output->name);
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
        else {
                fd = open_replacement(output, exists ? &status : NULL);
                if (fd < 0)
                        return refuse(output, fd, err);
        }
        if (fd < 0)
                return refuse(output, negative_errno(), err);

        output->stream = fdopen(fd, "w");
        if (!output->stream)
                return refuse(output, negative_errno(), err);

        take_fd(fd);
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
                if (r < 0)
                        return r;
                if (linkat(AT_FDCWD, link, AT_FDCWD, output->temporary, AT_SYMLINK_FOLLOW) < 0)
                        return negative_errno();
        }
        if (rename(output->temporary, output->path) < 0)
                return negative_errno();

        free(take_pointer(output->temporary));

        /* The new name must be on the disk too, since the caller may remove the only other copy. */
        _cleanup_free_ char *folder = folder_of(output->path);
        _cleanup_close_ int folder_fd =
                folder ? open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
        if (folder_fd < 0 || fsync(folder_fd) < 0)
                log_ignored(negative_errno(), /* err= */ NULL, "syncing the folder of %s",
                            output->name);
        return 0;
}

void output_file_make_private(const struct output_file *output)
{
        if (!output->path || access(output->path, F_OK) == 0)
                return;

        if (fchmod(fileno(output->stream), 0600) < 0)
                log_ignored(negative_errno(), /* err= */ NULL, "making %s private", output->name);
}

static int flush_and_publish(struct output_file *output)
{
        if (fflush(output->stream) != 0 || ferror(output->stream))
                return negative_errno();

        return output->path ? publish(output) : 0;
}

int output_file_commit(struct output_file *output, struct error *err)
{
        assert(output->stream);

        /* A reader such as `head` may close its pipe once it has seen enough. */
        int r = flush_and_publish(output);
        if (r < 0 && r != -EPIPE)
                return refuse(output, r, err);

        return 0;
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
        if (!input)
                return error_errno(err, "cannot read %s", path);

        char block[1 << 16];
        for (size_t size; (size = fread(block, 1, sizeof(block), input)) > 0;)
                if (fwrite(block, 1, size, output->stream) != size)
                        return refuse(output, negative_errno(), err);
        if (ferror(input))
                return error_errno(err, "cannot read %s", path);

        return 0;
}
