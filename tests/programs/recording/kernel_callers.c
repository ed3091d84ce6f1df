/* Two functions keep the kernel busy in different ways. Prints the CPU time of each. */

#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>

#include "burn.h"

enum {
        SIZE = 1 << 16
};

static char buffer[SIZE];

__attribute__((noinline)) static void read_once(int fd)
{
        if (read(fd, buffer, SIZE) < 0)
                _exit(1);
}

__attribute__((noinline)) static void map_once(void)
{
        int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE;

        if (munmap(mmap(NULL, SIZE, PROT_READ | PROT_WRITE, flags, -1, 0), SIZE) < 0)
                _exit(1);
}

/* The C library's wrappers have no frames, so a walk by frame pointers skips their callers. */
__attribute__((noinline)) static double reads_random(int fd)
{
        double start = thread_seconds();

        while (thread_seconds() < start + 0.01)
                read_once(fd);
        return thread_seconds() - start;
}

__attribute__((noinline)) static double maps_memory(void)
{
        double start = thread_seconds();

        while (thread_seconds() < start + 0.02)
                map_once();
        return thread_seconds() - start;
}

int main(void)
{
        int fd = open("/dev/urandom", O_RDONLY);
        double reading = 0, mapping = 0;

        /* Its pages are there before the first read. */
        read_once(fd);
        while (reading + mapping < 1.5) {
                reading += reads_random(fd);
                mapping += maps_memory();
        }
        printf("%f %f\n", reading, mapping);
        return 0;
}
