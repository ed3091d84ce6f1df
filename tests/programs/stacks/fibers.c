/* Switches between main() and a fiber, with the two functions that all of Boost.Context rests on.
 */

#include <stddef.h>

#include "../names/work.h"

struct transfer {
        void *context;
        void *data;
};

void *make_fcontext(void *top, size_t size, void (*function)(struct transfer));
struct transfer jump_fcontext(void *to, void *data);

static __attribute__((noinline)) void step(void)
{
        for (volatile int turn = 0; turn < 5;)
                turn = turn + 1;
}

static void fiber(struct transfer from)
{
        for (;;) {
                step();
                from = jump_fcontext(from.context, NULL);
        }
}

int main(void)
{
        static char stack[65536];
        void *other = make_fcontext(stack + sizeof(stack), sizeof(stack), fiber);

        while (cpu_seconds() < 0.5)
                for (int i = 0; i < 100000; i++)
                        other = jump_fcontext(other, NULL).context;
        return 0;
}
