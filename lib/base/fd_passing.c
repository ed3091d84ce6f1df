#include "lib/base/fd_passing.h"

#include <string.h>
#include <sys/socket.h>

#include "lib/base/cleanup.h"

union descriptor_space {
        struct cmsghdr alignment;
        char bytes[CMSG_SPACE(sizeof(int))];
};

ssize_t socket_send(int socket, struct iovec *parts, size_t part_count, int fd)
{
        struct msghdr header = { .msg_iov = parts, .msg_iovlen = part_count };
        union descriptor_space space = { 0 };

        if (fd >= 0) {
                header.msg_control = &space;
                header.msg_controllen = sizeof(space);
                space.alignment = (struct cmsghdr){ .cmsg_len = CMSG_LEN(sizeof(fd)),
                                                    .cmsg_level = SOL_SOCKET,
                                                    .cmsg_type = SCM_RIGHTS };
                memcpy(CMSG_DATA(CMSG_FIRSTHDR(&header)), &fd, sizeof(fd));
        }

        ssize_t n = TEMP_FAILURE_RETRY(sendmsg(socket, &header, MSG_NOSIGNAL));
        return n < 0 ? negative_errno() : n;
}

ssize_t socket_receive(int socket, void *data, size_t size, int *fd)
{
        struct iovec part = { data, size };
        union descriptor_space space;
        /* Room for one descriptor and no more: the kernel closes any others. */
        struct msghdr header = { .msg_iov = &part,
                                 .msg_iovlen = 1,
                                 .msg_control = &space,
                                 .msg_controllen = CMSG_LEN(sizeof(int)) };

        ssize_t n = TEMP_FAILURE_RETRY(recvmsg(socket, &header, MSG_CMSG_CLOEXEC | MSG_WAITALL));
        if (n < 0)
                return negative_errno();
        if (n == 0)
                return -ECONNRESET;

        const struct cmsghdr *control = CMSG_FIRSTHDR(&header);
        if (control && control->cmsg_type == SCM_RIGHTS &&
            control->cmsg_len == CMSG_LEN(sizeof(int))) {
                closep(fd);
                memcpy(fd, CMSG_DATA(control), sizeof(int));
        }
        return n;
}
