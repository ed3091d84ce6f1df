#include "client/output/text/report_table.h"

#include <assert.h>
#include <inttypes.h>

#include "client/output/text/cost_row.h"
#include "client/output/text/count_cells.h"
#include "lib/base/interner.h"
#include "lib/base/text.h"

static void put_costs(struct table_data *table, const struct cost_row *costs,
                      const struct report_layout *layout, const struct tally_row *row,
                      const struct cost *sum)
{
        const struct profile *profile = costs->profile;
        bool is_cumulative = layout->order == ORDER_BY_TOTAL;

        cost_row_put_percent(table, costs, COST_SELF, "self");
        cost_row_put_bar(table, costs, COST_SELF, /* is_shown= */ !is_cumulative);
        cost_row_put_amount(table, costs, COST_SELF, /* is_shown= */ true);
        table_put(table, COLUMN("sum_pct", is_cumulative ? "sum" : NULL, SHOW_PERCENT),
                  cell_real(profile_percent(profile, sum)));
        cost_row_put_percent(table, costs, COST_TOTAL, layout->by & BY_CODE ? "total" : NULL);
        cost_row_put_bar(table, costs, COST_TOTAL, /* is_shown= */ is_cumulative);
        cost_row_put_amount(table, costs, COST_TOTAL, /* is_shown= */ is_cumulative);
        cost_row_put_samples(table, costs, COST_SELF);
        cost_row_put_samples(table, costs, COST_TOTAL);
        cost_row_put_ratio(table, costs, COST_SELF);
        table_put_calls(table, profile, report_function_of(profile->session, layout->by, row),
                        costs->self, costs->total);

        if (layout->by & BY_LINE && !(layout->by & (BY_ADDRESS | ~BY_CODE)) &&
            profile->session->counts.lines.count) {
                const struct location_row *at = &profile->session->locations.items[row->location];
                const struct line_count *line =
                        counted_line(profile, at->function_id, at->file_id, at->line);
                table_put_executions(
                        table, line ? line->executions : NOT_MEASURED,
                        counted_is_lower_bound(counted_function(profile, at->function_id)));
        }
}

static void put_context(struct table_data *table, const struct session *session, enum dimension by,
                        struct context context)
{
        const struct process_row *process = &session->processes.items[context.process_id];
        const struct thread_row *thread = &session->threads.items[context.thread_id];
        const struct cgroup_row *cgroup = session_cgroup(session, context.member_id);

        /* A PID means nothing without its machine. */
        if (by & (BY_PROCESS | BY_THREAD) && session->has_other_hosts && !(by & BY_HOST))
                table_put(table, COLUMN("host", "host", SHOW_NAME),
                          cell_text(process->host ?: session->row.host));
        if (by & BY_HOST)
                table_put(table, COLUMN("host", "host", SHOW_NAME),
                          cell_text(session_host(session, context.member_id)));
        if (by & BY_UNIT) {
                table_put(table, COLUMN("unit"), cell_text(cgroup->unit));
                table_put(table, TEXT_COLUMN("unit", SHOW_NAME),
                          cell_text(cgroup->unit ?: "[none]"));
        }
        if (by & BY_CONTAINER) {
                table_put(table, COLUMN("container"), cell_text(cgroup->container));
                table_put(table, TEXT_COLUMN("container", SHOW_NAME),
                          cell_text(cgroup->container ?: "[none]"));
        }
        if (by & BY_PROGRAM) {
                table_put(table, COLUMN("processes", "processes", SHOW_COUNT),
                          cell_integer(context.process_count));
                table_put(table, COLUMN("program", "program", SHOW_NAME),
                          cell_text(context.member_id
                                            ? session_process(session, context.member_id)->name
                                            : NULL));
        }
        if (by & BY_CPU)
                table_put(table, COLUMN("cpu", "CPU", SHOW_NUMBER), cell_integer(context.cpu));
        if (by & (BY_PROCESS | BY_THREAD)) {
                table_put(table, COLUMN("pid", "PID", SHOW_NUMBER), cell_integer(process->pid));
                table_put(table, COLUMN("process", "process", SHOW_NAME), cell_text(process->name));
        }
        if (by & BY_THREAD) {
                table_put(table, COLUMN("tid", "TID", SHOW_NUMBER), cell_integer(thread->tid));
                table_put(table, COLUMN("thread", "thread", SHOW_NAME), cell_text(thread->name));
        }
        if (by & BY_PROCESS)
                table_put(table,
                          COLUMN("arguments", by == BY_PROCESS ? "arguments" : NULL, SHOW_COMMAND),
                          cell_text(process->arguments));
}

static void put_kernel_work(struct table_data *table, const struct profile *profile,
                            enum dimension by, struct context context)
{
        if (by & BY_SYSCALL)
                table_put(table, COLUMN("syscall", "system call", SHOW_NAME),
                          cell_text(context.system_call));

        if (by & BY_OBJECT) {
                table_put(table, COLUMN("object"), cell_text(context.object));
                table_put(table, TEXT_COLUMN("waited on", SHOW_NAME),
                          cell_text(context.object ?: "[none]"));
        } else if (by & BY_SYSCALL && !(by & BY_CODE) &&
                   profile->measure.source != SOURCE_SAMPLES) {
                table_put(table, COLUMN("object"), cell_text(context.object));
                table_put(table, COLUMN("objects"), cell_integer(context.object_count));
                table_put(table, TEXT_COLUMN("waited on", SHOW_NAME),
                          context.object_count > 1
                                  ? table_format(table, "%s and %u more", context.object,
                                                 context.object_count - 1)
                                  : cell_text(context.object));
        }
}

