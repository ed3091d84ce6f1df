/* Calls work() once, for as many rounds as the first argument says. The second picks a branch. */
#include <stdlib.h>

static volatile long sink;

__attribute__((noipa)) void work(long rounds, long limit)
{
        for (long i = 0; i < rounds; i++)
                sink += i < limit ? sink : i; /* the body */
}

int main(int argc, char **argv)
{
        work(atol(argv[1]), atol(argv[argc - 1]));
}
