/* Each site allocates and writes SIZE megabytes. Usage: sites SIZE [kill]
 *
 * The peak has all but `churn` and `late`. The children end after it, with their memory in use. */

#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define SITE __attribute__((noinline, noipa)) static

enum {
        MB = 1000000,
        SMALL = 4000,
        TINY = 1000,
};

static size_t size;
static void *volatile last;

static inline __attribute__((always_inline)) void fill(size_t bytes)
{
        for (size_t done = 0; done < bytes; done += SMALL)
                last = memset(malloc(SMALL), 1, SMALL);
}

SITE void in_main(void)
{
        fill(size);
}

SITE void *in_thread(void *unused)
{
        fill(size);
        return unused;
}

SITE void in_fork(void)
{
        fill(size);
}

SITE void in_exec(void)
{
        fill(size);
}

SITE void spike(void)
{
        last = memset(malloc(size), 1, size);
        free(last);
}

SITE void churn(void)
{
        for (size_t done = 0; done < size; done += TINY) {
                last = malloc(TINY);
                free(last);
        }
}

SITE void late(void)
{
        fill(4 * MB);
}

/* A child says that it is full, and waits for the end of its input. */
static _Noreturn void hold(void)
{
        char byte = 0;

        close(STDOUT_FILENO);
        _exit((int)read(STDIN_FILENO, &byte, 1));
}

static void start_child(char **argv, const int full[2], const int done[2], int execs)
{
        if (fork())
                return;

        dup2(full[1], STDOUT_FILENO);
        dup2(done[0], STDIN_FILENO);
        close(full[1]);
        close(done[1]);
        if (execs)
                execl(argv[0], argv[0], argv[1], "child", NULL);
        in_fork();
        hold();
}

int main(int argc, char **argv)
{
        int full[2], done[2];
        pthread_t thread;
        char byte;

        size = strtoul(argv[1], NULL, 10) * MB;
        if (argc > 2 && strcmp(argv[2], "child") == 0) {
                in_exec();
                hold();
        }

        if (pipe(full) < 0 || pipe(done) < 0)
                return 1;
        start_child(argv, full, done, /* execs= */ 0);
        start_child(argv, full, done, /* execs= */ 1);
        close(full[1]);

        pthread_create(&thread, NULL, in_thread, NULL);
        in_main();
        pthread_join(thread, NULL);
        if (read(full[0], &byte, 1) != 0)
                return 1;

        spike();
        close(done[1]);
        while (wait(NULL) > 0)
                continue;

        churn();
        late();
        if (argc > 2)
                raise(SIGKILL);
        return 0;
}
