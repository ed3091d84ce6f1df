#include "agent/heap_sampler.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "agent/markers.h"

/* A free can come before any allocation, and then takes the slow path, which prepares. */
struct heap_sampler heap_sampler = { .reports_every_free = true };
__thread struct heap_thread heap_thread;

/* pthread_atfork() calls this, and would keep the agent from loading into a program of musl's. */
extern int __register_atfork(void (*prepare)(void), void (*parent)(void), void (*child)(void),
                             void *library) __attribute__((weak));

/* A Go program that is linked with the C library exports this. */
extern char *_cgo_topofstack(void) __attribute__((weak));

/* SplitMix64. Returns a number below `limit`. */
static uint64_t draw(uint64_t limit)
{
        uint64_t bits = heap_thread.random += 0x9e3779b97f4a7c15;

        bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
        bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
        return (bits ^ bits >> 31) % limit;
}

/* Its mean is the interval, exactly. */
static uint64_t draw_gap(void)
{
        uint64_t shortest = heap_sampler.smallest_certain;

        return shortest + draw(2 * (heap_sampler.interval - shortest) + 1);
}

/* A thread starts at a random byte of a gap, or short threads would be sampled too much or never. A
 * long gap is more likely to hold that byte. */
static uint64_t draw_first_gap(void)
{
        struct timespec now;

        clock_gettime(CLOCK_MONOTONIC, &now);
        heap_thread.random = (uintptr_t)&heap_thread * now.tv_sec + now.tv_nsec;
        for (;;) {
                uint64_t distance = 1 + draw(2 * heap_sampler.interval);
                if (distance <= draw_gap())
                        return distance;
        }
}

static void remember(void *block)
{
        if (!heap_sampler.reports_every_free && !sampled_blocks_add(block))
                heap_sampler.reports_every_free = true;
}

void *heap_sample(void *block, size_t size)
{
        uint64_t weight = size;
        if (!block || !heap_sampler.interval || heap_thread.is_in_agent)
                return block;

        if (size < heap_sampler.smallest_certain) {
                uint64_t distance = heap_thread.bytes_to_point ?: draw_first_gap();
                bool has_point = size >= distance;

                heap_thread.bytes_to_point = distance + (has_point ? draw_gap() : 0) - size;
                if (!has_point)
                        return block;
                weight = heap_sampler.interval;
        }

        remember(block);
        mark_allocation(block, size, weight);
        return block;
}

bool heap_report_free(void *block)
{
        heap_begin();
        if (!block || !(sampled_blocks_remove(block) || heap_sampler.reports_every_free))
                return false;

        mark_free(block);
        return true;
}

void heap_restore(void *block)
{
        remember(block);
        mark_notice(AGENT_RESTORED, (uintptr_t)block);
}

static void read_interval(void)
{
        /* valgrind would take a uprobe's breakpoint for the program's own. */
        bool is_in_valgrind = strstr(getenv("LD_PRELOAD") ?: "", "/vgpreload_");
        const char *digit = is_in_valgrind ? NULL : getenv(AGENT_HEAP_VARIABLE);

        /* strtoull() has a name that depends on the version of glibc. */
        for (heap_sampler.interval = 0; digit && *digit; digit++)
                heap_sampler.interval = heap_sampler.interval * 10 + (*digit - '0');

        heap_sampler.smallest_certain = heap_sampler.interval / 2;
        heap_sampler.reports_every_free = heap_sampler.interval == 1;
}

/* The first allocation comes before the program can have a second thread. */
void heap_prepare(void)
{
        int saved_errno = errno;

        heap_sampler.is_ready = heap_thread.is_in_agent = true;
        read_interval();
        real_allocator_find();

        heap_thread = (struct heap_thread){ 0 };
        errno = saved_errno;
}

void heap_prepare_optional(void)
{
        int saved_errno = errno;

        heap_begin();
        heap_thread.is_in_agent = true;
        real_allocator_find_optional();

        heap_thread.is_in_agent = false;
        errno = saved_errno;
}

static enum agent_reach find_reach(void)
{
        uint64_t before = heap_thread.allocations;

        /* These go to the program's own functions, if it has any. */
        free(malloc(1));
        if (heap_thread.allocations == before)
                return AGENT_MISSES_OWN_MALLOC;

        return _cgo_topofstack ? AGENT_MISSES_GO_HEAP : AGENT_SEES_HEAP;
}

/* Or every child would sample where its siblings do. */
static void draw_afresh(void)
{
        heap_thread.bytes_to_point = 0;
}

__attribute__((constructor)) static void start(void)
{
        int saved_errno = errno;

        /* An allocation can come so early that there is no environment yet. */
        heap_begin_optional();
        if (!heap_sampler.interval)
                read_interval();
        if (!heap_sampler.interval)
                return;

        heap_thread.is_in_agent = true;
        if (__register_atfork)
                __register_atfork(/* prepare= */ NULL, /* parent= */ NULL, draw_afresh,
                                  /* library= */ NULL);
        mark_notice(AGENT_STARTED, find_reach());

        heap_thread.is_in_agent = false;
        errno = saved_errno;
}
