#include "query/session/counts.h"

#include <assert.h>
#include <math.h>

#include "lib/base/text.h"
#include "query/session/session.h"

struct count_rows {
        VECTOR(struct function_count_row) functions;
        VECTOR(struct call_count_row) calls;
        VECTOR(struct line_count_row) lines;
        VECTOR(struct branch_count_row) branches;
};

static void count_rows_free(struct count_rows *rows)
{
        vector_free(&rows->functions);
        vector_free(&rows->calls);
        vector_free(&rows->lines);
        vector_free(&rows->branches);
}

void counts_free(struct counts *counts)
{
        vector_free(&counts->sources);
        vector_free(&counts->functions);
        vector_free(&counts->edges);
        vector_free(&counts->lines);
        vector_free(&counts->branches);
}

/* The index of a frame's outermost location. */
static uint32_t outermost(const struct session *session, uint32_t frame_id)
{
        assert(frame_id > 0 && frame_id + 1 < session->first_location.count);

        return session->first_location.items[frame_id + 1] - 1;
}

uint32_t counts_function_of(const struct session *session, uint32_t frame_id)
{
        return session->locations.items[outermost(session, frame_id)].function_id;
}

static struct function_count *count_of(const struct session *session, uint32_t frame_id)
{
        return &session->counts.functions.items[counts_function_of(session, frame_id)];
}

bool counts_source_is(const struct counts *counts, uint32_t source_id, const char *kind)
{
        return source_id && text_equal(counts->sources.items[source_id].kind, kind);
}

/* Rows come in the order of their sources, so the first loops leave each function's latest. */
static void sum_functions(struct session *session, const struct count_rows *rows)
{
        vector_foreach(count, &session->counts.functions)
                count->calls = count->recursive_calls = NOT_MEASURED;
        vector_foreach(row, &rows->functions)
                if (row->calls != NOT_MEASURED)
                        count_of(session, row->frame_id)->calls_source = row->source_id;
        vector_foreach(row, &rows->lines) {
                count_of(session, row->frame_id)->lines_source = row->source_id;
                count_of(session, row->frame_id)->location = outermost(session, row->frame_id);
        }

        vector_foreach(row, &rows->functions) {
                struct function_row *function =
                        &session->functions.items[counts_function_of(session, row->frame_id)];
                struct function_count *count = count_of(session, row->frame_id);

                count->location = outermost(session, row->frame_id);
                if (row->alias && !function->is_named && function->name[0] != '[') {
                        function->name = row->alias;
                        function->is_named = true;
                }
                if (row->source_id == count->calls_source) {
                        count_add(&count->calls, row->calls);
                        count->exceeds_samples =
                                session->counts.shortfall &&
                                !counts_source_is(&session->counts, row->source_id, "probes") &&
                                !counts_source_is(&session->counts, row->source_id, "patches");
                        session->counts.has_calls = true;
                }
                if (row->source_id == count->calls_source ||
                    row->source_id == count->lines_source) {
                        count->is_partial |= row->is_partial != 0;
                        count->omits_inlined |= row->omits_inlined != 0;
                }
        }
}

/* Keeps the calls between functions from the latest source that has any for the callee. gcov counts
 * calls but not callers, so an earlier source's are kept if they add up to the count that is used.
 */
static int keep_edges(struct session *session, const struct count_rows *rows)
{
        struct counts *counts = &session->counts;
        _cleanup_vector_ VECTOR(struct {
                uint32_t source_id;
                uint64_t calls;
        }) latest = { 0 };
        if (rows->calls.count && vector_extend_to(&latest, counts->functions.count) < 0)
                return -ENOMEM;

        vector_foreach(row, &rows->calls) {
                __auto_type sum = &latest.items[counts_function_of(session, row->frame_id)];
                if (sum->source_id != row->source_id)
                        sum->calls = 0;
                sum->source_id = row->source_id;
                count_add(&sum->calls, row->calls);
        }

        vector_foreach(row, &rows->calls) {
                uint32_t callee_id = counts_function_of(session, row->frame_id);
                struct function_count *callee = &counts->functions.items[callee_id];
                if (row->source_id != latest.items[callee_id].source_id ||
                    callee->calls == NOT_MEASURED ||
                    (row->source_id != callee->calls_source &&
                     latest.items[callee_id].calls != callee->calls))
                        continue;

                bool is_recursive = counts_function_of(session, row->caller_frame_id) == callee_id;
                count_add(&callee->recursive_calls, is_recursive ? row->calls : 0);
                callee->recursive_calls = MIN(callee->recursive_calls, callee->calls);

                struct edge_count edge = {
                        .callee_id = callee_id,
                        .caller_location = session->first_location.items[row->caller_frame_id],
                        .calls = MIN(row->calls, INT64_MAX),
                };
                if (edge.calls && vector_push(&counts->edges, edge) < 0)
                        return -ENOMEM;
        }
        return 0;
}

static int compare_lines(const void *left, const void *right)
{
        const struct line_count *a = left, *b = right;

        if (a->function_id != b->function_id)
                return COMPARE(a->function_id, b->function_id);
        return COMPARE(a->file_id, b->file_id) ?: COMPARE(a->line, b->line);
}

const struct line_count *counts_find_line(const struct counts *counts, uint32_t function_id,
                                          uint32_t file_id, uint32_t line)
{
        struct line_count key = { .function_id = function_id, .file_id = file_id, .line = line };

        if (counts->lines.count == 0)
                return NULL;
        return bsearch(&key, counts->lines.items, counts->lines.count, sizeof(key), compare_lines);
}

