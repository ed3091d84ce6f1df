#include "client/control/output_claim.h"

#include <fcntl.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "lib/base/clock.h"
#include "lib/base/log.h"
#include "lib/base/text.h"

enum {
        MOST_TRIES = 12,
        LONGEST_BACKOFF_US = 20000
};

struct output_claim {
        const struct output_file *output;
        int folder_fd;
        ino_t inode; /* of the file that is to be replaced, or 0 */
};

static ino_t inode_at(const char *path)
{
        struct stat status;

        return stat(path, &status) == 0 ? status.st_ino : 0;
}

static int lock_command(int fd, int command, struct flock *lock, short type)
{
        lock->l_type = type;
        return fcntl(fd, command, lock) < 0 ? negative_errno() : 0;
}

/* The claim is a lock on one byte of the folder, which the file's name chooses. A folder takes only
 * shared locks, so the lock is taken and then tested for company. -EBUSY if it has any. */
static int try_lock(int folder_fd, const char *name)
{
        struct flock lock = { .l_start = (off_t)(XXH3_64bits(name, strlen(name)) >> 2),
                              .l_len = 1 };
        struct flock other = lock;

        int r = lock_command(folder_fd, F_OFD_SETLK, &lock, F_RDLCK);
        if (r < 0)
                return r;

        r = lock_command(folder_fd, F_OFD_GETLK, &other, F_WRLCK);
        if (r < 0 || other.l_type == F_UNLCK)
                return r;

        r = lock_command(folder_fd, F_OFD_SETLK, &lock, F_UNLCK);
        return r < 0 ? r : -EBUSY;
}

/* Two that come at the same moment both step back, each for a time of its own. */
static int lock_name(struct output_claim *claim)
{
        const char *path = claim->output->path, *name = text_basename(path);

        _cleanup_free_ char *folder = strndup(path, name - path);
        if (!folder)
                return -ENOMEM;

        claim->folder_fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (claim->folder_fd < 0)
                return negative_errno();

        int r = try_lock(claim->folder_fd, name);
        for (int tries = 1; r == -EBUSY && tries < MOST_TRIES; tries++) {
                usleep(now_ns() % LONGEST_BACKOFF_US);
                r = try_lock(claim->folder_fd, name);
        }
        return r;
}

int output_claim_new(const struct output_file *output, struct output_claim **out, struct error *err)
{
        if (!output->path)
                return 0;

        _cleanup_(output_claim_freep) struct output_claim *claim = malloc(sizeof(*claim));
        if (!claim)
                return error_no_memory(err);
        *claim = (struct output_claim){ .output = output, .folder_fd = -1 };

        int r = lock_name(claim);
        if (r == -EBUSY) {
                error_format(err, 0, "another recording is going to write %s", output->name);
                return error_remedy(err, r,
                                    "Give each a file of its own. For all ranks of an MPI job in "
                                    "one session, record mpirun itself.");
        }
        log_ignored(r, /* err= */ NULL, "claiming %s", output->name);

        claim->inode = inode_at(output->path);
        *out = take_pointer(claim);
        return 0;
}

void output_claim_free(struct output_claim *claim)
{
        if (!claim)
                return;

        closep(&claim->folder_fd);
        free(claim);
}

int output_claim_check(const struct output_claim *claim, struct error *err)
{
        ino_t inode = claim ? inode_at(claim->output->path) : 0;

        if (inode && inode != claim->inode)
                return error_set(err, -EEXIST, "something else has written %s meanwhile",
                                 claim->output->name);
        return 0;
}
