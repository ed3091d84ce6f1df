/* Goes down a random path of 24 turns, again and again, so that nearly every stack is new. The last
 * eight turns follow from the first sixteen, which lets a test tell a stack that never was. */

#include <stdint.h>

#include "burn.h"

enum {
        DEPTH = 24
};

typedef void turn(uint32_t path, int depth);
static turn left, right;
static volatile int sink;

__attribute__((noinline)) static void bottom(void)
{
        for (volatile int i = 0; i < 20000; i++)
                continue;
}

static inline __attribute__((always_inline)) void descend(uint32_t path, int depth)
{
        if (depth == DEPTH)
                bottom();
        else
                (path >> depth & 1 ? right : left)(path, depth + 1);
}

__attribute__((noinline)) static void left(uint32_t path, int depth)
{
        descend(path, depth);
        sink = 1;
}

__attribute__((noinline)) static void right(uint32_t path, int depth)
{
        descend(path, depth);
        sink = 2;
}

int main(void)
{
        for (uint32_t path = 1; thread_seconds() < 2; path = (path * 25173 + 13849) & 0xffff)
                descend(path | ((path ^ path >> 8) & 0xff) << 16, 0);
        return 0;
}
