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
        size_t count;
        size_t columns;
        size_t bar_width;
        double top;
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

        /* A bar is a round time, and a whole number of steps. One more may hang over at each end.
         */
        for (uint64_t ns = use->step_ns;
             ns % use->step_ns || use->steps.count / steps + 2 > columns; steps = ns / use->step_ns)
                ns = time_step_from(ns + 1);
        chart->bar_ns = steps * use->step_ns;
        chart->columns = columns;

        size_t before = (use->start_ns - chart->zero_ns) % chart->bar_ns / use->step_ns;
        chart->start_ns = use->start_ns - before * use->step_ns;
        chart->count = (before + use->steps.count - 1) / steps + 1;
        chart->bar_width = MIN(columns / chart->count, WIDEST_BAR);

        for (size_t i = 0; i < chart->count; i++) {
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

        if (!(mean * 8 >= 0.5))
                return peak >= 0.5 ? "░" : level == 0 && bar->mean > 0 ? blocks[1] : " ";
        return blocks[lround(fmin(mean, 1) * 8)];
}

static struct number_text label_of(const struct chart *chart, uint64_t time_ns)
{
        const uint64_t minute_ns = 60 * NS_PER_S, long_ns = minute_ns * 60 * 48;
        struct number_text out = { "" };
        struct tm parts;

        if (!chart->use->is_by_clock)
                snprintf(out.text, sizeof(out.text), "%g s",
                         (double)(time_ns - chart->zero_ns) / NS_PER_S);
        else if (localtime_r(&(time_t){ (time_t)(time_ns / NS_PER_S) }, &parts))
                strftime(out.text, sizeof(out.text),
                         chart->bar_ns * chart->count > long_ns ? "%m-%d %H:%M"
                         : chart->bar_ns % minute_ns            ? "%T"
                                                                : "%H:%M",
                         &parts);
        return out;
}

static void write_axis(const struct chart *chart, FILE *file)
{
        char labels[MOST_COLUMNS + 1] = "";
        size_t used = 0,
               room = strlen(label_of(chart, chart->start_ns + chart->bar_ns * (chart->count - 1))
                                     .text) +
                      4;
        uint64_t every = MAX((room + chart->bar_width - 1) / chart->bar_width, 1);

        for (uint64_t bars = every; bars <= 2 * every; bars++)
                if (time_step_from(bars * chart->bar_ns) == bars * chart->bar_ns) {
                        every = bars;
                        break;
                }

        fprintf(file, "%*s └", MARGIN - 2, "0");
        for (size_t i = 0; i < chart->count; i++) {
                uint64_t time_ns = chart->start_ns + i * chart->bar_ns;
                struct number_text label = label_of(chart, time_ns);
                size_t column = i * chart->bar_width;
                bool has_label =
                        (chart->count <= every
                                 ? i == 0
                                 : (time_ns - chart->zero_ns) / chart->bar_ns % every == 0) &&
                        column >= used && column + strlen(label.text) <= chart->columns;

                if (has_label)
                        used += snprintf(labels + used, sizeof(labels) - used, "%*s%s",
                                         (int)(column - used), "", label.text);
                for (size_t j = 0; j < chart->bar_width; j++)
                        fputs(has_label && j == 0          ? "┬"
                              : isnan(chart->bars[i].mean) ? "╌"
                                                           : "─",
                              file);
        }
        fprintf(file, "\n%*s%s\n", MARGIN, "", labels);
}

static void write_bars(const struct chart *chart, FILE *file)
{
        for (int level = HEIGHT; level-- > 0;) {
                size_t end = chart->count;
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

/* It is broken as a shell allows, so that it can still be copied. */
static void write_command(const char *command, const struct terminal *terminal)
{
        const struct terminal unbroken = { terminal->file };
        const char *indent = "  ";

        for (const char *next;
             terminal->width && strlen(indent) + strlen(command) > terminal->width &&
             (next = strstr(command, " --")) && !memchr(command, '\'', next - command);
             command = next + 1) {
                terminal_line(&unbroken, STYLE_PLAIN, "%s%.*s \\", indent, (int)(next - command),
                              command);
                indent = "    ";
        }
        terminal_line(&unbroken, STYLE_PLAIN, "%s%s", indent, command);
}

void cpu_chart_write(const struct cpu_use *use, const struct session *session, const char *report,
                     const struct terminal *terminal)
{
        struct chart chart = { use, use->is_by_clock ? 0 : session->row.started_ns };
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

        json_t *peak =
                json_pack("{ss ss sf sf so so}", "since", format_iso_date(use->peak.since_ns).text,
                          "until", format_iso_date(use->peak.until_ns + NS_PER_S - 1).text,
                          "from_s", offset_s(session, use->peak.since_ns), "until_s",
                          offset_s(session, use->peak.until_ns), "cpus",
                          cell_to_json(cell_real(use->peak_cpus)), "command",
                          cell_to_json(cell_text(command)));
        return json_pack("{ss sf sf so so so}", "since", format_iso_date(use->start_ns).text,
                         "from_s", offset_s(session, use->start_ns), "step_s",
                         (double)use->step_ns / NS_PER_S, "cpus", cpus, "mean_cpus",
                         cell_to_json(cell_real(use->mean_cpus)), "peak", peak);
}
