#include "query/session/merge/merge_plan.h"

#include <assert.h>
#include <stdarg.h>

#include "lib/base/clock.h"
#include "lib/base/log.h"
#include "lib/base/numbers.h"
#include "lib/base/text.h"
#include "query/session/merge/merged_events.h"

enum {
        MOST_SAMPLES_IN_HASTE = 5000000
};

void merge_plan_free(struct merge_plan *plan)
{
        vector_free(&plan->files);
        vector_free(&plan->labels);
        vector_free(&plan->events);
        vector_free(&plan->measures);
        vector_free(&plan->gaps);
        interner_free(&plan->notes);
        arena_free(&plan->arena);
}

int merge_plan_note(struct merge_plan *plan, const char *format, ...)
{
        char text[1024];
        uint32_t index;
        va_list arguments;

        va_start(arguments, format);
        vsnprintf(text, sizeof(text), format, arguments);
        va_end(arguments);
        return interner_add_string(&plan->notes, text, &index) < 0 ? -ENOMEM : 0;
}

static struct time_range span_of(const struct session_row *row)
{
        return (struct time_range){ row->started_ns, row->started_ns + row->duration_ns };
}

struct time_range merge_plan_clip(const struct merge_plan *plan, const struct session_row *row)
{
        return time_range_overlap(span_of(row), plan->range);
}

static void clip_file(const struct merge_plan *plan, struct planned_file *file)
{
        size_t kept = 0;

        for (size_t i = 0; i < file->covered_count; i++) {
                file->covered[kept] = time_range_overlap(file->covered[i], plan->range);
                kept += time_range_length(file->covered[kept]) > 0;
        }
        file->covered_count = kept;
}

int merge_plan_update_file(struct merge_plan *plan, struct planned_file *file,
                           const struct session *head)
{
        file->span = merge_plan_clip(plan, &head->row);
        file->covered_count = head->covered.count;
        if (!file->covered_count)
                return 0;

        file->covered = arena_copy(&plan->arena, head->covered.items,
                                   head->covered.count * sizeof(*file->covered));
        if (!file->covered)
                return -ENOMEM;
        clip_file(plan, file);
        return 0;
}

struct time_range planned_files_overlap(const struct planned_file *a, const struct planned_file *b)
{
        for (size_t i = 0, k = 0; i < a->covered_count && k < b->covered_count;) {
                struct time_range both = time_range_overlap(a->covered[i], b->covered[k]);

                if (time_range_length(both))
                        return both;
                if (a->covered[i].until_ns < b->covered[k].until_ns)
                        i++;
                else
                        k++;
        }
        return (struct time_range){ 0 };
}

/* A copy of a table's rows, with row 0, that lasts as long as the plan. NULL if memory ran out. */
static void *keep_rows(struct merge_plan *plan, enum table table, const void *rows, size_t count,
                       size_t row_size)
{
        char *kept = arena_copy(&plan->arena, rows, count * row_size);

        for (size_t id = 1; kept && id < count; id++)
                if (row_keep_strings(table, kept + id * row_size, &plan->arena) < 0)
                        return NULL;
        return kept;
}

static int add_file(struct merge_plan *plan, uint32_t input, uint32_t part,
                    const struct session *head)
{
        struct planned_file file = {
                .input = input,
                .part = part,
                .path = arena_strdup(&plan->arena, head->path),
                .row = head->row,
                .events = keep_rows(plan, TABLE_EVENTS, head->events.items, head->events.count,
                                    sizeof(struct event_row)),
                .event_count = head->events.count,
                .measures = keep_rows(plan, TABLE_MEASURES, head->measures.items,
                                      head->measures.count, sizeof(struct measure_row)),
        };
        if (!file.path || !file.events || !file.measures ||
            row_keep_strings(TABLE_SESSION, &file.row, &plan->arena) < 0)
                return -ENOMEM;

        int r = merge_plan_update_file(plan, &file, head);
        if (r < 0)
                return r;

        return vector_push(&plan->files, file);
}

/* A part of a series that cannot be opened is left out, so that the others can still be read. */
static int read_head(struct merge_plan *plan, uint32_t input, uint32_t part, struct error *err)
{
        const struct session_place *place = &plan->selection->places.items[input];
        _cleanup_(session_freep) struct session *head = NULL;

        int r = session_place_open(place, part, &head, err);
        if (r == 0)
                return add_file(plan, input, part, head);
        if (!place->is_series || r == -ENOMEM)
                return r;

        /* These two mean that the part was just dropped, or has only just begun. */
        if (r == -ENOENT || r == -EAGAIN) {
                log_ignored(r, err, "opening part %u of %s", part, session_place_path(place));
                r = 0;
        } else {
                r = merge_plan_note(plan, "a part is left out: %s", err->message);
        }
        *err = (struct error){ 0 };
        return r;
}

