#include "agent/patcher/recorder_link.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/un.h>

#include "agent/patcher/system_call.h"

static struct sockaddr_un channel = { .sun_family = AF_UNIX };
static size_t channel_size;
static bool has_given_up;

/* Returns what follows `prefix`, or NULL. */
static const char *skip_prefix(const char *text, const char *prefix)
{
        for (; *prefix; prefix++)
                if (*text++ != *prefix)
                        return NULL;
        return text;
}

bool recorder_link_prepare(char **environment)
{
        for (; environment && *environment; environment++) {
                const char *name = skip_prefix(*environment, PATCHER_CHANNEL_VARIABLE "=");
                if (!name)
                        continue;

                /* An abstract name begins with a NUL, and has none at its end. */
                size_t length = 1;
                while (*name && length < sizeof(channel.sun_path))
                        channel.sun_path[length++] = *name++;
                channel_size = offsetof(struct sockaddr_un, sun_path) + length;
                return true;
        }
        return false;
}

/* Anyone can take the name once the recording is over, and whoever has it sends code. */
static bool is_trusted(int link)
{
        struct ucred peer = { .uid = -1 };
        socklen_t size = sizeof(peer);

        system_call(SYS_getsockopt, link, SOL_SOCKET, SO_PEERCRED, (long)&peer, (long)&size);
        return peer.uid == 0 || peer.uid == (uid_t)system_call(SYS_geteuid, 0);
}

int recorder_link_open(void)
{
        const struct timeval patience = { .tv_sec = PATCHER_PATIENCE_S };
        if (has_given_up)
                return -1;

        int link = (int)system_call(SYS_socket, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC);
        if (link < 0)
                return -1;

        long r = system_call(SYS_setsockopt, link, SOL_SOCKET, SO_SNDTIMEO, (long)&patience,
                             sizeof(patience));
        if (r == 0) {
                do
                        r = system_call(SYS_connect, link, (long)&channel, channel_size);
                while (r == -EINTR);
        }

        if (r == -EAGAIN)
                has_given_up = true;
        if (r < 0 || !is_trusted(link))
                system_close(&link);
        return link;
}

/* Another thread may have forked meanwhile, and its child would keep the connection open. */
void recorder_link_close(int *link)
{
        if (*link >= 0)
                system_call(SYS_shutdown, *link, SHUT_RDWR);
        system_close(link);
}

bool recorder_link_send(int link, const struct patcher_message *message)
{
        return system_call(SYS_sendto, link, (long)message, sizeof(*message),
                           MSG_NOSIGNAL | MSG_DONTWAIT) == sizeof(*message);
}

static bool await_answer(int link)
{
        struct timespec left = { .tv_sec = PATCHER_PATIENCE_S };
        struct pollfd input = { .fd = link, .events = POLLIN };
        long r;

        do
                r = system_call(SYS_ppoll, (long)&input, 1, (long)&left);
        while (r == -EINTR);

        if (r == 0)
                has_given_up = true;
        return r > 0;
}

static bool receive(int link, struct recorder_message *answer, int *fd)
{
        struct {
                struct cmsghdr head;
                int fd;
        } control = { .fd = -1 };
        struct iovec part = { answer, sizeof(*answer) };
        struct msghdr header = { .msg_iov = &part,
                                 .msg_iovlen = 1,
                                 .msg_control = &control,
                                 .msg_controllen = CMSG_LEN(sizeof(int)) };

        long size = system_call(SYS_recvmsg, link, (long)&header, MSG_CMSG_CLOEXEC | MSG_DONTWAIT);

        system_close(fd);
        *fd = control.fd;
        return size == sizeof(*answer);
}

bool recorder_link_ask(int link, const struct patcher_message *question,
                       struct recorder_message *answer, int *fd)
{
        *fd = -1;
        if (has_given_up || !recorder_link_send(link, question))
                return false;

        while (await_answer(link) && receive(link, answer, fd))
                if (answer->is_final)
                        return true;

        system_close(fd);
        return false;
}
