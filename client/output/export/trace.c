/* Chrome's trace JSON, which Perfetto reads: a track for each thread, and one for the critical
 * path. */

#include <inttypes.h>

#include "client/output/export/caption.h"
#include "client/output/export/export.h"
#include "client/output/text/views/threads_view.h"
#include "lib/base/text.h"
#include "query/views/threads/thread_slices.h"

enum {
        MOST_SLICES = 200000,
        PATH_PID = 1 << 22, /* the first that Linux cannot give out */
};

struct lane {
        uint32_t pid;
        uint32_t tid;
};

static const struct lane path_lane = { PATH_PID, PATH_PID };

struct tracer {
        const struct timeline *timeline;
        const struct thread_slices *slices;
        FILE *file;
        size_t event_count;
        bool is_out_of_memory;
};

static struct lane lane_of(const struct thread_track *track)
{
        return (struct lane){ track->process->pid, track->thread->tid };
}

/* Writes the inside of a string. */
static void write_text(struct tracer *tracer, const char *text)
{
        _cleanup_free_ char *printable = text_printable(text);

        tracer->is_out_of_memory |= !printable;
        for (const char *p = printable; p && *p; p++) {
                if (*p == '"' || *p == '\\')
                        fputc_unlocked('\\', tracer->file);
                fputc_unlocked(*p, tracer->file);
        }
}

/* The put_*() functions write a comma first, so none of them can begin an object. */
static void put_text(struct tracer *tracer, const char *key, const char *text)
{
        if (!text)
                return;

        fprintf(tracer->file, ",\"%s\":\"", key);
        write_text(tracer, text);
        fputc('"', tracer->file);
}

static void put_microseconds(struct tracer *tracer, const char *key, uint64_t ns)
{
        fprintf(tracer->file, ",\"%s\":%" PRIu64 ".%03" PRIu64, key, ns / 1000, ns % 1000);
}

static void put_stack(struct tracer *tracer, const char *lines)
{
        _cleanup_free_ char *copy = lines ? strdup(lines) : NULL;
        if (!copy)
                return;

        fputs(",\"stack\":\"", tracer->file);
        for (char *rest = copy, *line; (line = strsep(&rest, "\n"));) {
                write_text(tracer, line);
                fputs(rest ? " < " : "\"", tracer->file);
        }
}

static void begin_event(struct tracer *tracer, char phase, struct lane lane, uint64_t time_ns)
{
        fprintf(tracer->file, "%s\n{\"ph\":\"%c\",\"pid\":%u,\"tid\":%u",
                tracer->event_count++ ? "," : "", phase, lane.pid, lane.tid);
        put_microseconds(tracer, "ts", time_ns);
}

static void write_name(struct tracer *tracer, struct lane lane, const char *what, const char *name)
{
        begin_event(tracer, 'M', lane, 0);
        fprintf(tracer->file, ",\"name\":\"%s\",\"args\":{\"name\":\"", what);
        write_text(tracer, name);
        fputs("\"}}", tracer->file);
}

static const char *state_name(const struct slice *slice)
{
        return slice->state == STATE_MIXED ? "mixed" : thread_state_name(slice->state);
}

/* "sum_rows", "spin: next_round" or "wait: semaphore work_done". */
static void write_title(struct tracer *tracer, const struct slice *slice)
{
        const struct wait_description *wait =
                &tracer->slices->descriptions.items[slice->description_id];
        const char *function =
                tracer->timeline->profile->session->functions.items[slice->function_id].name;
        bool has_kind = slice->state == STATE_WAITING && wait->kind;

        if (slice->state != STATE_ACTIVE || !function)
                fprintf(tracer->file, "%s%s", state_name(slice), function || has_kind ? ": " : "");
        if (function)
                write_text(tracer, function);
        if (!has_kind)
                return;

        bool has_name = wait->object && !text_after(wait->object, "0x");
        fputs(wait->kind, tracer->file);
        if (has_name || wait->site) {
                fputs(has_name ? " " : " at ", tracer->file);
                write_text(tracer, has_name ? wait->object : wait->site);
        }
}

static void write_slice(struct tracer *tracer, struct lane lane, const struct slice *slice)
{
        static const char *const keys[STATE_COUNT] = { "active_us", "spin_us", "runnable_us",
                                                       "wait_us", "unknown_us" };
        const struct thread_track *tracks = tracer->timeline->tracks.items,
                                  *track = &tracks[slice->track_id];
        const struct wait_description *wait =
                &tracer->slices->descriptions.items[slice->description_id];

        /* Readers round the start and the length separately, and drop a slice that then overlaps
         * the next. So each is written 1 ns short. */
        begin_event(tracer, 'X', lane, slice->span.from_ns);
        put_microseconds(tracer, "dur", span_ns(slice->span) - 1);
        fprintf(tracer->file, ",\"cat\":\"%s\",\"name\":\"", state_name(slice));
        if (lane.pid == PATH_PID && slice->track_id) {
                write_text(tracer, track->is_selected ? track->label : "another thread");
                fputs(": ", tracer->file);
        }
        write_title(tracer, slice);

        fprintf(tracer->file, "\",\"args\":{\"state\":\"%s\"", state_name(slice));
        if (lane.pid == PATH_PID && track->is_selected)
                fprintf(tracer->file, ",\"tid\":%u", track->thread->tid);
        for (int state = 0; slice->state == STATE_MIXED && state < STATE_COUNT; state++)
                if (slice->times.ns[state])
                        put_microseconds(tracer, keys[state], slice->times.ns[state]);
        put_text(tracer, "kind", wait->kind);
        if (slice->state == STATE_WAITING) {
                put_text(tracer, "object", wait->object);
                put_text(tracer, "line", wait->site);
                put_stack(tracer, wait->stack);
        }
        if (slice->state == STATE_WAITING || slice->wake_up) {
                put_text(tracer, "waker",
                         slice->wake_up ? tracks[slice->wake_up->waker_id].label : wait->outsider);
                put_text(tracer, "waker_line", wait->waker_site);
        }
        fputs("}}", tracer->file);
}

