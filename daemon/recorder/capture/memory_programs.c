#include "daemon/recorder/capture/memory_programs.h"

#include "bpf/sampler_abi.h"
#include "daemon/recorder/memory/memory_profile.h"
#include "sampler.skel.h"

enum {
        MOST_SAMPLED_PAGES = 6000000,

        /* Beside two for each CPU: for the threads that are preempted in the middle of a walk. */
        SPARE_WALKS = 32,
};

uint32_t memory_programs_ring_size(const struct plan *plan)
{
        if (plan->heap_every && plan->heap_every < DENSE_HEAP_EVERY)
                return 128 << 20;
        return plan->heap_every || plan->samples_pages ? 32 << 20 : 0;
}

static void configure_pages(struct sampler_bpf *bpf, bool is_wanted)
{
        struct bpf_program *programs[] = {
                bpf->progs.on_page_alloc,    bpf->progs.on_page_free,
                bpf->progs.on_file_page,     bpf->progs.on_migration_start,
                bpf->progs.on_migration_end, bpf->progs.on_page_listed,
                bpf->progs.on_collapse_end,
        };
        struct bpf_map *maps[] = { bpf->maps.sampled_pages, bpf->maps.pages_to_sample,
                                   bpf->maps.migrations, bpf->maps.samples_in_transit };

        for (size_t i = 0; i < ARRAY_SIZE(programs); i++)
                bpf_program__set_autoload(programs[i], is_wanted);
        for (size_t i = 0; i < ARRAY_SIZE(maps); i++)
                bpf_map__set_autocreate(maps[i], is_wanted);

        bpf_map__set_max_entries(
                bpf->maps.sampled_pages,
                MIN(sysconf(_SC_PHYS_PAGES) / PAGES_PER_SAMPLE, MOST_SAMPLED_PAGES));
}

static void configure_heap(struct sampler_bpf *bpf, bool is_wanted)
{
        bpf_program__set_autoload(bpf->progs.on_allocation, is_wanted);
        bpf_program__set_autoload(bpf->progs.on_marker, is_wanted);
        bpf_program__set_autoload(bpf->progs.on_new_heap, is_wanted);
        bpf_map__set_autocreate(bpf->maps.no_programs, is_wanted);
        bpf->rodata->settings.samples_heap = is_wanted;
}

void memory_programs_configure(struct sampler_bpf *bpf, const struct plan *plan)
{
        bool walks = plan->samples_pages || plan->heap_every;
        uint32_t walk_count = 2 * bpf->rodata->settings.cpu_count + SPARE_WALKS;

        configure_pages(bpf, plan->samples_pages);
        configure_heap(bpf, plan->heap_every);

        bpf->rodata->settings.memory_walk_count = walk_count;
        bpf_map__set_autocreate(bpf->maps.memory_walks, walks);
        bpf_map__set_autocreate(bpf->maps.walk_claims, walks);
        bpf_map__set_max_entries(bpf->maps.memory_walks, walk_count);
        bpf_map__set_max_entries(bpf->maps.walk_claims, walk_count);
}

static int attach_if_possible(struct bpf_program *program, struct bpf_link **link)
{
        if (!bpf_program__autoload(program))
                return 0;

        bpf_program__set_autoattach(program, false);
        *link = bpf_program__attach(program);
        return *link || errno == ENOENT ? 0 : negative_errno();
}

/* The end comes first, so that no migration is seen to start and never to end. */
int memory_programs_attach_optional(struct sampler_bpf *bpf)
{
        int r = attach_if_possible(bpf->progs.on_migration_end, &bpf->links.on_migration_end);
        if (r < 0)
                return r;

        r = attach_if_possible(bpf->progs.on_migration_start, &bpf->links.on_migration_start);
        if (r < 0)
                return r;

        return attach_if_possible(bpf->progs.on_collapse_end, &bpf->links.on_collapse_end);
}
