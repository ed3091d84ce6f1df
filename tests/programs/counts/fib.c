/* fib(20) is 6765, by one call from main and 13528 from itself. */
#include <stdio.h>
#include <stdlib.h>

static int fib(int n)
{
        if (n <= 2)
                return 1;
        return fib(n - 1) + fib(n - 2);
}

int main(int argc, char **argv)
{
        printf("%d\n", fib(argc > 1 ? atoi(argv[1]) : 20));
        if (argc > 2)
                puts("this line never runs");
        return 0;
}
