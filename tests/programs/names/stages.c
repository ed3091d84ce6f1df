/* Runs first() after one byte of input and second() after another, and ends after a third. */

#include <unistd.h>

#include "work.h"

static __attribute__((noinline)) void first(void)
{
        SPIN(0.2);
}

static __attribute__((noinline)) void second(void)
{
        SPIN(0.25);
}

static int await_byte(void)
{
        char byte;
        return read(STDIN_FILENO, &byte, 1) == 1;
}

int main(void)
{
        if (await_byte())
                first();
        if (await_byte())
                second();
        await_byte();
        return 0;
}
