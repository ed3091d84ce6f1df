#include "client/import/other_session.h"

struct copying {
        const struct session *other;
        struct imported *out;
        u32_vector files; /* by id; 0 for one that no count is in */
};

static void copying_free(struct copying *copying)
{
        vector_free(&copying->files);
}

static int copy_file(struct copying *copying, uint32_t id, uint32_t *file)
{
        const char *path = copying->other->files.items[id].path;

        int r = imported_add_file(copying->out, /* folder= */ NULL, path, /* built_ns= */ 0, file);
        if (r < 0)
                return r;

        copying->files.items[id] = *file;
        return 0;
}

/* Counts of only a part of a run are exact in their own session, but a lower bound in
 * any other. */
static bool is_of_part_of_run(const struct counts *counts, const struct function_count *count)
{
        return counts->shortfall && (counts_source_is(counts, count->calls_source, "probes") ||
                                     counts_source_is(counts, count->calls_source, "patches") ||
                                     counts_source_is(counts, count->lines_source, "probes"));
}

static int copy_function(struct copying *copying, uint32_t id, bool with_calls, uint32_t *index)
{
        const struct function_row *row = &copying->other->functions.items[id];
        const struct function_count *count = &copying->other->counts.functions.items[id];
        struct imported_function function = {
                .name = row->name,
                .symbol = row->symbol ?: row->name,
                .module = session_module(copying->other, id)->binary->name,
                .build_id = session_module(copying->other, id)->binary->build_id,
                .line = row->line,
                .calls = with_calls ? count->calls : NOT_MEASURED,
                .is_partial =
                        count->is_partial || is_of_part_of_run(&copying->other->counts, count),
                .omits_inlined = count->omits_inlined
        };

        int r = copy_file(copying, row->file_id, &function.file);
        if (r < 0)
                return r;

        return imported_add_function(copying->out, function, index);
}

static int copy_edge(struct copying *copying, const struct edge_count *edge)
{
        const struct location_row *call = &copying->other->locations.items[edge->caller_location];
        struct imported_count count = { .key = { .kind = IMPORTED_EDGE, .line = call->line },
                                        .count = edge->calls };

        int r = copy_function(copying, edge->callee_id, /* with_calls= */ false,
                              &count.key.function);
        if (r < 0)
                return r;

        r = copy_function(copying, call->function_id, /* with_calls= */ false, &count.key.other);
        if (r < 0)
                return r;

        r = copy_file(copying, call->file_id, &count.key.file);
        if (r < 0)
                return r;

        return imported_add_count(copying->out, count);
}

static int copy_line(struct copying *copying, const struct line_count *line)
{
        struct imported_count count = { .key = { .kind = IMPORTED_LINE, .line = line->line },
                                        .count = line->executions };

        int r = copy_function(copying, line->function_id, /* with_calls= */ false,
                              &count.key.function);
        if (r < 0)
                return r;

        r = copy_file(copying, line->file_id, &count.key.file);
        if (r < 0)
                return r;

        r = imported_add_count(copying->out, count);
        if (r < 0)
                return r;

        count.key.kind = IMPORTED_BRANCH;
        for (uint32_t i = 0; i < line->branch_count; i++) {
                const struct branch_count *branch =
                        &copying->other->counts.branches.items[line->first_branch + i];

                count.key.other = i;
                count.count = branch->executions;
                count.taken = branch->taken;
                r = imported_add_count(copying->out, count);
                if (r < 0)
                        return r;
        }
        return 0;
}

static int copy_text(void *context, const void *scanned)
{
        const struct copying *copying = context;
        const struct source_line_row *row = scanned;
        uint32_t file = copying->files.items[row->file_id];

        if (!file || copying->other->files.items[row->file_id].is_newer)
                return 0;

        return imported_add_text(copying->out, file, row->line, row->text);
}

static int copy_counts(struct copying *copying)
{
        const struct counts *counts = &copying->other->counts;

        int r = vector_extend_to(&copying->files, copying->other->files.count);
        if (r < 0)
                return r;

        for (uint32_t id = 1; id < counts->functions.count; id++) {
                if (!counts->functions.items[id].calls_source)
                        continue;

                r = copy_function(copying, id, /* with_calls= */ true, &(uint32_t){ 0 });
                if (r < 0)
                        return r;
        }
        vector_foreach(edge, &counts->edges) {
                r = copy_edge(copying, edge);
                if (r < 0)
                        return r;
        }
        vector_foreach(line, &counts->lines) {
                r = copy_line(copying, line);
                if (r < 0)
                        return r;
        }
        return 0;
}

int other_session_import(const struct session *other, struct imported *out, struct error *err)
{
        const struct counts *counts = &other->counts;
        _cleanup_(copying_free) struct copying copying = { .other = other, .out = out };

        if (!counts->has_calls && counts->lines.count == 0) {
                error_format(err, 0, "session %u has no counts", other->row.number);
                return error_remedy(err, -ENODATA, "Record it with --count or --count-lines.");
        }

        int r = copy_counts(&copying);
        if (r < 0)
                return error_no_memory(err);

        return session_reader_scan(other->reader, TABLE_SOURCE_LINES, copy_text, &copying, err);
}
