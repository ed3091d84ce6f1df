#include "daemon/recorder/memory/heaps.h"

#include "lib/agent/agent_abi.h"
#include "lib/base/clock.h"
#include "lib/base/text.h"

#define SHORT_LIFE_NS NS_PER_MS

/* The loader may need this long to get to the agent. */
#define LONGEST_START_NS NS_PER_S

/* The markers are the target's to call, with any numbers. */
#define LARGEST_WEIGHT (UINT64_C(1) << 40)

enum {
        MOST_NOTES = 64
};

struct heap {
        struct hashmap blocks; /* by address */
        bool awaits_agent;
        uint64_t began_ns;
        char program[64];
};

static void heap_free(struct heap *heap)
{
        hashmap_foreach(entry, &heap->blocks)
                free(hashmap_pointer(entry));
        hashmap_free(&heap->blocks);
        free(heap);
}

void heaps_free(struct heaps *heaps)
{
        hashmap_foreach(entry, &heaps->by_pid)
                heap_free(hashmap_pointer(entry));
        hashmap_free(&heaps->by_pid);
        holdings_free(&heaps->holdings);
}

/* Returns NULL if memory ran out. */
static struct heap *find_or_add_heap(struct heaps *heaps, uint32_t pid)
{
        struct heap *heap = hashmap_get_pointer(&heaps->by_pid, pid);
        if (heap)
                return heap;

        _cleanup_free_ struct heap *added = calloc(1, sizeof(*added));
        if (!added || hashmap_put_pointer(&heaps->by_pid, pid, added) < 0)
                return NULL;
        return take_pointer(added);
}

static struct sampled bytes_of(const struct heap_block *block)
{
        return (struct sampled){ .samples = 1, .weight = block->bytes };
}

static struct sampled calls_of(const struct heap_block *block)
{
        return (struct sampled){ .samples = 1, .weight = block->calls };
}

static bool is_young(const struct heaps *heaps, const struct heap_block *block)
{
        return heaps->holdings.time_ns - block->allocated_ns < SHORT_LIFE_NS;
}

/* A free of a block that is not known is none of ours: it is from a parent, or from a pause. */
static int release(struct heaps *heaps, struct heap *heap, uint64_t address, uint32_t tid)
{
        struct heap_block *block = hashmap_get_pointer(&heap->blocks, address);
        struct freed_block *freed = &heaps->last_freed[tid % RESTORABLE_THREADS];
        struct site *site;

        freed->address = 0;
        if (!block)
                return 0;

        int r = holdings_open_site(&heaps->holdings, block->site, &site);
        if (r < 0)
                return r;

        holdings_change_live(&heaps->holdings, site, sampled_negated(bytes_of(block)));
        if (is_young(heaps, block))
                holdings_add_to_flow(site, HEAP_FLOW_SHORT_LIVED, calls_of(block));

        *freed = (struct freed_block){ .address = address, .tid = tid, .block = *block };
        hashmap_remove(&heap->blocks, address);
        heaps->block_count--;
        free(block);
        return 0;
}

static int hold(struct heaps *heaps, struct heap *heap, struct site *site, uint64_t address,
                struct heap_block block)
{
        if (heaps->block_count == MOST_HEAP_BLOCKS)
                return -E2BIG;

        _cleanup_free_ struct heap_block *held = malloc(sizeof(*held));
        if (!held || hashmap_put_pointer(&heap->blocks, address, held) < 0)
                return -ENOMEM;

        *take_pointer(held) = block;
        heaps->block_count++;
        holdings_change_live(&heaps->holdings, site, bytes_of(&block));
        return 0;
}

/* Rounds up or down at random, so that sums are not biased. */
static int64_t estimate_calls(uint64_t size, uint64_t weight)
{
        return weight <= size || size == 0 ? 1
                                           : (int64_t)((double)weight / (double)size + drand48());
}

static int allocate(struct heaps *heaps, struct heap *heap, const struct memory_change *change)
{
        const struct memory_event *event = change->event;
        uint64_t weight = MIN(event->weight, LARGEST_WEIGHT);
        struct heap_block block = { .site = change->site,
                                    .allocated_ns = heaps->holdings.time_ns,
                                    .bytes = (int64_t)weight,
                                    .calls = estimate_calls(event->size, weight) };
        struct site *site;

        /* If the address has a block, that was freed in a way that the agent does not see. */
        int r = release(heaps, heap, event->key, change->tid);
        if (r < 0)
                return r;

        r = holdings_open_site(&heaps->holdings, block.site, &site);
        if (r < 0)
                return r;

        holdings_add_to_flow(site, HEAP_FLOW_BYTES, bytes_of(&block));
        holdings_add_to_flow(site, HEAP_FLOW_CALLS, calls_of(&block));
        return hold(heaps, heap, site, event->key, block);
}

