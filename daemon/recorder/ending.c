#include "daemon/recorder/ending.h"

#include "lib/base/clock.h"
#include "lib/base/numbers.h"
#include "lib/base/priority.h"

/* A sample that was under way when sampling stopped may have gone to either half of the counts. */
static int drain_both_halves(struct capture *capture, struct error *err)
{
        int r = capture_drain(capture, err);
        if (r < 0)
                return r;

        return capture_drain(capture, err);
}

/* A server that restarts has another PID, and drops out of a recording that was to go on. */
static void note_ended_targets(const struct target_exits *exits, struct collector *collector,
                               uint64_t end_ns)
{
        const struct record_request *request = collector->request;
        size_t count = request->target_fds.count;
        if (collector->plan.mode != RECORD_ATTACH || !exits->first_ns || request->is_temporary)
                return;

        uint64_t planned_end_ns = exits->running == 0 && request->duration_ns
                                          ? collector->start_ns + request->duration_ns
                                          : end_ns;
        if (planned_end_ns < exits->first_ns + NS_PER_S)
                return;

        session_writer_note(collector->output.session.writer,
                            "%zu of %zu attached process%s ended early, from %s on; a successor is "
                            "here only if a recorded process started it (-u follows a unit "
                            "through a restart)",
                            count - exits->running, count, count > 1 ? "es" : "",
                            format_duration(exits->first_ns - collector->start_ns).text);
}

static void add_notes(const struct ending *ending, struct collector *collector, uint64_t end_ns)
{
        if (ending->is_within_delay)
                session_writer_note(collector->output.session.writer,
                                    "the recording ended within its --delay of %s, before "
                                    "sampling began",
                                    format_duration(collector->request->delay_ns).text);
        note_ended_targets(&ending->exits, collector, end_ns);
        if (ending->exits.first_ns && ending->exits.running == 0)
                pipeline_note_survivors(collector->pipeline);
}

static int commit_last(const struct ending *ending, struct collector *collector, bool is_complete,
                       uint64_t end_ns, struct error *err)
{
        int r = exact_counts_stop(&collector->counts);
        if (r < 0)
                return r;

        r = pipeline_finish(collector->pipeline, end_ns);
        if (r < 0)
                return r;

        add_notes(ending, collector, end_ns);
        return session_output_commit(&collector->output, is_complete ? "complete" : "interrupted",
                                     end_ns, err);
}

/* What has been collected is committed even if the last drain fails. */
static int save_the_rest(const struct ending *ending, struct collector *collector, uint64_t end_ns,
                         struct error *err)
{
        if (ending->problem)
                session_writer_note(collector->output.session.writer,
                                    "the recording ended early: %s", ending->problem);

        int drain_result = drain_both_halves(collector->capture, err);
        bool is_complete = ending->how == END_COMPLETE && drain_result >= 0;

        priority_make_normal();
        int r = commit_last(ending, collector, is_complete, end_ns, err);
        return drain_result < 0 ? drain_result : r;
}

/* Sampling has stopped even if this fails. */
static int stop_sampling(struct collector *collector, uint64_t *end_ns)
{
        exact_counts_halt(&collector->counts);

        int r = collector->output.is_paused ? 0 : capture_snapshot(collector->capture);
        capture_enable(collector->capture, /* enabled= */ false);

        uint64_t elapsed_ns = now_ns() - collector->start_ns;
        *end_ns = collector->start_ns +
                  MIN(elapsed_ns, collector->request->duration_ns ?: UINT64_MAX);
        return r;
}

void ending_run(const struct ending *ending, struct collector *collector)
{
        const struct recorder_observer *observer = collector->observer;
        const char *problem = ending->problem;
        struct error saving = { 0 }, sealing = { 0 };
        struct store_path path;
        uint64_t end_ns;

        observer->ending(observer->context);

        int stop_result = stop_sampling(collector, &end_ns);
        if (ending->how == END_DISCARDED) {
                collector_discard(collector);
                observer->finished(observer->context, /* path= */ "", /* problem= */ "");
                return;
        }

        /* The session is sealed whatever fails, and the first failure is the one to report. */
        int r = save_the_rest(ending, collector, end_ns, &saving);
        if (r < 0 && !problem)
                problem = error_message(&saving, r);
        if (stop_result < 0 && !problem)
                problem = error_message(&saving, stop_result);

        r = session_output_seal(&collector->output, &path, &sealing);
        if (r < 0 && !problem)
                problem = error_message(&sealing, r);

        observer->finished(observer->context, path.text, problem ?: "");
}