static int sum_lines(struct session *session, const struct count_rows *rows)
{
        struct counts *counts = &session->counts;

        vector_foreach(row, &rows->lines) {
                uint32_t index = outermost(session, row->frame_id);
                const struct location_row *at = &session->locations.items[index];

                if (!at->line || row->source_id != count_of(session, row->frame_id)->lines_source)
                        continue;

                struct line_count line = {
                        .function_id = at->function_id,
                        .file_id = at->file_id,
                        .line = at->line,
                        .location = index,
                        .executions = MIN(row->executions, INT64_MAX),
                };
                if (vector_push(&counts->lines, line) < 0)
                        return -ENOMEM;
        }

        size_t kept = 0;
        vector_sort(&counts->lines, compare_lines);
        vector_foreach(line, &counts->lines) {
                if (kept && compare_lines(line, &counts->lines.items[kept - 1]) == 0)
                        count_add(&counts->lines.items[kept - 1].executions, line->executions);
                else
                        counts->lines.items[kept++] = *line;
        }
        counts->lines.count = kept;
        return 0;
}

struct placed_branch {
        size_t line; /* an index */
        uint64_t file_offset;
        const struct branch_count_row *row;
};

static int compare_branches(const void *left, const void *right)
{
        const struct placed_branch *a = left, *b = right;

        if (a->line != b->line)
                return COMPARE(a->line, b->line);
        return COMPARE(a->file_offset, b->file_offset) ?: COMPARE(a->row, b->row);
}

static int place_branches(struct session *session, const struct count_rows *rows)
{
        struct counts *counts = &session->counts;
        _cleanup_vector_ VECTOR(struct placed_branch) placed = { 0 };

        vector_foreach(row, &rows->branches) {
                const struct location_row *at =
                        &session->locations.items[outermost(session, row->frame_id)];
                const struct line_count *line =
                        counts_find_line(counts, at->function_id, at->file_id, at->line);

                if (!line || row->source_id != count_of(session, row->frame_id)->lines_source)
                        continue;

                struct placed_branch branch = {
                        .line = line - counts->lines.items,
                        .file_offset = session->frames.items[row->frame_id].file_offset,
                        .row = row,
                };
                if (vector_push(&placed, branch) < 0)
                        return -ENOMEM;
        }

        vector_sort(&placed, compare_branches);
        vector_foreach(branch, &placed) {
                struct line_count *line = &counts->lines.items[branch->line];
                uint64_t executions = MIN(branch->row->executions, INT64_MAX);

                if (line->branch_count++ == 0)
                        line->first_branch = counts->branches.count;
                if (vector_push(&counts->branches,
                                (struct branch_count){ executions,
                                                       MIN(branch->row->taken, executions) }) < 0)
                        return -ENOMEM;
        }
        return 0;
}

/* The program's own share of the CPU time is what the probes leave. Where they seem to leave none,
 * their cost was overestimated, and all that is known is that the share is small. */
static void estimate_slowdown(struct session *session)
{
        const double without_own_share = 10;
        struct counts *counts = &session->counts;
        uint64_t cpu_ns = session->row.cpu_time_ns;

        vector_foreach(source, &counts->sources) {
                if (!source->id || source->probe_hits == NOT_MEASURED ||
                    source->probe_ns == NOT_MEASURED)
                        continue;

                counts->probe_hits = source->probe_hits;
                if (cpu_ns == NOT_MEASURED || cpu_ns == 0)
                        continue;

                counts->slowdown = source->probe_ns < cpu_ns
                                           ? (double)cpu_ns / (double)(cpu_ns - source->probe_ns)
                                           : without_own_share;
        }
}

static const char *find_shortfall(const struct session *session)
{
        const struct session_row *row = &session->row;

        if (!text_equal(row->mode, "launch"))
                return "did not start the program";
        if (session->covered_ns < row->duration_ns)
                return "was paused";
        if (session->processes.count > 1 && session->processes.items[1].start_ns == NOT_MEASURED)
                return "began after the program did";
        vector_foreach(process, &session->processes)
                if (process->id && process->end_ns > row->duration_ns)
                        return "ended before the program did";
        return text_equal(row->state, "complete") ? NULL : "is not complete";
}

int counts_load(struct session *session, struct error *err)
{
        _cleanup_(count_rows_free) struct count_rows rows = { 0 };
        struct counts *counts = &session->counts;
        const struct {
                enum table table;
                void *vector;
        } tables[] = {
                { TABLE_COUNT_SOURCES, &counts->sources },
                { TABLE_FUNCTION_COUNTS, &rows.functions },
                { TABLE_CALL_COUNTS, &rows.calls },
                { TABLE_LINE_COUNTS, &rows.lines },
                { TABLE_BRANCH_COUNTS, &rows.branches },
        };

        for (size_t i = 0; i < ARRAY_SIZE(tables); i++) {
                int r = session_reader_load(session->reader, tables[i].table, tables[i].vector,
                                            &session->arena, err);
                if (r < 0)
                        return r;
        }
        if (vector_extend_to(&counts->functions, session->functions.count) < 0)
                return error_no_memory(err);

        counts->slowdown = NAN;
        counts->shortfall = find_shortfall(session);
        estimate_slowdown(session);
        sum_functions(session, &rows);
        if (keep_edges(session, &rows) < 0 || sum_lines(session, &rows) < 0 ||
            place_branches(session, &rows) < 0)
                return error_no_memory(err);
        return 0;
}