static int read_heads(struct merge_plan *plan, uint32_t input, struct error *err)
{
        const struct session_place *place = &plan->selection->places.items[input];
        size_t first = plan->files.count;
        uint64_t next_part = 0;

        /* If the newest part is not live, another may have taken over since the listing. */
        for (bool may_have_more = true; may_have_more;) {
                _cleanup_vector_ u32_vector parts = { 0 };
                size_t known = plan->files.count;

                int r = session_place_list_parts(place, &parts, err);
                if (r < 0)
                        return r;

                vector_foreach(part, &parts) {
                        if (*part < next_part)
                                continue;

                        r = read_head(plan, input, *part, err);
                        if (r < 0)
                                return r;
                        next_part = (uint64_t)*part + 1;
                }

                may_have_more = plan->files.count > known &&
                                !session_state_is_live(vector_last(&plan->files)->row.state);
        }

        if (plan->files.count == first && plan->notes.keys.count)
                return error_set(
                        err, -EBADMSG, "no part of %s can be read; %s", session_place_path(place),
                        (const char *)interner_key(&plan->notes, plan->notes.keys.count - 1));
        if (plan->files.count == first)
                return error_set(err, -ENOENT, "the series %s has no parts",
                                 session_place_path(place));

        const char *label = session_place_path(place);
        if (place->is_in_store || plan->selection->places.count == 1)
                label = arena_printf(&plan->arena, "session %u",
                                     plan->files.items[first].row.number);
        return label ? vector_push(&plan->labels, label) : -ENOMEM;
}

/* From the start of the first file to the end of the last. */
static struct time_range extent(const struct merge_plan *plan)
{
        struct time_range all = { UINT64_MAX, 0 };

        vector_foreach(file, &plan->files)
                all = (struct time_range){ MIN(all.since_ns, span_of(&file->row).since_ns),
                                           MAX(all.until_ns, span_of(&file->row).until_ns) };
        return all;
}

static int refuse_range(const struct merge_plan *plan, struct time_range all, struct error *err)
{
        struct time_range range = plan->range;
        bool is_one = plan->labels.count == 1;
        bool is_in_gap = time_range_length(time_range_overlap(all, range)) > 0;
        char when[128];

        if (!range.until_ns)
                snprintf(when, sizeof(when), "since %s", format_date(range.since_ns).text);
        else if (!range.since_ns)
                snprintf(when, sizeof(when), "before %s", format_date(range.until_ns).text);
        else
                snprintf(when, sizeof(when), "from %s", time_range_describe(range).text);

        error_format(err, 0, "nothing was recorded %s: %s %s %s%s", when,
                     is_one ? plan->labels.items[0] : "the sessions", is_one ? "covers" : "cover",
                     time_range_describe(all).text, is_in_gap ? ", with a gap there" : "");
        return error_remedy(err, -ENODATA, "`hotline list` shows what your other sessions cover.");
}

static int compare_files(const void *left, const void *right)
{
        const struct planned_file *a = left, *b = right;

        if (a->span.since_ns != b->span.since_ns)
                return COMPARE(a->span.since_ns, b->span.since_ns);
        return COMPARE(a->input, b->input) ?: COMPARE(a->part, b->part);
}

static int choose_files(struct merge_plan *plan, struct error *err)
{
        struct time_range all = extent(plan);
        uint64_t last_ns = plan->selection->last_ns, end_ns = all.until_ns;
        size_t kept = 0;
        bool has_recording = !time_range_is_set(plan->selection->range);

        plan->range = plan->selection->range;
        if (last_ns)
                plan->range = (struct time_range){
                        .since_ns = (end_ns - MIN(end_ns, last_ns)) / NS_PER_S * NS_PER_S,
                };

        vector_foreach(file, &plan->files) {
                file->span = merge_plan_clip(plan, &file->row);
                clip_file(plan, file);

                /* A part that has only just begun has no length yet. */
                bool has_just_begun = !file->row.duration_ns &&
                                      file->span.since_ns == file->span.until_ns &&
                                      file->span.since_ns != time_range_end(plan->range);
                has_recording |= file->covered_count ||
                                 (has_just_begun && !text_equal(file->row.state, "paused"));
                if (time_range_length(file->span) || has_just_begun)
                        plan->files.items[kept++] = *file;
        }
        if (kept == 0 || !has_recording)
                return refuse_range(plan, all, err);

        plan->files.count = kept;
        vector_sort(&plan->files, compare_files);
        return 0;
}

