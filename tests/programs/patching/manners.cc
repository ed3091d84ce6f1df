// What a patch must leave alone. It prints the same with patches as without.
#include <dirent.h>
#include <dlfcn.h>
#include <execinfo.h>
#include <sys/time.h>

#include <cerrno>
#include <csetjmp>
#include <csignal>
#include <cstdarg>
#include <cstdio>
#include <cstring>

#define KEPT extern "C" __attribute__((noipa))

typedef double wide __attribute__((vector_size(32)));

static std::jmp_buf landing;
static volatile long signals, sink;

KEPT int thrower(int number)
{
        throw number;
}

// Its call is among its first bytes.
KEPT int relay(int number)
{
        return thrower(number) + 1;
}

KEPT int depth_here()
{
        void *frames[32];
        return backtrace(frames, 32);
}

KEPT int depth_through_relay()
{
        return depth_here() + 100;
}

KEPT void leap()
{
        std::longjmp(landing, 1);
}

KEPT double many(long a, long b, long c, long d, long e, long f, long g, double h, double i,
                 float j, double k, double l, double m, double n, double o, long double p)
{
        return a + 2 * b + 3 * c + 4 * d + 5 * e + 6 * f + 7 * g + h / i + j / k + l / m + n / o +
               p;
}

KEPT double variadic(int count, ...)
{
        std::va_list rest;
        double sum = 0;

        va_start(rest, count);
        while (count--)
                sum = 2 * sum + va_arg(rest, double);
        va_end(rest);
        return sum;
}

KEPT double of_vectors(wide a, wide b)
{
        wide product = a * b;
        return product[0] + 2 * product[1] + 3 * product[2] + 4 * product[3];
}

KEPT void busy()
{
        sink = sink + 1;
}

// A handler makes the very call that it may have interrupted.
KEPT void shared_site()
{
        busy();
        sink = sink + 1;
}

KEPT void on_alarm(int)
{
        shared_site();
        signals = signals + 1;
}

static long run_under_signals()
{
        itimerval every = { { 0, 100 }, { 0, 100 } }, never = {};
        long calls = 0;

        std::signal(SIGALRM, on_alarm);
        setitimer(ITIMER_REAL, &every, nullptr);
        for (; signals < 300; calls++)
                shared_site();
        setitimer(ITIMER_REAL, &never, nullptr);
        return calls + signals;
}

int main()
{
        std::printf("errno %d, dlerror %d\n", errno, dlerror() != nullptr);

        for (int i = 0; i < 3; i++) {
                try {
                        relay(i);
                } catch (int number) {
                        std::printf("caught %d\n", number);
                }
                if (!setjmp(landing))
                        leap();
        }
        std::printf("depth %d\n", depth_through_relay());

        // The first call from a place takes another path than the second.
        for (volatile int i = 0; i < 2; i = i + 1) {
                errno = EDOM;
                double first =
                        many(1, 2, 3, 4, 5, 6, 7, 1.5, 2.5, 3.5, 4.5, 5.5, 6.5, 7.5, 8.5, 9.5);
                int after = errno;

                std::printf("%d %a %a %a\n", after, first, variadic(3, 0.1, 0.2, 0.3),
                            of_vectors(wide{ 1, 2, 3, 4 }, wide{ 5, 6, 7, 8 }));
        }

        void (*volatile pointer)() = leap;
        std::printf("same %d, endbr64 %d\n", pointer == leap,
                    std::memcmp(reinterpret_cast<void *>(pointer), "\xf3\x0f\x1e\xfa", 4) == 0);
        if (!setjmp(landing))
                pointer();

        DIR *descriptors = opendir("/proc/self/fd");
        while (dirent *entry = readdir(descriptors))
                std::printf("%s ", entry->d_name);

        std::printf("\n%ld\n", run_under_signals());
}
