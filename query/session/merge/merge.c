#include "query/session/merge/merge.h"

#include "lib/base/log.h"
#include "query/session/merge/coverage.h"
#include "query/session/merge/merged_samples.h"
#include "query/session/merge/merged_stacks.h"
#include "query/session/merge/merged_tasks.h"
#include "query/session/merge/read_ahead.h"

enum {
        MOST_RECORDED_NOTES = 8
};

struct merge {
        struct merge_plan plan;
        struct row_pool pool;
        struct merged_tasks tasks;
        struct merged_stacks stacks;
        struct merged_samples samples;
        struct interner recorded_notes;
        struct session_writer *writer;
};

static void merge_free(struct merge *merge)
{
        session_writer_free(merge->writer);
        interner_free(&merge->recorded_notes);
        merged_samples_free(&merge->samples);
        merged_stacks_free(&merge->stacks);
        merged_tasks_free(&merge->tasks);
        row_pool_free(&merge->pool);
        merge_plan_free(&merge->plan);
}

void selection_free(struct selection *selection)
{
        vector_free(&selection->places);
}

static int add_notes(struct merge *merge, const struct planned_file *file,
                     const struct loaded_file *loaded)
{
        struct merge_plan *plan = &merge->plan;
        const char *label = plan->labels.items[file->input];
        bool is_labelled = plan->labels.count > 1;

        for (size_t id = 1; id < loaded->session->notes.count; id++) {
                const char *text = loaded->session->notes.items[id].text;
                uint32_t index;

                int r = interner_add_string(&merge->recorded_notes, text, &index);
                if (r < 0)
                        return r;
                if (r == 0 || index >= MOST_RECORDED_NOTES)
                        continue;

                r = merge_plan_note(plan, "%s%s%s", is_labelled ? label : "",
                                    is_labelled ? ": " : "", text);
                if (r < 0)
                        return r;
        }

        if (!loaded->has_counts)
                return 0;
        return merge_plan_note(
                plan, "the exact counts of %s are left out, because they are of its whole run%s",
                label, loaded->has_probes ? "; its probes distort the times" : "");
}

static int add_file(struct merge *merge, struct read_ahead *ahead, struct planned_file *file,
                    struct error *err)
{
        _cleanup_(loaded_file_free) struct loaded_file loaded = { 0 };

        int r = read_ahead_next(ahead, &loaded, err);
        if (r == -ENOENT && merge->plan.selection->places.items[file->input].is_series) {
                log_ignored(r, err, "reading %s, which was dropped from its series", file->path);
                file->is_dropped = true;
                *err = (struct error){ 0 };
                return 0;
        }
        if (r < 0)
                return r;

        /* A live file has grown since it was planned. */
        r = merge_plan_update_file(&merge->plan, file, loaded.session);
        if (r < 0)
                return r;

        if (!merge->plan.skips_stacks) {
                r = merged_tasks_add(&merge->tasks, &merge->pool, &merge->plan, file, &loaded, err);
                if (r < 0)
                        return r;

                r = merged_stacks_add(&merge->stacks, &merge->pool, &merge->plan, &loaded);
                if (r < 0)
                        return r;
        }

        r = merged_samples_add(&merge->samples, &loaded);
        if (r < 0)
                return r;

        return add_notes(merge, file, &loaded);
}

static int add_head(struct merge *merge)
{
        struct merge_plan *plan = &merge->plan;
        size_t notes = merge->recorded_notes.keys.count;

        merged_samples_conclude(&merge->samples);
        int r = coverage_conclude(plan);
        if (r < 0)
                return r;

        if (notes > MOST_RECORDED_NOTES) {
                r = merge_plan_note(plan,
                                    "%zu more notes are left out; a shorter range shows its own",
                                    notes - MOST_RECORDED_NOTES);
                if (r < 0)
                        return r;
        }

        row_pool_add(&merge->pool, TABLE_SESSION, &plan->row);
        vector_foreach(measure, &plan->measures)
                row_pool_add(&merge->pool, TABLE_MEASURES, measure);
        for (size_t id = 1; id < plan->events.count; id++)
                row_pool_add(&merge->pool, TABLE_EVENTS, &plan->events.items[id]);
        vector_foreach(gap, &plan->gaps)
                row_pool_add(&merge->pool, TABLE_GAPS, gap);
        vector_foreach(note, &plan->notes.keys)
                row_pool_add(&merge->pool, TABLE_NOTES, &(struct note_row){ .text = note->data });
        return merge->pool.has_failed ? -ENOMEM : 0;
}

