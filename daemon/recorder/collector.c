#include "daemon/recorder/collector.h"

#include "daemon/manager/peer.h"
#include "daemon/recorder/track/kernel_symbols.h"
#include "lib/base/clock.h"
#include "lib/base/priority.h"

/* Stacks are cut short while the recorder waits for a CPU, and the machines that people profile are
 * busy. An ordinary user's recording gets no more than their own programs would. */
static void raise_priority(struct collector *collector)
{
        int r = priority_make_urgent();
        if (r < 0)
                notes_add(&collector->plan.notes,
                          "the recorder may not raise its priority (%s), so on a busy machine some "
                          "stacks may be short",
                          strerror(-r));
}

/* An owner whom root names, as under sudo, is not connected, and has the groups of a login. Looking
 * them up may take a network, so it is done only for --source-dir, which alone needs them. */
static int find_owners_rights(const struct record_request *request, struct rights *out)
{
        _cleanup_(peer_free) struct peer named = { 0 };
        const u32_vector *groups = &request->owner_groups;

        if (request->is_privileged && request->source_folders) {
                int r = peer_of_user(request->owner, request->owner_group, &named);
                if (r < 0)
                        return r;

                groups = &named.groups;
        }

        *out = (struct rights){ .uid = request->owner,
                                .gid = request->owner_group,
                                .group_count = MIN(groups->count, MOST_GROUPS) };
        for (size_t i = 0; i < out->group_count; i++)
                out->groups[i] = groups->items[i];
        return 0;
}

/* Makes the pipeline, the capture and the probes. Nothing is sampled or counted yet. */
static int prepare(struct collector *collector, struct error *err)
{
        const struct record_request *request = collector->request;
        const struct plan *plan = &collector->plan;
        struct session_writer *writer = collector->output.session.writer;
        struct pipeline_settings settings = {
                .mode = plan->mode,
                .unwind = plan->unwind,
                .bucket_ns = plan->bucket_ns,
                .stores_source = request->stores_source,
                .source_folders = request->source_folders,
                .working_folder = request->working_folder,
                .is_privileged = request->is_privileged,
                .is_series = request->keep_s > 0,
                .reads_scripts = plan->reads_scripts,
                .memory = { .samples_pages = plan->samples_pages,
                            .heap_every = plan->heap_every,
                            .first_event_id = plan->events.count + 1 },
        };

        int r = find_owners_rights(request, &settings.owner);
        if (r < 0)
                return error_system(err, r, "cannot find the groups of user %u", request->owner);

        r = pipeline_new(writer, settings, &collector->pipeline, err);
        if (r < 0)
                return r;

        r = capture_open(&collector->plan, request, &collector->capture, err);
        if (r < 0)
                return r;

        vector_foreach(pid, capture_first_pids(collector->capture)) {
                r = pipeline_add_process(collector->pipeline, *pid);
                if (r < 0)
                        return error_system(err, r, "cannot read process %u", *pid);
        }

        if (plan->samples_pages && resident_check_new(collector->capture, collector->pipeline,
                                                      writer, &collector->resident_check) < 0)
                return error_no_memory(err);

        collector->counts = (struct exact_counts){
                .request = request,
                .plan = plan,
                .observer = collector->observer,
                .capture = collector->capture,
                .pipeline = collector->pipeline,
                .writer = writer,
        };
        return exact_counts_open(&collector->counts, err);
}

/* Takes stock of what the targets are doing and holding, as sampling begins or resumes. */
static int take_stock(struct collector *collector)
{
        int r = capture_snapshot(collector->capture);
        if (r < 0)
                return r;

        return collector->resident_check ? resident_check_begin(collector->resident_check) : 0;
}

