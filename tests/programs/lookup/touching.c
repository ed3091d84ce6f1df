/* Has one page fault for each of 40,000 pages. */
#include <sys/mman.h>
#include <unistd.h>

__attribute__((noinline)) void touch(long pages)
{
        long size = sysconf(_SC_PAGESIZE);
        char *memory =
                mmap(0, pages * size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

        madvise(memory, pages * size, MADV_NOHUGEPAGE);
        for (long i = 0; i < pages; i++)
                memory[i * size] = 1;
        munmap(memory, pages * size);
}

int main(void)
{
        for (int round = 0; round < 10; round++)
                touch(4000);
}
