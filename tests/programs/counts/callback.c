/* The C library calls compare() thousands of times, and main() calls it once. */
#include <stdlib.h>

static volatile long sink;

__attribute__((noipa)) static void spin(void)
{
        for (int i = 0; i < 4000; i++)
                sink++;
}

__attribute__((noipa)) static int compare(const void *a, const void *b)
{
        spin();
        return *(const int *)a - *(const int *)b;
}

int main(void)
{
        int numbers[1000];

        for (int i = 0; i < 1000; i++)
                numbers[i] = i * 7919 % 1000;
        qsort(numbers, 1000, sizeof(int), compare);
        return compare(numbers, numbers + 1) > 0;
}
