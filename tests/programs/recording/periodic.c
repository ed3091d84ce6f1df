/* periodic PERIOD_NS SECONDS: in each period of the clock, a tenth in short_part() and the rest in
 * long_part(). Prints the former's true share in percent. */

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static long now_ns(void)
{
        struct timespec time;
        clock_gettime(CLOCK_MONOTONIC, &time);
        return time.tv_sec * 1000000000L + time.tv_nsec;
}

/* Time that the thread ran, to the microsecond. A longer step means that it had lost its CPU. */
static inline __attribute__((always_inline)) void run_until(long end_ns, long *ran_ns)
{
        const long longest_step_ns = 50000;
        static long last_ns;

        while (last_ns < end_ns) {
                long step_ns = now_ns() - last_ns;
                *ran_ns += step_ns < longest_step_ns ? step_ns : 0;
                last_ns += step_ns;
        }
}

static long short_ns, long_ns;

__attribute__((noinline)) static void short_part(long end_ns)
{
        run_until(end_ns, &short_ns);
}

__attribute__((noinline)) static void long_part(long end_ns)
{
        run_until(end_ns, &long_ns);
}

int main(int argc, char **argv)
{
        if (argc != 3)
                return 2;

        long period_ns = atol(argv[1]), wanted_ns = (long)(atof(argv[2]) * 1e9);
        for (long ns = now_ns() / period_ns * period_ns; short_ns + long_ns < wanted_ns;
             ns += period_ns) {
                short_part(ns + period_ns / 10);
                long_part(ns + period_ns);
        }
        printf("%f\n", 100.0 * (double)short_ns / (double)(short_ns + long_ns));
        return 0;
}
