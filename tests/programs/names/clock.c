/* Spends its time in the vDSO. */

#include "work.h"

int main(void)
{
        struct timespec now;

        while (cpu_seconds() < 0.3)
                for (int i = 0; i < 10000; i++)
                        clock_gettime(CLOCK_MONOTONIC, &now);
        return 0;
}
