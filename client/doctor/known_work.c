/* A program of its own, which has no frame pointers. observation.c knows its functions by name. */

#include "client/doctor/known_work.h"

#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define OWN_FRAME __attribute__((noinline)) static

/* The loops are assembly, so that no compiler changes their instructions or their lines. */
#ifdef __x86_64__
#define REPEAT "\n dec %[left]\n jnz 1b"
#define ADD(sum) "\n add %[left], %[" sum "]"
#define DIVIDE "\n divsd %[divisor], %[quotient]"
#define FLOAT "x"
#else
#define REPEAT "\n subs %[left], %[left], #1\n b.ne 1b"
#define ADD(sum) "\n add %[" sum "], %[" sum "], %[left]"
#define DIVIDE "\n fdiv %d[quotient], %d[quotient], %d[divisor]"
#define FLOAT "w"
#endif

/* Each use has another number of rounds, or the compiler would fold the functions into one. */
#define SPIN(rounds) __asm__ volatile("1:" REPEAT : [left] "+r"((long){ rounds }) : : "cc")

enum {
        INSTRUCTIONS_A_ROUND = 6
};

static struct known_answers answers;
static volatile enum work_part running;
static volatile char *page;

OWN_FRAME void small_share(void)
{
        SPIN(300001);
}

OWN_FRAME void medium_share(void)
{
        SPIN(300003);
}

OWN_FRAME void large_share(void)
{
        SPIN(300006);
}

OWN_FRAME void two_lines(void)
{
        if (running == PART_FIRST_LINE) {
                SPIN(300011);
                answers.lines[0] = __LINE__ - 1;
        } else {
                SPIN(300012);
                answers.lines[1] = __LINE__ - 1;
        }
}

OWN_FRAME void additions(void)
{
        long left = WORK_LOOP_INSTRUCTIONS / INSTRUCTIONS_A_ROUND, a = 0, b = 0, c = 0, d = 0;

        __asm__ volatile("1:" ADD("a") ADD("b") ADD("c") ADD("d") REPEAT
                         : [left] "+r"(left), [a] "+r"(a), [b] "+r"(b), [c] "+r"(c), [d] "+r"(d)
                         :
                         : "cc");
}

OWN_FRAME void divisions(void)
{
        long left = WORK_LOOP_INSTRUCTIONS / INSTRUCTIONS_A_ROUND;
        double quotient = 3.14159;

        __asm__ volatile("1:" DIVIDE DIVIDE DIVIDE DIVIDE REPEAT
                         : [left] "+r"(left), [quotient] "+" FLOAT(quotient)
                         : [divisor] FLOAT(1.0000001)
                         : "cc");
}

OWN_FRAME void take_page_fault(void)
{
        *page = 1;
}

OWN_FRAME void make_system_call(void)
{
        if (madvise((void *)page, 1, MADV_DONTNEED) < 0)
                _exit(1);
}

/* As each system call begins, the registers that the kernel last saved are those of the fault. */
OWN_FRAME void enter_kernel(void)
{
        for (int i = 0; i < 100; i++) {
                take_page_fault();
                make_system_call();
        }
}

static const struct {
        void (*function)(void);
        double seconds; /* in each round */
} parts[PART_COUNT] = {
        [PART_SMALL] = { small_share, 0.004 },     [PART_MEDIUM] = { medium_share, 0.012 },
        [PART_LARGE] = { large_share, 0.024 },     [PART_FIRST_LINE] = { two_lines, 0.005 },
        [PART_SECOND_LINE] = { two_lines, 0.015 }, [PART_ADDITIONS] = { additions, 0.010 },
        [PART_DIVISIONS] = { divisions, 0.014 },   [PART_KERNEL] = { enter_kernel, 0.016 },
};

OWN_FRAME void descend(int depth)
{
        if (depth > 1)
                descend(depth - 1);
        else
                parts[running].function();

        /* Keeps the call from becoming a jump. */
        __asm__ volatile("");
}

static double cpu_seconds(void)
{
        struct timespec time;

        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
        return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

OWN_FRAME void run_part(enum work_part part)
{
        double start = cpu_seconds(), elapsed = 0;

        running = part;
        while (elapsed < parts[part].seconds) {
                descend(WORK_DEPTH);
                answers.calls[part]++;
                elapsed = cpu_seconds() - start;
        }
        answers.seconds[part] += elapsed;
}

int main(void)
{
        const double total_seconds = 4;

        page = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (page == MAP_FAILED)
                return 1;

        while (cpu_seconds() < total_seconds)
                for (enum work_part part = 0; part < PART_COUNT; part++)
                        run_part(part);

        return write(STDOUT_FILENO, &answers, sizeof(answers)) != sizeof(answers);
}
