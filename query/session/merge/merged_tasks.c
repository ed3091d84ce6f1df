#include "query/session/merge/merged_tasks.h"

#include "lib/base/text.h"

struct mapping {
        struct merged_tasks *tasks;
        struct row_pool *pool;
        const struct merge_plan *plan;
        const struct planned_file *file;
        const struct session *session;
        u32_vector runs; /* merged ids, by the file's own */
        u32_vector processes;
        u32_vector threads;
        struct error *err;
};

static void mapping_free(struct mapping *mapping)
{
        vector_free(&mapping->runs);
        vector_free(&mapping->processes);
        vector_free(&mapping->threads);
}

/* Turns a time in the file into one in the merge, or into NOT_MEASURED outside the range. */
static uint64_t move_time(const struct mapping *mapping, uint64_t time_ns)
{
        uint64_t wall_ns = mapping->session->row.started_ns + time_ns;
        uint64_t start_ns = mapping->plan->row.started_ns;

        if (time_ns == NOT_MEASURED || wall_ns < start_ns ||
            wall_ns > time_range_end(mapping->plan->range))
                return NOT_MEASURED;
        return MIN(wall_ns - start_ns, INT64_MAX);
}

/* Returns 0 for a run that the range cuts, since its totals are of all of it. */
static uint32_t map_run(const struct mapping *mapping, struct run_row row)
{
        uint64_t last_ns = MIN(row.end_ns, mapping->session->row.duration_ns);

        row.start_ns = move_time(mapping, row.start_ns);
        row.end_ns = move_time(mapping, row.end_ns);
        if (row.start_ns == NOT_MEASURED || move_time(mapping, last_ns) == NOT_MEASURED)
                return 0;
        return row_pool_add(mapping->pool, TABLE_RUNS, &row);
}

/* Returns 0 for an event that the merge lacks. */
static uint32_t map_event(const struct mapping *mapping, uint32_t id)
{
        const char *name = mapping->session->events.items[id].name;

        for (uint32_t merged_id = 1; merged_id < mapping->plan->events.count; merged_id++)
                if (text_equal(mapping->plan->events.items[merged_id].name, name))
                        return merged_id;
        return 0;
}

static int map_runs(struct mapping *mapping)
{
        const struct session *session = mapping->session;
        if (vector_extend_to(&mapping->runs, session->runs.count) < 0)
                return -ENOMEM;

        for (uint32_t id = 1; id < session->runs.count; id++)
                mapping->runs.items[id] = map_run(mapping, session->runs.items[id]);

        vector_foreach(total, &session->run_totals) {
                struct run_total_row row = { .run_id = mapping->runs.items[total->run_id],
                                             .event_id = map_event(mapping, total->event_id),
                                             .total = total->total };
                if (row.run_id && row.event_id)
                        row_pool_add(mapping->pool, TABLE_RUN_TOTALS, &row);
        }
        return 0;
}

static int check_is_counted_once(const struct mapping *mapping, const struct planned_file *other,
                                 const struct process_row *process)
{
        const struct planned_file *file = mapping->file;
        if (!other || other->input == file->input)
                return 0;

        struct time_range both = planned_files_overlap(file, other);
        if (!time_range_length(both))
                return 0;

        error_format(mapping->err, 0,
                     "%s and %s both hold %s (%u) on %s from %s, so it would count twice",
                     mapping->plan->labels.items[other->input],
                     mapping->plan->labels.items[file->input], process->name, process->pid,
                     process->host, time_range_describe(both).text);
        return error_remedy(mapping->err, -EINVAL,
                            "Give only one of them, or a range in which they do not overlap.");
}

/* Takes over the key. Returns NULL if memory ran out, for the key too. */
static struct known_process *find_known(struct merged_tasks *tasks, char *key)
{
        _cleanup_free_ char *owned = key;
        uint32_t index;

        if (!owned || interner_add_string(&tasks->keys, owned, &index) < 0 ||
            vector_extend_to(&tasks->known, index + 1) < 0)
                return NULL;
        return &tasks->known.items[index];
}

/* Maps a row of a process that the merge has already, under the same names or others. */
static int map_names(struct mapping *mapping, uint32_t id, uint32_t merged_first_id)
{
        struct process_row row = mapping->session->processes.items[id];
        const struct process_row *first =
                row_pool_row(mapping->pool, TABLE_PROCESSES, process_row, merged_first_id);

        if (text_equal(row.name, first->name) &&
            text_equal(row.arguments ?: "", first->arguments ?: "")) {
                mapping->processes.items[id] = merged_first_id;
                return 0;
        }

        row.first_id = merged_first_id;
        row.host = first->host;
        row.run_id = first->run_id;
        row.start_ns = row.end_ns = NOT_MEASURED;

        struct known_process *known = find_known(
                mapping->tasks, text_format("row %u %zu %s%s", row.first_id, strlen(row.name),
                                            row.name, row.arguments ?: ""));
        if (!known)
                return -ENOMEM;

        if (!known->process_id)
                known->process_id = row_pool_add(mapping->pool, TABLE_PROCESSES, &row);
        mapping->processes.items[id] = known->process_id;
        return known->process_id ? 0 : -ENOMEM;
}

