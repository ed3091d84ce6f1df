#include "daemon/recorder/probes/hit_cost.h"

#include <link.h>
#include <math.h>

#include "daemon/recorder/probes/slowdown.h"
#include "lib/base/clock.h"
#include "lib/base/file.h"

void hit_cost_emulated(void);
void hit_cost_stepped(void);

/* The plain instruction must do something, or a recent kernel emulates it as a nop. */
#ifdef __x86_64__
#define JUMP "jmp"
#define PLAIN "bswap %eax"
#else
#define JUMP "b"
#define PLAIN "rev x0, x0"
#endif

__asm__(".pushsection .text\n"
        ".balign 4\n"
        "hit_cost_emulated: " JUMP " 1f\n"
        "hit_cost_stepped: " PLAIN "\n"
        "1: ret\n"
        ".popsection");

/* Turns the address in `context` into an offset in our own file. The program is the first object
 * that dl_iterate_phdr() visits, so this stops it there. */
static int find_own_offset(struct dl_phdr_info *program, _unused_ size_t size, void *context)
{
        uint64_t *address = context;

        for (size_t i = 0; i < program->dlpi_phnum; i++) {
                const ElfW(Phdr) *segment = &program->dlpi_phdr[i];
                uint64_t distance = *address - program->dlpi_addr - segment->p_vaddr;

                if (segment->p_type == PT_LOAD && distance < segment->p_filesz) {
                        *address = segment->p_offset + distance;
                        break;
                }
        }
        return 1;
}

static uint64_t own_cpu_ns(void)
{
        struct timespec now;
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
        return timespec_ns(now);
}

/* The quickest round is the one that nothing interrupted. */
static uint64_t time_calls(void (*probed)(void))
{
        const int rounds = 5, calls = 64;
        uint64_t best_ns = UINT64_MAX;

        for (int round = 0; round < rounds; round++) {
                uint64_t start_ns = own_cpu_ns();
                for (int call = 0; call < calls; call++)
                        probed();

                uint64_t spent_ns = own_cpu_ns() - start_ns;
                best_ns = MIN(best_ns, spent_ns);
        }
        return best_ns / calls;
}

int hit_cost_measure(struct uprobes *uprobes, link_vector *links, struct hit_cost *out)
{
        uint64_t offsets[HIT_COST_PROBES] = { (uintptr_t)hit_cost_emulated,
                                              (uintptr_t)hit_cost_stepped };
        for (size_t i = 0; i < HIT_COST_PROBES; i++)
                dl_iterate_phdr(find_own_offset, &offsets[i]);

        _cleanup_close_ int fd = file_open_regular("/proc/self/exe");
        if (fd < 0)
                return fd;

        const u64_vector sites = { .items = offsets, .count = HIT_COST_PROBES };
        int r = uprobes_attach(uprobes, fd, getpid(), &sites, /* first= */ 0, links);
        if (r < 0)
                return r;

        *out = (struct hit_cost){ .emulated_ns = time_calls(hit_cost_emulated),
                                  .stepped_ns = time_calls(hit_cost_stepped) };
        return 0;
}

/* The timed cost is not exact enough to say more. */
#define HIGHEST_TIMED_SHARE 0.9

/* Samples count only as far as the hits can account for them, at this many times their timed cost.
 * Threads that contend for one probe can make a hit very dear. */
#define MOST_SURE_COSTS 100
#define MOST_DOUBTFUL_COSTS 1.5

/* What the samples say is lowered by one sample, and by this many standard errors. */
static double estimate_share(const struct probe_usage *usage, double standard_errors)
{
        if (usage->cpu_ns == 0)
                return 0;

        double timed = (double)usage->timed_ns / (double)usage->cpu_ns;
        if (usage->weight == 0)
                return fmin(timed, HIGHEST_TIMED_SHARE);

        double weight = (double)usage->weight, samples = (double)usage->samples;
        double sampled = fmin((double)usage->sure_weight / weight, MOST_SURE_COSTS * timed) +
                         fmin((double)usage->doubtful_weight / weight, MOST_DOUBTFUL_COSTS * timed);
        double standard_error = sqrt(sampled * fmax(1 - sampled, 0) / samples);

        return fmax(fmin(timed, HIGHEST_TIMED_SHARE),
                    sampled - 1 / samples - standard_errors * standard_error);
}

double probe_usage_share(const struct probe_usage *usage)
{
        return estimate_share(usage, /* standard_errors= */ 0);
}

double slowdown_meter_read(struct slowdown_meter *meter, double limit)
{
        const struct probe_usage *now = &meter->total, *before = &meter->at_last_reading;
        struct probe_usage recent = {
                .cpu_ns = now->cpu_ns - MIN(before->cpu_ns, now->cpu_ns),
                .timed_ns = now->timed_ns - before->timed_ns,
                .samples = now->samples - before->samples,
                .weight = now->weight - before->weight,
                .sure_weight = now->sure_weight - before->sure_weight,
                .doubtful_weight = now->doubtful_weight - before->doubtful_weight,
        };

        /* At the limit, the program itself must have had the time for several samples. */
        if ((double)recent.cpu_ns < fmax(100, 5 * limit) * NS_PER_MS)
                return 0;

        meter->at_last_reading = meter->total;

        /* There are many readings, and chance must take no probes off. */
        return 1 / (1 - estimate_share(&recent, /* standard_errors= */ 2));
}
