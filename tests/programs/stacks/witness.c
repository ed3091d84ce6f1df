/* Preloaded into a program, this interrupts it wherever it happens to be, has libgcc's unwinder
 * write down the stack, and then stays in witness_spin() to be sampled on top of that stack.
 * Each line of ./witnessed.PID is a stack: the offsets of its addresses in their pages. */
#include <execinfo.h>
#include <fcntl.h>
#include <setjmp.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/time.h>
#include <unistd.h>

enum {
        MOST_FRAMES = 1024
};

static int log_fd;
static sigjmp_buf after_crash;

__attribute__((noipa)) static void witness_spin(void)
{
        for (long i = 0; i < 3000000; i++)
                __asm__ volatile("");
}

static void arm(void)
{
        setitimer(ITIMER_PROF, &(struct itimerval){ .it_value.tv_usec = 1 }, NULL);
}

/* libgcc follows wrong unwind rules into a crash, and OpenSSL's code for some CPUs has a few. */
static void give_up(int number)
{
        siglongjmp(after_crash, 1);
}

static void witness(int number)
{
        static void *frames[MOST_FRAMES];
        static char line[MOST_FRAMES * 5 + 1];
        static struct sigaction before;

        sigaction(SIGSEGV, &(struct sigaction){ .sa_handler = give_up }, &before);
        volatile int depth = 0;
        if (sigsetjmp(after_crash, 1) == 0)
                depth = backtrace(frames, MOST_FRAMES);
        sigaction(SIGSEGV, &before, NULL);

        int length = 0;
        for (int i = 1; i < depth; i++)
                length += sprintf(line + length, "%u ", (unsigned)((uintptr_t)frames[i] % 4096));
        line[length++] = '\n';
        if (depth > 0 && write(log_fd, line, length) == length)
                witness_spin();
        arm();
}

__attribute__((constructor)) static void start(void)
{
        char path[32];
        void *frame;

        snprintf(path, sizeof(path), "witnessed.%d", getpid());
        log_fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0644);
        backtrace(&frame, 1); /* loads libgcc, which a handler must not do */
        sigaction(SIGPROF, &(struct sigaction){ .sa_handler = witness, .sa_flags = SA_RESTART },
                  NULL);
        arm();
}
