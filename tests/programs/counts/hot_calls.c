/* Calls a function CALLS times, with WORK steps of other work between two calls. It does the same
 * with a twin that has no probe, and prints how many times as long the first took. */

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static volatile long sink;

__attribute__((noipa)) long probed(long x)
{
        return x * 3 + 1;
}

__attribute__((noipa)) long twin(long x)
{
        return x * 5 + 1;
}

static __attribute__((noipa)) double time_calls(long (*function)(long), long calls, long work)
{
        clock_t start = clock();

        for (long i = 0; i < calls; i++) {
                unsigned long x = function(i);
                for (long step = 0; step < work; step++)
                        x = x * x + 1;
                sink = x;
        }
        return clock() - start;
}

int main(int argc, char *argv[])
{
        const int rounds = 20;
        double with = 0, without = 0;
        if (argc != 3)
                return EXIT_FAILURE;

        for (int round = 0; round < rounds; round++) {
                with += time_calls(probed, atol(argv[1]) / rounds, atol(argv[2]));
                without += time_calls(twin, atol(argv[1]) / rounds, atol(argv[2]));
        }

        /* Of the whole process, which without the probe would have taken twice the twin's time. */
        printf("%f\n", (with + without) / (2 * without));
}
