/* habits NAME [fixed]: does one slow thing for a quarter of a second of CPU time, or its cure.
 * A comment marks the line that is to blame. */
#include <fcntl.h>
#include <math.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define HABIT static __attribute__((noinline)) void

enum {
        SIZE = 1 << 20
};

static char from[SIZE], to[SIZE];
static void *volatile kept;
static volatile double number = 0.5;
static volatile size_t size = SIZE;

HABIT compute(int fixed)
{
        unsigned long hash = size;

        for (int i = 0; i < 1000000; hash = hash * 69069 + (hash >> 29) + i++) /* unoptimised */
                ;
        kept = (void *)hash;
}

HABIT allocate(int fixed)
{
        for (int i = 0; i < (fixed ? 1 : 100000); i++)
                free(kept = malloc(2000 + i % 64)); /* allocation */
}

HABIT copy(int fixed)
{
        for (int i = 0; i < (fixed ? 0 : 100); i++)
                kept = memcpy(to, from, size); /* copying */
}

HABIT call_libm(int fixed)
{
        for (int i = 0; i < (fixed ? 1 : 200000); i++)
                number = pow(number + 0.25, 0.3); /* math */
}

/* The cure spends as long in the kernel, but in large calls. */
HABIT read_file(int fixed)
{
        int fd = open("/dev/urandom", O_RDONLY), zeroes = open("/dev/zero", O_RDONLY);

        for (int i = 0; i < (fixed ? 4 : 20000); i++)
                if (read(fixed ? fd : zeroes, to, fixed ? SIZE : 1) < 0) /* syscalls */
                        abort();
        close(fd);
        close(zeroes);
}

HABIT touch(int fixed)
{
        char *pages = fixed ? to : mmap(NULL, SIZE, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

        for (int i = 0; i < SIZE; i += 4096)
                ((volatile char *)pages)[i] = 1; /* page-faults */
        if (!fixed)
                munmap(pages, SIZE);
}

HABIT start(int fixed)
{
        char *arguments[] = { "true", NULL };
        pid_t child;

        for (int i = 0; i < (fixed ? 0 : 20); i++) {
                posix_spawn(&child, "/bin/true", NULL, NULL, arguments, NULL); /* startup */
                wait(NULL);
        }
}

HABIT retry(int fixed)
{
        if (!fixed)
                usleep(400000); /* waiting */
        kept = NULL;
}

int main(int count, char **arguments)
{
        static const struct {
                const char *name;
                void (*run)(int fixed);
                int rounds; /* or 0, to go by the clock */
        } habits[] = {
                { "unoptimised", compute }, { "allocation", allocate }, { "copying", copy },
                { "math", call_libm },      { "syscalls", read_file },  { "page-faults", touch },
                { "startup", start, 20 },   { "waiting", retry, 1 },
        };
        int fixed = count > 2, rounds = 0;

        for (size_t i = 0; i < sizeof(habits) / sizeof(*habits); i++)
                while (strcmp(arguments[1], habits[i].name) == 0 && clock() < CLOCKS_PER_SEC / 4) {
                        if (habits[i].rounds && rounds++ >= habits[i].rounds)
                                compute(fixed);
                        else
                                habits[i].run(fixed);
                        if (fixed)
                                compute(fixed);
                }
        return 0;
}
