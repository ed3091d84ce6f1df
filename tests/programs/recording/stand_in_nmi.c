/* For a guest only. x86 handles a data breakpoint that kernel code hits as it handles an NMI, so
 * such a breakpoint can run the recording's own BPF program where a counter's interrupt would.
 *
 *   stand_in_nmi PROGRAM_ID entry     a sample wherever the kernel touches our saved registers
 *   stand_in_nmi PROGRAM_ID ring N    N samples with new stacks on each of two CPUs at once
 */

#include <linux/bpf.h>
#include <linux/hw_breakpoint.h>
#include <linux/perf_event.h>
#include <sched.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define OWN_FRAME __attribute__((noinline)) static

enum {
        PAGE = 4096,
        KERNEL_STACK_SIZE = 4 * PAGE,

        /* The saved registers, in words from the top of Debian's Linux 6.12's stack. */
        FIRST_WORD = 1,
        ERROR_CODE_WORD = 6,
        LAST_WORD = 21,

        REGISTER_SP = 7,
};

static int sampler_fd;
static volatile char *page;
static volatile long written_by_kernel;

static long must(long result, const char *what)
{
        if (result < 0) {
                perror(what);
                exit(1);
        }
        return result;
}

static int open_event(struct perf_event_attr attributes)
{
        attributes.size = sizeof(attributes);
        attributes.sample_period = 1;
        return (int)must(syscall(SYS_perf_event_open, &attributes, 0, -1, -1, 0), "perf event");
}

/* From the kernel's stack pointer as it switches away from us. */
static uint64_t top_of_kernel_stack(void)
{
        int fd = open_event((struct perf_event_attr){ .type = PERF_TYPE_SOFTWARE,
                                                      .config = PERF_COUNT_SW_CONTEXT_SWITCHES,
                                                      .sample_type = PERF_SAMPLE_REGS_INTR,
                                                      .sample_regs_intr = 1 << REGISTER_SP });
        const volatile struct {
                struct perf_event_header header;
                uint64_t abi, sp;
        } *record = (void *)((char *)mmap(NULL, 2 * PAGE, PROT_READ, MAP_SHARED, fd, 0) + PAGE);

        while (record->header.type != PERF_RECORD_SAMPLE)
                usleep(1000);
        ioctl(fd, PERF_EVENT_IOC_DISABLE, 0);
        return (record->sp | (KERNEL_STACK_SIZE - 1)) + 1;
}

static int sample_at(uint64_t address, int access)
{
        int fd = open_event((struct perf_event_attr){ .type = PERF_TYPE_BREAKPOINT,
                                                      .bp_type = access,
                                                      .bp_addr = address,
                                                      .bp_len = sizeof(uint64_t),
                                                      .disabled = 1 });
        must(ioctl(fd, PERF_EVENT_IOC_SET_BPF, sampler_fd), "attaching the program");
        must(ioctl(fd, PERF_EVENT_IOC_ENABLE, 0), "enabling the breakpoint");
        return fd;
}

static inline __attribute__((always_inline)) void system_call(long number, volatile void *a, long b,
                                                              long c)
{
        __asm__ volatile("syscall"
                         : "+a"(number)
                         : "D"(a), "S"(b), "d"(c)
                         : "rcx", "r11", "memory");
}

OWN_FRAME void only_faults(void)
{
        *page = 1;
}

/* The array makes the frame's size vary, so its caller can be found only through a right rbp. */
OWN_FRAME void calls_kernel(int size)
{
        volatile char padding[size];

        padding[0] = 0;
        system_call(SYS_madvise, page, PAGE, MADV_DONTNEED);
}

OWN_FRAME void middle(int size)
{
        calls_kernel(size);
        __asm__ volatile("");
}

OWN_FRAME void watch_entry(void)
{
        uint64_t top = top_of_kernel_stack();

        page = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        for (uint64_t word = FIRST_WORD; word <= LAST_WORD; word++) {
                /* A fault uses this word before it reads CR2, which only a true NMI preserves. */
                if (word == ERROR_CODE_WORD)
                        continue;

                /* A trap on what IRET reads would be taken in user space, and return by IRET. */
                int fd = sample_at(top - word * sizeof(uint64_t),
                                   word < ERROR_CODE_WORD ? HW_BREAKPOINT_W : HW_BREAKPOINT_RW);

                for (int round = 1; round <= 10; round++) {
                        only_faults();
                        middle(round * 16);
                }
                close(fd);

                /* In a filling ring, each sample would cause an interrupt, and that another. */
                usleep(250000);
        }
}

/* Each path has its own return addresses, so no sample can be added to an earlier one's count. */
OWN_FRAME void descend(unsigned path)
{
        if (path <= 1) {
                system_call(SYS_time, &written_by_kernel, 0, 0);
        } else if (path & 1) {
                descend(path >> 1);
                __asm__ volatile("nop");
        } else {
                descend(path >> 1);
                __asm__ volatile("nop; nop");
        }
}

OWN_FRAME void crowd_ring(unsigned samples)
{
        pid_t child = fork();
        cpu_set_t cpus;

        CPU_ZERO(&cpus);
        CPU_SET(child != 0, &cpus);
        must(sched_setaffinity(0, sizeof(cpus), &cpus), "choosing a CPU");

        int fd = sample_at((uint64_t)&written_by_kernel, HW_BREAKPOINT_W);
        for (unsigned path = 1; path <= samples; path++)
                descend(path);
        close(fd);
        if (child)
                wait(NULL);
}

int main(int argc, char **argv)
{
        if (argc < 3)
                return 2;

        union bpf_attr program;
        memset(&program, 0, sizeof(program));
        program.prog_id = atoi(argv[1]);
        sampler_fd = (int)must(syscall(SYS_bpf, BPF_PROG_GET_FD_BY_ID, &program, sizeof(program)),
                               "finding the program");

        if (strcmp(argv[2], "entry") == 0)
                watch_entry();
        else
                crowd_ring(atoi(argv[3]));
        return 0;
}
