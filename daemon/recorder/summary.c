#include "daemon/recorder/summary.h"

#include <math.h>

#include "config.h"
#include "lib/base/clock.h"
#include "lib/base/log.h"
#include "lib/base/text.h"

/* Returns a list such as "0-3,8", or NULL if memory ran out. */
static const char *format_cpus(const u32_vector *cpus, struct arena *arena)
{
        const char *text = "";

        for (size_t first = 0, last; first < cpus->count && text; first = last + 1) {
                last = first;
                while (last + 1 < cpus->count && cpus->items[last + 1] == cpus->items[last] + 1)
                        last++;

                text = arena_printf(arena, "%s%s%u", text, first ? "," : "", cpus->items[first]);
                if (text && last > first)
                        text = arena_printf(arena, "%s-%u", text, cpus->items[last]);
        }
        return text;
}

static void read_times_before(struct summary *summary)
{
        log_ignored(machine_cpu_times(&summary->plan->cpus, &summary->times_before), NULL,
                    "reading /proc/stat");
}

int summary_begin(struct summary *summary, const struct plan *plan,
                  const struct record_request *request, uint32_t id, uint64_t started_ns)
{
        _cleanup_free_ char *cpu_model = machine_cpu_model();
        struct arena *strings = &summary->strings;
        struct utsname machine;
        if (uname(&machine) < 0)
                return negative_errno();

        summary->plan = plan;
        summary->target = request->target;
        read_times_before(summary);
        summary->session = (struct session_row){
                .number = id,
                .name = request->name,
                .mode = request->mode,
                .target = request->target,
                .started_ns = started_ns,
                .bucket_ns = plan->bucket_ns,
                .frequency = plan->frequency,
                .unwind = unwind_method_name(plan->unwind),
                .stores_source = request->stores_source,
                .cpus = format_cpus(&plan->cpus, strings),
                .host = arena_strdup(strings, machine.nodename),
                .kernel = arena_strdup(strings, machine.release),
                .architecture = arena_strdup(strings, machine.machine),
                .cpu_model = cpu_model ? arena_strdup(strings, cpu_model) : NULL,
                .version = HOTLINE_VERSION,
                .keep_s = request->keep_s,
                .left_out_children = request->left_out_children,
        };
        for (size_t i = 0; i < plan->events.count; i++)
                summary->events[i] =
                        (struct event_row){ .name = plan->events.items[i].name,
                                            .period = plan->periods[i] ?: NOT_MEASURED };

        const struct session_row *row = &summary->session;
        return row->cpus && row->host && row->kernel && row->architecture ? 0 : -ENOMEM;
}

void summary_begin_again(struct summary *summary, uint64_t started_ns,
                         const struct capture_totals *totals)
{
        summary->session.started_ns = started_ns;
        summary->before = *totals;
        summary->paused_ns = 0;
        read_times_before(summary);
        summary->stored_note_count = 0;
        notes_free(&summary->notes);
}

/* How much a running total has grown. */
static uint64_t since(uint64_t before, uint64_t total)
{
        return total == NOT_MEASURED || before == NOT_MEASURED ? NOT_MEASURED
                                                               : total - MIN(before, total);
}

void summary_free(struct summary *summary)
{
        notes_free(&summary->notes);
        arena_free(&summary->strings);
}

enum agreement summary_reconcile(struct event_row *event, bool is_known_short)
{
        if (event->exact_total == NOT_MEASURED || event->period == NOT_MEASURED)
                return TOTALS_AGREE;

        /* These are in samples. The tolerance has a fixed share, because a counter and sampling see
         * a context switch at slightly different times, and a share for chance. */
        double expected = (double)event->exact_total / (double)event->period;
        double seen = (double)event->weight / (double)event->period + (double)event->lost;
        double tolerance = expected / 10 + 5 * sqrt(expected + 1);

        if (seen > expected + tolerance) {
                event->exact_total = NOT_MEASURED;
                return TOTALS_COUNTER_SHORT;
        }
        if (seen < expected - (is_known_short ? 1 : tolerance)) {
                event->lost += (uint64_t)(expected - seen);
                return TOTALS_SAMPLES_MISSING;
        }
        return TOTALS_AGREE;
}

uint64_t summary_stolen_part_ns(const struct event_row *clock, struct cpu_times machine)
{
        if (clock->exact_total == NOT_MEASURED || clock->period == NOT_MEASURED ||
            machine.stolen_ns == 0)
                return 0;

        double total_ns = (double)clock->exact_total, period_ns = (double)clock->period;
        double shortfall_ns = total_ns - (double)clock->weight - (double)clock->lost * period_ns;
        double chance_ns = 3 * sqrt(total_ns / period_ns + 1) * period_ns;
        double share_ns = total_ns * (double)machine.stolen_ns /
                          (double)(machine.stolen_ns + machine.busy_ns);

        double part_ns = MIN(shortfall_ns, MIN(share_ns, (double)machine.stolen_ns));
        return shortfall_ns > chance_ns && part_ns > total_ns / 25 ? (uint64_t)part_ns : 0;
}

