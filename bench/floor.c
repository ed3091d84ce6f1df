/* floor HZ COMMAND...: runs the command while cpu-clock interrupts every CPU, as it does for
 * hotline, into a BPF program that does nothing. No sampling profiler can cost less. */

#include <bpf/bpf.h>
#include <linux/perf_event.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(int argc, char *argv[])
{
        const struct bpf_insn nothing[] = { { .code = BPF_ALU64 | BPF_MOV | BPF_K },
                                            { .code = BPF_JMP | BPF_EXIT } };
        if (argc < 3)
                return 2;

        int program = bpf_prog_load(BPF_PROG_TYPE_PERF_EVENT, "floor", "GPL", nothing, 2, NULL);
        struct perf_event_attr attributes = { .size = sizeof(attributes),
                                              .exclude_idle = 1,
                                              .type = PERF_TYPE_SOFTWARE,
                                              .config = PERF_COUNT_SW_CPU_CLOCK,
                                              .sample_period =
                                                      1000000000 / strtol(argv[1], NULL, 10) };

        /* The command inherits the descriptors, which keeps the events alive. */
        for (int cpu = 0; cpu < sysconf(_SC_NPROCESSORS_ONLN); cpu++) {
                int fd = (int)syscall(SYS_perf_event_open, &attributes, -1, cpu, -1, 0);
                if (fd < 0 || ioctl(fd, PERF_EVENT_IOC_SET_BPF, program) < 0) {
                        perror("floor");
                        return 1;
                }
        }

        execvp(argv[2], argv + 2);
        return 127;
}
