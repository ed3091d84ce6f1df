/* Uses a known amount of the calling thread's CPU time, however loaded the machine is. */
#pragma once

#include <time.h>
#include <unistd.h>

static inline double thread_seconds(void)
{
        struct timespec time;
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
        return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static inline __attribute__((always_inline)) void burn(double seconds)
{
        for (double end = thread_seconds() + seconds; thread_seconds() < end;)
                for (volatile int i = 0; i < 20000; i++)
                        continue;
}

/* Says that the program is ready, and waits for a line or the end of its input. */
static inline void await_go(void)
{
        char byte;
        if (write(STDOUT_FILENO, "ready\n", 6) < 0 || read(STDIN_FILENO, &byte, 1) < 0)
                _exit(1);
}

/* A function of its own, which the compiler will not merge with its like. */
#define BURNER(name, seconds)                                                                      \
        __attribute__((noinline)) static void *name(void *unused)                                  \
        {                                                                                          \
                (void)unused;                                                                      \
                burn(seconds);                                                                     \
                return #name;                                                                      \
        }