static struct cell address_cell(struct table_data *table, const struct session *session,
                                const struct location_row *location)
{
        const struct frame_row *frame = &session->frames.items[location->frame_id];
        if (!location->frame_id || frame->file_offset == NO_FILE_OFFSET)
                return CELL_NONE;

        /* A session never holds the kernel's addresses. */
        if (session_module(session, location->function_id)->traits->is_kernel)
                return table_format(table, "+0x%" PRIx64, frame->file_offset);
        return table_format(table, "0x%" PRIx64,
                            session_address(session, frame->binary_id, frame->file_offset));
}

/* Fills an empty set with the listed functions whose name another of them has, as overloads do. */
static int find_namesakes(const struct session *session, enum dimension by,
                          const struct tally_row *rows, size_t count, struct hashmap *out)
{
        _cleanup_(interner_free) struct interner names = { 0 };
        _cleanup_vector_ u32_vector first_ids = { 0 };

        for (size_t i = 0; i < count; i++) {
                uint32_t id = report_function_of(session, by, &rows[i]), index;
                if (!id)
                        continue;

                if (interner_add_string(&names, session->functions.items[id].name, &index) < 0)
                        return -ENOMEM;
                if (index == first_ids.count && vector_push(&first_ids, id) < 0)
                        return -ENOMEM;

                uint32_t first_id = first_ids.items[index];
                if (first_id != id &&
                    (hashmap_put(out, first_id, true) < 0 || hashmap_put(out, id, true) < 0))
                        return -ENOMEM;
        }
        return 0;
}

/* For a function that has no hottest line to be known by. */
static struct cell definition_cell(struct table_data *table, const struct session *session,
                                   const struct function_row *function)
{
        const char *path = session->files.items[function->file_id].path;

        return path && function->line
                       ? table_format(table, "(from %s:%u)", text_basename(path), function->line)
                       : CELL_NONE;
}

static void put_code(struct table_data *table, const struct session *session,
                     const struct report_layout *layout, const struct tally_row *row,
                     bool has_namesake)
{
        const struct location_row *location =
                row->place ? &session->locations.items[row->location] : &(struct location_row){ 0 };
        const char *function = session->functions.items[location->function_id].name,
                   *path = session->files.items[location->file_id].path;
        enum dimension by = layout->by;
        bool has_function = by & (BY_FUNCTION | BY_LINE | BY_ADDRESS),
             is_one_line = by & (BY_LINE | BY_ADDRESS);

        if (by & BY_LANGUAGE)
                table_put(table, TEXT_COLUMN("language", SHOW_NAME),
                          cell_text(session_language(session, location->function_id)));
        if (by & BY_ADDRESS)
                table_put(table, COLUMN("address", "address", SHOW_NUMBER),
                          address_cell(table, session, location));
        if (has_function)
                table_put_function(table, function, row->is_inlined);
        if (has_function || by & BY_MODULE)
                table_put(table, COLUMN("module", "module", SHOW_NAME),
                          cell_text(session_module(session, location->function_id)->label));
        if (has_function || by & BY_FILE)
                table_put(table, COLUMN("file"), cell_text(path));
        if (by & BY_FILE && !has_function) {
                table_put(table, TEXT_COLUMN("file", SHOW_NAME),
                          cell_text(path ?: "[no source information]"));
                table_link_cell(table, path);
        }
        if (!has_function)
                return;

        bool has_line = path && (is_one_line || !cost_is_zero(&row->self));
        table_put(table, COLUMN("line"), has_line ? cell_integer(location->line) : CELL_NONE);

        struct cell line = CELL_NONE;
        if (has_line)
                line = table_format(table, "%s:%u", text_basename(path), location->line);
        else if (has_namesake)
                line = definition_cell(table, session,
                                       &session->functions.items[location->function_id]);
        table_put(table, TEXT_COLUMN(is_one_line ? "line" : "hottest line", SHOW_NAME), line);
        table_link_cell(table, path);

        if (by & BY_LINE) {
                const char *text = source_line(layout->source, location->file_id, location->line);
                table_put(table, COLUMN("source", "source", SHOW_SOURCE),
                          cell_text(text ? text + strspn(text, " \t") : NULL));
        }
}

void report_table_fill(struct table_data *table, const struct profile *profile,
                       const struct report_layout *layout, const tally_vector *rows, size_t count)
{
        const struct session *session = profile->session;
        bool has_totals = !text_equal(session->row.unwind, "none") || !(layout->by & BY_CODE);
        _cleanup_(hashmap_free) struct hashmap namesakes = { 0 };
        struct cost sum = { 0 };

        assert(table->row_count == 0);
        assert(count <= rows->count);

        table->has_failed |=
                find_namesakes(session, layout->by, rows->items, count, &namesakes) < 0;
        table_use_names_of(table, profile);
        for (size_t i = 0; i < MAX(count, 1); i++) {
                const struct tally_row *row = count ? &rows->items[i] : &(struct tally_row){ 0 };
                struct cost_row costs = {
                        .profile = profile,
                        .self = &row->self,
                        .total = has_totals ? &row->total : NULL,
                        .function_id = row->place
                                               ? session->locations.items[row->location].function_id
                                               : 0,
                };

                cost_add(&sum, &row->self);
                table_add_row(table);
                put_costs(table, &costs, layout, row, &sum);
                put_context(table, session, layout->by, row->context);
                put_kernel_work(table, profile, layout->by, row->context);
                put_code(table, session, layout, row, hashmap_get(&namesakes, costs.function_id));
                cost_row_put_values(table, &costs);
                if (layout->by & (BY_FUNCTION | BY_LINE | BY_ADDRESS | BY_LANGUAGE))
                        cost_row_put_language(table, &costs);
        }
        if (count == 0)
                table_clear_rows(table);
}
