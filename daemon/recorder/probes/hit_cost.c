#include "daemon/recorder/probes/hit_cost.h"

#include <link.h>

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
