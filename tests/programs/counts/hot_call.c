/* Calls hot() 500,000 times, and prints the CPU nanoseconds that each took. */
#include <stdio.h>
#include <time.h>

enum {
        CALLS = 500000
};

void hot(void);

/* At -O0 it begins with a push, which any tool's probe has emulated. */
void hot(void)
{
}

static double cpu_ns(void)
{
        struct timespec now;
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
        return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

int main(void)
{
        double start = cpu_ns();
        for (int i = 0; i < CALLS; i++)
                hot();
        printf("%.1f\n", (cpu_ns() - start) / CALLS);
        return 0;
}
