/* Thousands of threads of 0.4 ms each, beside the main one. Prints their share of the useful time.
 */

#include <pthread.h>
#include <stdio.h>

#include "burn.h"

enum {
        THREADS = 6000
};

static double in_short_threads;

static void *short_work(void *unused)
{
        double start = thread_seconds();
        burn(0.0004);
        in_short_threads += thread_seconds() - start;
        return unused;
}

__attribute__((noinline)) static double long_work(double seconds)
{
        double start = thread_seconds();
        burn(seconds);
        return thread_seconds() - start;
}

int main(void)
{
        for (int i = 0; i < THREADS; i++) {
                pthread_t thread;
                pthread_create(&thread, NULL, short_work, NULL);
                pthread_join(thread, NULL);
        }

        double in_main = long_work(2.4);
        printf("%f\n", 100 * in_short_threads / (in_short_threads + in_main));
        return 0;
}
