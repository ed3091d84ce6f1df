#include <assert.h>

#include "client/output/text/cpu_chart.h"

#include "client/output/text/bar_chart.h"
#include "lib/base/clock.h"
#include "lib/base/numbers.h"
#include "lib/base/text.h"

static double offset_s(const struct session *session, uint64_t time_ns)
{
        return ((double)(int64_t)(time_ns - session->row.started_ns)) / NS_PER_S;
}

static char *peak_command(const struct cpu_use *use, const struct session *session,
                          const char *report)
{
        if (use->is_by_clock)
                return text_format("%s --since %s --until %s", report,
                                   time_spell(use->peak.since_ns).text,
                                   time_spell(use->peak.until_ns).text);
        return text_format("%s --time %gs..%gs", report, offset_s(session, use->peak.since_ns),
                           offset_s(session, use->peak.until_ns));
}

static void lay_out(struct bar_chart *chart, const struct cpu_use *use, size_t columns)
{
        uint64_t steps = 1;

        /* A bar spans a round length of time that is a whole number of steps. Bars start at round
         * times too, so two columns are kept for a partial bar at each end. */
        uint64_t bar_ns = use->step_ns;
        while (bar_ns % use->step_ns != 0 || use->steps.count / steps + 2 > columns) {
                bar_ns = time_step_from(bar_ns + 1);
                steps = bar_ns / use->step_ns;
        }
        chart->bar_ns = steps * use->step_ns;

        size_t before = (use->start_ns - chart->zero_ns) % chart->bar_ns / use->step_ns;
        chart->start_ns = use->start_ns - before * use->step_ns;
        chart->bar_count = (before + use->steps.count - 1) / steps + 1;
        assert(chart->bar_count <= ARRAY_SIZE(chart->bars));

        for (size_t i = 0; i < chart->bar_count; i++) {
                size_t first = i ? i * steps - before : 0,
                       end = MIN((i + 1) * steps - before, use->steps.count);
                struct bar *bar = &chart->bars[i];

                bar->solid = cpu_use_mean(use, first, end);
                for (size_t step = first; step < end; step++)
                        bar->faint = fmax(bar->faint, cpu_use_at(use, step));
                chart->top = fmax(chart->top, bar->faint);
        }
        chart->top = fmax(chart->top, use->peak_cpus);

        /* It is no wider than the scale that the room was found for. */
        snprintf(chart->top_label.text, sizeof(chart->top_label.text), "%.*f",
                 chart->top < 100 ? 2 : 0, fmin(chart->top, 999999));
}

/* A command that is too wide is broken before its options, with backslashes, so that it can still
 * be pasted into a shell. */
static void write_command(const char *command, const struct terminal *terminal)
{
        const struct terminal unbroken = { terminal->file };
        const char *indent = "  ";

        while (terminal->width && strlen(indent) + strlen(command) > terminal->width) {
                const char *next = strstr(command, " --");
                if (!next || memchr(command, '\'', next - command))
                        break;

                terminal_line(&unbroken, STYLE_PLAIN, "%s%.*s \\", indent, (int)(next - command),
                              command);
                indent = "    ";
                command = next + 1;
        }
        terminal_line(&unbroken, STYLE_PLAIN, "%s%s", indent, command);
}

void cpu_chart_write(const struct cpu_use *use, const struct session *session, const char *report,
                     const struct terminal *terminal)
{
        struct bar_chart chart = { .is_by_clock = use->is_by_clock,
                                   .zero_ns = use->is_by_clock ? 0 : session->row.started_ns };
        if (use->steps.count < 2 || !(use->peak_cpus > 0))
                return;

        lay_out(&chart, use, bar_chart_room(&chart, terminal));
        fputc('\n', terminal->file);
        if (chart.bar_ns == use->step_ns)
                terminal_line(terminal, STYLE_BOLD, "CPUs in use, in each %s",
                              format_duration(chart.bar_ns).text);
        else
                terminal_line(
                        terminal, STYLE_BOLD, "CPUs in use: █ in each %s, ░ in its busiest %s",
                        format_duration(chart.bar_ns).text, format_duration(use->step_ns).text);
        bar_chart_write(&chart, terminal);

        struct range_text when = time_range_describe(use->peak);
        if (!use->is_by_clock)
                snprintf(when.text, sizeof(when.text), "%g s to %g s",
                         offset_s(session, use->peak.since_ns),
                         offset_s(session, use->peak.until_ns));
        terminal_line(terminal, STYLE_PLAIN, "peak: %.2f CPUs from %s, against %.2f on average",
                      use->peak_cpus, when.text, use->mean_cpus);

        _cleanup_free_ char *command = peak_command(use, session, report);
        if (command)
                write_command(command, terminal);
}

json_t *cpu_chart_to_json(const struct cpu_use *use, const struct session *session,
                          const char *report)
{
        if (!use->steps.count)
                return json_null();

        _cleanup_free_ char *command = peak_command(use, session, report);
        json_t *cpus = json_array();
        for (size_t i = 0; i < use->steps.count; i++)
                json_array_append_new(cpus, cell_to_json(cell_real(cpu_use_mean(use, i, i + 1))));

        const struct json_member peak[] = {
                { "since", json_string(format_iso_date(use->peak.since_ns).text) },
                { "until", json_string(format_iso_date(use->peak.until_ns + NS_PER_S - 1).text) },
                { "from_s", json_real(offset_s(session, use->peak.since_ns)) },
                { "until_s", json_real(offset_s(session, use->peak.until_ns)) },
                { "cpus", cell_to_json(cell_real(use->peak_cpus)) },
                { "command", cell_to_json(cell_text(command)) },
        };
        const struct json_member members[] = {
                { "since", json_string(format_iso_date(use->start_ns).text) },
                { "from_s", json_real(offset_s(session, use->start_ns)) },
                { "step_s", json_real((double)use->step_ns / NS_PER_S) },
                { "cpus", cpus },
                { "mean_cpus", cell_to_json(cell_real(use->mean_cpus)) },
                { "peak", json_from_members(peak, ARRAY_SIZE(peak)) },
        };
        return json_from_members(members, ARRAY_SIZE(members));
}
