#include "client/output/text/count_cells.h"

#include <inttypes.h>

#include "lib/base/numbers.h"

enum {
        MOST_BRANCHES_IN_TEXT = 3
};

struct cell count_cell(struct table_data *table, uint64_t count, bool is_lower_bound)
{
        if (count == NOT_MEASURED)
                return CELL_NONE;

        return table_format(table, "%s%s", is_lower_bound ? "≥" : "", format_integer(count).text);
}

static struct cell brief_time_cell(struct table_data *table, double seconds)
{
        if (isnan(seconds))
                return CELL_NONE;
        if (seconds >= 1e-3)
                return table_format(table, "%s", format_seconds(seconds).text);

        double amount = seconds >= 1e-6 ? seconds * 1e6 : seconds * 1e9;
        return table_format(table, "%.*f %s", amount < 9.95, amount, seconds >= 1e-6 ? "µs" : "ns");
}

void table_put_calls(struct table_data *table, const struct profile *profile, uint32_t function_id,
                     const struct cost *self, const struct cost *total)
{
        const struct function_count *count = counted_function(profile, function_id);
        double self_s = counted_seconds_a_call(profile, function_id, self),
               total_s = total ? counted_seconds_a_call(profile, function_id, total) : NAN;
        bool is_counted = count->calls != NOT_MEASURED;

        table_put(table, COLUMN("calls"), cell_integer(count->calls));
        table_put(table, TEXT_COLUMN("calls", SHOW_NUMBER),
                  count_cell(table, count->calls, counted_is_lower_bound(count)));
        if (!profile->session->counts.has_calls)
                return;

        table_put(table, COLUMN("partial"),
                  is_counted ? cell_boolean(count->is_partial) : CELL_NONE);
        table_put(table, COLUMN("out_of_line_only"),
                  is_counted ? cell_boolean(count->omits_inlined) : CELL_NONE);
        table_put(table, COLUMN("self_per_call_s"), cell_real(self_s));
        table_put(table, COLUMN("total_per_call_s"), cell_real(total_s));
        table_put(table, TEXT_COLUMN("self/call", SHOW_SCALED), brief_time_cell(table, self_s));
        table_put(table, TEXT_COLUMN("total/call", SHOW_SCALED), brief_time_cell(table, total_s));
}

void table_put_executions(struct table_data *table, uint64_t executions, bool is_lower_bound)
{
        table_put(table, COLUMN("executions"), cell_integer(executions));
        table_put(table, TEXT_COLUMN("runs", SHOW_NUMBER),
                  executions == 0 && !is_lower_bound
                          ? cell_text("never")
                          : count_cell(table, executions, is_lower_bound));
}

/* "3/4 0/4": how often each branch was taken, and how often it was reached. */
static struct cell branch_counts_cell(struct table_data *table, const struct branch_count *branches,
                                      uint32_t count)
{
        _cleanup_free_ char *text = NULL;
        size_t size;

        FILE *stream = open_memstream(&text, &size);
        if (!stream) {
                table->has_failed = true;
                return CELL_NONE;
        }

        for (uint32_t i = 0; i < count; i++)
                fprintf(stream, "%s%" PRIu64 "/%" PRIu64, i ? " " : "", branches[i].taken,
                        branches[i].executions);
        fclose(stream);
        return text ? table_format(table, "%s", text) : CELL_NONE;
}

static struct number_text format_taken(const struct branch_count *branch)
{
        if (branch->executions == 0)
                return (struct number_text){ "-" };

        return format_percent(100.0 * (double)branch->taken / (double)branch->executions);
}

/* "75.0% 0.0%": how often each of the first few branches was taken. */
static struct cell branch_percents_cell(struct table_data *table,
                                        const struct branch_count *branches, uint32_t count)
{
        struct cell cell = table_format(table, "%s", format_taken(&branches[0]).text);

        for (uint32_t i = 1; i < MIN(count, MOST_BRANCHES_IN_TEXT); i++)
                cell = table_format(table, "%s %s", cell.text ?: "",
                                    format_taken(&branches[i]).text);
        if (count > MOST_BRANCHES_IN_TEXT)
                cell = table_format(table, "%s …", cell.text ?: "");
        return cell;
}

void table_put_branches(struct table_data *table, const struct session *session,
                        const struct line_count *line)
{
        struct cell counts = CELL_NONE, percents = CELL_NONE;

        if (line && line->branch_count > 0) {
                const struct branch_count *branches =
                        &session->counts.branches.items[line->first_branch];

                counts = branch_counts_cell(table, branches, line->branch_count);
                if (line->executions > 0)
                        percents = branch_percents_cell(table, branches, line->branch_count);
        }

        table_put(table, COLUMN("branches"), counts);
        table_put(table, TEXT_COLUMN("jumps", SHOW_TEXT), percents);
}

json_t *branches_to_json(json_t *rows)
{
        for (size_t i = 0; i < json_array_size(rows); i++) {
                json_t *row = json_array_get(rows, i);
                char *text = (char *)json_string_value(json_object_get(row, "branches"));
                json_t *list = text ? json_array() : NULL;

                while (list && *text) {
                        json_int_t taken = strtoll(text, &text, 10);
                        json_int_t executions = strtoll(text + 1, &text, 10);
                        json_array_append_new(list, json_pack("{sI sI}", "taken", taken,
                                                              "executions", executions));
                }
                if (list)
                        json_object_set_new(row, "branches", list);
        }
        return rows;
}
