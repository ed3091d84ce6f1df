/* fault_bursts ROUNDS: each round waits a millisecond without a page fault, and then takes one in
 * after_pause() and 99 in in_burst(). */

#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>

enum {
        PAGES = 100,
        PAGE_SIZE = 4096
};

static long now_ns(void)
{
        struct timespec time;
        clock_gettime(CLOCK_MONOTONIC, &time);
        return time.tv_sec * 1000000000L + time.tv_nsec;
}

__attribute__((noinline)) static void after_pause(volatile char *pages)
{
        pages[0] = 1;
}

__attribute__((noinline)) static void in_burst(volatile char *pages)
{
        for (long page = 1; page < PAGES; page++)
                pages[page * PAGE_SIZE] = 1;
}

int main(int argc, char **argv)
{
        const size_t size = (size_t)PAGES * PAGE_SIZE;
        char *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (argc != 2 || pages == MAP_FAILED)
                return 2;

        for (long round = atol(argv[1]); round > 0; round--) {
                madvise(pages, size, MADV_DONTNEED);
                for (long end_ns = now_ns() + 1000000; now_ns() < end_ns;)
                        continue;

                after_pause(pages);
                in_burst(pages);
        }
        return 0;
}
