#include "client/output/text/views/path_diff_view.h"

#include "client/output/text/views/threads_view.h"
#include "lib/base/clock.h"
#include "lib/base/numbers.h"

enum {
        MOST_TEXT_ROWS = 8,
        LEAST_TEXT_PCT = 1
};

static double seconds(uint64_t ns)
{
        return (double)ns / NS_PER_S;
}

static double change_percent(uint64_t before_ns, uint64_t after_ns)
{
        return before_ns ? 100 * (seconds(after_ns) / seconds(before_ns) - 1) : NAN;
}

static uint64_t wall_ns(const struct path_diff *diff, enum side side)
{
        return span_ns(diff->sides[side].timeline.range);
}

static void add_row(struct table_data *table, uint64_t before_ns, uint64_t after_ns)
{
        double change = seconds(after_ns) - seconds(before_ns);
        const char *sign = "";

        if (after_ns != before_ns)
                sign = after_ns > before_ns ? "+" : "-";

        table_add_row(table);
        table_put(table, COLUMN("before_s", "before", SHOW_SECONDS), cell_real(seconds(before_ns)));
        table_put(table, COLUMN("after_s", "after", SHOW_SECONDS), cell_real(seconds(after_ns)));
        table_put(table, COLUMN(NULL, "change", SHOW_NUMBER),
                  table_format(table, "%s%s", sign, format_seconds(fabs(change)).text));
        table_put(table, COLUMN("change_pct"), cell_real(change_percent(before_ns, after_ns)));
}

static void add_function(struct table_data *table, const struct path_change *change)
{
        add_row(table, change->ns[BEFORE], change->ns[AFTER]);
        table_put(table, COLUMN("function"), cell_text(change->function));
        table_put(table, TEXT_COLUMN("on the critical path", SHOW_FUNCTION),
                  cell_text(table_shorten(table, change->function)));
        table_put(table, COLUMN("module", "module", SHOW_NAME), cell_text(change->module));
        table_put(table, COLUMN("language"), cell_text(change->language));
}

static struct path_change change_of_state(const struct path_diff *diff, enum thread_state state,
                                          const char *name)
{
        return (struct path_change){
                .function = name,
                .ns[BEFORE] = diff->sides[BEFORE].path.times.ns[state],
                .ns[AFTER] = diff->sides[AFTER].path.times.ns[state],
        };
}

static void add_if_notable(struct table_data *table, const struct path_diff *diff,
                           struct path_change change)
{
        if (MAX(change.ns[BEFORE], change.ns[AFTER]) >
            MAX(wall_ns(diff, BEFORE), wall_ns(diff, AFTER)) / 100 * LEAST_TEXT_PCT)
                add_function(table, &change);
}

static void write_total(const struct terminal *terminal, const char *title, uint64_t before_ns,
                        uint64_t after_ns)
{
        char growth[32] = "";

        if (before_ns)
                snprintf(growth, sizeof(growth), " (%+.1f%%)", change_percent(before_ns, after_ns));
        terminal_line(terminal, STYLE_BOLD, "%s: %s before, %s after%s", title,
                      format_seconds(seconds(before_ns)).text,
                      format_seconds(seconds(after_ns)).text, growth);
}

/* A finding that both sides have is shown once, so it has no verdict on the earlier side. */
static const char *verdict(const struct path_diff *diff, enum side side,
                           const struct finding *finding)
{
        if (path_diff_has_finding(diff, side == BEFORE ? AFTER : BEFORE, finding->kind))
                return side == AFTER ? "remains" : NULL;
        return side == BEFORE ? "gone" : "new";
}

int path_diff_write_text(const struct path_diff *diff, const struct short_names *names,
                         const struct terminal *terminal)
{
        _cleanup_(table_free) struct table_data table = { .short_names = names };

        write_total(terminal, "critical path", diff->sides[BEFORE].path.total_ns,
                    diff->sides[AFTER].path.total_ns);
        for (enum side side = BEFORE; side < SIDE_COUNT; side++)
                vector_foreach(finding, &diff->sides[side].findings)
                        if (verdict(diff, side, finding))
                                terminal_line(terminal, side == BEFORE ? STYLE_GOOD : STYLE_WARM,
                                              "finding (%s): %s", verdict(diff, side, finding),
                                              finding->text);
        fputc('\n', terminal->file);

        for (size_t i = 0; i < diff->functions.count && table.row_count < MOST_TEXT_ROWS; i++)
                add_if_notable(&table, diff, diff->functions.items[i]);
        add_if_notable(&table, diff, change_of_state(diff, STATE_RUNNABLE, "[runnable]"));
        add_if_notable(&table, diff, change_of_state(diff, STATE_UNKNOWN, "[not recorded]"));

        int r = table_write_text(&table, terminal);
        if (table.row_count)
                fputc('\n', terminal->file);
        return r;
}

static json_t *pair_to_json(uint64_t before_ns, uint64_t after_ns)
{
        _cleanup_(table_free) struct table_data table = { 0 };

        add_row(&table, before_ns, after_ns);
        json_auto_t *rows = table_to_json(&table);
        return json_incref(json_array_get(rows, 0));
}

static json_t *path_to_json(const struct path_diff *diff)
{
        const struct critical_path *before = &diff->sides[BEFORE].path;
        const struct critical_path *after = &diff->sides[AFTER].path;
        _cleanup_(table_free) struct table_data functions = { 0 };
        json_t *path = pair_to_json(before->total_ns, after->total_ns), *states = json_object();
        struct state_times both = before->times;

        state_times_add(&both, &after->times);
        for (int state = 0; state < STATE_COUNT; state++)
                json_object_set_new(states, thread_state_name(state),
                                    pair_to_json(before->times.ns[state], after->times.ns[state]));
        vector_foreach(change, &diff->functions)
                add_function(&functions, change);

        json_object_set_new(path, "uncertain",
                            json_boolean(both.ns[STATE_SPINNING] || both.ns[STATE_UNKNOWN]));
        json_object_set_new(path, "states", states);
        json_object_set_new(path, "functions", table_to_json(&functions));
        return path;
}

static json_t *findings_to_json(const struct path_diff *diff)
{
        json_t *list = json_array();

        for (enum side side = BEFORE; side < SIDE_COUNT; side++)
                vector_foreach(finding, &diff->sides[side].findings) {
                        const char *change = verdict(diff, side, finding);
                        if (!change)
                                continue;

                        json_t *text = cell_to_json(cell_text(finding->text));
                        json_array_append_new(list,
                                              json_pack("{ss so}", "change", change, "text", text));
                }
        return list;
}

int path_diff_add_to_json(const struct path_diff *diff, json_t *document)
{
        json_t *keys = diff ? json_pack("{so so}", "critical_path", path_to_json(diff), "findings",
                                        findings_to_json(diff))
                            : json_pack("{sn sn}", "critical_path", "findings");

        return json_object_update_new(document, keys) < 0 ? -ENOMEM : 0;
}
