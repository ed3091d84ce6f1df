#include "query/views/report.h"

#include <assert.h>

#include "lib/base/interner.h"
#include "query/profile/counted.h"

static int number_places(const struct session *session, enum dimension by, u32_vector *places)
{
        _cleanup_(interner_free) struct interner keys = { 0 };
        _cleanup_(interner_free) struct interner texts = { 0 };

        vector_foreach(location, &session->locations) {
                struct {
                        uint32_t function_id, module_id, path, line, frame_id, language;
                } key = {
                        .function_id = by & (BY_FUNCTION | BY_LINE | BY_ADDRESS)
                                               ? location->function_id
                                               : 0,
                        .module_id = by & BY_MODULE
                                             ? session_module_id(session, location->function_id)
                                             : 0,
                        .line = by & BY_LINE ? location->line : 0,
                        .frame_id = by & BY_ADDRESS ? location->frame_id : 0,
                };
                uint32_t index;

                if (by & (BY_FILE | BY_LINE) &&
                    interner_add_string(&texts, session->files.items[location->file_id].path ?: "",
                                        &key.path) < 0)
                        return -ENOMEM;
                if (by & BY_LANGUAGE &&
                    interner_add_string(&texts, session_language(session, location->function_id),
                                        &key.language) < 0)
                        return -ENOMEM;
                if (interner_add(&keys, &key, sizeof(key), &index) < 0 ||
                    vector_push(places, index + 1) < 0)
                        return -ENOMEM;
        }
        return 0;
}

static int add_unsampled_processes(const struct profile *profile, tally_vector *rows)
{
        const struct session *session = profile->session;
        _cleanup_vector_ byte_vector has_samples = { 0 };
        if (vector_extend_to(&has_samples, session->processes.count) < 0)
                return -ENOMEM;

        vector_foreach(row, rows)
                has_samples.items[process_first_id(
                        &session->processes.items[row->context.process_id])] = true;

        for (uint32_t id = 1; id < session->processes.count; id++)
                if (!has_samples.items[id] && !session->processes.items[id].first_id &&
                    filter_keeps_process(profile->filter, &session->processes.items[id]) &&
                    vector_push(rows, (struct tally_row){ .context.process_id = id }) < 0)
                        return -ENOMEM;
        return 0;
}

static int compare_contexts(const struct context *a, const struct context *b)
{
        if (a->process_id != b->process_id)
                return COMPARE(a->process_id, b->process_id);
        if (a->thread_id != b->thread_id)
                return COMPARE(a->thread_id, b->thread_id);
        if (a->cpu != b->cpu || a->member_id != b->member_id)
                return COMPARE(a->cpu, b->cpu) ?: COMPARE(a->member_id, b->member_id);
        return strcmp(a->system_call ?: "", b->system_call ?: "")
                       ?: strcmp(a->object ?: "", b->object ?: "");
}

static int compare_by_self(const void *left, const void *right)
{
        const struct tally_row *a = left, *b = right;

        if (a->self.weight != b->self.weight)
                return COMPARE(b->self.weight, a->self.weight);
        if (a->total.weight != b->total.weight)
                return COMPARE(b->total.weight, a->total.weight);
        return COMPARE(a->place, b->place) ?: compare_contexts(&a->context, &b->context);
}

static int compare_by_total(const void *left, const void *right)
{
        const struct tally_row *a = left, *b = right;
        return COMPARE(b->total.weight, a->total.weight) ?: compare_by_self(a, b);
}

uint32_t report_function_of(const struct session *session, enum dimension by,
                            const struct tally_row *row)
{
        return row->place && (by & ~BY_MODULE) == BY_FUNCTION
                       ? session->locations.items[row->location].function_id
                       : 0;
}

static int compare_by_calls(const void *left, const void *right, void *context)
{
        const struct session *session = context;
        const struct tally_row *a = left, *b = right;
        const struct function_count *counts = session->counts.functions.items;
        uint64_t a_calls = counts[report_function_of(session, BY_FUNCTION, a)].calls;
        uint64_t b_calls = counts[report_function_of(session, BY_FUNCTION, b)].calls;

        /* Adding one wraps NOT_MEASURED to 0, which puts it last. */
        return COMPARE(b_calls + 1, a_calls + 1) ?: compare_by_self(a, b);
}

static int add_counted_functions(const struct profile *profile, const u32_vector *places,
                                 enum report_order order, tally_vector *rows)
{
        const struct session *session = profile->session;
        _cleanup_vector_ byte_vector has_row = { 0 };
        size_t first = order == ORDER_BY_CALLS ? 0 : rows->count;
        if (vector_extend_to(&has_row, session->functions.count) < 0)
                return -ENOMEM;

        vector_foreach(row, rows)
                has_row.items[report_function_of(session, BY_FUNCTION, row)] = true;
        for (uint32_t id = 1; id < session->functions.count; id++) {
                uint32_t location = counted_function(profile, id)->location;
                if (has_row.items[id] || location >= places->count ||
                    !counted_is_listed(profile, id))
                        continue;

                struct tally_row row = { .place = places->items[location], .location = location };
                if (vector_push(rows, row) < 0)
                        return -ENOMEM;
        }

        if (rows->count > first)
                qsort_r(rows->items + first, rows->count - first, sizeof(*rows->items),
                        compare_by_calls, (void *)session);
        return 0;
}

size_t report_shorten(const struct profile *profile, enum dimension by, size_t most_hot,
                      size_t most, tally_vector *rows)
{
        size_t kept = 0, wanted = 0;

        vector_foreach(row, rows) {
                uint32_t function_id = report_function_of(profile->session, by, row);
                bool is_counted = counted_function(profile, function_id)->calls != NOT_MEASURED;
                if (!is_counted && cost_is_zero(&row->self))
                        continue;

                if (wanted++ < most_hot || (is_counted && kept < most))
                        rows->items[kept++] = *row;
        }
        rows->count = kept;
        return wanted - kept;
}

int report_build(const struct profile *profile, enum dimension by, enum report_order order,
                 tally_vector *rows)
{
        const struct filter *filter = profile->filter;
        _cleanup_vector_ u32_vector places = { 0 };

        assert(rows->count == 0);

        int r = number_places(profile->session, by, &places);
        if (r < 0)
                return r;

        r = tally(profile, &places, by, rows);
        if (r < 0)
                return r;

        bool is_narrowed = filter->threads || filter_selects_groups(filter) || filter->modules ||
                           filter->cpus.count || filter->until_ns ||
                           profile->shown.samples < profile->whole.samples;
        if (by == BY_PROCESS && !is_narrowed) {
                r = add_unsampled_processes(profile, rows);
                if (r < 0)
                        return r;
        }

        vector_sort(rows, order == ORDER_BY_TOTAL ? compare_by_total : compare_by_self);

        bool has_counts = profile->session->counts.sources.count > 1;
        if (has_counts && (by & ~BY_MODULE) == BY_FUNCTION)
                return add_counted_functions(profile, &places, order, rows);
        return 0;
}
