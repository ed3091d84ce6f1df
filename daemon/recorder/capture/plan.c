#include "daemon/recorder/capture/plan.h"

#include <sched.h>
#include <stdarg.h>

#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/base/parse.h"
#include "lib/base/text.h"

void notes_add(struct notes *notes, const char *format, ...)
{
        char text[512];
        va_list arguments;
        va_start(arguments, format);
        vsnprintf(text, sizeof(text), format, arguments);
        va_end(arguments);

        vector_foreach(line, &notes->lines)
                if (text_equal(*line, text))
                        return;

        const char *kept = arena_strdup(&notes->arena, text);
        if (kept)
                vector_push(&notes->lines, kept);
}

void notes_free(struct notes *notes)
{
        vector_free(&notes->lines);
        arena_free(&notes->arena);
}

void plan_free(struct plan *plan)
{
        vector_free(&plan->cpus);
        pmu_vector_free(&plan->pmus);
        notes_free(&plan->notes);
}

void plan_forget_events(struct plan *plan)
{
        struct notes lasting = { 0 };

        for (size_t i = 0; i < MIN(plan->lasting_notes, plan->notes.lines.count); i++)
                notes_add(&lasting, "%s", plan->notes.lines.items[i]);
        notes_free(&plan->notes);
        plan->notes = lasting;
        plan->has_stalled = false;
}

static uint64_t prime_at_most(uint64_t limit)
{
        for (; limit > 3; limit--) {
                uint64_t divisor = 2;
                while (divisor * divisor <= limit && limit % divisor != 0)
                        divisor++;
                if (divisor * divisor > limit)
                        break;
        }
        return MAX(limit, 1);
}

uint32_t plan_default_frequency(size_t cpu_count)
{
        const size_t usual = 997, lowest = 97, cpus_at_usual = 32;
        return prime_at_most(MAX(usual * cpus_at_usual / MAX(cpu_count, cpus_at_usual), lowest));
}

uint64_t plan_period(const struct event_type *event, uint32_t frequency, double cycles_per_second)
{
        double per_second = event->per_second + event->per_cycle * cycles_per_second;
        return per_second > 0 ? MAX((uint64_t)(per_second / frequency), 1) : 0;
}

int plan_explain_refusal(const char *event, int code, struct error *err)
{
        switch (-code) {
        case EACCES:
        case EPERM:
                error_format(err, code, "the kernel refuses to open perf events");
                return error_remedy(err, code,
                                    "hotlined needs root with its capabilities; in a container, "
                                    "use --privileged.");
        case ENOSYS:
                error_format(err, 0, "this kernel has no perf events");
                return error_remedy(err, code,
                                    "Use a kernel that is built with CONFIG_PERF_EVENTS.");
        case ENOENT:
        case ENODEV:
        case EOPNOTSUPP:
        case EINVAL:
                error_format(err, 0, "this machine cannot sample the event %s", event);
                return error_remedy(err, code,
                                    "Leave out -e, or use -e cpu-clock; `hotline doctor` shows "
                                    "what works here.");
        default:
                return error_system(err, code, "cannot open the event %s", event);
        }
}

/* Counts a hardware event on our own CPU for a moment, to see that it works and how fast it runs.
 */
static int measure_rate(const struct plan *plan, const struct event_type *event, double *per_second)
{
        int cpu = MAX(sched_getcpu(), 0);
        struct perf_event_attr attributes = event_attributes(event, pmu_of_cpu(&plan->pmus, cpu));
        attributes.disabled = false;
        attributes.sample_period = INT32_MAX; /* some PMUs can count and not sample */

        _cleanup_close_ int fd = event_open(&attributes, -1, cpu);
        if (fd < 0)
                return fd;

        for (uint64_t end_ns = now_ns() + NS_PER_MS; now_ns() < end_ns;)
                continue;

        struct event_reading reading;
        int r = event_read(fd, &reading);
        if (r < 0)
                return r;
        if (reading.count == 0 || reading.running_ns == 0)
                return -ENODEV;

        *per_second = (double)reading.count * NS_PER_S / (double)reading.running_ns;
        return 0;
}

static int choose_events(struct plan *plan, const char *asked, double *cycles_per_second,
                         struct error *err)
{
        struct event_list usual;
        double instructions_per_second;
        int r = event_list_parse("cycles,instructions", &usual, err);
        if (r < 0)
                return r;

        int cycles = measure_rate(plan, &usual.items[0], cycles_per_second);
        long highest_khz;
        if (cycles == 0 && file_read_number("/sys/devices/system/cpu/cpu0/cpufreq/cpuinfo_max_freq",
                                            &highest_khz) == 0)
                *cycles_per_second = MAX(*cycles_per_second, (double)highest_khz * 1000);

        if (!asked && cycles < 0) {
                asked = "cpu-clock";
                notes_add(&plan->notes, "no hardware counters (PMU) here: cpu-clock was sampled, "
                                        "so there are no cycles, instructions or CPI");
        } else if (!asked && measure_rate(plan, &usual.items[1], &instructions_per_second) < 0) {
                asked = "cycles";
                notes_add(&plan->notes, "this PMU does not count instructions, so there is no CPI");
        }

