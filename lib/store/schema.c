#include "lib/store/schema.h"

#include <string.h>

static const char *combination_name(uint32_t value)
{
        static const char *const names[] = {
                [COMBINE_FLOW] = "flow", [COMBINE_LEVEL] = "level", [COMBINE_PEAK] = "peak"
        };

        return value < ARRAY_SIZE(names) ? names[value] : NULL;
}

static const char *noise_name(uint32_t value)
{
        static const char *const names[] = { [NOISE_SAMPLED] = "sampled", [NOISE_EXACT] = "exact" };

        return value < ARRAY_SIZE(names) ? names[value] : NULL;
}

/* clang-format off */
#define COLUMN(field, ...)  { .name = #field, .offset = offsetof(struct ROW, field), __VA_ARGS__ }
#define ID                  COLUMN(id, .type = COLUMN_ID)
#define REQUIRED(of, field, ...) COLUMN(field, .type = COLUMN_##of, __VA_ARGS__)
#define OPTIONAL(of, field, ...) \
        COLUMN(field, .type = COLUMN_##of, .may_be_null = true, __VA_ARGS__)
#define REFERS(to, field)   COLUMN(field, .type = COLUMN_REFERENCE, .refers_to = TABLE_##to)
#define MAY_REFER(to, field, ...) \
        COLUMN(field, .type = COLUMN_REFERENCE, .may_be_null = true, .refers_to = TABLE_##to, \
               __VA_ARGS__)
#define NAMED(names, field) COLUMN(field, .type = COLUMN_ENUM, .name_of = (names))
#define SINCE(format, sql)  .since_format = (format), .default_sql = (sql)

#define ROW session_row
static const struct column_schema session[] = {
        ID, REQUIRED(U32, number), OPTIONAL(TEXT, name), REQUIRED(TEXT, state),
        REQUIRED(TEXT, mode), REQUIRED(TEXT, target), REQUIRED(U64, started_ns),
        REQUIRED(U64, duration_ns), REQUIRED(U64, bucket_ns), OPTIONAL(U64, cpu_time_ns),
        REQUIRED(U32, frequency), REQUIRED(TEXT, unwind), REQUIRED(U32, stores_source),
        REQUIRED(TEXT, cpus), REQUIRED(TEXT, host), REQUIRED(TEXT, kernel),
        REQUIRED(TEXT, architecture), OPTIONAL(TEXT, cpu_model), REQUIRED(TEXT, version),
        OPTIONAL(U64, lost_switches), OPTIONAL(U32, keep_s),
        OPTIONAL(U32, peak_rss_kib, SINCE(2, "NULL")),
        REQUIRED(U64, lost_mapping_records, SINCE(2, "0")),
        REQUIRED(U32, left_out_children, SINCE(2, "0")),
};
#undef ROW

#define ROW measure_row
static const struct column_schema measures[] = {
        ID, REQUIRED(TEXT, title), NAMED(amount_unit_name, unit),
        NAMED(combination_name, combination), NAMED(noise_name, noise),
};
#undef ROW

#define ROW event_row
static const struct column_schema events[] = {
        ID, REQUIRED(TEXT, name), OPTIONAL(U64, period), REQUIRED(U64, samples),
        REQUIRED(U64, weight), REQUIRED(U64, lost), OPTIONAL(U64, exact_total),
        MAY_REFER(MEASURES, measure_id, SINCE(2, "NULL")), REQUIRED(U64, lost_frees, SINCE(2, "0")),
        REQUIRED(U64, mean_sampled, SINCE(2, "0")), REQUIRED(U64, mean_by_kernel, SINCE(2, "0")),
};
#undef ROW

#define ROW gap_row
static const struct column_schema gaps[] = { ID, REQUIRED(U64, start_ns), REQUIRED(U64, end_ns) };
#undef ROW

#define ROW note_row
static const struct column_schema notes[] = { ID, REQUIRED(TEXT, text) };
#undef ROW

#define ROW run_row
static const struct column_schema runs[] = {
        ID, REQUIRED(U64, start_ns), OPTIONAL(U64, end_ns), OPTIONAL(U64, cpu_time_ns),
        OPTIONAL(U64, exit_status),
};
#undef ROW

#define ROW run_total_row
static const struct column_schema run_totals[] = {
        REFERS(RUNS, run_id), REFERS(EVENTS, event_id), OPTIONAL(U64, total),
};
#undef ROW

#define ROW process_row
static const struct column_schema processes[] = {
        ID, REQUIRED(U32, pid), REQUIRED(U32, parent_pid), REQUIRED(TEXT, name),
        OPTIONAL(TEXT, arguments), OPTIONAL(U64, start_ns), OPTIONAL(U64, end_ns),
        OPTIONAL(TEXT, host), MAY_REFER(PROCESSES, first_id, SINCE(2, "NULL")),
        MAY_REFER(RUNS, run_id, SINCE(2, "NULL")),
};
#undef ROW

#define ROW cgroup_row
static const struct column_schema cgroups[] = {
        ID, REQUIRED(TEXT, path), OPTIONAL(TEXT, unit), OPTIONAL(TEXT, container),
};
#undef ROW

#define ROW thread_row
static const struct column_schema threads[] = {
        ID, REFERS(PROCESSES, process_id), REQUIRED(U32, tid), REQUIRED(TEXT, name),
        MAY_REFER(CGROUPS, cgroup_id),
};
#undef ROW

#define ROW binary_row
static const struct column_schema binaries[] = {
        ID, NAMED(binary_kind_name, kind), REQUIRED(TEXT, name), OPTIONAL(TEXT, path),
        OPTIONAL(TEXT, build_id), OPTIONAL(U64, size), OPTIONAL(U64, modified_ns),
        REQUIRED(U64, loaded_ns), OPTIONAL(TEXT, detail), OPTIONAL(TEXT, problem),
        REQUIRED(U32, is_interpreter, SINCE(2, "0")), OPTIONAL(U32, root_id, SINCE(2, "NULL")),
};
#undef ROW

#define ROW segment_row
static const struct column_schema segments[] = {
        ID, REFERS(BINARIES, binary_id), REQUIRED(U64, file_offset), REQUIRED(U64, address),
        REQUIRED(U64, size),
};
#undef ROW

#define ROW file_row
static const struct column_schema files[] = {
        ID, REFERS(BINARIES, binary_id), REQUIRED(TEXT, path), REQUIRED(U32, is_newer),
        OPTIONAL(TEXT, guessed_path, SINCE(2, "NULL")),
};
#undef ROW

#define ROW function_row
static const struct column_schema functions[] = {
        ID, REFERS(BINARIES, binary_id), REQUIRED(TEXT, name), OPTIONAL(TEXT, symbol),
        REQUIRED(U32, is_named), MAY_REFER(FILES, file_id), OPTIONAL(U32, line),
        OPTIONAL(TEXT, aliases, SINCE(2, "NULL")), REQUIRED(U32, is_folded, SINCE(2, "0")),
        REQUIRED(U32, build_flags, SINCE(2, "0")),
};
#undef ROW

#define ROW frame_row
static const struct column_schema frames[] = {
        ID, REFERS(BINARIES, binary_id), REQUIRED(U64, file_offset),
};
#undef ROW

#define ROW location_row
static const struct column_schema locations[] = {
        REFERS(FRAMES, frame_id), REQUIRED(U32, depth), REQUIRED(U32, is_inlined),
        REFERS(FUNCTIONS, function_id), MAY_REFER(FILES, file_id), OPTIONAL(U32, line),
};
#undef ROW

#define ROW truncation_row
static const struct column_schema truncations[] = {
        ID, REQUIRED(TEXT, name), REQUIRED(TEXT, reason),
};
#undef ROW

#define ROW node_row
static const struct column_schema nodes[] = {
        ID, MAY_REFER(NODES, parent_id), REFERS(FRAMES, frame_id),
        MAY_REFER(TRUNCATIONS, truncation_id),
};
#undef ROW

#define ROW sample_row
static const struct column_schema samples[] = {
        REQUIRED(U64, time_ns), REFERS(THREADS, thread_id), REQUIRED(U32, cpu),
        REFERS(EVENTS, event_id), REFERS(NODES, node_id), REQUIRED(U64, count),
        REQUIRED(U64, weight),
};
#undef ROW

#define ROW source_line_row
static const struct column_schema source_lines[] = {
        REFERS(FILES, file_id), REQUIRED(U32, line), REQUIRED(TEXT, text),
};
#undef ROW

#define ROW code_row
static const struct column_schema code[] = {
        ID, REFERS(BINARIES, binary_id), REQUIRED(U64, file_offset), REQUIRED(U64, size),
        REQUIRED(BLOB, deflated),
};
#undef ROW

#define ROW stack_sum_row
static const struct column_schema stack_sums[] = {
        REFERS(THREADS, thread_id), REFERS(EVENTS, event_id), REFERS(NODES, node_id),
        REQUIRED(U64, count), REQUIRED(U64, weight),
};
#undef ROW

#define ROW time_sum_row
static const struct column_schema time_sums[] = {
        REQUIRED(U64, time_ns), REFERS(EVENTS, event_id), REQUIRED(U64, count),
        REQUIRED(U64, weight),
};
#undef ROW

#define ROW lifetime_row
static const struct column_schema lifetimes[] = {
        ID, REFERS(THREADS, thread_id), REQUIRED(U64, start_ns), OPTIONAL(U64, end_ns),
        REQUIRED(U32, called_exit),
};
#undef ROW

#define ROW object_row
static const struct column_schema objects[] = {
        ID, REQUIRED(TEXT, kind), MAY_REFER(PROCESSES, process_id), REQUIRED(U64, address),
        OPTIONAL(TEXT, name), OPTIONAL(U64, futex_operation), OPTIONAL(U64, futex_value),
};
#undef ROW

#define ROW outsider_row
static const struct column_schema outsiders[] = { ID, OPTIONAL(U32, pid), REQUIRED(TEXT, name) };
#undef ROW

#define ROW system_call_row
static const struct column_schema system_calls[] = { ID, REQUIRED(TEXT, name) };
#undef ROW

#define ROW wait_row
static const struct column_schema waits[] = {
        ID, REFERS(LIFETIMES, lifetime_id), REQUIRED(U32, kind), REQUIRED(U64, start_ns),
        REQUIRED(U64, waiting_ns), REQUIRED(U64, runnable_ns), MAY_REFER(NODES, node_id),
        MAY_REFER(OBJECTS, object_id), MAY_REFER(LIFETIMES, waker_id),
        MAY_REFER(NODES, waker_node_id), MAY_REFER(OUTSIDERS, outsider_id),
        OPTIONAL(U64, is_throttled, SINCE(2, "NULL")),
        MAY_REFER(THREADS, thread_id, SINCE(2, "NULL")),
        MAY_REFER(SYSTEM_CALLS, system_call_id, SINCE(2, "NULL")),
};
#undef ROW

#define ROW count_source_row
static const struct column_schema count_sources[] = {
        ID, REQUIRED(TEXT, kind), OPTIONAL(TEXT, name), OPTIONAL(TEXT, digest),
        OPTIONAL(U64, probe_hits), OPTIONAL(U64, probe_ns),
};
#undef ROW

#define ROW function_count_row
static const struct column_schema function_counts[] = {
        REFERS(COUNT_SOURCES, source_id), REFERS(FRAMES, frame_id), OPTIONAL(U64, calls),
        REQUIRED(U32, is_partial), REQUIRED(U32, omits_inlined), OPTIONAL(TEXT, alias),
};
#undef ROW

#define ROW call_count_row
static const struct column_schema call_counts[] = {
        REFERS(COUNT_SOURCES, source_id), REFERS(FRAMES, frame_id),
        REFERS(FRAMES, caller_frame_id), REQUIRED(U64, calls),
};
#undef ROW

#define ROW line_count_row
static const struct column_schema line_counts[] = {
        REFERS(COUNT_SOURCES, source_id), REFERS(FRAMES, frame_id), REQUIRED(U64, executions),
};
#undef ROW

#define ROW branch_count_row
static const struct column_schema branch_counts[] = {
        REFERS(COUNT_SOURCES, source_id), REFERS(FRAMES, frame_id), REQUIRED(U32, number),
        REQUIRED(U64, executions), REQUIRED(U64, taken),
};
#undef ROW

#define TABLE(table, row, order_by, ...) \
        { .name = #table, .order = (order_by), .row_size = sizeof(struct row), \
          .columns = (table), .column_count = ARRAY_SIZE(table), __VA_ARGS__ }
/* clang-format on */

const struct table_schema table_schemas[TABLE_COUNT] = {
        [TABLE_SESSION] = TABLE(session, session_row, "id"),
        [TABLE_MEASURES] = TABLE(measures, measure_row, "id", .since_format = 2),
        [TABLE_EVENTS] = TABLE(events, event_row, "id"),
        [TABLE_GAPS] = TABLE(gaps, gap_row, "id"),
        [TABLE_NOTES] = TABLE(notes, note_row, "id"),
        [TABLE_RUNS] = TABLE(runs, run_row, "id", .since_format = 2),
        [TABLE_RUN_TOTALS] =
                TABLE(run_totals, run_total_row, "run_id, event_id", .since_format = 2),
        [TABLE_PROCESSES] = TABLE(processes, process_row, "id"),
        [TABLE_CGROUPS] = TABLE(cgroups, cgroup_row, "id"),
        [TABLE_THREADS] = TABLE(threads, thread_row, "id"),
        [TABLE_BINARIES] = TABLE(binaries, binary_row, "id"),
        [TABLE_SEGMENTS] = TABLE(segments, segment_row, "id"),
        [TABLE_FILES] = TABLE(files, file_row, "id"),
        [TABLE_FUNCTIONS] = TABLE(functions, function_row, "id"),
        [TABLE_FRAMES] = TABLE(frames, frame_row, "id"),
        [TABLE_LOCATIONS] = TABLE(locations, location_row, "frame_id, depth"),
        [TABLE_TRUNCATIONS] = TABLE(truncations, truncation_row, "id"),
        [TABLE_NODES] = TABLE(nodes, node_row, "id"),
        [TABLE_SAMPLES] = TABLE(samples, sample_row, NULL),
        [TABLE_SOURCE_LINES] = TABLE(source_lines, source_line_row, "file_id, line"),
        [TABLE_CODE] = TABLE(code, code_row, "id"),
        [TABLE_STACK_SUMS] = TABLE(stack_sums, stack_sum_row, NULL),
        [TABLE_TIME_SUMS] = TABLE(time_sums, time_sum_row, NULL),
        [TABLE_LIFETIMES] = TABLE(lifetimes, lifetime_row, "id"),
        [TABLE_OBJECTS] = TABLE(objects, object_row, "id"),
        [TABLE_OUTSIDERS] = TABLE(outsiders, outsider_row, "id"),
        [TABLE_SYSTEM_CALLS] = TABLE(system_calls, system_call_row, "id", .since_format = 2),
        [TABLE_WAITS] = TABLE(waits, wait_row, "id"),
        [TABLE_COUNT_SOURCES] = TABLE(count_sources, count_source_row, "id"),
        [TABLE_FUNCTION_COUNTS] = TABLE(function_counts, function_count_row, "source_id, frame_id"),
        [TABLE_CALL_COUNTS] =
                TABLE(call_counts, call_count_row, "source_id, frame_id, caller_frame_id"),
        [TABLE_LINE_COUNTS] = TABLE(line_counts, line_count_row, "source_id, frame_id"),
        [TABLE_BRANCH_COUNTS] =
                TABLE(branch_counts, branch_count_row, "source_id, frame_id, number"),
};

void schema_append_columns(sqlite3_str *sql, const struct table_schema *table, int format)
{
        for (size_t i = 0; i < table->column_count; i++) {
                const struct column_schema *column = &table->columns[i];

                sqlite3_str_appendf(sql, "%s%s", i ? ", " : "",
                                    column->since_format > format ? column->default_sql
                                                                  : column->name);
        }
}

int sqlite_failure(sqlite3 *db, const char *doing, struct error *err)
{
        int result = sqlite3_errcode(db);
        int system_error = db ? sqlite3_system_errno(db) : 0;

        if (result == SQLITE_NOMEM)
                return error_no_memory(err);
        if (result == SQLITE_FULL)
                return error_system(err, -ENOSPC, "%s", doing);
        if ((result == SQLITE_IOERR || result == SQLITE_CANTOPEN) && system_error > 0)
                return error_system(err, -system_error, "%s", doing);
        return error_set(err, -EIO, "%s: %s", doing, sqlite3_errmsg(db));
}
