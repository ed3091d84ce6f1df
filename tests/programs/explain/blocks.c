/* Waits 60 ms on each kind of thing that has a name. Another thread ends each wait, and the
 * descriptor is closed at once. It prints the names that the kernel gives. */
#include <arpa/inet.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

static uint64_t word = 1;

static int is_main_asleep(void)
{
        FILE *file = fopen("/proc/self/stat", "r");
        char state = 0;

        if (fscanf(file, "%*d %*s %c", &state) != 1)
                abort();
        fclose(file);
        return state == 'S';
}

/* On a busy machine, the main thread may be slow to begin its wait. */
static void *release(void *fd)
{
        do
                usleep(60000);
        while (!is_main_asleep());
        if (write((intptr_t)fd, &word, sizeof(word)) < 0)
                flock((intptr_t)fd, LOCK_UN);
        return NULL;
}

static void block(const char *how, int fd, int other)
{
        pthread_t thread;

        pthread_create(&thread, NULL, release, (void *)(intptr_t)other);
        if (how[0] == 'f')
                flock(fd, LOCK_EX);
        else if (how[0] == 'p')
                poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, -1);
        else if (read(fd, &word, sizeof(word)) < 0)
                abort();
        close(fd);
        pthread_join(thread, NULL);
}

static void block_on_socket(const char *how, void *address, socklen_t size)
{
        int family = ((struct sockaddr *)address)->sa_family;
        int listener = socket(family, SOCK_STREAM, 0), client = socket(family, SOCK_STREAM, 0);

        if (bind(listener, address, size) < 0 || listen(listener, 1) < 0 ||
            getsockname(listener, address, &size) < 0 || connect(client, address, size) < 0)
                abort();

        if (family == AF_INET) {
                struct sockaddr_in own = { 0 };
                getsockname(client, (void *)&own, &size);
                printf("tcp 127.0.0.1:%d->127.0.0.1:%d\n", ntohs(own.sin_port),
                       ntohs(((struct sockaddr_in *)address)->sin_port));
        }
        block(how, client, accept(listener, NULL, NULL));
}

/* The argument is a file to lock. */
int main(int count, char **arguments)
{
        struct sockaddr_in loopback = { AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
        struct sockaddr_un local = { AF_UNIX, "door" };
        struct stat status;
        int ends[2];

        int holder = open(arguments[1], O_RDONLY | O_CREAT, 0600);
        flock(holder, LOCK_EX);
        block("flock", open(arguments[1], O_RDONLY), holder);

        if (pipe(ends) < 0 || fstat(ends[0], &status) < 0 || mkfifo("queue", 0600) < 0)
                abort();
        printf("pipe:[%lu]\n", (unsigned long)status.st_ino);
        block("read", ends[0], ends[1]);
        block("read", open("queue", O_RDWR), open("queue", O_RDWR));

        int event = eventfd(0, 0);
        block("read", dup(event), event);

        block_on_socket("poll", &loopback, sizeof(loopback));
        block_on_socket("read", &local, sizeof(local));
        return 0;
}