/* Carries out the plan. The result is in the pool, and also in the writer if there is one. */
static int run(struct merge *merge, enum session_part part, struct error *err)
{
        _cleanup_(read_ahead_close) struct read_ahead ahead = {
                .plan = &merge->plan,
                .grain = &merge->samples.grain,
        };
        int r;

        merged_samples_begin(&merge->samples, &merge->plan, &merge->pool, merge->writer);
        vector_foreach(file, &merge->plan.files) {
                if (part == SESSION_HEAD) {
                        merged_samples_add_totals(&merge->samples, file);
                        continue;
                }

                r = add_file(merge, &ahead, file, err);
                if (r < 0)
                        return r;
        }
        merged_stacks_conclude(&merge->pool);

        r = add_head(merge);
        if (r < 0)
                return r;

        if (!merge->writer)
                return 0;
        session_writer_put_rows(merge->writer, &merge->pool.rows);
        return session_writer_commit(merge->writer, err);
}

static int describe_origin(const struct merge *merge, struct session *session)
{
        const struct merge_plan *plan = &merge->plan;

        session->origin.inputs = plan->labels.count;
        session->origin.lacks_stacks = plan->skips_stacks;
        vector_foreach(file, &plan->files) {
                const char *path = arena_strdup(&session->arena, file->path);

                if (!path || vector_push(&session->origin.paths, path) < 0)
                        return -ENOMEM;
                session->origin.parts +=
                        !file->is_dropped && plan->selection->places.items[file->input].is_series;
        }
        return 0;
}

/* Opens the merged rows as a session, which takes them. */
static int open_result(struct merge *merge, enum session_part part, struct session **out,
                       struct error *err)
{
        const struct selection *selection = merge->plan.selection;
        const char *path = selection->places.count == 1
                                   ? session_place_path(&selection->places.items[0])
                                   : "the merged session";
        _cleanup_(session_freep) struct session *session = NULL;
        struct session_reader *reader;
        int r;

        if (merge->writer)
                r = session_reader_adopt(session_writer_release(merge->writer), path, &reader, err);
        else
                r = session_reader_of_rows(&merge->pool.rows, &reader, err);
        if (r < 0)
                return r;

        r = session_of_reader(reader, path, part, &session, err);
        if (r < 0)
                return r;

        r = describe_origin(merge, session);
        if (r < 0)
                return r;

        *out = take_pointer(session);
        return 0;
}

int merge_open(const struct selection *selection, enum session_part part, struct session **out,
               struct error *err)
{
        _cleanup_(merge_free) struct merge merge = { 0 };
        _cleanup_close_ int fd = -1;

        int r = merge_plan_make(&merge.plan, selection, err);
        if (r < 0)
                return r;

        if (selection->needs & NEEDS_DATABASE) {
                r = session_writer_create_unnamed(&fd, &merge.writer, err);
                if (r < 0)
                        return r;
        }

        r = run(&merge, part, err);
        if (r < 0)
                return r;

        return open_result(&merge, part, out, err);
}

static int copy_to_stream(int fd, FILE *file, struct error *err)
{
        char block[1 << 16];
        ssize_t size;

        while ((size = read(fd, block, sizeof(block))) > 0)
                if (fwrite(block, 1, size, file) != (size_t)size)
                        return error_errno(err, "cannot write the session");
        return size < 0 ? error_errno(err, "cannot read the session back") : 0;
}

int merge_save(const struct selection *selection, FILE *file, struct session **summary,
               struct error *err)
{
        _cleanup_(merge_free) struct merge merge = { 0 };
        _cleanup_close_ int fd = -1;
        struct selection everything = *selection;

        everything.needs = NEEDS_DATABASE;
        int r = merge_plan_make(&merge.plan, &everything, err);
        if (r < 0)
                return r;

        r = session_writer_create_unnamed(&fd, &merge.writer, err);
        if (r < 0)
                return r;

        /* The file is a finished session of its own, and no part of a series. */
        merge.plan.row.keep_s = 0;
        if (session_state_is_live(merge.plan.row.state))
                merge.plan.row.state = "complete";

        r = run(&merge, SESSION_WHOLE, err);
        if (r < 0)
                return r;

        r = copy_to_stream(fd, file, err);
        if (r < 0)
                return r;

        return open_result(&merge, SESSION_HEAD, summary, err);
}
