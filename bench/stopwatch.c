/* stopwatch FILE COMMAND...: writes when the command began and ended, and its CPU time, in seconds.
 * It tells a workload's cost from that of the profiler around it. */

#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static double now(void)
{
        struct timespec time;
        clock_gettime(CLOCK_MONOTONIC, &time);
        return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static double seconds(struct timeval time)
{
        return (double)time.tv_sec + (double)time.tv_usec / 1e6;
}

int main(int argc, char *argv[])
{
        double start = now();
        struct rusage usage;
        int status;

        if (argc < 3)
                return 2;

        pid_t pid = fork();
        if (pid == 0) {
                execvp(argv[2], argv + 2);
                _exit(127);
        }

        if (pid < 0 || wait4(pid, &status, 0, &usage) != pid)
                return 1;

        FILE *file = fopen(argv[1], "w");
        if (!file)
                return 1;
        fprintf(file, "%f %f %f\n", start, now(),
                seconds(usage.ru_utime) + seconds(usage.ru_stime));
        return fclose(file) != 0 || status != 0;
}
