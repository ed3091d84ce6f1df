#include "lib/control/fd_bundle.h"

#include <sys/resource.h>
#include <sys/socket.h>

#include "lib/base/log.h"

#ifndef SCM_PIDFD
#define SCM_PIDFD 0x04 /* since Linux 6.5 */
#endif

union batch {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(MOST_FDS_IN_MESSAGE * sizeof(int))];
};

void fd_vector_close(fd_vector *fds)
{
        vector_foreach(fd, fds)
                closep(fd);
        vector_free(fds);
}

void raise_descriptor_limit(void)
{
        struct rlimit limit;
        if (getrlimit(RLIMIT_NOFILE, &limit) < 0)
                return;

        limit.rlim_cur = limit.rlim_max;
        if (setrlimit(RLIMIT_NOFILE, &limit) < 0)
                log_ignored(negative_errno(), /* err= */ NULL, "raising the limit on open files");
}

static int send_batch(int socket, const int *fds, size_t count)
{
        union batch batch = { .bytes = { 0 } };
        struct msghdr message = { .msg_iov = &(struct iovec){ .iov_base = "", .iov_len = 1 },
                                  .msg_iovlen = 1,
                                  .msg_control = &batch,
                                  .msg_controllen = CMSG_SPACE(count * sizeof(int)) };

        batch.header = (struct cmsghdr){ .cmsg_len = CMSG_LEN(count * sizeof(int)),
                                         .cmsg_level = SOL_SOCKET,
                                         .cmsg_type = SCM_RIGHTS };
        memcpy(batch.bytes + CMSG_LEN(0), fds, count * sizeof(int));
        return sendmsg(socket, &message, MSG_DONTWAIT) < 0 ? negative_errno() : 0;
}

int fd_bundle_pack(const fd_vector *fds)
{
        int ends[2];
        if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
                return negative_errno();
        _cleanup_close_ int bundle = ends[0];
        _cleanup_close_ int sender = ends[1];

        for (size_t sent = 0; sent < fds->count; sent += MOST_FDS_IN_MESSAGE) {
                int r = send_batch(sender, fds->items + sent,
                                   MIN(fds->count - sent, (size_t)MOST_FDS_IN_MESSAGE));
                if (r < 0)
                        return r;
        }
        return take_fd(bundle);
}

/* Returns 1 for a batch, and 0 at the end of the bundle. */
static int receive_batch(int bundle, fd_vector *fds)
{
        union batch batch;
        char byte;
        struct msghdr message = { .msg_iov = &(struct iovec){ .iov_base = &byte, .iov_len = 1 },
                                  .msg_iovlen = 1,
                                  .msg_control = &batch,
                                  .msg_controllen = sizeof(batch) };
        size_t before = fds->count;

        /* With this room, no descriptor that arrives can be lost to a failed allocation. */
        if (vector_reserve(fds, sizeof(batch) / sizeof(int)) < 0)
                return -ENOMEM;

        ssize_t size = recvmsg(bundle, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
        if (size < 0)
                return negative_errno();

        /* A socket with SO_PASSPIDFD brings a descriptor under another type. */
        for (struct cmsghdr *part = CMSG_FIRSTHDR(&message); part;
             part = CMSG_NXTHDR(&message, part))
                if (part->cmsg_level == SOL_SOCKET &&
                    (part->cmsg_type == SCM_RIGHTS || part->cmsg_type == SCM_PIDFD))
                        vector_append(fds, CMSG_DATA(part),
                                      (part->cmsg_len - CMSG_LEN(0)) / sizeof(int));

        if (message.msg_flags & MSG_CTRUNC)
                return -EMFILE;
        if (size == 0)
                return 0;
        return fds->count > before ? 1 : -EBADMSG;
}

int fd_bundle_unpack(int bundle, size_t limit, fd_vector *fds)
{
        for (;;) {
                int r = receive_batch(bundle, fds);
                if (r <= 0)
                        return r;
                if (fds->count > limit)
                        return -E2BIG;
        }
}
