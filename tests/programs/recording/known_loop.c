/* On arm64: 150,000,000 instructions in long_loop(), and 50,000,000 in short_loop(). */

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

int main(void)
{
        long_loop();
        short_loop();
        return 0;
}
