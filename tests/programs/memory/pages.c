/* Holds pages of one kind, and prints its RssAnon and RssShmem in kB. Usage: pages KIND SIZE
 *
 * Some kinds print an empty line on the way, and wait for one. */

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define SITE __attribute__((noinline, noipa)) static

enum {
        PAGE = 4096,
        HUGE_PAGE = 2 << 20,
        ADVISE_COLD = 20,
};

static size_t size;

static char *map(int flags, int advice)
{
        char *start =
                mmap(NULL, size + HUGE_PAGE, PROT_READ | PROT_WRITE, MAP_ANONYMOUS | flags, -1, 0);

        start += -(size_t)start % HUGE_PAGE;
        madvise(start, size, advice);
        return start;
}

static inline __attribute__((always_inline)) char *write_pages(char *start)
{
        for (size_t offset = 0; offset < size; offset += PAGE)
                ((volatile char *)start)[offset] = 1;
        return start;
}

SITE char *first(char *start)
{
        return write_pages(start);
}

SITE char *second(char *start)
{
        return write_pages(start);
}

SITE void only_read(const volatile char *start)
{
        for (size_t offset = 0; offset < size; offset += PAGE)
                (void)start[offset];
}

SITE void use_file(void)
{
        static char buffer[PAGE];
        int fd = open("data", O_RDWR | O_CREAT, 0600);

        for (size_t offset = 0; offset < size; offset += PAGE)
                if (write(fd, buffer, PAGE) < 0)
                        exit(1);

        /* Without read-ahead, nothing in the request for a page says what it is for. */
        fdatasync(fd);
        posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
        const char *data = mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0);
        madvise((char *)data, size, MADV_RANDOM);
        only_read(data);
}

static void pause_for_input(void)
{
        puts("");
        fflush(stdout);
        getchar();
}

static void print_rss(void)
{
        FILE *status = fopen("/proc/self/status", "r");
        char line[256];

        while (fgets(line, sizeof(line), status))
                if (strncmp(line, "RssAnon:", 8) == 0 || strncmp(line, "RssShmem:", 9) == 0)
                        fputs(strchr(line, ':') + 1, stdout);
}

/* Pages that are only read are all one page of zeroes. */
static void small(void)
{
        only_read(map(MAP_PRIVATE, MADV_NOHUGEPAGE));
        first(map(MAP_PRIVATE, MADV_NOHUGEPAGE));
}

static void huge(void)
{
        first(map(MAP_PRIVATE, MADV_HUGEPAGE));
}

static void shared(void)
{
        first(map(MAP_SHARED, MADV_NORMAL));
}

static void file(void)
{
        small();
        use_file();
}

static void collapse(void)
{
        madvise(first(map(MAP_PRIVATE, MADV_NOHUGEPAGE)), size, MADV_HUGEPAGE);
        pause_for_input();
}

/* Advice on a part of a huge page splits it. Then three quarters are given back. */
static void split(void)
{
        char *start = first(map(MAP_PRIVATE, MADV_HUGEPAGE));

        /* Or khugepaged, if it happens to wake, fills some of the holes again. */
        madvise(start, size, MADV_NOHUGEPAGE);
        for (size_t offset = 0; offset < size; offset += HUGE_PAGE) {
                madvise(start + offset, PAGE, ADVISE_COLD);
                madvise(start + offset, HUGE_PAGE / 4 * 3, MADV_DONTNEED);
        }
}

/* The child copies every page, and the parent goes on with its own. */
static void copy_on_write(void)
{
        char *start = first(map(MAP_PRIVATE, MADV_NOHUGEPAGE));

        if (fork() == 0) {
                second(start);
                usleep(300000);
                _exit(0);
        }
        wait(NULL);
        usleep(700000);
        munmap(second(map(MAP_PRIVATE, MADV_NOHUGEPAGE)), size);
}

/* Every other page is given back, which leaves the kernel something to compact. */
static void scatter(void)
{
        char *start = first(map(MAP_PRIVATE, MADV_NOHUGEPAGE));

        for (size_t offset = 0; offset < size; offset += 2 * PAGE)
                madvise(start + offset, PAGE, MADV_DONTNEED);
        pause_for_input();
}

static void swap(void)
{
        char *start = first(map(MAP_PRIVATE, MADV_NOHUGEPAGE));

        pause_for_input();
        size /= 2;
        second(start);
}

/* For a recording that begins at the first pause. */
static void grow_and_shrink(void)
{
        char *start = first(map(MAP_PRIVATE, MADV_NOHUGEPAGE));

        pause_for_input();
        second(map(MAP_PRIVATE, MADV_NOHUGEPAGE));
        usleep(500000);
        munmap(start, size / 2);
}

int main(int argc, char **argv)
{
        static const struct {
                const char *name;
                void (*run)(void);
        } kinds[] = {
                { "small", small },        { "huge", huge },
                { "shared", shared },      { "file", file },
                { "collapse", collapse },  { "split", split },
                { "fork", copy_on_write }, { "scatter", scatter },
                { "swap", swap },          { "attach", grow_and_shrink },
        };

        size = strtoul(argv[argc - 1], NULL, 10) << 20;
        for (size_t i = 0; i < sizeof(kinds) / sizeof(*kinds); i++)
                if (strcmp(argv[1], kinds[i].name) == 0)
                        kinds[i].run();

        usleep(500000);
        print_rss();
        return 0;
}
