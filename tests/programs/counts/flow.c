/* Control flow that is hard to count by lines. gcov has the answers. */
#include <stdlib.h>

static volatile int sink;

static void flow_switch(int n)
{
        switch (n % 7) {
        case 0:
                sink += 1;
                /* fall through */
        case 1:
                sink += 2;
                break;
        case 2:
                sink += 3;
                /* fall through */
        case 3:
                sink += 4;
                /* fall through */
        case 4:
                sink += 5;
                break;
        case 5:
                return;
        default:
                sink += 6;
        }
        sink += 7;
}

static void flow_loops(int n)
{
        /* clang-format off */
        for (int i = 0; i < n; i++) sink += i;
        /* clang-format on */
        while (n > 0) {
                if (--n % 3 == 0)
                        continue;
                if (n == 4)
                        break;
                sink += n;
        }
again:
        if (++n < 3)
                goto again;
}

static void flow_conditions(int n, unsigned u, double x)
{
        if (n < 2 || u > 40)
                sink++;
        if (n >= -3 && u <= 7)
                sink++;
        if (x == 0.5)
                sink++;
        if (n < 0)
                sink++;
        if (n > 1000)
                sink--;
}

static void flow_leave(int n)
{
        if (n == 29)
                exit(0);
}

int main(void)
{
        for (int n = 0; n < 100; n++) {
                flow_switch(n);
                flow_loops(n);
                flow_conditions(n - 10, n * 3, n / 8.0);
                flow_leave(n);
                sink++;
        }
}
