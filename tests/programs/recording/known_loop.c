/* known_loop [TIMES]: on arm64, TIMES 150,000,000 instructions in long_loop(), and a third as many
 * in short_loop(). */
#include <stdlib.h>

static inline __attribute__((always_inline)) void run(long instructions)
{
        long rounds = instructions / 2;
        __asm__ volatile("1: subs %0, %0, #1\n b.ne 1b" : "+r"(rounds) : : "cc");
}

__attribute__((noinline)) static void long_loop(void)
{
        run(150000000);
}

__attribute__((noinline)) static void short_loop(void)
{
        run(50000000);
}

int main(int argc, char **argv)
{
        for (int times = argc > 1 ? atoi(argv[1]) : 1; times > 0; times--) {
                long_loop();
                short_loop();
        }
        return 0;
}
