#include "query/profile/memory_trust.h"

#include "lib/base/numbers.h"

#define MB 1e6

static void compare_with_kernel(struct trust *trust, const struct event_row *event)
{
        const double usual_pct = 5, standard_errors = 3;
        double kernels = (double)event->mean_by_kernel;
        double period = event->period == NOT_MEASURED ? 0 : (double)event->period;

        trust->kernel_gap_bytes = (double)event->mean_sampled - kernels;
        trust->kernel_gap_pct = 100 * trust->kernel_gap_bytes / kernels;

        /* A small program has only a few samples, and touches some pages before it is followed. */
        bool is_wide = fabs(trust->kernel_gap_pct) > usual_pct;
        double gap = fabs(trust->kernel_gap_bytes);

        trust->is_gap_by_chance = is_wide && gap < MB;
        trust->is_far_from_kernel =
                is_wide && gap > MAX(standard_errors * sqrt(period * kernels), MB);
}

/* The RSS has the program's code and its stacks too, which come to tens of megabytes. */
static bool is_far_below_rss(double heap, double rss)
{
        return heap < rss / 2 && rss - heap > 32 * MB;
}

static int advise_on_heap(struct trust *trust, const struct session *session)
{
        uint32_t peak_id = memory_kind_event(&heap_memory, session, MEMORY_PEAK);
        double heap = (double)session->events.items[peak_id].weight,
               rss = 1024.0 * session->row.peak_rss_kib;
        const char *other = memory_kind_is_recorded(&page_memory, session)
                                    ? "--measure resident-peak"
                                    : "record --memory";

        if (peak_id && is_far_below_rss(heap, rss))
                trust->advice_on_heap = arena_printf(
                        &trust->arena,
                        "the heap's peak, %s, is far below the peak RSS, %s; %s also sees "
                        "the memory that does not come from malloc()",
                        format_scaled(heap, "B").text, format_scaled(rss, "B").text, other);
        else if (!memory_kind_has_samples(&heap_memory, session) && !session_is_live(session))
                trust->advice_on_heap =
                        arena_printf(&trust->arena,
                                     "the heap has no samples; --heap-every 1 sees the smallest "
                                     "one, and %s the memory that does not come from malloc()",
                                     other);
        else
                return 0;

        return trust->advice_on_heap ? vector_push(&trust->notes, trust->advice_on_heap) : -ENOMEM;
}

int trust_check_memory(struct trust *trust, const struct session *session,
                       const struct measure *measure)
{
        const struct event_row *event = &session->events.items[measure->event_id];

        trust->kernel_gap_pct = NAN;
        if (measure_is_level(measure))
                trust->lost_frees = event->lost_frees;
        if (measure->memory == &page_memory && event->mean_by_kernel)
                compare_with_kernel(trust, event);
        return measure->memory == &heap_memory ? advise_on_heap(trust, session) : 0;
}
