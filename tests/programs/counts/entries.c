/* Functions whose calls a plain probe would get wrong. Each is called 1000 times. */
#include <string.h>

static volatile int sink;

/* At -O2, its loop begins at its first instruction. */
__attribute__((noipa)) void entry_loop(volatile int *n)
{
        while (--*n > 0)
                continue;
}

static int version_one(void)
{
        return 1;
}

static int version_two(void)
{
        return 2;
}

static int (*resolve(void))(void)
{
        return sink ? version_one : version_two;
}

int entry_ifunc(void) __attribute__((ifunc("resolve")));

/* The compiler inlines one call, and makes the other through a pointer. */
static inline __attribute__((always_inline)) void entry_half_inlined(void)
{
        sink += 3;
}

static inline __attribute__((always_inline)) void entry_all_inlined(void)
{
        sink += 5;
}

#ifdef __x86_64__
/* It jumps into the middle of an instruction, where a breakpoint would change the result. */
__attribute__((noipa)) int entry_overlapping(int n)
{
        int result;
        __asm__ volatile("test %1, %1; jz 1f + 1; 1: mov $0x9090c031, %%eax"
                         : "=a"(result)
                         : "r"(n));
        return result;
}

/* The kernel refuses to probe a lock prefix. */
__asm__(".text; .globl entry_locked; .type entry_locked, @function\n"
        "entry_locked: lock incl (%rdi); ret; .size entry_locked, . - entry_locked");
void entry_locked(volatile int *n);
#else
#define entry_overlapping(n) ((n) ? (int)0x9090c031 : 0)
#define entry_locked(n) (++*(n))
#endif

int main(int argc, char **argv)
{
        void (*volatile pointer)(void) = entry_half_inlined;
        char *(*volatile search)(const char *, int) = strrchr;

        for (int i = 0; i < 1000; i++) {
                volatile int n = 10;
                entry_loop(&n);
                entry_locked(&n);
                entry_half_inlined();
                entry_all_inlined();
                pointer();
                if (n != 1 || entry_ifunc() != 2 || search(argv[argc - 1], '\n') ||
                    entry_overlapping(i % 2) != (i % 2 ? (int)0x9090c031 : 0))
                        return 1;
        }
        return 0;
}
