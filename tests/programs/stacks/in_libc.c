/* Spends its time in the C library: in sorting, in formatting and in allocating, and then in a
 * thread. */

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "../names/work.h"

#define NOT_INLINED __attribute__((noinline))

static int numbers[5000];

static int compare(const void *left, const void *right)
{
        return *(const int *)left - *(const int *)right;
}

static NOT_INLINED void sorting(void)
{
        for (size_t i = 0; i < sizeof(numbers) / sizeof(*numbers); i++)
                numbers[i] = rand();
        qsort(numbers, sizeof(numbers) / sizeof(*numbers), sizeof(*numbers), compare);
}

static NOT_INLINED void formatting(void)
{
        char text[64];

        for (int i = 0; i < 3000; i++) {
                snprintf(text, sizeof(text), "%g %d %s", i * 1.1, i, "and");
                numbers[0] += (int)strtod(text, NULL);
        }
}

static NOT_INLINED void allocating(void)
{
        for (size_t size = 1; size < 3000; size++) {
                void *volatile block = calloc(size, 1);
                free(block);
        }
}

static NOT_INLINED void work(double seconds)
{
        for (double end = cpu_seconds() + seconds; cpu_seconds() < end;) {
                sorting();
                formatting();
                allocating();
        }
}

static void *in_thread(void *unused)
{
        work(0.3);
        return unused;
}

int main(int argc, char *argv[])
{
        pthread_t thread;

        (void)argv;
        if (argc > 1)
                return pthread_create(&thread, NULL, in_thread, NULL) || pthread_join(thread, NULL);

        work(0.6);
        return 0;
}
