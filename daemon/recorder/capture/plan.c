#include "daemon/recorder/capture/plan.h"

#include <assert.h>
#include <sched.h>

#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/base/parse.h"

void plan_free(struct plan *plan)
{
        vector_free(&plan->cpus);
        pmu_vector_free(&plan->pmus);
        notes_free(&plan->notes);
}

void plan_begin_again(struct plan *plan)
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
        assert(frequency > 0);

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

/* Counts a hardware event on our own CPU for a millisecond, to see that it works and at what rate.
 */
static int measure_rate(const struct plan *plan, const struct event_type *event, double *per_second)
{
        int cpu = MAX(sched_getcpu(), 0);
        struct perf_event_attr attributes = event_attributes(event, pmu_of_cpu(&plan->pmus, cpu));
        attributes.disabled = false;
        attributes.sample_period = INT32_MAX; /* some PMUs can count and not sample */

        _cleanup_close_ int fd = event_open(&attributes, /* tid= */ -1, cpu);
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

/* The CPU may be running slowly now, and faster under the target's load. */
static int measure_clock_speed(const struct plan *plan, const struct event_type *cycles,
                               double *cycles_per_second)
{
        long highest_khz;

        int r = measure_rate(plan, cycles, cycles_per_second);
        if (r < 0)
                return r;

        r = file_read_number("/sys/devices/system/cpu/cpu0/cpufreq/cpuinfo_max_freq", &highest_khz);
        if (r == 0)
                *cycles_per_second = MAX(*cycles_per_second, (double)highest_khz * 1000);
        return 0;
}

/* The list of events where none is asked for. */
static const char *default_events(struct plan *plan, bool has_pmu,
                                  const struct event_type *instructions)
{
        double per_second;

        if (!has_pmu) {
                notes_add(&plan->notes, "no hardware counters (PMU) here: cpu-clock was sampled, "
                                        "so there are no cycles, instructions or CPI");
                return "cpu-clock";
        }

        int r = measure_rate(plan, instructions, &per_second);
        if (r < 0) {
                log_ignored(r, NULL, "counting instructions");
                notes_add(&plan->notes, "this PMU does not count instructions, so there is no CPI");
                return "cycles";
        }
        return "cycles,instructions";
}

static int choose_events(struct plan *plan, const char *asked, double *cycles_per_second,
                         struct error *err)
{
        struct event_list usual;
        int r = event_list_parse("cycles,instructions", &usual, err);
        if (r < 0)
                return r;

        int pmu_result = measure_clock_speed(plan, &usual.items[0], cycles_per_second);
        bool has_pmu = pmu_result >= 0;
        log_ignored(pmu_result, NULL, "counting cycles");

        r = event_list_parse(asked ?: default_events(plan, has_pmu, &usual.items[1]), &plan->events,
                             err);
        if (r < 0)
                return r;

        for (size_t i = 0; i < plan->events.count; i++)
                if (!has_pmu && event_is_hardware(&plan->events.items[i]))
                        return plan_explain_refusal(plan->events.items[i].name, pmu_result, err);
        return 0;
}

static int choose_cpus(struct plan *plan, const char *asked, struct error *err)
{
        if (!asked)
                return machine_online_cpus(&plan->cpus, err);

        _cleanup_vector_ u32_vector online = { 0 };
        int r = machine_online_cpus(&online, err);
        if (r < 0)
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
        if (plan->follows_threads)
                plan->bucket_ns = 1;
        else
                plan->bucket_ns = is_fast && !is_series ? 100 * NS_PER_MS : NS_PER_S;

        plan->drain_interval_ns =
                is_fast || plan->mode != RECORD_SYSTEM ? 200 * NS_PER_MS : NS_PER_S;
}

static void choose_unwinding(struct plan *plan, enum unwind_method asked)
{
        struct utsname kernel;
        bool can_read_memory = uname(&kernel) < 0 || kernel_can_read_user_stacks(&kernel);

        /* A title is read as a stack is. It can hold secrets, as arguments can. */
        plan->reads_titles =
                can_read_memory && (plan->mode == RECORD_LAUNCH || plan->mode == RECORD_ATTACH);

        plan->unwind = asked;
        if ((asked == UNWIND_AUTO || asked == UNWIND_COPY) && !can_read_memory) {
                plan->unwind = UNWIND_FP;
                notes_add(&plan->notes, "stacks follow frame pointers only: before Linux 6.1.36, "
                                        "reading them in BPF can lock the machine");
        }
}

int plan_make(struct plan *plan, const struct record_request *request, struct error *err)
{
        double cycles_per_second = 0;

        assert(plan->cpus.count == 0 && plan->events.count == 0);

        plan->mode = record_request_mode(request);
        plan->duration_ns = request->duration_ns;
        plan->owner = request->owner;
        plan->follows_threads = request->follows_threads;
        plan->samples_pages = request->samples_pages;
        plan->heap_every = request->heap_every;
        plan->reads_scripts =
                request->reads_scripts && record_request_unwind(request) <= UNWIND_COPY;
        plan->is_restricted = !request->is_privileged &&
                              (plan->mode == RECORD_LAUNCH || plan->mode == RECORD_ATTACH);

        /* The group may record other users' processes, but could not list their descriptors. */
        plan->names_files = request->is_privileged || plan->is_restricted;

        int r = machine_hybrid_pmus(PMU_FOLDER, &plan->pmus, err);
        if (r < 0)
                return r;

        r = choose_cpus(plan, request->cpus, err);
        if (r < 0)
                return r;

        r = choose_events(plan, request->events, &cycles_per_second, err);
        if (r < 0)
                return r;

        choose_frequency(plan, request->frequency, /* is_series= */ request->keep_s > 0);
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
