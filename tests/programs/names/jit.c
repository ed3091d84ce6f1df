/* Generates a loop, prints its address, runs it after the first byte of its input, and
 * stays until the end of that. With an argument, a forked child runs the loop. */

#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "work.h"

int main(int argc, __attribute__((unused)) char *argv[])
{
#ifdef __x86_64__
        const uint8_t count_down[] = { 0xff, 0xcf, 0x75, 0xfc, 0xc3 };
#else
        const uint32_t count_down[] = { 0x71000400, 0x54ffffe1, 0xd65f03c0 };
#endif
        char *code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC,
                          MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (code == MAP_FAILED)
                return 1;
        memcpy(code, count_down, sizeof(count_down));
        __builtin___clear_cache(code, code + sizeof(count_down));

        printf("%p\n", code);
        fflush(stdout);
        getchar();
        if (argc > 1 && fork() != 0)
                return wait(NULL) < 0;

        while (cpu_seconds() < 0.2)
                ((void (*)(int))code)(1000000);
        while (getchar() != EOF)
                continue;
        return 0;
}
