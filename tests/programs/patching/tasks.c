/* Calls `counted` a known number of times from each of several tasks, and ends as it is told to. */
#define _GNU_SOURCE
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define KEPT __attribute__((noipa))

static __thread volatile long sink;
static long rounds;

KEPT static void counted(void)
{
        sink++;
}

#define DEFINE_CALLER(name)                                                                        \
        KEPT static void *name(void *count)                                                        \
        {                                                                                          \
                for (long i = 0; i < (long)count; i++)                                             \
                        counted();                                                                 \
                return NULL;                                                                       \
        }

DEFINE_CALLER(everywhere)
DEFINE_CALLER(in_short_thread)
DEFINE_CALLER(in_vfork)
DEFINE_CALLER(in_exec)
DEFINE_CALLER(at_end)

/* Seven tasks make the same call at once, which two of them have made before they forked. */
static void run_side_by_side(void)
{
        pthread_t threads[4];

        everywhere((void *)1);
        for (int i = 0; i < 2; i++)
                if ((i ? syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0) : fork()) == 0) {
                        everywhere((void *)rounds);
                        _exit(0);
                }

        for (int i = 0; i < 4; i++)
                pthread_create(&threads[i], NULL, everywhere, (void *)rounds);
        everywhere((void *)(rounds - 1));
        for (int i = 0; i < 4; i++)
                pthread_join(threads[i], NULL);
}

int main(int argc, char **argv)
{
        if (strcmp(argv[1], "exec") == 0)
                return in_exec((void *)300) != NULL;

        rounds = atol(argv[2]);
        run_side_by_side();

        for (int i = 0; i < 100; i++) {
                pthread_t thread;

                pthread_create(&thread, NULL, in_short_thread, (void *)10);
                pthread_join(thread, NULL);
        }

        if (vfork() == 0) {
                in_vfork((void *)20);
                execl(argv[0], argv[0], "exec", NULL);
                _exit(1);
        }
        while (wait(NULL) > 0)
                continue;

        at_end((void *)7);
        if (strcmp(argv[1], "_exit") == 0)
                _exit(3);
        if (strcmp(argv[1], "crash") == 0)
                *(volatile int *)NULL = 0;
        if (strcmp(argv[1], "kill") == 0)
                raise(SIGKILL);
        return 0;
}