        r = event_list_parse(asked ?: "cycles,instructions", &plan->events, err);
        for (size_t i = 0; r == 0 && i < plan->events.count; i++)
                if (cycles < 0 && event_is_hardware(&plan->events.items[i]))
                        return plan_explain_refusal(plan->events.items[i].name, cycles, err);
        return r;
}

static int choose_cpus(struct plan *plan, const char *asked, struct error *err)
{
        _cleanup_vector_ u32_vector online = { 0 };
        int r = machine_online_cpus(asked ? &online : &plan->cpus, err);
        if (r < 0 || !asked)
                return r;

        r = parse_cpu_list(asked, &plan->cpus, err);
        if (r < 0)
                return r;

        vector_foreach(cpu, &plan->cpus)
                if (!u32_vector_has(&online, *cpu)) {
                        error_format(err, 0, "CPU %u is offline or does not exist", *cpu);
                        return error_remedy(err, -ENODEV,
                                            "`lscpu` lists the CPUs that are online.");
                }
        plan->is_limited_to_cpus = plan->cpus.count < online.count;
        return 0;
}

/* Returns 0 if it cannot be read. */
static long read_rate_limit(void)
{
        long limit = 0;

        log_ignored(file_read_number("/proc/sys/kernel/perf_event_max_sample_rate", &limit), NULL,
                    "reading kernel.perf_event_max_sample_rate");
        return limit;
}

void plan_check_rate_limit(struct plan *plan)
{
        long limit = read_rate_limit();
        if (limit == 0 || limit >= plan->rate_limit)
                return;

        notes_add(
                &plan->notes,
                "kernel.perf_event_max_sample_rate fell from %ld to %ld during the recording; the "
                "kernel lowers it when sampling interrupts take long, and only sysctl raises it",
                plan->rate_limit, limit);
        plan->rate_limit = limit;
}

static void choose_frequency(struct plan *plan, uint32_t asked, bool is_series)
{
        plan->frequency = asked ?: plan_default_frequency(plan->cpus.count);

        /* The kernel enforces its limit tick by tick, so a rate just below it is throttled too. */
        long limit = plan->rate_limit = read_rate_limit();
        if (limit > 0 && plan->frequency > limit * 3 / 4) {
                uint32_t lowered = MAX(limit * 3 / 4, 1);
                notes_add(&plan->notes,
                          "the rate was lowered from %u to %u Hz, to stay under "
                          "kernel.perf_event_max_sample_rate (%ld)",
                          plan->frequency, lowered, limit);
                plan->frequency = lowered;
        }

        /* A bucket should hold enough samples to be worth its rows, but a critical path needs the
         * exact time of each. */
        bool is_fast = plan->frequency >= 200;
        plan->bucket_ns = plan->follows_threads   ? 1
                          : is_fast && !is_series ? 100 * NS_PER_MS
                                                  : NS_PER_S;
        plan->drain_interval_ns =
                is_fast || plan->mode != RECORD_SYSTEM ? 200 * NS_PER_MS : NS_PER_S;
}

static void choose_unwinding(struct plan *plan, enum unwind_method asked)
{
        struct utsname kernel;

        plan->unwind = asked;
        if ((asked == UNWIND_AUTO || asked == UNWIND_COPY) && uname(&kernel) == 0 &&
            !kernel_can_read_user_stacks(&kernel)) {
                plan->unwind = UNWIND_FP;
                notes_add(&plan->notes, "stacks follow frame pointers only: before Linux 6.1.36, "
                                        "reading them in BPF can lock the machine");
        }
}

int plan_make(struct plan *plan, const struct record_request *request, struct error *err)
{
        double cycles_per_second = 0;

        plan->mode = record_request_mode(request);
        plan->duration_ns = request->duration_ns;
        plan->owner = request->owner;
        plan->follows_threads = request->follows_threads;
        plan->is_restricted = !request->is_privileged &&
                              (plan->mode == RECORD_LAUNCH || plan->mode == RECORD_ATTACH);
        int r = machine_hybrid_pmus(PMU_FOLDER, &plan->pmus, err);
        if (r == 0)
                r = choose_cpus(plan, request->cpus, err);
        if (r == 0)
                r = choose_events(plan, request->events, &cycles_per_second, err);
        if (r < 0)
                return r;

        choose_frequency(plan, request->frequency, request->keep_s > 0);
        choose_unwinding(plan, record_request_unwind(request));

        for (size_t i = 0; i < plan->events.count; i++) {
                plan->periods[i] =
                        plan_period(&plan->events.items[i], plan->frequency, cycles_per_second);
                if (plan->pmus.count > 0 && event_is_hardware(&plan->events.items[i]))
                        notes_add(&plan->notes,
                                  "this processor has %zu kinds of core; all are sampled, and a "
                                  "cycle does different work on each (-C picks one kind)",
                                  plan->pmus.count);
        }
        plan->lasting_notes = plan->notes.lines.count;
        return 0;
}
