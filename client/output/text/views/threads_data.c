#include "client/output/text/heading.h"
#include "client/output/text/views/threads_view.h"
#include "lib/base/clock.h"

const char *thread_state_name(enum thread_state state)
{
        static const char *const names[STATE_COUNT] = { "active", "spin", "runnable", "wait",
                                                        "unknown" };
        return names[state];
}

static struct cell seconds(uint64_t ns)
{
        return cell_real((double)ns / NS_PER_S);
}

static json_t *text_to_json(const char *text)
{
        return cell_to_json(cell_text(text));
}

static void put_times(struct table_data *table, const struct state_times *times)
{
        static const char *const keys[STATE_COUNT] = { "active_s", "spin_s", "runnable_s", "wait_s",
                                                       "unknown_s" };

        for (int state = 0; state < STATE_COUNT; state++)
                table_put(table, COLUMN(keys[state]), seconds(times->ns[state]));
}

static void add_track(struct table_data *table, const struct thread_track *track)
{
        table_add_row(table);
        table_put(table, COLUMN("tid"), cell_integer(track->thread->tid));
        table_put(table, COLUMN("name"), cell_text(track->thread->name));
        table_put(table, COLUMN("label"), cell_text(track->label));
        table_put(table, COLUMN("pid"), cell_integer(track->process->pid));
        table_put(table, COLUMN("process"), cell_text(track->process->name));
}

static void fill_threads(struct table_data *table, const struct timeline *timeline)
{
        /* A table learns its columns from its rows, so without threads it gets one to clear again.
         */
        const struct thread_track nobody = { .thread = &(struct thread_row){ 0 },
                                             .process = &(struct process_row){ 0 } };

        for (size_t i = 0; i < MAX(timeline->order.count, 1); i++) {
                const struct thread_track *track =
                        timeline->order.count ? &timeline->tracks.items[timeline->order.items[i]]
                                              : &nobody;

                add_track(table, track);
                table_put(table, COLUMN("start_s"), seconds(track->life.from_ns));
                table_put(table, COLUMN("lifetime_s"), seconds(span_ns(track->life)));
                put_times(table, &track->times);
        }
        if (timeline->order.count == 0)
                table_clear_rows(table);
}

/* From the root. */
static json_t *stack_to_json(const struct session *session, uint32_t node_id)
{
        json_t *frames = node_id ? json_array() : json_null();

        for (; node_id; node_id = session->nodes.items[node_id].parent_id) {
                uint32_t frame_id = session->nodes.items[node_id].frame_id;

                for (uint32_t i = session->first_location.items[frame_id];
                     i < session->first_location.items[frame_id + 1]; i++) {
                        uint32_t function_id = session->locations.items[i].function_id;

                        json_array_insert_new(
                                frames, 0,
                                text_to_json(session->functions.items[function_id].name));
                }
                if (session->nodes.items[node_id].truncation_id)
                        json_array_insert_new(frames, 0, json_string("[truncated]"));
        }
        return frames;
}

static json_t *tids_to_json(const struct timeline *timeline, const u32_vector *ids)
{
        json_t *tids = json_array();

        vector_foreach(id, ids)
                json_array_append_new(tids, json_integer(timeline->tracks.items[*id].thread->tid));
        return tids;
}

static json_t *causes_to_json(const struct threads *threads)
{
        const struct timeline *timeline = &threads->timeline;
        const struct session *session = timeline->profile->session;
        _cleanup_(arena_free) struct arena arena = { 0 };
        json_t *list = json_array();

        vector_foreach(cause, &threads->causes.list) {
                json_t *outsiders = json_array();

                vector_foreach(id, &cause->outsider_ids)
                        json_array_append_new(outsiders,
                                              text_to_json(timeline->outsiders.items[*id].name));
                json_array_append_new(
                        list,
                        json_pack(
                                "{so ss so sI so so so so so so so so}", "name",
                                text_to_json(cause->name), "kind", cause->kind, "wait_s",
                                cell_to_json(seconds(cause->wait_ns)), "waits",
                                (json_int_t)cause->waits, "longest_s",
                                cell_to_json(seconds(cause->longest_ns)), "waiters",
                                tids_to_json(timeline, &cause->waiter_ids), "wakers",
                                tids_to_json(timeline, &cause->waker_ids), "outside_wakers",
                                outsiders, "site",
                                text_to_json(wait_site_text(session, cause->node_id, &arena)),
                                "waker_site",
                                text_to_json(wait_site_text(session, cause->waker_node_id, &arena)),
                                "stack", stack_to_json(session, cause->node_id), "waker_stack",
                                stack_to_json(session, cause->waker_node_id)));
        }
        return list;
}

static void add_function(struct table_data *table, const char *name, const struct module *module,
                         uint64_t ns)
{
        table_add_row(table);
        table_put(table, COLUMN("function"), cell_text(name));
        table_put(table, COLUMN("module"), cell_text(module ? module->label : NULL));
        table_put(table, COLUMN("seconds"), seconds(ns));
        table_put(table, COLUMN("language"), cell_text(module ? module->traits->language : NULL));
}

