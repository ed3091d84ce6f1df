#include "daemon/recorder/capture/machine.h"

#include <sys/ioctl.h>
#include <sys/syscall.h>

#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/base/parse.h"
#include "lib/base/text.h"

void pmu_vector_free(pmu_vector *pmus)
{
        vector_foreach(pmu, pmus)
                vector_free(&pmu->cpus);
        vector_free(pmus);
}

int machine_hybrid_pmus(const char *folder, pmu_vector *out, struct error *err)
{
        _cleanup_(pmu_vector_free) pmu_vector pmus = { 0 };
        _cleanup_(closedirp) DIR *listing = opendir(folder);

        /* Only the PMUs of cores have a file named `cpus`. It is empty while all of them are
         * offline. */
        for (struct dirent *entry; listing && (entry = readdir(listing));) {
                _cleanup_free_ char *cpus = NULL;
                _cleanup_free_ char *type = NULL;
                if (file_read(&cpus, NULL, "%s/%s/cpus", folder, entry->d_name) < 0 ||
                    file_read(&type, NULL, "%s/%s/type", folder, entry->d_name) < 0 ||
                    cpus[0] < '0')
                        continue;

                if (vector_push(&pmus, (struct core_pmu){ .type = strtoul(type, NULL, 10) }) < 0)
                        return error_no_memory(err);
                int r = parse_cpu_list(cpus, &vector_last(&pmus)->cpus, err);
                if (r < 0)
                        return r;
        }

        if (pmus.count > 1) {
                *out = pmus;
                pmus = (pmu_vector){ 0 };
        }
        return 0;
}

const struct core_pmu *pmu_of_cpu(const pmu_vector *pmus, uint32_t cpu)
{
        vector_foreach(pmu, pmus)
                if (u32_vector_has(&pmu->cpus, cpu))
                        return pmu;
        return NULL;
}

bool event_is_hardware(const struct event_type *event)
{
        return event->perf_type != PERF_TYPE_SOFTWARE;
}

bool event_is_clock(const struct event_type *event)
{
        return !event_is_hardware(event) && event->perf_config == PERF_COUNT_SW_CPU_CLOCK;
}

struct perf_event_attr event_attributes(const struct event_type *event, const struct core_pmu *pmu)
{
        struct perf_event_attr attributes = {
                .size = sizeof(attributes),
                .type = event->perf_type,
                .config = event->perf_config,
                .read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING,
                .disabled = true,
                .use_clockid = true,
                .clockid = CLOCK_MONOTONIC,
        };

        if (pmu && event->perf_type == PERF_TYPE_HARDWARE)
                attributes.config |= (uint64_t)pmu->type << PERF_PMU_TYPE_SHIFT;
        if (pmu && event->perf_type == PERF_TYPE_RAW)
                attributes.type = pmu->type;
        return attributes;
}

static int open_as_given(const struct perf_event_attr *attributes, pid_t tid, int cpu)
{
        int fd = (int)syscall(SYS_perf_event_open, attributes, tid, cpu, -1, PERF_FLAG_FD_CLOEXEC);
        return fd < 0 ? negative_errno() : fd;
}

/* Apple's PMU cannot count in a virtual machine, and refuses an event that asks for that. */
static int open_with_or_without_guests(struct perf_event_attr attributes, pid_t tid, int cpu)
{
        int fd = open_as_given(&attributes, tid, cpu);
        if (fd != -EOPNOTSUPP && fd != -EINVAL)
                return fd;

        attributes.exclude_guest = true;
        return open_as_given(&attributes, tid, cpu);
}

int event_open(const struct perf_event_attr *attributes, pid_t tid, int cpu)
{
        int fd = open_with_or_without_guests(*attributes, tid, cpu);
        bool names_pmu =
                attributes->type == PERF_TYPE_HARDWARE && attributes->config >> PERF_PMU_TYPE_SHIFT;
        if (fd >= 0 || cpu < 0 || !names_pmu)
                return fd;

        /* Older arm64 kernels cannot be told the PMU, but find it from the CPU. */
        struct perf_event_attr plain = *attributes;
        plain.config &= PERF_HW_EVENT_MASK;
        return open_with_or_without_guests(plain, tid, cpu);
}

