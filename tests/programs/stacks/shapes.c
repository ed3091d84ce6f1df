/* shapes SHAPE SECONDS: spends that much CPU time in a stack that is hard to walk. */
#define _GNU_SOURCE
#include <alloca.h>
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

/* The tests build with -fno-optimize-sibling-calls, so each of these is a frame. */
#define FRAME __attribute__((noipa))
#define KEEP(pointer) __asm__ volatile("" : : "r"(pointer) : "memory")

enum {
        ROUNDS = 1000000
};

/* From by_hand.S. */
void first_instruction_loops(long rounds);
void first_instruction_traps(void);
void bare_leaf(long rounds);
void bare_with_frame(void (*callee)(void));
void bare_with_junk(void (*callee)(void));
void base_register_frame(void (*callee)(void));
void loaded_frame(void (*callee)(void));
void own_caller(void (*callee)(void));
void strange_rule(void (*callee)(void));
void run_on_stack(void (*callee)(void), void *top);

static sigjmp_buf escape;

FRAME static void spin(void)
{
        for (long i = 0; i < ROUNDS; i++)
                KEEP(i);
}

FRAME __attribute__((noreturn)) static void never_returns(void)
{
        spin();
        siglongjmp(escape, 1);
}
FRAME static void ends_in_call(void)
{
        never_returns();
}
FRAME static void last_call(void)
{
        if (!sigsetjmp(escape, 0))
                ends_in_call();
}
FRAME static void first_instruction(void)
{
        first_instruction_loops(ROUNDS);
}

FRAME static void handler(int number)
{
        spin();
        if (number == SIGILL)
                siglongjmp(escape, 1);
}
FRAME static void outer_handler(int number)
{
        raise(SIGUSR1);
}

static void handle(int number, void (*function)(int), int flags)
{
        sigaction(number, &(struct sigaction){ .sa_handler = function, .sa_flags = flags }, NULL);
}

FRAME static void trap(void)
{
        handle(SIGILL, handler, 0);
        if (!sigsetjmp(escape, 1))
                first_instruction_traps();
}
FRAME static void in_handler(void)
{
        handle(SIGUSR1, handler, 0);
        raise(SIGUSR1);
}

FRAME static void raise_on(void *stack, size_t size)
{
        sigaltstack(&(stack_t){ .ss_sp = stack, .ss_size = size }, NULL);
        handle(SIGUSR1, handler, SA_ONSTACK);
        handle(SIGUSR2, outer_handler, SA_ONSTACK);
        raise(SIGUSR2);
}

FRAME static void altstack(void)
{
        static char stack[1 << 17];
        raise_on(stack, sizeof(stack));
}

/* The way out of the handler leads to a lower address. */
FRAME static void high_altstack(void)
{
        char stack[1 << 17];
        raise_on(stack, sizeof(stack));
}

FRAME static void recurse(int depth)
{
        if (depth > 1)
                recurse(depth - 1);
        else
                spin();
        KEEP(depth);
}
FRAME static void deep(void)
{
        recurse(1000);
}
FRAME static void too_deep(void)
{
        recurse(1500);
}

/* Most of its pages are never touched. */
FRAME static void large_frame(void (*callee)(void))
{
        char bytes[300 << 10];
        KEEP(bytes);
        callee();
}
FRAME static void second_large(void)
{
        large_frame(spin);
}
FRAME static void large(void)
{
        large_frame(second_large);
}
FRAME static void huge(void)
{
        char bytes[3 << 20];
        KEEP(bytes);
        spin();
}

/* Arguments on the stack and alloca() make gcc keep the old stack pointer in the frame. */
FRAME static void realigned_frame(int size, int b, int c, int d, int e, int f, int g, int h, int i)
{
        _Alignas(256) char aligned[256];
        KEEP(aligned);
        KEEP(alloca(size));
        spin();
        KEEP(b + c + d + e + f + g + h + i);
}
FRAME static void realigned(void)
{
        realigned_frame(100, 2, 3, 4, 5, 6, 7, 8, 9);
}
FRAME static void base_register(void)
{
        base_register_frame(spin);
}
FRAME static void loaded(void)
{
        loaded_frame(spin);
}

