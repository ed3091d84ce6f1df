/* Two functions with the same code, of which one runs, and a third that has an alias. */

#include <stdio.h>

#ifndef LINKAGE
#define LINKAGE
#endif

static inline __attribute__((always_inline)) unsigned step_of_idle(unsigned x)
{
        return x * x + (x >> 3) + 1;
}

static inline __attribute__((always_inline)) unsigned step_of_busy(unsigned x)
{
        return x * x + (x >> 3) + 1;
}

LINKAGE __attribute__((noinline)) unsigned idle(unsigned x, long n)
{
        for (long i = 0; i < n; i++)
                x = step_of_idle(x);
        return x;
}

LINKAGE __attribute__((noinline)) unsigned busy(unsigned x, long n)
{
        for (long i = 0; i < n; i++)
                x = step_of_busy(x);
        return x;
}

__attribute__((noinline)) void show(unsigned x)
{
        printf("%u\n", x);
}

void display(unsigned x) __attribute__((alias("show")));

int main(int argc, char **argv)
{
        (void)argv;
        if (argc > 5)
                display(idle(argc, 100L * argc));
        show(busy(argc, 100000000L * argc));
        return 0;
}