static int start_sampling(struct collector *collector)
{
        struct stream_sink sink =
                exact_counts_watch_samples(&collector->counts, pipeline_sink(collector->pipeline));
        bool is_paused = collector->output.is_paused;

        collector->start_ns = capture_start(collector->capture, sink, /* enabled= */ !is_paused);
        exact_counts_start(&collector->counts, collector->start_ns);

        struct capture_ports ports = capture_ports(collector->capture);
        if (kernel_symbols_are_hidden())
                ports.kernel = (struct kernel_port){ 0 };

        int r = pipeline_start(collector->pipeline, ports, collector->start_ns);
        if (r < 0)
                return r;

        r = session_output_begin(&collector->output, collector->capture, collector->pipeline,
                                 collector->start_ns);
        if (r < 0)
                return r;

        if (is_paused) {
                pipeline_pause(collector->pipeline, is_paused, collector->start_ns);
        } else {
                r = take_stock(collector);
                if (r < 0)
                        return r;
        }

        /* A target that calls `hotline pause` at once has to find itself in the session. */
        if (collector->plan.mode == RECORD_ATTACH)
                return pipeline_flush(collector->pipeline, collector->start_ns);
        return 0;
}

int collector_start(struct collector *collector, const struct store_path *store,
                    const struct record_request *request, const struct recorder_observer *observer,
                    struct error *err)
{
        struct session_output *output = &collector->output;

        *collector = (struct collector){ .request = request,
                                         .observer = observer,
                                         .output = SESSION_OUTPUT_EMPTY };
        if (request->is_privileged)
                raise_priority(collector);

        int r = plan_make(&collector->plan, request, err);
        if (r < 0)
                return r;

        r = session_output_open(output, store, request, &collector->plan, err);
        if (r < 0)
                return r;

        if (request->note)
                notes_add(&collector->plan.notes, "%s", request->note);
        collector->plan.lasting_notes = collector->plan.notes.lines.count;

        r = prepare(collector, err);
        if (r < 0)
                return r;

        r = start_sampling(collector);
        if (r < 0)
                return error_system(err, r, "cannot start the recording");

        return session_output_commit(output, session_output_live_state(output), collector->start_ns,
                                     err);
}

void collector_close(struct collector *collector)
{
        resident_check_free(collector->resident_check);
        exact_counts_close(&collector->counts);
        pipeline_free(collector->pipeline);
        capture_free(collector->capture);

        session_output_close(&collector->output);
        plan_free(&collector->plan);
}

void collector_discard(struct collector *collector)
{
        session_output_discard(&collector->output);
}

int collector_take_changes(struct collector *collector)
{
        int r = capture_changes(collector->capture);
        if (r < 0)
                return r;

        return exact_counts_follow(&collector->counts);
}

int collector_drain(struct collector *collector, struct error *err)
{
        int r = capture_drain(collector->capture, err);
        if (r < 0)
                return r;

        return exact_counts_limit_slowdown(&collector->counts);
}

int collector_save(struct collector *collector, struct error *err)
{
        uint64_t time_ns = now_ns();

        int r = collector_drain(collector, err);
        if (r < 0)
                return r;

        r = exact_counts_store(&collector->counts);
        if (r < 0)
                return r;

        r = pipeline_flush(collector->pipeline, time_ns);
        if (r < 0)
                return r;

        return session_output_save(&collector->output, time_ns, err);
}

/* The steps that came before a pause have to reach the pipeline before the pause does. */
static int begin_pause(struct collector *collector)
{
        capture_enable(collector->capture, /* enabled= */ false);
        session_output_pause(&collector->output, /* paused= */ true, now_ns());

        int r = exact_counts_pause(&collector->counts);
        if (r < 0)
                return r;

        r = capture_urgent(collector->capture);
        pipeline_pause(collector->pipeline, /* paused= */ true, now_ns());
        return r;
}

static int end_pause(struct collector *collector)
{
        int r = capture_changes(collector->capture);
        if (r < 0)
                return r;

        r = exact_counts_resume(&collector->counts);
        if (r < 0)
                return r;

        capture_enable(collector->capture, /* enabled= */ true);
        session_output_pause(&collector->output, /* paused= */ false, now_ns());
        pipeline_pause(collector->pipeline, /* paused= */ false, now_ns());
        return take_stock(collector);
}

int collector_pause(struct collector *collector, bool paused, struct error *err)
{
        int r = paused ? begin_pause(collector) : end_pause(collector);
        if (r < 0)
                return r;

        return collector_save(collector, err);
}
