/* For the given CPU time, does little but call. It prints how often it called `leaf`. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static volatile int sink;

__attribute__((noipa)) static void leaf(void)
{
        sink = 1;
}

__attribute__((noipa)) static int middle(void)
{
        leaf();
        return 1;
}

__attribute__((noipa)) static long outer(int count)
{
        long calls = 0;

        while (count--)
                calls += middle();
        return calls;
}

int main(int argc, char **argv)
{
        long calls = 0;

        while (clock() < atof(argv[1]) * CLOCKS_PER_SEC)
                calls += outer(100000);
        printf("%ld\n", calls);
        return 0;
}