static int restore(struct heaps *heaps, struct heap *heap, uint64_t address, uint32_t tid)
{
        struct freed_block freed = heaps->last_freed[tid % RESTORABLE_THREADS];
        struct site *site;

        if (freed.address != address || freed.tid != tid || hashmap_get(&heap->blocks, address))
                return 0;

        int r = holdings_open_site(&heaps->holdings, freed.block.site, &site);
        if (r < 0)
                return r;

        if (is_young(heaps, &freed.block))
                holdings_add_to_flow(site, HEAP_FLOW_SHORT_LIVED,
                                     sampled_negated(calls_of(&freed.block)));
        return hold(heaps, heap, site, address, freed.block);
}

static void note_unseen(struct heaps *heaps, const struct heap *heap, const char *reason)
{
        if (heaps->notes_written++ < MOST_NOTES)
                session_writer_note(heaps->holdings.writer,
                                    "the heap of %s is missing: %s; --memory works for any program",
                                    heap->program, reason);
}

static void note_missing_agent(struct heaps *heaps, const struct heap *heap)
{
        note_unseen(heaps, heap,
                    "the agent did not start in it, as when a program is static or setuid, or "
                    "LD_PRELOAD is cleared");
}

static void greet_agent(struct heaps *heaps, struct heap *heap, uint64_t reach)
{
        heap->awaits_agent = false;
        if (reach == AGENT_MISSES_OWN_MALLOC)
                note_unseen(heaps, heap, "it has a malloc() of its own");
        if (reach == AGENT_MISSES_GO_HEAP)
                note_unseen(heaps, heap, "Go allocates without malloc()");
}

static int end_program(struct heaps *heaps, uint32_t pid)
{
        struct heap *heap = hashmap_get_pointer(&heaps->by_pid, pid);
        if (!heap)
                return 0;

        hashmap_foreach(entry, &heap->blocks) {
                const struct heap_block *block = hashmap_pointer(entry);
                struct site *site;

                int r = holdings_open_site(&heaps->holdings, block->site, &site);
                if (r < 0)
                        return r;

                holdings_leave(&heaps->holdings, site, bytes_of(block));
        }
        if (heap->awaits_agent)
                note_missing_agent(heaps, heap);

        heaps->block_count -= heap->blocks.count;
        hashmap_remove(&heaps->by_pid, pid);
        heap_free(heap);
        return 0;
}

static int apply_to_heap(struct heaps *heaps, struct heap *heap, const struct memory_change *change)
{
        const struct memory_event *event = change->event;

        switch (event->action) {
        case HEAP_ALLOCATED:
                return allocate(heaps, heap, change);
        case HEAP_FREED:
                return release(heaps, heap, event->key, change->tid);
        case HEAP_PROGRAM_BEGAN:
                heap->awaits_agent = true;
                heap->began_ns = change->time_ns;
                text_copy(heap->program, sizeof(heap->program), change->program);
                return 0;
        default:
                if (event->size == AGENT_RESTORED)
                        return restore(heaps, heap, event->key, change->tid);
                greet_agent(heaps, heap, event->key);
                return 0;
        }
}

int heaps_apply(struct heaps *heaps, const struct memory_change *change)
{
        enum memory_action action = change->event->action;

        int r = holdings_advance(&heaps->holdings, change->time_ns);
        if (r < 0)
                return r;

        if (action == HEAP_PROGRAM_BEGAN || action == HEAP_PROGRAM_ENDED) {
                r = end_program(heaps, change->pid);
                if (r < 0 || action == HEAP_PROGRAM_ENDED)
                        return r;
        }

        struct heap *heap = find_or_add_heap(heaps, change->pid);
        if (!heap)
                return -ENOMEM;

        r = apply_to_heap(heaps, heap, change);
        heaps->untracked += r == -E2BIG;
        return r == -E2BIG ? 0 : r;
}

void heaps_finish(struct heaps *heaps)
{
        hashmap_foreach(entry, &heaps->by_pid) {
                const struct heap *heap = hashmap_pointer(entry);

                if (heap->awaits_agent &&
                    heaps->holdings.time_ns > heap->began_ns + LONGEST_START_NS)
                        note_missing_agent(heaps, heap);
        }
}
