#include "client/import/other_session.h"

struct copying {
        const struct session *other;
        struct imported *out;
        u32_vector files; /* by id; 0 for one that no count is in */
};

static int copy_file(struct copying *copying, uint32_t id, uint32_t *file)
{
        int r = imported_add_file(copying->out, NULL, copying->other->files.items[id].path, 0,
                                  file);
        copying->files.items[id] = *file;
        return r;
}

/* Probes are exact for the time of their own recording, which is all that its views speak of. */
static bool is_of_part_of_run(const struct counts *counts, const struct function_count *count)
{
        return counts->shortfall && (counts_source_is(counts, count->calls_source, "probes") ||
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

        return copy_file(copying, row->file_id, &function.file)
                       ?: imported_add_function(copying->out, function, index);
}

static int copy_edge(struct copying *copying, const struct edge_count *edge)
{
        const struct location_row *call = &copying->other->locations.items[edge->caller_location];
        struct imported_count count = { { IMPORTED_EDGE, .line = call->line }, edge->calls };

        int r = copy_function(copying, edge->callee_id, false, &count.key.function)
                        ?: copy_function(copying, call->function_id, false, &count.key.other);
        if (r == 0)
                r = copy_file(copying, call->file_id, &count.key.file);
        return r ?: imported_add_count(copying->out, count);
}

static int copy_line(struct copying *copying, const struct line_count *line)
{
        struct imported_key key = { IMPORTED_LINE, .line = line->line };

        int r = copy_function(copying, line->function_id, false, &key.function)
                        ?: copy_file(copying, line->file_id, &key.file);
        if (r == 0)
                r = imported_add_count(copying->out,
                                       (struct imported_count){ key, line->executions });

        for (key.kind = IMPORTED_BRANCH; key.other < line->branch_count && r == 0; key.other++) {
                const struct branch_count *branch =
                        &copying->other->counts.branches.items[line->first_branch + key.other];
                r = imported_add_count(
                        copying->out,
                        (struct imported_count){ key, branch->executions, branch->taken });
        }
        return r;
}

static int copy_text(void *context, const void *scanned)
{
        const struct copying *copying = context;
        const struct source_line_row *row = scanned;
        uint32_t file = copying->files.items[row->file_id];

        return file && !copying->other->files.items[row->file_id].is_newer
                       ? imported_add_text(copying->out, file, row->line, row->text)
                       : 0;
}

int other_session_import(const struct session *other, struct imported *out, struct error *err)
{
        const struct counts *counts = &other->counts;
        struct copying copying = { other, out };
        uint32_t index;

        if (!counts->has_calls && counts->lines.count == 0) {
                error_format(err, 0, "session %u has no counts", other->row.number);
                return error_remedy(err, -ENODATA, "Record it with --count or --count-lines.");
        }

        int r = vector_extend_to(&copying.files, other->files.count);
        for (uint32_t id = 1; id < counts->functions.count && r == 0; id++)
                if (counts->functions.items[id].calls_source)
                        r = copy_function(&copying, id, true, &index);
        vector_foreach(edge, &counts->edges)
                if (r == 0)
                        r = copy_edge(&copying, edge);
        vector_foreach(line, &counts->lines)
                if (r == 0)
                        r = copy_line(&copying, line);

        r = r < 0 ? error_no_memory(err)
                  : session_reader_scan(other->reader, TABLE_SOURCE_LINES, copy_text, &copying,
                                        err);
        vector_free(&copying.files);
        return r;
}
