/* Two functions that each use a set amount of CPU time, however busy the machine is. */
#include <time.h>

#ifndef SECOND_MS
#define SECOND_MS 400
#endif

static volatile unsigned long sink;

static long cpu_ms(void)
{
        struct timespec now;

        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
        return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

/* Each loop is one line, because samples fall among a loop's lines as the processor pleases. */
/* clang-format off */
__attribute__((noinline)) static void first(void)
{
        for (long end = cpu_ms() + 600; cpu_ms() < end;)
                for (int i = 0; i < 1000000; i++) sink += 1;
}

__attribute__((noinline)) static void second(void)
{
        for (long end = cpu_ms() + SECOND_MS; cpu_ms() < end;)
                for (int i = 0; i < 1000000; i++) sink += 2;
}
/* clang-format on */

int main(void)
{
        first();
        second();
        return 0;
}
