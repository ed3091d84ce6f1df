#include "client/output/text/count_cells.h"

#include <inttypes.h>

#include "lib/base/numbers.h"

enum {
        MOST_BRANCHES_IN_TEXT = 3
};

struct cell count_cell(struct table_data *table, uint64_t count, bool is_lower_bound)
{
        return count == NOT_MEASURED ? CELL_NONE
                                     : table_format(table, "%s%s", is_lower_bound ? "≥" : "",
                                                    format_integer(count).text);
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
        table_put(table, COLUMN(NULL, "calls", SHOW_NUMBER),
                  count_cell(table, count->calls, counted_is_lower_bound(count)));
        if (!profile->session->counts.has_calls)
                return;

        table_put(table, COLUMN("partial"),
                  is_counted ? cell_boolean(count->is_partial) : CELL_NONE);
        table_put(table, COLUMN("out_of_line_only"),
                  is_counted ? cell_boolean(count->omits_inlined) : CELL_NONE);
        table_put(table, COLUMN("self_per_call_s"), cell_real(self_s));
        table_put(table, COLUMN("total_per_call_s"), cell_real(total_s));
        table_put(table, COLUMN(NULL, "self/call", SHOW_SCALED), brief_time_cell(table, self_s));
        table_put(table, COLUMN(NULL, "total/call", SHOW_SCALED), brief_time_cell(table, total_s));
}

void table_put_executions(struct table_data *table, uint64_t executions, bool is_lower_bound)
{
        table_put(table, COLUMN("executions"), cell_integer(executions));
        table_put(table, COLUMN(NULL, "runs", SHOW_NUMBER),
                  executions == 0 && !is_lower_bound
                          ? cell_text("never")
                          : count_cell(table, executions, is_lower_bound));
}

void table_put_branches(struct table_data *table, const struct session *session,
                        const struct line_count *line)
{
        _cleanup_free_ char *data = NULL;
        struct cell text = CELL_NONE;
        size_t size;

        FILE *stream = line && line->branch_count ? open_memstream(&data, &size) : NULL;
        for (uint32_t i = 0; stream && i < line->branch_count; i++) {
                const struct branch_count *branch =
                        &session->counts.branches.items[line->first_branch + i];

                fprintf(stream, "%s%" PRIu64 "/%" PRIu64, i ? " " : "", branch->taken,
                        branch->executions);
                if (line->executions == 0 || i > MOST_BRANCHES_IN_TEXT)
                        continue;
                text = table_format(table, "%s%s%s", i ? text.text ?: "" : "", i ? " " : "",
                                    i == MOST_BRANCHES_IN_TEXT ? "…"
                                    : branch->executions
                                            ? format_percent(100.0 * (double)branch->taken /
                                                             (double)branch->executions)
                                                      .text
                                            : "-");
        }
        if (stream)
                fclose(stream);

        table_put(table, COLUMN("branches"), data ? table_format(table, "%s", data) : CELL_NONE);
        table_put(table, COLUMN(NULL, "taken", SHOW_TEXT), text);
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
