/* overlay A.so B.so: maps the code of the two in turn straight over each other, and runs it. With
 * FRAME_SIZE, this is such a library. */
#ifdef FRAME_SIZE

void work(void)
{
        volatile long frame[FRAME_SIZE];

        for (long i = 0; i < 300000; i++)
                frame[i % FRAME_SIZE] = 0;
}

#else
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <time.h>

int main(int argc, char **argv)
{
        Dl_info library;
        char *work = argc == 3 ? dlsym(dlopen(argv[1], RTLD_NOW), "work") : NULL;
        if (!work || !dladdr(work, &library))
                return 2;

        long offset = work - (char *)library.dli_fbase, size = offset + 4096;
        int files[] = { open(argv[1], O_RDONLY), open(argv[2], O_RDONLY) };
        char *code = NULL;

        /* The first stays for a while, so that the kernel is given its rules. */
        for (int round = 0; clock() < CLOCKS_PER_SEC; round++) {
                if (!code || clock() > CLOCKS_PER_SEC / 5)
                        code = mmap(code, size, PROT_READ | PROT_EXEC,
                                    MAP_PRIVATE | (code ? MAP_FIXED : 0), files[round % 2], 0);
                if (code == MAP_FAILED)
                        return 1;
                ((void (*)(void))(code + offset))();
        }
        return 0;
}
#endif
