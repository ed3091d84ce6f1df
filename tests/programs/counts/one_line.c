/* Lines that hold a whole switch, or part of a loop. gcov has the answers. */
/* clang-format off */
static volatile int sink;

#define CHOOSE(n) switch (n) { case 0: sink = 1; break; case 1: sink = 2; break; \
        case 2: sink = 5; break; case 3: sink = 7; break; case 5: sink = 9; break; }

void one_switch(int n)
{
        CHOOSE(n % 7);
}

void one_falling(int n)
{
        switch (n % 8) { case 0: sink++; case 1: sink--; case 2: sink++; case 3: sink--; case 5: sink++; default: sink--; }
}

void one_in_loop(int n)
{
        for (int i = 0; i < n; i++) CHOOSE(i % 7);
}

void one_opening(int n)
{
        for (int i = 0; i < n; i++) switch (i % 7) {
        case 0: sink++; break;
        case 1: sink--; break;
        case 2: sink += 2; break;
        case 3: sink += 3; break;
        case 5: sink += 4; break;
        }
}

void one_condition(int n)
{
        for (int i = 0; i < n; i++) if (i % 3 == 0)
                sink++;
        for (int i = 0; i < n; i++) for (int k = 0; k < 4; k++)
                if (k > i % 6)
                        break;
}

void one_computed(int n)
{
        static void *const labels[] = { &&a, &&b, &&c };
        int i = 0;

        goto *labels[0];
a:      sink++;
b:      sink += 2; if (++i < n) goto *labels[i % 3];
c:      sink += 3;
        if (++i < n) goto *labels[i % 3];
}

void two_switches(int n)
{
        switch (n % 6) {
        case 0: sink++; break;
        case 1: CHOOSE(n % 7); break; case 2: sink--; break; /* either table may lead here */
        case 3: sink += 2; break;
        case 4: sink += 3; break;
        }
}

int main(void)
{
        for (int n = 0; n < 100; n++) {
                one_switch(n);
                one_falling(n);
                two_switches(n);
        }
        one_in_loop(100);
        one_opening(100);
        one_condition(100);
        one_computed(80);
}
