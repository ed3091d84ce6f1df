#include "daemon/recorder/exact_counts.h"

#include <sys/epoll.h>

#include "daemon/recorder/patches/patching.h"
#include "daemon/recorder/probes/counting.h"
#include "lib/base/clock.h"

#define NOTABLE_SLOWDOWN 2.0

int exact_counts_open(struct exact_counts *counts, struct error *err)
{
        if (!record_request_counts(counts->request))
                return 0;

        if (counts->request->counts_by_patch)
                return patching_new(counts->request, counts->pipeline, counts->capture,
                                    counts->writer, &counts->patching, err);
        return counting_new(counts->request, counts->pipeline, counts->writer,
                            capture_target_filter(counts->capture), &counts->counting, err);
}

void exact_counts_close(struct exact_counts *counts)
{
        counting_free(take_pointer(counts->counting));
        patching_free(take_pointer(counts->patching));
}

static int on_sample(void *context, const struct sample *sample)
{
        struct exact_counts *counts = context;

        int r = counts->next_sink.sample(counts->next_sink.context, sample);
        if (r < 0 || !sample_is_of_perf_event(sample) || sample->event != 0)
                return r;

        return counts->counting ? counting_weigh_sample(counts->counting, sample)
                                : patching_weigh_sample(counts->patching, sample);
}

static int on_change(void *context, const struct change *change)
{
        const struct exact_counts *counts = context;

        return counts->next_sink.change(counts->next_sink.context, change);
}

struct stream_sink exact_counts_watch_samples(struct exact_counts *counts, struct stream_sink next)
{
        if (!record_request_counts(counts->request) ||
            !event_measures_time(counts->plan->events.items[0].name))
                return next;

        counts->next_sink = next;
        return (struct stream_sink){ .change = on_change, .sample = on_sample, .context = counts };
}

void exact_counts_start(struct exact_counts *counts, uint64_t start_ns)
{
        counts->start_ns = start_ns;
        if (counts->counting)
                counting_start(counts->counting, start_ns);
}

int exact_counts_pause(struct exact_counts *counts)
{
        if (counts->counting)
                return counting_pause(counts->counting);
        if (counts->patching)
                patching_pause(counts->patching, /* paused= */ true);
        return 0;
}

int exact_counts_resume(struct exact_counts *counts)
{
        if (counts->counting)
                return counting_resume(counts->counting);
        if (counts->patching)
                patching_pause(counts->patching, /* paused= */ false);
        return 0;
}

/* Patches need none of this, since a patcher asks for what it loads. */
int exact_counts_follow(struct exact_counts *counts)
{
        return counts->counting ? counting_follow(counts->counting) : 0;
}

int exact_counts_work(struct exact_counts *counts)
{
        if (counts->counting)
                return counting_follow(counts->counting);
        if (counts->patching)
                return patching_serve(counts->patching);
        return 0;
}

int exact_counts_poll_fd(const struct exact_counts *counts, uint32_t *epoll_events)
{
        *epoll_events = counts->counting ? EPOLLIN | EPOLLET : EPOLLIN;
        if (counts->counting)
                return counting_poll_fd(counts->counting);
        if (counts->patching)
                return patching_poll_fd(counts->patching);
        return -1;
}

/* 0 for none. */
static double slowdown_limit(const struct exact_counts *counts)
{
        return counts->request->max_slowdown_pct / 100.0;
}

/* Returns the recent slowdown by probes, or 0 if there is none to tell. */
static double measure_slowdown(struct exact_counts *counts)
{
        struct capture_totals totals;
        if (!counts->counting)
                return 0;

        capture_read_totals(counts->capture, &totals);
        uint64_t cpu_time_ns = totals.exact.cpu_time_ns;
        if (cpu_time_ns == NOT_MEASURED && event_is_clock(&counts->plan->events.items[0]))
                cpu_time_ns = pipeline_total(counts->pipeline, /* event= */ 0).weight;
        return counting_measure_slowdown(counts->counting, cpu_time_ns, slowdown_limit(counts));
}

static int stop_for_slowdown(struct exact_counts *counts, double slowdown)
{
        char text[256];

        snprintf(text, sizeof(text),
                 "the probes were taken off after %.1f s: they slowed the target %.1fx or more, "
                 "and --max-slowdown is %g",
                 (double)(now_ns() - counts->start_ns) / NS_PER_S, slowdown,
                 slowdown_limit(counts));
        session_writer_note(counts->writer, "%s", text);
        counts->observer->warning(counts->observer->context, text);
        return exact_counts_stop_early(counts);
}

static void warn_of_slowdown(struct exact_counts *counts, double slowdown)
{
        char text[256];

        snprintf(text, sizeof(text),
                 "the probes slow the target %.1fx or more; count a function that is called less "
                 "often, or have --max-slowdown take them off",
                 slowdown);
        counts->observer->warning(counts->observer->context, text);
        counts->has_warned_of_slowdown = true;
}

int exact_counts_limit_slowdown(struct exact_counts *counts)
{
        double slowdown = measure_slowdown(counts), limit = slowdown_limit(counts);

        if (limit > 0 && slowdown > limit)
                return stop_for_slowdown(counts, slowdown);

        if (limit == 0 && slowdown >= NOTABLE_SLOWDOWN && !counts->has_warned_of_slowdown)
                warn_of_slowdown(counts, slowdown);
        return 0;
}

int exact_counts_store(struct exact_counts *counts)
{
        if (counts->counting)
                return counting_store(counts->counting);
        if (counts->patching)
                return patching_store(counts->patching);
        return 0;
}

void exact_counts_halt(struct exact_counts *counts)
{
        if (counts->counting) {
                counting_remove_probes(counts->counting);
                counts->observer->probes_removed(counts->observer->context);
        }
        if (counts->patching)
                patching_pause(counts->patching, /* paused= */ true);
}

static int stop(struct exact_counts *counts, bool is_early)
{
        /* The last counts are stored with the cost of the probes, which this brings up to date. */
        measure_slowdown(counts);

        if (counts->counting)
                return counting_stop(counts->counting, is_early);
        if (counts->patching)
                return patching_stop(counts->patching, is_early);
        return 0;
}

int exact_counts_stop(struct exact_counts *counts)
{
        return stop(counts, /* is_early= */ false);
}

int exact_counts_stop_early(struct exact_counts *counts)
{
        exact_counts_halt(counts);

        int r = capture_changes(counts->capture);
        if (r < 0)
                return r;

        return stop(counts, /* is_early= */ true);
}
