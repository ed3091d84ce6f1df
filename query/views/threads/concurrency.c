#include "query/views/threads/concurrency.h"

#include <assert.h>

#include "lib/base/clock.h"

/* An edge is a change of a thread's state: its time, with one of these in the low bits. Of edges
 * at the same time, those that lower a count sort first. */
enum {
        EDGE_LEAVES_CPU,
        EDGE_BLOCKS,
        EDGE_UNKNOWN_ENDS,
        EDGE_UNKNOWN_BEGINS,
        EDGE_IS_READY,
        EDGE_GETS_CPU,
        EDGE_BITS = 3
};

void concurrency_free(struct concurrency *concurrency)
{
        vector_free(&concurrency->running_ns);
        vector_free(&concurrency->ready_ns);
        vector_free(&concurrency->alone);
}

/* Lists what is left of a thread's life between its waits, or between their blocked parts. */
static int list_between_waits(const struct thread_track *track, bool with_runnable,
                              span_vector *spans)
{
        uint64_t from_ns = track->life.from_ns;

        for (size_t i = 0; i <= track->waits.count; i++) {
                const struct wait_row *wait =
                        i < track->waits.count ? &track->waits.items[i] : NULL;
                if (wait && with_runnable && wait->waiting_ns == 0)
                        continue;

                struct span span = span_within(
                        (struct span){ from_ns, wait ? wait->start_ns : UINT64_MAX }, track->life);
                if (span_ns(span) > 0 && vector_push(spans, span) < 0)
                        return -ENOMEM;
                if (wait)
                        from_ns = with_runnable ? wait_runnable(wait).from_ns
                                                : wait_runnable(wait).until_ns;
        }
        return 0;
}

int concurrency_list_ready(const struct thread_track *track, span_vector *spans)
{
        return list_between_waits(track, /* with_runnable= */ true, spans);
}

static int add_edges(const struct thread_track *track, bool with_runnable, u64_vector *edges)
{
        _cleanup_vector_ span_vector spans = { 0 };
        if (list_between_waits(track, with_runnable, &spans) < 0 ||
            vector_reserve(edges, 2 * spans.count) < 0)
                return -ENOMEM;

        vector_foreach(span, &spans) {
                edges->items[edges->count++] = span->from_ns << EDGE_BITS |
                                               (with_runnable ? EDGE_IS_READY : EDGE_GETS_CPU);
                edges->items[edges->count++] = span->until_ns << EDGE_BITS |
                                               (with_runnable ? EDGE_BLOCKS : EDGE_LEAVES_CPU);
        }
        return 0;
}

static int add_unknown_edges(const struct thread_track *track, u64_vector *edges)
{
        vector_foreach(wait, &track->waits) {
                struct span span = span_within(wait_blocked(wait), track->life);
                uint64_t pair[] = { span.from_ns << EDGE_BITS | EDGE_UNKNOWN_BEGINS,
                                    span.until_ns << EDGE_BITS | EDGE_UNKNOWN_ENDS };

                if (wait->kind == WAIT_UNKNOWN && span_ns(span) > 0 &&
                    vector_append(edges, pair, 2) < 0)
                        return -ENOMEM;
        }
        return 0;
}

static int compare_edges(const void *left, const void *right)
{
        return COMPARE(*(const uint64_t *)left, *(const uint64_t *)right);
}

static int add_time(u64_vector *histogram, size_t count, uint64_t ns)
{
        if (ns == 0)
                return 0;
        if (count >= histogram->count && vector_extend_to(histogram, count + 1) < 0)
                return -ENOMEM;

        histogram->items[count] += ns;
        return 0;
}

int concurrency_find(const struct timeline *timeline, struct concurrency *out)
{
        _cleanup_vector_ u64_vector edges = { 0 };

        assert(out->running_ns.count == 0);

        vector_foreach(id, &timeline->order)
                if (add_edges(&timeline->tracks.items[*id], /* with_runnable= */ true, &edges) <
                            0 ||
                    add_edges(&timeline->tracks.items[*id], /* with_runnable= */ false, &edges) <
                            0 ||
                    add_unknown_edges(&timeline->tracks.items[*id], &edges) < 0)
                        return -ENOMEM;
        vector_sort(&edges, compare_edges);

        uint64_t time_ns = timeline->range.from_ns, ready_since_ns = time_ns;
        size_t running = 0, ready = 0, unknown = 0;

        out->known_ns = span_ns(timeline->range);
        vector_foreach(edge, &edges) {
                uint64_t edge_ns = *edge >> EDGE_BITS, kind = *edge % (1 << EDGE_BITS);
                if (unknown > 0 && ready == 0)
                        out->known_ns -= edge_ns - time_ns;
                else if (add_time(&out->running_ns, running, edge_ns - time_ns) < 0 ||
                         add_time(&out->ready_ns, ready, edge_ns - time_ns) < 0)
                        return -ENOMEM;
                time_ns = edge_ns;

                unknown += (kind == EDGE_UNKNOWN_BEGINS) - (kind == EDGE_UNKNOWN_ENDS);
                running += (kind == EDGE_GETS_CPU) - (kind == EDGE_LEAVES_CPU);
                if (kind != EDGE_IS_READY && kind != EDGE_BLOCKS)
                        continue;
                if (ready == 1 && time_ns - ready_since_ns >= NS_PER_MS &&
                    vector_push(&out->alone, (struct span){ ready_since_ns, time_ns }) < 0)
                        return -ENOMEM;
                ready += kind == EDGE_IS_READY ? 1 : -1;
                ready_since_ns = time_ns;
        }

        uint64_t idle_ns = timeline->range.until_ns - time_ns;
        if (add_time(&out->running_ns, /* count= */ 0, idle_ns) < 0 ||
            add_time(&out->ready_ns, /* count= */ 0, idle_ns) < 0)
                return -ENOMEM;
        return 0;
}
