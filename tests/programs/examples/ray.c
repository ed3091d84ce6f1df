/* Has each function that an example of the README or the help names. With -w, it only waits. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "vec.h"

void *volatile block;
volatile double sum;

__attribute__((noipa)) void hit_ball(void)
{
        for (int i = 0; i < 2000; i++)
                sum += i;
        sum += vdot(sum);
}

__attribute__((noipa)) void parse_line(void)
{
        for (int i = 0; i < 1000; i++) {
                block = malloc(64);
                free(block);
        }
}

int main(int argc, char **argv)
{
        if (argc > 1 && strcmp(argv[1], "-w") == 0)
                return pause();

        for (int i = 0; i < (argc > 1 ? atoi(argv[1]) : 10); i++) {
                hit_ball();
                parse_line();
        }
        usleep(1000);
}