/* Keeps `*common` if `value` is the same, and otherwise replaces it for good. */
static void keep_if_equal(const char **common, const char *value, const char *otherwise)
{
        if (!*common || !value || !text_equal(*common, value))
                *common = otherwise;
}

static int describe_machines(struct merge_plan *plan)
{
        _cleanup_(interner_free) struct interner hosts = { 0 };
        struct session_row *row = &plan->row;
        uint32_t index;

        vector_foreach(file, &plan->files) {
                if (interner_add_string(&hosts, file->row.host, &index) < 0)
                        return -ENOMEM;
                keep_if_equal(&row->cpus, file->row.cpus, MIXED);
                keep_if_equal(&row->kernel, file->row.kernel, MIXED);
                keep_if_equal(&row->architecture, file->row.architecture, MIXED);
                keep_if_equal(&row->cpu_model, file->row.cpu_model, /* otherwise= */ NULL);
        }
        if (hosts.keys.count > 1)
                row->host = arena_printf(&plan->arena, "%zu hosts", hosts.keys.count);
        return row->host ? 0 : -ENOMEM;
}

/* Notes what the merged session lacks of a file, or refuses a view that needs it. */
static int note_omissions(struct merge_plan *plan, const struct planned_file *file,
                          struct error *err)
{
        const char *label = plan->labels.items[file->input];
        bool has_waits = file->row.lost_switches != NOT_MEASURED;

        if (has_waits && plan->selection->needs & NEEDS_WAITS) {
                error_format(err, 0, "the waits of threads cannot be merged");
                return error_remedy(err, -EINVAL, "Give one session at a time.");
        }
        if (has_waits) {
                int r = merge_plan_note(
                        plan, "the waits of %s are left out: they cannot be cut or merged", label);
                if (r < 0)
                        return r;
        }

        if (!text_equal(file->row.unwind, "none") || text_equal(plan->row.unwind, "none"))
                return 0;
        return merge_plan_note(plan, "%s has no stacks, so its samples add to no caller's total",
                               label);
}

static int describe_recording(struct merge_plan *plan, struct error *err)
{
        struct session_row *row = &plan->row;
        int r;

        *row = vector_last(&plan->files)->row;
        row->started_ns = plan->files.items[0].span.since_ns;
        row->lost_switches = NOT_MEASURED;
        row->lost_mapping_records = 0;
        if (plan->labels.count > 1) {
                row->number = row->keep_s = 0;
                row->name = NULL;
                row->mode = "merged";
        }

        vector_foreach(file, &plan->files) {
                r = note_omissions(plan, file, err);
                if (r < 0)
                        return r;

                if (session_state_is_live(file->row.state))
                        row->state = file->row.state;
                row->lost_mapping_records += file->row.lost_mapping_records;
                row->left_out_children = MAX(row->left_out_children, file->row.left_out_children);
                row->peak_rss_kib = MAX(row->peak_rss_kib, file->row.peak_rss_kib);
                row->bucket_ns = MAX(row->bucket_ns, file->row.bucket_ns);
                row->stores_source = row->stores_source || file->row.stores_source;
                keep_if_equal(&row->target, file->row.target, "several targets");
                keep_if_equal(&row->version, file->row.version, MIXED);
                plan->samples += file->events[1].samples;
        }

        plan->keeps_levels = plan->selection->needs & NEEDS_DATABASE && plan->labels.count == 1 &&
                             plan->files.count == 1;
        plan->skips_stacks = plan->selection->needs & NEEDS_HASTE && plan->labels.count == 1 &&
                             plan->files.count > 1 && plan->samples > MOST_SAMPLES_IN_HASTE;
        if (plan->skips_stacks) {
                r = merge_plan_note(
                        plan,
                        "a shorter range, or `hotline report`, shows how far to trust the stacks");
                if (r < 0)
                        return r;
        }

        return describe_machines(plan);
}

int merge_plan_make(struct merge_plan *plan, const struct selection *selection, struct error *err)
{
        int r;

        assert(!plan->selection);
        assert(selection->places.count > 0);

        plan->selection = selection;
        for (uint32_t input = 0; input < selection->places.count; input++) {
                r = read_heads(plan, input, err);
                if (r < 0)
                        return r;
        }

        r = choose_files(plan, err);
        if (r < 0)
                return r;

        r = describe_recording(plan, err);
        if (r < 0)
                return r;

        return merged_events_plan(plan, err);
}
