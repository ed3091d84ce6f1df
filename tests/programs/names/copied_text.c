/* Moves a page of its own code to anonymous memory at the same address, as loaders of huge pages
 * do, and then runs it. Its argument is "mmap", "mremap", or "changed" for a copy that differs. */

#define _GNU_SOURCE

#include <string.h>
#include <sys/mman.h>

#include "../recording/burn.h"

#define PAGE 65536

__attribute__((noinline, section("moved"), aligned(PAGE))) unsigned churn(unsigned x, long n)
{
        for (long i = 0; i < n; i++)
                x = x * x + (x >> 3) + 1;
        return x;
}

/* Nothing else may be in the page. */
__asm__(".pushsection moved, \"ax\"\n.subsection 1\n.balign 65536\n.popsection");

int main(int argc, char **argv)
{
        const int anonymous = MAP_PRIVATE | MAP_ANONYMOUS;
        char *code = (char *)churn;
        char *copy = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, anonymous, -1, 0);

        memcpy(copy, code, PAGE);
        copy[PAGE - 1] ^= strcmp(argv[1], "changed") == 0;

        if (strcmp(argv[1], "mremap") == 0) {
                mprotect(copy, PAGE, PROT_READ | PROT_EXEC);
                mremap(copy, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, code);
        } else {
                memcpy(mmap(code, PAGE, PROT_READ | PROT_WRITE, anonymous | MAP_FIXED, -1, 0), copy,
                       PAGE);
                mprotect(code, PAGE, PROT_READ | PROT_EXEC);
        }

        await_go();
        return churn(argc, 100000000L * argc) == 7;
}
