#include <time.h>

static volatile unsigned long sink;

static long thread_time_us(void)
{
        struct timespec time;
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
        return time.tv_sec * 1000000 + time.tv_nsec / 1000;
}

void library_work(long milliseconds)
{
        for (long end = thread_time_us() + milliseconds * 1000; thread_time_us() < end;)
                for (int i = 0; i < 30000; i++)
                        sink += i;
}
