/* A library whose functions have NAME in theirs. It makes calls before anyone has called it. */
#define JOIN(a, b) a##b
#define NAMED(a, b) JOIN(a, b)

void in_host(void);

static volatile int sink;

static void NAMED(NAME, _step)(void)
{
        sink++;
}

__attribute__((constructor)) static void NAMED(NAME, _start)(void)
{
        for (int i = 0; i < 5; i++)
                NAMED(NAME, _step)();
}

static void NAMED(NAME, _work)(void)
{
        NAMED(NAME, _step)();
        in_host();
}

void run(void)
{
        NAMED(NAME, _work)();
}
