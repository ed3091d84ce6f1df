#include <assert.h>

#include "client/output/text/cpu_chart.h"

#include "lib/base/clock.h"
#include "lib/base/numbers.h"
#include "lib/base/text.h"

enum {
        HEIGHT = 6,
        MARGIN = 8, /* the scale, and the axis */
        MOST_COLUMNS = 70,
        FEWEST_COLUMNS = 20,
        WIDEST_BAR = 6,
};

struct bar {
        double mean; /* NAN in a gap */
        double peak;
};

struct chart {
        const struct cpu_use *use;
        uint64_t zero_ns; /* the time from which the axis counts */
        uint64_t start_ns;
        uint64_t bar_ns;
        struct bar bars[MOST_COLUMNS];
        size_t bar_count;
        size_t columns;
        size_t bar_width;
        double top; /* the CPUs at the top of the scale */
};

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

static void lay_out(struct chart *chart, size_t columns)
{
        const struct cpu_use *use = chart->use;
        uint64_t steps = 1;

        /* A bar spans a round length of time that is a whole number of steps. Bars start at round
         * times too, so two columns are kept for a partial bar at each end. */
        uint64_t bar_ns = use->step_ns;
        while (bar_ns % use->step_ns != 0 || use->steps.count / steps + 2 > columns) {
                bar_ns = time_step_from(bar_ns + 1);
                steps = bar_ns / use->step_ns;
        }
        chart->bar_ns = steps * use->step_ns;
        chart->columns = columns;

        size_t before = (use->start_ns - chart->zero_ns) % chart->bar_ns / use->step_ns;
        chart->start_ns = use->start_ns - before * use->step_ns;
        chart->bar_count = (before + use->steps.count - 1) / steps + 1;
        assert(chart->bar_count <= ARRAY_SIZE(chart->bars));
        chart->bar_width = MIN(columns / chart->bar_count, WIDEST_BAR);

        for (size_t i = 0; i < chart->bar_count; i++) {
                size_t first = i ? i * steps - before : 0,
                       end = MIN((i + 1) * steps - before, use->steps.count);
                struct bar *bar = &chart->bars[i];

                bar->mean = cpu_use_mean(use, first, end);
                for (size_t step = first; step < end; step++)
                        bar->peak = fmax(bar->peak, cpu_use_at(use, step));
                chart->top = fmax(chart->top, bar->peak);
        }
        chart->top = fmax(chart->top, use->peak_cpus);
}

static const char *glyph(const struct chart *chart, const struct bar *bar, int level)
{
        static const char *const blocks[] = { " ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█" };
        double mean = bar->mean / chart->top * HEIGHT - level,
               peak = bar->peak / chart->top * HEIGHT - level;

        if (mean * 8 >= 0.5)
                return blocks[lround(fmin(mean, 1) * 8)];
        if (peak >= 0.5)
                return "░";

        /* Any use at all shows on the bottom line. */
        return level == 0 && bar->mean > 0 ? blocks[1] : " ";
}

static const char *clock_format(const struct chart *chart)
{
        const uint64_t minute_ns = 60 * NS_PER_S, two_days_ns = minute_ns * 60 * 48;

        if (chart->bar_ns * chart->bar_count > two_days_ns)
                return "%m-%d %H:%M";
        return chart->bar_ns % minute_ns ? "%T" : "%H:%M";
}

static struct number_text label_of(const struct chart *chart, uint64_t time_ns)
{
        struct number_text out = { "" };
        struct tm parts;

        if (!chart->use->is_by_clock)
                snprintf(out.text, sizeof(out.text), "%g s",
                         (double)(time_ns - chart->zero_ns) / NS_PER_S);
        else if (localtime_r(&(time_t){ (time_t)(time_ns / NS_PER_S) }, &parts))
                strftime(out.text, sizeof(out.text), clock_format(chart), &parts);
        return out;
}

/* Enough for the longest label, and if possible a round length of time. */
static uint64_t bars_per_label(const struct chart *chart)
{
        const size_t gap = 4;
        uint64_t last_ns = chart->start_ns + chart->bar_ns * (chart->bar_count - 1);
        size_t room = strlen(label_of(chart, last_ns).text) + gap;
        uint64_t fewest = MAX((room + chart->bar_width - 1) / chart->bar_width, 1);

        for (uint64_t bars = fewest; bars <= 2 * fewest; bars++)
                if (time_step_from(bars * chart->bar_ns) == bars * chart->bar_ns)
                        return bars;
        return fewest;
}

static void write_axis(const struct chart *chart, FILE *file)
{
        char labels[MOST_COLUMNS + 1] = "";
        size_t used = 0;
        uint64_t every = bars_per_label(chart);

        fprintf(file, "%*s └", MARGIN - 2, "0");
        for (size_t i = 0; i < chart->bar_count; i++) {
                uint64_t time_ns = chart->start_ns + i * chart->bar_ns;
                struct number_text label = label_of(chart, time_ns);
                size_t column = i * chart->bar_width;
                bool is_round = (time_ns - chart->zero_ns) / chart->bar_ns % every == 0;
                bool fits = column >= used && column + strlen(label.text) <= chart->columns;
                bool has_label = fits && (chart->bar_count <= every ? i == 0 : is_round);
                const char *line = isnan(chart->bars[i].mean) ? "╌" : "─";

                if (has_label)
                        used += snprintf(labels + used, sizeof(labels) - used, "%*s%s",
                                         (int)(column - used), "", label.text);
                for (size_t j = 0; j < chart->bar_width; j++)
                        fputs(has_label && j == 0 ? "┬" : line, file);
        }
        fprintf(file, "\n%*s%s\n", MARGIN, "", labels);
}

static void write_bars(const struct chart *chart, FILE *file)
{
        for (int level = HEIGHT; level-- > 0;) {
                size_t end = chart->bar_count;
                while (end > 0 && text_equal(glyph(chart, &chart->bars[end - 1], level), " "))
                        end--;

                if (level == HEIGHT - 1)
                        fprintf(file, "%*.*f ┤", MARGIN - 2, chart->top < 100 ? 2 : 0, chart->top);
                else
                        fprintf(file, "%*s│", MARGIN - 1, "");
                for (size_t i = 0; i < end * chart->bar_width; i++)
                        fputs(glyph(chart, &chart->bars[i / chart->bar_width], level), file);
                fputc('\n', file);
        }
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
        struct chart chart = { .use = use,
                               .zero_ns = use->is_by_clock ? 0 : session->row.started_ns };
        size_t room =
                terminal->width ? MAX(terminal->width, MARGIN + FEWEST_COLUMNS) - MARGIN : SIZE_MAX;
        if (use->steps.count < 2 || !(use->peak_cpus > 0))
                return;

        lay_out(&chart, MIN(room, MOST_COLUMNS));
        fputc('\n', terminal->file);
        if (chart.bar_ns == use->step_ns)
                terminal_line(terminal, STYLE_BOLD, "CPUs in use, in each %s",
                              format_duration(chart.bar_ns).text);
        else
                terminal_line(
                        terminal, STYLE_BOLD, "CPUs in use: █ in each %s, ░ in its busiest %s",
                        format_duration(chart.bar_ns).text, format_duration(use->step_ns).text);
        write_bars(&chart, terminal->file);
        write_axis(&chart, terminal->file);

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