/* Takes steal time off a cpu-clock event's total. Returns whether there was any. */
static bool leave_out_stolen_time(struct summary *summary, struct event_row *event)
{
        struct cpu_times times;
        if (!text_equal(event->name, "cpu-clock"))
                return false;

        int r = machine_cpu_times(&summary->plan->cpus, &times);
        if (r < 0) {
                log_ignored(r, NULL, "reading /proc/stat");
                return false;
        }

        times.busy_ns = since(summary->times_before.busy_ns, times.busy_ns);
        times.stolen_ns = since(summary->times_before.stolen_ns, times.stolen_ns);
        uint64_t part_ns = summary_stolen_part_ns(event, times);
        if (part_ns == 0)
                return false;

        event->exact_total -= part_ns;
        summary->session.cpu_time_ns = event->exact_total;
        notes_add(&summary->notes,
                  "the hypervisor kept the CPUs from the target at times (steal time); CPU time is "
                  "an estimate that leaves that out");
        return true;
}

static void conclude(struct summary *summary)
{
        for (size_t i = 0; i < summary->plan->events.count; i++) {
                struct event_row *event = &summary->events[i];
                bool is_estimate = leave_out_stolen_time(summary, event);
                enum agreement agreement = summary_reconcile(event, summary->plan->has_stalled);

                if (is_estimate)
                        event->exact_total = NOT_MEASURED;
                if (agreement == TOTALS_SAMPLES_MISSING)
                        notes_add(&summary->notes,
                                  "the kernel gave fewer samples of %s than its counter calls for; "
                                  "the difference is counted as lost",
                                  event->name);
                if (agreement == TOTALS_COUNTER_SHORT)
                        notes_add(&summary->notes,
                                  "the total of %s is an estimate from the samples: the counters "
                                  "missed some work, such as that of exiting",
                                  event->name);
                if (agreement == TOTALS_COUNTER_SHORT && text_equal(event->name, "cpu-clock"))
                        summary->session.cpu_time_ns = NOT_MEASURED;
        }

        /* A series gets no such note, since a reader could not add up those of its parts. Its
         * readers report each gap instead. */
        if (summary->paused_ns && !summary->session.keep_s)
                notes_add(&summary->notes, "sampling was paused for %.1f s",
                          (double)summary->paused_ns / NS_PER_S);
        if (summary->paused_ns && summary->plan->heap_every)
                notes_add(
                        &summary->notes,
                        "the heap lacks the blocks that were allocated while sampling was paused");
}

static void note_runs(struct summary *summary, const struct runs *runs)
{
        if (runs->list.count > 1 && runs->begun < runs->list.count)
                notes_add(&summary->notes,
                          "only %zu of the %zu runs began; the last failed, or was interrupted",
                          runs->begun, runs->list.count);
        if (runs->begun > 1 && summary->plan->follows_threads)
                notes_add(&summary->notes,
                          "no run waits for another, so the critical path is the first run's");
}

static void describe_runs(struct summary *summary, const struct runs *runs)
{
        size_t count = runs->list.count;
        if (count < 2)
                return;

        char *title = summary->title;
        if (runs->begun < count)
                snprintf(title, sizeof(summary->title), "%s (%zu of %zu runs)", summary->target,
                         runs->begun, count);
        else
                snprintf(title, sizeof(summary->title), "%s (%zu runs)", summary->target, count);
        summary->session.target = title;
}

void summary_update(struct summary *summary, const char *state, uint64_t duration_ns,
                    const struct pipeline *pipeline, const struct capture_totals *totals)
{
        describe_runs(summary, pipeline_runs(pipeline));
        summary->session.state = state;
        summary->session.lost_switches =
                summary->plan->follows_threads ? totals->lost_steps : NOT_MEASURED;
        summary->session.lost_mapping_records =
                since(summary->before.lost_changes, totals->lost_changes);
        summary->session.duration_ns = duration_ns;
        summary->session.cpu_time_ns =
                since(summary->before.exact.cpu_time_ns, totals->exact.cpu_time_ns);

        for (uint32_t i = 0; i < summary->plan->events.count; i++) {
                struct event_row *event = &summary->events[i];

                event->samples = pipeline_total(pipeline, i).count;
                event->weight = pipeline_total(pipeline, i).weight;
                event->lost = since(summary->before.lost[i], totals->lost[i]) +
                              since(summary->before.skipped[i], totals->skipped[i]);
                event->exact_total =
                        since(summary->before.exact.events[i], totals->exact.events[i]);
        }

        if (pipeline_has_met_stall(pipeline))
                notes_add(&summary->notes, "a file system did not answer, so some names, "
                                           "source text or debug information are missing");
        if (!text_equal(state, "complete") && !text_equal(state, "interrupted"))
                return;

        note_runs(summary, pipeline_runs(pipeline));
        conclude(summary);
}

void summary_store(struct summary *summary, struct session_writer *writer)
{
        session_writer_put(writer, TABLE_SESSION, &summary->session);
        for (size_t i = 0; i < summary->plan->events.count; i++)
                session_writer_put(writer, TABLE_EVENTS, &summary->events[i]);

        size_t note_count = summary->plan->notes.lines.count + summary->notes.lines.count;
        if (note_count == summary->stored_note_count)
                return;

        vector_foreach(line, &summary->plan->notes.lines)
                session_writer_note(writer, "%s", *line);
        vector_foreach(line, &summary->notes.lines)
                session_writer_note(writer, "%s", *line);
        summary->stored_note_count = note_count;
}
