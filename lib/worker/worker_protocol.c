#include "lib/worker/worker_protocol.h"

#include <sys/socket.h>

#include "lib/base/fd_passing.h"

struct message_head {
        uint32_t kind;
        uint32_t size;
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
        ssize_t n = socket_send(socket, parts, ARRAY_SIZE(parts), fd);
        if (n < 0)
                return (int)n;
        if (n < (ssize_t)sizeof(head))
                return -EIO;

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
                ssize_t n = socket_receive(socket, (char *)data + done, size - done, fd);
                if (n < 0)
                        return (int)n;
                done += n;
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