FRAME static void forks(void)
{
        pid_t child = vfork();
        if (child == 0) {
                spin(); /* NOLINT(clang-analyzer-unix.Vfork): it is what is tested */
                _exit(0);
        }
        waitpid(child, NULL, 0);
}

FRAME static void fiber_main(void)
{
        spin();
}
FRAME static void fiber(void)
{
        static char stack[1 << 16];
        ucontext_t back, context;
        getcontext(&context);
        context.uc_stack =
                (stack_t){ .ss_sp = memset(stack, 0x5a, sizeof(stack)), .ss_size = sizeof(stack) };
        context.uc_link = &back;
        makecontext(&context, fiber_main, 0);
        swapcontext(&back, &context);
}

FRAME static void junk_fiber(void)
{
        static _Alignas(16) char stack[1 << 16];
        run_on_stack(fiber_main, (char *)memset(stack, 0x5a, sizeof(stack)) + sizeof(stack) / 2);
}

FRAME static void loop(void)
{
        own_caller(spin);
}
FRAME static void unsupported(void)
{
        strange_rule(spin);
}
FRAME static void no_cfi_leaf(void)
{
        bare_leaf(ROUNDS);
}
FRAME static void no_cfi_frame(void)
{
        bare_with_frame(spin);
}
FRAME static void no_cfi_junk(void)
{
        bare_with_junk(spin);
}

/* With LD_BIND_NOT=1, every call goes through the PLT to the dynamic linker. */
FRAME static void lazy_binding(void)
{
        for (int i = 0; i < 1000; i++)
                KEEP(atoi("1") + a64l("1"));
}
FRAME static void in_vdso(void)
{
        struct timespec now;
        for (int i = 0; i < 1000; i++)
                clock_gettime(CLOCK_MONOTONIC, &now);
}
FRAME static void in_kernel(void)
{
        for (int i = 0; i < 1000; i++)
                getppid();
}

static void do_nothing(int signal)
{
        KEEP(signal);
}
FRAME static void many_signals(void)
{
        signal(SIGUSR2, do_nothing);
        for (int i = 0; i < 1000; i++)
                raise(SIGUSR2);
}

#define SHAPE(function)                                                                            \
        {                                                                                          \
#function, function                                                                \
        }
static const struct {
        const char *name;
        void (*run)(void);
} shapes[] = {
        SHAPE(last_call),    SHAPE(first_instruction),
        SHAPE(trap),         SHAPE(in_handler),
        SHAPE(altstack),     SHAPE(high_altstack),
        SHAPE(deep),         SHAPE(too_deep),
        SHAPE(large),        SHAPE(huge),
        SHAPE(realigned),    SHAPE(base_register),
        SHAPE(loaded),       SHAPE(forks),
        SHAPE(fiber),        SHAPE(junk_fiber),
        SHAPE(loop),         SHAPE(unsupported),
        SHAPE(no_cfi_leaf),  SHAPE(no_cfi_frame),
        SHAPE(no_cfi_junk),  SHAPE(lazy_binding),
        SHAPE(in_vdso),      SHAPE(in_kernel),
        SHAPE(many_signals),
};

static double cpu_seconds(void)
{
        struct rusage children;
        getrusage(RUSAGE_CHILDREN, &children);
        return (double)clock() / CLOCKS_PER_SEC + children.ru_utime.tv_sec +
               children.ru_utime.tv_usec / 1e6;
}

int main(int argc, char **argv)
{
        for (size_t i = 0; argc == 3 && i < sizeof(shapes) / sizeof(*shapes); i++) {
                if (strcmp(argv[1], shapes[i].name) != 0)
                        continue;
                for (double end = cpu_seconds() + atof(argv[2]); cpu_seconds() < end;)
                        shapes[i].run();
                return 0;
        }
        return 2;
}
