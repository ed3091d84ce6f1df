/* Allocates and frees at random from four sites, for the given number of rounds after a line of
 * input. Prints what each site held when their sum was highest. Usage: wander SEED ROUNDS */

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
        SITES = 4,
        SLOTS = 500,
};

#define SITE(name)                                                                                 \
        __attribute__((noipa)) static void name(void **block, size_t size)                         \
        {                                                                                          \
                *block = malloc(size);                                                             \
        }

SITE(site_0)
SITE(site_1)
SITE(site_2)
SITE(site_3)

static struct slot {
        void *block;
        size_t size;
        long site;
} slots[SLOTS];

int main(int argc, char **argv)
{
        void (*const sites[SITES])(void **, size_t) = { site_0, site_1, site_2, site_3 };
        size_t held[SITES] = { 0 }, at_peak[SITES] = { 0 }, sum = 0, peak = 0;
        char line;

        srand48(strtol(argv[1], NULL, 10));
        if (write(STDOUT_FILENO, "\n", 1) < 0 || read(STDIN_FILENO, &line, 1) < 0)
                return 1;

        for (long round = strtol(argv[argc - 1], NULL, 10); round > 0; round--) {
                struct slot *slot = &slots[lrand48() % SLOTS];

                free(slot->block);
                held[slot->site] -= slot->size;
                sum -= slot->size;

                *slot = (struct slot){ .size = 2048 + lrand48() % 50000,
                                       .site = lrand48() % SITES };
                sites[slot->site](&slot->block, slot->size);
                held[slot->site] += slot->size;
                sum += slot->size;
                if (sum > peak) {
                        peak = sum;
                        memcpy(at_peak, held, sizeof(held));
                }
        }

        for (int i = 0; i < SLOTS; i++)
                free(slots[i].block);
        for (int i = 0; i < SITES; i++)
                printf("%zu\n", at_peak[i]);
        return 0;
}