static json_t *path_to_json(const struct threads *threads)
{
        const struct critical_path *path = &threads->path;
        const struct session *session = threads->timeline.profile->session;
        _cleanup_(table_free) struct table_data tracks = { 0 };
        _cleanup_(table_free) struct table_data functions = { 0 };
        _cleanup_(table_free) struct table_data states = { 0 };

        for (uint32_t id = 1; id < path->by_track.count; id++) {
                uint64_t ns = state_times_sum(&path->by_track.items[id]);
                if (ns == 0)
                        continue;

                add_track(&tracks, &threads->timeline.tracks.items[id]);
                table_put(&tracks, COLUMN("seconds"), seconds(ns));
                put_times(&tracks, &path->by_track.items[id]);
        }

        vector_foreach(share, &path->by_function)
                add_function(&functions,
                             session->functions.items[share->function_id].name ?: "[not sampled]",
                             share->function_id ? session_module(session, share->function_id)
                                                : NULL,
                             share->ns);

        /* With these the rows add up to the path. */
        static const char *const rest[STATE_COUNT] = {
                [STATE_RUNNABLE] = "[waiting for a CPU]", [STATE_UNKNOWN] = "[unknown]"
        };
        for (int state = 0; state < STATE_COUNT; state++)
                if (rest[state] && path->times.ns[state])
                        add_function(&functions, rest[state], /* module= */ NULL,
                                     path->times.ns[state]);

        table_add_row(&states);
        put_times(&states, &path->times);
        json_auto_t *state_rows = table_to_json(&states);
        const struct cpu_waits *waits = &threads->cpu_waits;
        const struct json_member causes[] = {
                { "other_work_s", cell_to_json(seconds(waits->other_work_ns)) },
                { "quota_s",
                  cell_to_json(waits->may_be_quota ? CELL_NONE : seconds(waits->throttled_ns)) },
                { "own_threads_s", cell_to_json(seconds(waits->own_ns)) },
                { "brief_s", cell_to_json(seconds(waits->brief_ns)) },
        };
        return json_pack("{so sb so so sO so}", "seconds", cell_to_json(seconds(path->total_ns)),
                         "uncertain",
                         path->times.ns[STATE_SPINNING] || path->times.ns[STATE_UNKNOWN],
                         "functions", table_to_json(&functions), "threads", table_to_json(&tracks),
                         "states", json_array_get(state_rows, 0), "cpu_waits",
                         json_from_members(causes, ARRAY_SIZE(causes)));
}

void threads_view_fill_regions(struct table_data *table, const struct threads *threads,
                               size_t limit)
{
        const struct session *session = threads->timeline.profile->session;
        bool has_several_processes = false;

        vector_foreach(region, &threads->regions)
                has_several_processes |= region->process != threads->regions.items[0].process;

        for (size_t i = 0; i < MIN(threads->regions.count, limit); i++) {
                const struct region *region = &threads->regions.items[i];

                table_add_row(table);
                table_put(table, TEXT_COLUMN("parallel region", SHOW_NAME),
                          cell_text(region_text(session, region, &table->arena)));
                table_put(table, COLUMN("function"), cell_text(region->function));
                table_put(table, COLUMN("language"),
                          cell_text(session_language(session, region->body_id)));
                table_put(table, COLUMN("body"),
                          cell_text(session->functions.items[region->body_id].name));
                table_put(table, COLUMN("file"),
                          cell_text(session->files.items[region->file_id].path));
                table_put(table, COLUMN("line"),
                          region->line ? cell_integer(region->line) : CELL_NONE);
                table_put(table, COLUMN("pid", has_several_processes ? "PID" : NULL, SHOW_NUMBER),
                          cell_integer(region->process->pid));
                table_put(table, COLUMN("threads", "threads", SHOW_COUNT),
                          cell_integer(region->thread_count));
                table_put(table, COLUMN("seconds", "time", SHOW_SECONDS), seconds(region->wall_ns));
                table_put(table, COLUMN("imbalance_s"), seconds(region->imbalance.excess_ns));
                table_put(table, COLUMN("imbalance_pct", "imbalance", SHOW_PERCENT),
                          cell_real(imbalance_percent(&region->imbalance)));
                table_put(table, COLUMN("waiting_s"), seconds(region->waiting_ns));
                table_put(table, COLUMN("waiting_pct", "waiting", SHOW_PERCENT),
                          cell_real(region_waiting_percent(region)));
        }
}

static json_t *texts_to_json(const string_vector *texts)
{
        json_t *list = json_array();

        vector_foreach(text, texts)
                json_array_append_new(list, text_to_json(*text));
        return list;
}

int threads_view_write_data(const struct threads *threads, enum output_format format, FILE *file)
{
        const struct timeline *timeline = &threads->timeline;
        _cleanup_(table_free) struct table_data table = { 0 };
        _cleanup_(table_free) struct table_data regions = { 0 };

        fill_threads(&table, timeline);
        if (format == OUTPUT_CSV)
                return table_write_csv(&table, file);

        json_t *concurrency = json_array(), *findings = json_array();
        vector_foreach(ns, &threads->concurrency.running_ns)
                json_array_append_new(concurrency, cell_to_json(seconds(*ns)));
        vector_foreach(finding, &threads->findings)
                json_array_append_new(findings, json_pack("{ss so so}", "kind",
                                                          finding_kind_name(finding->kind), "text",
                                                          text_to_json(finding->text), "seconds",
                                                          cell_to_json(seconds(finding->ns))));
        threads_view_fill_regions(&regions, threads, SIZE_MAX);

        const struct json_member members[] = {
                { "session", heading_to_json(timeline->profile) },
                { "wall_s", cell_to_json(seconds(span_ns(timeline->range))) },
                { "cpu_s", cell_to_json(seconds(threads->cpu_ns)) },
                { "lost_events",
                  json_integer((json_int_t)timeline->profile->session->row.lost_switches) },
                { "threads", table_to_json(&table) },
                { "objects", causes_to_json(threads) },
                { "regions", table_to_json(&regions) },
                { "concurrency_s", concurrency },
                { "critical_path", path_to_json(threads) },
                { "findings", findings },
                { "notes", texts_to_json(&threads->notes) },
                { "looked_at", text_to_json(threads->looked_at) },
                { "not_seen", texts_to_json(&threads->not_seen) },
        };
        return json_write(json_from_members(members, ARRAY_SIZE(members)), file);
}
