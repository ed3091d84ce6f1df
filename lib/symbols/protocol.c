#include "lib/symbols/protocol.h"

#include <sys/socket.h>

struct message_head {
        uint32_t kind;
        uint32_t size;
};

union descriptor_space {
        struct cmsghdr alignment;
        char bytes[CMSG_SPACE(sizeof(int))];
};

void message_free(struct message *message)
{
        closep(&message->fd);
        vector_free(&message->body);
}

int message_send(int socket, enum message_kind kind, const byte_vector *body, int fd)
{
        if (body->count > WORKER_MESSAGE_LIMIT)
                return -EMSGSIZE;

        struct message_head head = { kind, body->count };
        struct iovec parts[] = { { &head, sizeof(head) }, { body->items, body->count } };
        struct msghdr header = { .msg_iov = parts, .msg_iovlen = ARRAY_SIZE(parts) };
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
        if (n < (ssize_t)sizeof(head))
                return n < 0 ? negative_errno() : -EIO;

        for (size_t sent = n - sizeof(head); sent < body->count; sent += n) {
                n = TEMP_FAILURE_RETRY(
                        send(socket, body->items + sent, body->count - sent, MSG_NOSIGNAL));
                if (n < 0)
                        return negative_errno();
        }
        return 0;
}

static int receive_exactly(int socket, void *data, size_t size, int *fd)
{
        for (size_t done = 0; done < size;) {
                struct iovec part = { (char *)data + done, size - done };
                union descriptor_space space;
                /* Room for one descriptor and no more: the kernel closes any others. */
                struct msghdr header = { .msg_iov = &part,
                                         .msg_iovlen = 1,
                                         .msg_control = &space,
                                         .msg_controllen = CMSG_LEN(sizeof(int)) };

                ssize_t n = TEMP_FAILURE_RETRY(
                        recvmsg(socket, &header, MSG_CMSG_CLOEXEC | MSG_WAITALL));
                if (n <= 0)
                        return n < 0 ? negative_errno() : -ECONNRESET;
                done += n;

                const struct cmsghdr *control = CMSG_FIRSTHDR(&header);
                if (control && control->cmsg_type == SCM_RIGHTS &&
                    control->cmsg_len == CMSG_LEN(sizeof(int))) {
                        closep(fd);
                        memcpy(fd, CMSG_DATA(control), sizeof(int));
                }
        }
        return 0;
}

int message_receive(int socket, struct message *message)
{
        struct message_head head;
        closep(&message->fd);
        message->body.count = 0;

        int r = receive_exactly(socket, &head, sizeof(head), &message->fd);
        if (r < 0)
                return r;
        if (head.size > WORKER_MESSAGE_LIMIT)
                return -EMSGSIZE;
        if (vector_reserve(&message->body, head.size) < 0)
                return -ENOMEM;

        r = receive_exactly(socket, message->body.items, head.size, &message->fd);
        if (r < 0)
                return r;

        message->kind = head.kind;
        message->body.count = head.size;
        return 0;
}

bool segments_translate(const struct segment *segments, size_t count, uint64_t file_offset,
                        uint64_t *address)
{
        for (size_t i = 0; i < count; i++)
                if (file_offset - segments[i].file_offset < segments[i].size) {
                        *address = segments[i].address + (file_offset - segments[i].file_offset);
                        return true;
                }
        return false;
}
