/* usage: spread_work MILLIONS PERCENT [SLEEP_MS]
 * Four functions each take that percentage of a fixed number of steps. */
#include <stdlib.h>
#include <unistd.h>

static volatile unsigned long sink;

#define STEPPER(name, seed)                                                                        \
        __attribute__((noinline)) static void name(long steps)                                     \
        {                                                                                          \
                unsigned long state = seed;                                                        \
                for (long i = 0; i < steps; i++)                                                   \
                        state = (state * 2862933555777941757 + 3) ^ state >> 31;                   \
                sink = state;                                                                      \
        }

STEPPER(parse, 1)
STEPPER(check, 2)
STEPPER(solve, 3)
STEPPER(print, 4)

int main(int argc, char *argv[])
{
        if (argc < 3)
                return 2;

        long steps = atol(argv[1]) * atol(argv[2]) * 10000;
        parse(steps);
        check(steps);
        solve(steps);
        print(steps);
        return argc > 3 ? usleep(1000 * atoi(argv[3])) : 0;
}
