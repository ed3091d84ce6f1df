/* Functions with nothing that the kernel can emulate, so that it steps through their probes. */
#include <stdlib.h>

static volatile long sink;

__attribute__((noipa)) void stepped_add(long n)
{
        sink += n;
}

__attribute__((noipa)) void stepped_return(void)
{
}

__attribute__((noipa)) void stepped_call(void (*function)(void))
{
        function();
        sink++;
}

__attribute__((noipa)) void plain(void)
{
}

int main(int argc, char **argv)
{
        for (long i = atol(argv[argc - 1]); i > 0; i--) {
                stepped_add(i);
                stepped_return();
                stepped_call(plain);
        }
}
