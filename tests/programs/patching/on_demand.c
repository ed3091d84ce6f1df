/* For each number that it reads, calls `counted` that often and answers. At the end it writes over
 * its counters if it was given an argument. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static volatile int sink;

__attribute__((noipa)) static void counted(void)
{
        sink++;
}

static void scribble(void)
{
        FILE *maps = fopen("/proc/self/maps", "r");
        char line[512];

        while (fgets(line, sizeof(line), maps))
                if (strstr(line, "hotline-counters")) {
                        unsigned *words = (unsigned *)strtoul(line, NULL, 16);

                        for (int i = 0; i < 100000; i++)
                                words[i] = rand() % 4 ? rand() % 4 : rand();
                        words[1] = 1;
                }
}

int main(int argc, char **argv)
{
        for (int count; scanf("%d", &count) == 1;) {
                while (count--)
                        counted();
                puts("done");
                fflush(stdout);
        }
        if (argc > 1)
                scribble();
        return 0;
}
