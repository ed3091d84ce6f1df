/* Spends its time in functions that it knows by other names than their symbols. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

static char from[1 << 16], to[1 << 16];
volatile double sink = 0.5;

__attribute__((noinline)) void proper(void)
{
        for (int i = 0; i < 5000; i++)
                sink = sink * 0.5 + 0.25;
}

void __nickname(void) __attribute__((alias("proper")));

int main(void)
{
        for (int round = 0; round < 2000; round++) {
                for (int i = 0; i < 20; i++)
                        memcpy(to, from, sizeof(to));
                for (int i = 0; i < 3000; i++)
                        sink = exp(-sink);
                for (int i = 0; i < 3000; i++)
                        free(malloc(40));
                __nickname();
        }
}