/* An end of an arrow belongs to the slice around it, so it must lie within its thread's life. */
static void write_arrow_end(struct tracer *tracer, char phase, const struct wait_row *wait,
                            uint32_t track_id, uint64_t time_ns)
{
        const struct thread_track *track = &tracer->timeline->tracks.items[track_id];
        uint64_t last_ns = track->life.until_ns - MIN(span_ns(track->life), 2);

        begin_event(tracer, phase, lane_of(track), MAX(MIN(time_ns, last_ns), track->life.from_ns));
        fprintf(tracer->file, ",\"cat\":\"wake-up\",\"name\":\"wake-up\",\"id\":%u%s}", wait->id,
                phase == 'f' ? ",\"bp\":\"e\"" : "");
}

static void write_threads(struct tracer *tracer)
{
        const struct timeline *timeline = tracer->timeline;

        for (size_t i = 0; i < timeline->order.count; i++) {
                const struct thread_track *track =
                        &timeline->tracks.items[timeline->order.items[i]];

                write_name(tracer, lane_of(track), "process_name", track->process->name);
                write_name(tracer, lane_of(track), "thread_name", track->label);
                vector_foreach(slice, &tracer->slices->rows.items[i])
                        write_slice(tracer, lane_of(track), slice);
        }

        vector_foreach(row, &tracer->slices->rows)
                vector_foreach(slice, row) {
                        const struct wait_row *wait = slice->wake_up;
                        if (!wait)
                                continue;

                        write_arrow_end(tracer, 's', wait, wait->waker_id,
                                        wait_runnable(wait).from_ns);
                        write_arrow_end(tracer, 'f', wait, wait->lifetime_id,
                                        wait_runnable(wait).until_ns);
                }
}

/* Perfetto shows nothing of a file but its events, so findings and notes become instant events. */
static void write_remark(struct tracer *tracer, const char *category, const char *text)
{
        begin_event(tracer, 'i', (struct lane){ PATH_PID, PATH_PID + 1 },
                    tracer->timeline->range.from_ns);
        put_text(tracer, "cat", category);
        put_text(tracer, "name", text);
        fputs(",\"s\":\"t\"}", tracer->file);
}

static void write_summary(struct tracer *tracer, const struct threads *threads,
                          const struct caption *caption)
{
        write_name(tracer, path_lane, "process_name", "hotline");
        write_name(tracer, path_lane, "thread_name", "critical path");
        write_name(tracer, (struct lane){ PATH_PID, PATH_PID + 1 }, "thread_name",
                   "findings and notes");
        vector_foreach(slice, &tracer->slices->path)
                write_slice(tracer, path_lane, slice);

        vector_foreach(finding, &threads->findings)
                write_remark(tracer, "finding", finding->text);
        vector_foreach(note, &threads->notes)
                write_remark(tracer, "note", *note);
        vector_foreach(line, &caption->lines)
                write_remark(tracer, "session", *line);
}

int export_trace(const struct profile *profile, FILE *file, struct error *err)
{
        _cleanup_(threads_free) struct threads threads = { 0 };
        _cleanup_(thread_slices_free) struct thread_slices slices = { 0 };
        _cleanup_(caption_free) struct caption caption = { 0 };
        struct tracer tracer = { .timeline = &threads.timeline, .slices = &slices, .file = file };

        int r = threads_analyse(profile->on_cpu, NULL, &threads, err);
        if (r < 0)
                return r;
        if (thread_slices_build(&threads, MOST_SLICES, &slices) < 0 ||
            caption_build(profile->on_cpu, &caption) < 0)
                return error_no_memory(err);

        fputs("{\"displayTimeUnit\":\"ms\",\"traceEvents\":[", file);
        write_summary(&tracer, &threads, &caption);
        if (slices.grain_ns) {
                char note[160];

                snprintf(note, sizeof(note),
                         "neighbouring states of under %" PRIu64
                         " µs are mixed; export a shorter range with --time to see each",
                         slices.grain_ns / 1000);
                write_remark(&tracer, "note", note);
                fprintf(stderr, "hotline: %s\n", note);
        }
        write_threads(&tracer);
        fputs("\n]}\n", file);
        return tracer.is_out_of_memory ? error_no_memory(err) : 0;
}
