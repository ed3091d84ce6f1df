/* Three quarters of run() are in a static function, and the rest in one that is inlined.
 * It serves as a program and as a library. -DHEAVY= renames the first. */

#include <unistd.h>

#include "work.h"

#ifndef HEAVY
#define HEAVY heavy
#endif

void run(void);
void neighbour(void);

void neighbour(void)
{
        SPIN(1);
}

static __attribute__((noinline)) void HEAVY(void)
{
        SPIN(0.15);
}

static inline __attribute__((always_inline)) void light(void)
{
        SPIN(0.05);
}

__attribute__((noinline)) void run(void)
{
        HEAVY();
        light();
}

/* With an argument, it says that it has started, and waits for the end of its input. */
int main(int argc, char *argv[])
{
        char byte;
        if (argc > 1 && (write(STDOUT_FILENO, "\n", 1) < 0 || read(STDIN_FILENO, &byte, 1) < 0))
                return 1;

        run();
        return 0;
}
