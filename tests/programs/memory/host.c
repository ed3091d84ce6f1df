/* A C program that loads C++ for itself alone, as Python and R do. It also calls jemalloc's
 * functions if it finds them, as BoringSSL does. Usage: host LIBRARY */

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

extern void *mallocx(size_t size, int flags) __attribute__((weak));
extern void *rallocx(void *block, size_t size, int flags) __attribute__((weak));
extern void sdallocx(void *block, size_t size, int flags) __attribute__((weak));

static void *volatile kept;

__attribute__((noipa)) static void by_mallocx(void)
{
        const int aligned_to_256_and_zeroed = 0x48;
        char *block =
                rallocx(mallocx(1000, aligned_to_256_and_zeroed), 2000, aligned_to_256_and_zeroed);

        if ((size_t)block % 256 || block[999] || block[1999])
                abort();
        sdallocx(block, 2000, aligned_to_256_and_zeroed);
        kept = mallocx(500, 0);
}

int main(int argc, char **argv)
{
        if (dlerror())
                return 1;
        if (mallocx)
                by_mallocx();

        void *library = dlopen(argv[argc - 1], RTLD_NOW | RTLD_LOCAL);
        void (*fail_to_allocate)(void) = dlsym(library, "fail_to_allocate");
        void (*by_new)(void) = dlsym(library, "by_new_aligned");

        fail_to_allocate();
        by_new();
        return 0;
}
