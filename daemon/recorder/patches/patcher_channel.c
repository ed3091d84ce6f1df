#include "daemon/recorder/patches/patcher_channel.h"

#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include "lib/base/clock.h"
#include "lib/base/descriptor_limit.h"
#include "lib/base/fd_passing.h"

enum {
        /* More wait in the socket's backlog. */
        MOST_CONNECTIONS = 128
};

static bool has_option(int fd, int option, int wanted)
{
        int value;
        socklen_t size = sizeof(value);

        return getsockopt(fd, SOL_SOCKET, option, &value, &size) == 0 && value == wanted;
}

static int watch(const struct patcher_channel *channel, int fd, uint32_t events)
{
        return epoll_ctl(channel->poll_fd, EPOLL_CTL_ADD, fd,
                         &(struct epoll_event){ .events = events });
}

int patcher_channel_open(struct patcher_channel *channel, int listener, int also_fd,
                         struct error *err)
{
        *channel = (struct patcher_channel){ .listener = -1, .poll_fd = -1 };
        if (!has_option(listener, SO_DOMAIN, AF_UNIX) ||
            !has_option(listener, SO_TYPE, SOCK_SEQPACKET) ||
            !has_option(listener, SO_ACCEPTCONN, true))
                return error_set(err, -EBADF, "the request has no socket for patchers");

        channel->listener = listener;
        channel->also_fd = also_fd;
        channel->poll_fd = epoll_create1(EPOLL_CLOEXEC);
        if (channel->poll_fd < 0 || fcntl(listener, F_SETFL, O_NONBLOCK) < 0 ||
            watch(channel, listener, EPOLLIN | EPOLLET) < 0 ||
            watch(channel, also_fd, EPOLLIN | EPOLLET) < 0)
                return error_errno(err, "cannot listen for patchers");
        return 0;
}

static int accept_next(const struct patcher_channel *channel)
{
        return accept4(channel->listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
}

/* Others may still hold the socket, so closing it would not do. */
void patcher_channel_stop(struct patcher_channel *channel)
{
        vector_foreach(connection, &channel->connections)
                closep(&connection->fd);
        vector_free(&channel->connections);
        if (channel->listener < 0)
                return;

        epoll_ctl(channel->poll_fd, EPOLL_CTL_DEL, channel->listener, /* event= */ NULL);
        epoll_ctl(channel->poll_fd, EPOLL_CTL_DEL, channel->also_fd, /* event= */ NULL);
        if (shutdown(channel->listener, SHUT_RDWR) == 0)
                for (int fd; (fd = accept_next(channel)) >= 0;)
                        close(fd);
        channel->listener = -1;
}

void patcher_channel_free(struct patcher_channel *channel)
{
        patcher_channel_stop(channel);
        closep(&channel->poll_fd);
}

/* Returns false if none is waiting. One that cannot be kept is hung up on. */
static bool take_connection(struct patcher_channel *channel)
{
        struct ucred peer;
        socklen_t size = sizeof(peer);

        _cleanup_close_ int fd = accept_next(channel);
        if (fd < 0)
                return false;

        if (!descriptor_is_spare(fd) &&
            getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
            vector_reserve(&channel->connections, 1) == 0 && watch(channel, fd, EPOLLIN) == 0)
                channel->connections.items[channel->connections.count++] =
                        (struct patcher_connection){ .fd = take_fd(fd), .pid = peer.pid };
        return true;
}

static bool take_message(struct patcher_connection *connection)
{
        struct patcher_message message;

        ssize_t size = recv(connection->fd, &message, sizeof(message), MSG_DONTWAIT | MSG_TRUNC);
        if (size < 0 && errno == EAGAIN)
                return false;

        if (size != sizeof(message) || connection->has_message) {
                closep(&connection->fd);
                return false;
        }

        connection->message = message;
        connection->has_message = true;
        connection->told_ns = now_ns();
        return true;
}

bool patcher_channel_receive(struct patcher_channel *channel)
{
        struct epoll_event events[MOST_CONNECTIONS + 2];
        bool has_news = false;

        /* This only takes the edges. There are few enough connections to try each. */
        epoll_wait(channel->poll_fd, events, ARRAY_SIZE(events), /* timeout= */ 0);

        for (size_t room = MOST_CONNECTIONS - channel->connections.count;
             room > 0 && take_connection(channel); room--)
                has_news = true;

        vector_foreach(connection, &channel->connections)
                has_news |= take_message(connection);
        return has_news;
}

void patcher_channel_prune(struct patcher_channel *channel)
{
        size_t kept = 0;

        vector_foreach(connection, &channel->connections)
                if (connection->fd >= 0)
                        channel->connections.items[kept++] = *connection;
        channel->connections.count = kept;
}

static bool tell(struct patcher_connection *connection, struct recorder_message message, int fd)
{
        connection->told_ns = now_ns();
        if (socket_send(connection->fd, &(struct iovec){ &message, sizeof(message) }, 1, fd) < 0)
                closep(&connection->fd);
        return connection->fd >= 0;
}

bool patcher_connection_answer(struct patcher_connection *connection,
                               struct recorder_message answer, int fd)
{
        answer.is_final = true;
        connection->has_message = false;
        return tell(connection, answer, fd);
}

void patcher_connection_reassure(struct patcher_connection *connection)
{
        if (now_ns() > connection->told_ns + NS_PER_S)
                tell(connection, (struct recorder_message){ .is_final = false }, /* fd= */ -1);
}
