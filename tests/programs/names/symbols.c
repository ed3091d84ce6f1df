/* Symbols that are not what a person would write. Only their addresses are looked up. */

#include <stdio.h>
#include <stdlib.h>

struct pair {
        int wanted;
        int unwanted[8];
};

int _internal_name(int value);
int splits(int value);

int _internal_name(int value)
{
        return value * 7;
}
int public_name(int value) __attribute__((weak, alias("_internal_name")));

__asm__(".text\n"
        ".globl sizeless\n"
        ".type sizeless, %function\n"
        "sizeless: nop; nop; nop; nop; ret\n");

static __attribute__((noinline)) int cloned(const struct pair *pair)
{
        return printf("%d", pair->wanted) + 1;
}

static __attribute__((cold, noinline)) void complain(void)
{
        puts("rare");
}

int splits(int value)
{
        if (value == 42) {
                complain();
                printf("%d", value);
                abort();
        }
        return cloned(&(struct pair){ value }) + 1;
}
