/* tock() is called 3 times before main(), by the library itself. */
__attribute__((noipa)) void tock(void)
{
        __asm__ volatile("");
}

__attribute__((constructor)) static void start(void)
{
        for (int i = 0; i < 3; i++)
                tock();
}
