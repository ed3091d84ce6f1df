/* Threads that allocate, and free each other's blocks, while signals arrive and the process forks.
 * Each thread leaks one block of 12,345 bytes. */

#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
        THREADS = 8,
        SLOTS = 64,
        FORKS = 20,
};

static char *slots[SLOTS];
static void *volatile leaked;
static long rounds;

static void on_alarm(int signal)
{
        (void)signal;
}

__attribute__((noipa)) static void exchange(long count)
{
        for (long i = 0; i < count; i++) {
                size_t size = 16 + i * 7919 % 3000;
                char *block = memset(realloc(malloc(size / 2), size), 'x', size);
                char *old = __atomic_exchange_n(&slots[i % SLOTS], block, __ATOMIC_ACQ_REL);

                if (old && old[15] != 'x')
                        abort();
                free(old);
        }
}

__attribute__((noipa)) static void *work(void *unused)
{
        exchange(rounds);
        leaked = malloc(12345);
        return unused;
}

static void empty_slots(void)
{
        for (int i = 0; i < SLOTS; i++)
                free(slots[i]);
}

int main(int argc, char **argv)
{
        const struct itimerval often = { { 0, 500 }, { 0, 500 } };
        pthread_t threads[THREADS];
        int failures = 0, status;

        rounds = strtol(argv[argc - 1], NULL, 10);
        signal(SIGALRM, on_alarm);
        setitimer(ITIMER_REAL, &often, NULL);
        for (int i = 0; i < THREADS; i++)
                pthread_create(&threads[i], NULL, work, NULL);

        for (int i = 0; i < FORKS; i++) {
                if (fork() == 0) {
                        exchange(100);
                        empty_slots();
                        _exit(0);
                }
                failures += wait(&status) < 0 || status != 0;
        }

        for (int i = 0; i < THREADS; i++)
                pthread_join(threads[i], NULL);
        empty_slots();
        printf("%d failures\n", failures);
        return 0;
}
