/* OpenMP regions whose shares of CPU time are known. The argument picks the script. */

#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "../recording/burn.h"

enum {
        ROUNDS = 6
};

static volatile long total;

/* A slow share is three times a fast one. */
__attribute__((noinline)) static void work(int is_slow)
{
        burn(is_slow ? 0.06 : 0.02);
}

__attribute__((noinline)) static void left(int slow)
{
#pragma omp parallel num_threads(2) /* left */
        {
                work(omp_get_thread_num() == slow);
                total++;
        }
}

__attribute__((noinline)) static void right(int slow)
{
#pragma omp parallel num_threads(2) /* right */
        {
                work(omp_get_thread_num() == slow);
                total--;
        }
}

__attribute__((noinline)) static void count_in_turns(void)
{
#pragma omp parallel for num_threads(2)
        for (int i = 0; i < 500000; i++) {
#pragma omp critical /* short */
                total++;
        }
}

__attribute__((noinline)) static void work_in_turns(void)
{
#pragma omp parallel for num_threads(2)
        for (int i = 0; i < 4; i++) {
#pragma omp critical /* long */
                work(/* is_slow= */ 0);
        }
}

__attribute__((noinline)) static void count_apart(void)
{
#pragma omp parallel num_threads(2)
        {
                work(/* is_slow= */ 0);
#pragma omp critical
                total++;
        }
}

/* Prints the seconds that even shares would save. A thread that is kept from its CPU takes fewer.
 */
__attribute__((noinline)) static void share_tasks(void)
{
        static int taken[2];

        taken[0] = taken[1] = 0;
#pragma omp parallel num_threads(2) /* tasks */
#pragma omp single
        for (int i = 0; i < 40; i++) {
#pragma omp task
                {
                        burn(0.001);
                        taken[omp_get_thread_num()]++;
                }
        }
        printf("%f\n", 0.001 * abs(taken[0] - taken[1]) / 2);
}

/* The worker has `small_s` of work, which may be none. */
__attribute__((noinline)) static void lopsided(double small_s)
{
#pragma omp parallel num_threads(2) /* lopsided */
        {
                if (omp_get_thread_num() == 0)
                        burn(0.04);
                else if (small_s > 0)
                        burn(small_s);
                total++;
        }
}

__attribute__((noinline)) static void grow_pool(void)
{
#pragma omp parallel num_threads(4)
        {
                burn(0.003);
                total++;
        }
}

int main(int argc, char *argv[])
{
        const char *script = argc > 1 ? argv[1] : "";

        if (strcmp(script, "large-pool") == 0)
                grow_pool();

        for (int round = 0; round < ROUNDS; round++) {
                if (strcmp(script, "idle") == 0)
                        lopsided(0);
                if (strcmp(script, "nearly-idle") == 0)
                        lopsided(0.0004);
                if (strcmp(script, "even") == 0 || strcmp(script, "large-pool") == 0)
                        left(-1);
                if (strcmp(script, "flipping") == 0)
                        left(round % 2);
                if (strcmp(script, "opposite") == 0) {
                        left(0);
                        right(1);
                }
                if (strcmp(script, "short-critical") == 0)
                        count_in_turns();
                if (strcmp(script, "long-critical") == 0)
                        work_in_turns();
                if (strcmp(script, "rare-critical") == 0)
                        count_apart();
                if (strcmp(script, "tasks") == 0)
                        share_tasks();
        }
        return 0;
}