int event_enable(int fd, bool enabled)
{
        if (ioctl(fd, enabled ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0) < 0)
                return negative_errno();
        return 0;
}

int event_set_period(int fd, uint64_t period)
{
        return ioctl(fd, PERF_EVENT_IOC_PERIOD, &period) < 0 ? negative_errno() : 0;
}

int event_read(int fd, struct event_reading *out)
{
        return read(fd, out, sizeof(*out)) == sizeof(*out) ? 0 : negative_errno();
}

int machine_online_cpus(u32_vector *out, struct error *err)
{
        _cleanup_free_ char *text = NULL;
        int r = file_read(&text, NULL, "/sys/devices/system/cpu/online");
        if (r < 0)
                return error_system(err, r, "cannot read the list of CPUs from /sys");

        return parse_cpu_list(text, out, err);
}

int machine_cpu_times(const u32_vector *cpus, struct cpu_times *out)
{
        _cleanup_free_ char *text = NULL;
        int r = file_read(&text, NULL, "/proc/stat");
        if (r < 0)
                return r;

        enum {
                USER,
                NICE,
                SYSTEM,
                STEAL = 7,
                COLUMNS
        };
        uint64_t ticks[COLUMNS] = { 0 };
        for (char *line = text; (line = strstr(line, "\ncpu"));) {
                bool is_wanted = u32_vector_has(cpus, strtoul(line + strlen("\ncpu"), &line, 10));

                for (int column = 0; column < COLUMNS && is_wanted; column++)
                        ticks[column] += strtoull(line, &line, 10);
        }

        uint64_t tick_ns = NS_PER_S / sysconf(_SC_CLK_TCK);
        *out = (struct cpu_times){ (ticks[USER] + ticks[NICE] + ticks[SYSTEM]) * tick_ns,
                                   ticks[STEAL] * tick_ns };
        return 0;
}

char *machine_cpu_model(void)
{
        _cleanup_(fclosep) FILE *file = fopen("/proc/cpuinfo", "re");
        unsigned long implementer = 0;
        char line[256];

        /* arm64 has no name, but the numbers that `lscpu` looks one up by. */
        while (file && fgets(line, sizeof(line), file) && line[0] != '\n') {
                const char *value = strstr(line, ": ");
                if (!value)
                        continue;

                value += strlen(": ");
                if (text_after(line, "model name"))
                        return strndup(value, strcspn(value, "\n"));
                if (text_after(line, "CPU implementer"))
                        implementer = strtoul(value, NULL, 16);
                if (text_after(line, "CPU part"))
                        return text_format("Arm implementer %#lx, part %#lx", implementer,
                                           strtoul(value, NULL, 16));
        }
        return NULL;
}

bool kernel_can_read_user_stacks(const struct utsname *kernel)
{
        const char *patch = text_after(kernel->release, "6.1.");
        if (!patch)
                return true;

        /* Debian calls every release 6.1.0, and gives the real number elsewhere. */
        const char *debian = strstr(kernel->version, "Debian 6.1.");
        return strtoul(debian ? debian + strlen("Debian 6.1.") : patch, NULL, 10) >= 36;
}

/* securityfs has the mode in words, but is often not mounted. The same mode refuses the kernel's
 * registers to a perf event that is otherwise allowed. */
bool kernel_is_locked_down(void)
{
        const struct event_type dummy = { .perf_type = PERF_TYPE_SOFTWARE,
                                          .perf_config = PERF_COUNT_SW_DUMMY };
        struct perf_event_attr attributes = event_attributes(&dummy, /* pmu= */ NULL);
        _cleanup_close_ int plain = event_open(&attributes, /* tid= */ 0, /* cpu= */ -1);

        attributes.sample_type = PERF_SAMPLE_REGS_INTR;
        attributes.sample_regs_intr = 1;
        _cleanup_close_ int with_registers = event_open(&attributes, /* tid= */ 0, /* cpu= */ -1);

        return plain >= 0 && with_registers == -EPERM;
}
