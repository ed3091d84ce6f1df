/* GCC folds these two into one. */
static volatile int sink;

__attribute__((noinline)) static void on_read(void)
{
        sink++;
}

__attribute__((noinline)) static void on_write(void)
{
        sink++;
}

int main(void)
{
        for (int i = 0; i < 100; i++)
                on_read();
        on_write();
}
