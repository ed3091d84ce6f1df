// Four threads each leave counted functions 500 times in every way but by returning, and say so.
#include <atomic>
#include <csetjmp>
#include <csignal>
#include <cstdio>
#include <thread>
#include <vector>

static std::atomic<int> caught, jumped, signalled, destroyed;

struct Guard {
        ~Guard()
        {
                destroyed++;
        }
};

namespace counted
{
__attribute__((noipa)) void thrower(int n)
{
        if (n >= 0)
                throw n;
}

__attribute__((noipa)) void catcher(int n)
{
        try {
                Guard guard;
                thrower(n);
                std::puts("not reached");
        } catch (int) {
                caught++; // the handler
        }
}

__attribute__((noipa)) void jumper(std::jmp_buf back)
{
        std::longjmp(back, 1);
}

__attribute__((noipa)) void setter()
{
        std::jmp_buf back;
        if (setjmp(back) == 0)
                jumper(back);
        jumped++; // the second return
}

__attribute__((noipa)) void handler(int)
{
        signalled++;
}
} // namespace counted

int main()
{
        std::signal(SIGUSR1, counted::handler);
        std::vector<std::thread> threads(4);
        for (auto &thread : threads)
                thread = std::thread([] {
                        for (int n = 0; n < 500; n++) {
                                counted::catcher(n);
                                counted::setter();
                                std::raise(SIGUSR1);
                        }
                });
        for (auto &thread : threads)
                thread.join();
        std::printf("%d %d %d %d\n", +caught, +destroyed, +jumped, +signalled);
}
