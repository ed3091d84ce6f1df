/* Uses the seconds of CPU time that its argument gives, or ten minutes. */

#include <stdlib.h>

#include "burn.h"

__attribute__((noinline)) static void spin(double seconds)
{
        while (thread_seconds() < seconds)
                for (volatile int i = 0; i < 200000; i++)
                        continue;
}

int main(int argc, char *argv[])
{
        spin(argc > 1 ? strtod(argv[1], NULL) : 600);
        return 0;
}
