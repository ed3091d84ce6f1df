/* Code whose loops, calls and lines are known. It runs for argv[1] seconds of CPU time. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static volatile unsigned long sink;

__attribute__((noinline)) void never_run(unsigned long value)
{
        fprintf(stderr, "%lu\n", value);
}

static inline __attribute__((always_inline)) unsigned long stir(unsigned long value,
                                                                unsigned long by)
{
        /* A sample falls just after a slow instruction, so each needs another on its line. */
        return ((value / by + 12345) * 2654435761U / by ^ value) * 31;
}

__attribute__((noinline)) unsigned long nested(unsigned long rounds, unsigned long steps)
{
        unsigned long value = 1;

        for (unsigned long round = 0; round < rounds; round++) {
                for (unsigned long step = 3; step < steps; step++)
                        value = stir(value, step);
                if (sink == 1)
                        never_run(value);
                if (sink == 2)
                        puts("never printed");
        }
        return value;
}

int main(int argc, char *argv[])
{
        double seconds = argc > 1 ? strtod(argv[1], NULL) : 1;

        while ((double)clock() / CLOCKS_PER_SEC < seconds)
                sink = nested(100 + sink, 10000 + sink) & 4;
        return 0;
}
