/* chain DEPTH SECONDS: main() calls outer() to that depth, and middle() sorts with leaf(). */
#include <stdlib.h>
#include <time.h>

#define FRAME __attribute__((noinline))

static volatile unsigned sink;

FRAME static int leaf(const void *a, const void *b)
{
        for (int i = 0; i < 2000; i++)
                sink += i;
        return *(const int *)a - *(const int *)b;
}

FRAME static void middle(void)
{
        int numbers[2] = { 2, 1 };
        for (int i = 0; i < 100; i++)
                qsort(numbers, 2, sizeof(*numbers), leaf);
}

FRAME static void outer(int depth)
{
        if (depth > 1)
                outer(depth - 1);
        else
                middle();
        sink++;
}

int main(int argc, char **argv)
{
        while (argc == 3 && clock() < atof(argv[2]) * CLOCKS_PER_SEC)
                outer(atoi(argv[1]));
        return 0;
}