static int map_process(struct mapping *mapping, uint32_t id)
{
        struct process_row row = mapping->session->processes.items[id];
        bool was_running = !row.start_ns || row.start_ns == NOT_MEASURED;

        if (row.first_id)
                return map_names(mapping, id, mapping->processes.items[row.first_id]);

        row.host = row.host ?: mapping->session->row.host;
        struct known_process *known =
                find_known(mapping->tasks, text_format("%u %zu %s%s", row.pid, strlen(row.host),
                                                       row.host, row.name));
        if (!known)
                return -ENOMEM;

        int r = check_is_counted_once(mapping, known->file, &row);
        if (r < 0)
                return r;

        r = check_is_counted_once(mapping, known->last_to_end, &row);
        if (r < 0)
                return r;

        row.run_id = mapping->runs.items[row.run_id];
        row.start_ns = move_time(mapping, row.start_ns);
        row.end_ns = move_time(mapping, row.end_ns);
        if (text_equal(row.host, mapping->plan->row.host))
                row.host = NULL;

        struct process_row *merged = NULL;
        if (known->process_id)
                merged = row_pool_row(mapping->pool, TABLE_PROCESSES, process_row,
                                      known->process_id);

        /* A process that outlived an earlier file, and was running when this one began, is the
         * same. */
        if (merged && was_running && merged->end_ns == NOT_MEASURED && known->file != mapping->file)
                merged->end_ns = row.end_ns;
        else
                known->process_id = row_pool_add(mapping->pool, TABLE_PROCESSES, &row);

        known->file = mapping->file;
        if (!known->last_to_end || known->last_to_end->span.until_ns < mapping->file->span.until_ns)
                known->last_to_end = mapping->file;
        return known->process_id ? map_names(mapping, id, known->process_id) : -ENOMEM;
}

static uint32_t map_cgroup(struct row_pool *pool, const struct cgroup_row *row)
{
        if (!row->id)
                return 0;

        row_pool_key_text(pool, row->path);
        row_pool_key_text(pool, row->unit);
        row_pool_key_text(pool, row->container);
        return row_pool_intern(pool, TABLE_CGROUPS, row);
}

static uint32_t map_thread(const struct mapping *mapping, uint32_t id)
{
        struct thread_row row = mapping->session->threads.items[id];

        row.process_id = mapping->processes.items[row.process_id];
        row.cgroup_id = map_cgroup(mapping->pool, session_cgroup(mapping->session, id));
        row_pool_key_numbers(mapping->pool, row.process_id, row.tid, row.cgroup_id);
        row_pool_key_text(mapping->pool, row.name);
        return row_pool_intern(mapping->pool, TABLE_THREADS, &row);
}

int merged_tasks_add(struct merged_tasks *tasks, struct row_pool *pool,
                     const struct merge_plan *plan, const struct planned_file *file,
                     struct loaded_file *loaded, struct error *err)
{
        const struct session *session = loaded->session;
        _cleanup_(mapping_free) struct mapping mapping = {
                .tasks = tasks,
                .pool = pool,
                .plan = plan,
                .file = file,
                .session = session,
                .err = err,
        };
        if (vector_extend_to(&mapping.processes, session->processes.count + 1) < 0 ||
            vector_extend_to(&mapping.threads, session->threads.count) < 0 ||
            map_runs(&mapping) < 0)
                return -ENOMEM;

        /* Both vectors first mark what is needed. A launched command stays the first process. */
        mapping.processes.items[1] = text_equal(plan->row.mode, "launch");
        vector_foreach(sample, &loaded->samples)
                mapping.threads.items[sample->thread_id] = true;
        for (uint32_t id = 1; id < session->threads.count; id++)
                mapping.processes.items[session->threads.items[id].process_id] |=
                        mapping.threads.items[id];

        for (size_t id = session->processes.count; id-- > 1;)
                mapping.processes.items[session->processes.items[id].first_id] |=
                        mapping.processes.items[id];

        for (uint32_t id = 1; id < session->processes.count; id++) {
                if (!mapping.processes.items[id])
                        continue;

                int r = map_process(&mapping, id);
                if (r < 0)
                        return r;
        }
        for (uint32_t id = 1; id < session->threads.count; id++)
                if (mapping.threads.items[id])
                        mapping.threads.items[id] = map_thread(&mapping, id);

        vector_foreach(sample, &loaded->samples)
                sample->thread_id = mapping.threads.items[sample->thread_id];
        return pool->has_failed ? -ENOMEM : 0;
}

void merged_tasks_free(struct merged_tasks *tasks)
{
        interner_free(&tasks->keys);
        vector_free(&tasks->known);
}
