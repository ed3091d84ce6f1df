#include "client/output/text/bar_chart.h"

#include <assert.h>
#include <math.h>

#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "query/session/time_range.h"

enum {
        HEIGHT = 6,
        NARROWEST_SCALE = 6,
        FEWEST_COLUMNS = 20,
        WIDEST_BAR = 6,
};

/* The scale, a space and the axis. */
static int margin_of(const struct bar_chart *chart)
{
        return MAX((int)strlen(chart->top_label.text), NARROWEST_SCALE) + 2;
}

size_t bar_chart_room(const struct bar_chart *chart, const struct terminal *terminal)
{
        size_t margin = margin_of(chart);

        if (!terminal->width)
                return BAR_CHART_MOST_COLUMNS;
        return MIN(MAX(terminal->width, margin + FEWEST_COLUMNS) - margin, BAR_CHART_MOST_COLUMNS);
}

static const char *glyph(const struct bar_chart *chart, const struct bar *bar, int level)
{
        static const char *const blocks[] = { " ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█" };
        double solid = bar->solid / chart->top * HEIGHT - level,
               faint = bar->faint / chart->top * HEIGHT - level;

        if (solid * 8 >= 0.5)
                return blocks[lround(fmin(solid, 1) * 8)];
        if (faint >= 0.5)
                return "░";

        /* Any use at all shows on the bottom line. */
        return level == 0 && bar->solid > 0 ? blocks[1] : " ";
}

static const char *clock_format(const struct bar_chart *chart)
{
        const uint64_t minute_ns = 60 * NS_PER_S, two_days_ns = minute_ns * 60 * 48;

        if (chart->bar_ns * chart->bar_count > two_days_ns)
                return "%m-%d %H:%M";
        return chart->bar_ns % minute_ns ? "%T" : "%H:%M";
}

static struct number_text label_of(const struct bar_chart *chart, uint64_t time_ns)
{
        struct number_text out = { "" };
        struct tm parts;

        if (!chart->is_by_clock)
                snprintf(out.text, sizeof(out.text), "%g s",
                         (double)(time_ns - chart->zero_ns) / NS_PER_S);
        else if (localtime_r(&(time_t){ (time_t)(time_ns / NS_PER_S) }, &parts))
                strftime(out.text, sizeof(out.text), clock_format(chart), &parts);
        return out;
}

/* Enough for the longest label, and if possible a round length of time. */
static uint64_t bars_per_label(const struct bar_chart *chart, size_t bar_width)
{
        const size_t gap = 4;
        uint64_t last_ns = chart->start_ns + chart->bar_ns * (chart->bar_count - 1);
        size_t room = strlen(label_of(chart, last_ns).text) + gap;
        uint64_t fewest = MAX((room + bar_width - 1) / bar_width, 1);

        for (uint64_t bars = fewest; bars <= 2 * fewest; bars++)
                if (time_step_from(bars * chart->bar_ns) == bars * chart->bar_ns)
                        return bars;
        return fewest;
}

static void write_axis(const struct bar_chart *chart, size_t bar_width, size_t columns, FILE *file)
{
        char labels[BAR_CHART_MOST_COLUMNS + 1] = "";
        size_t used = 0;
        uint64_t every = bars_per_label(chart, bar_width);

        fprintf(file, "%*s └", margin_of(chart) - 2, "0");
        for (size_t i = 0; i < chart->bar_count; i++) {
                uint64_t time_ns = chart->start_ns + i * chart->bar_ns;
                struct number_text label = label_of(chart, time_ns);
                size_t column = i * bar_width;
                bool is_round = (time_ns - chart->zero_ns) / chart->bar_ns % every == 0;
                bool fits = column >= used && column + strlen(label.text) <= columns;
                bool has_label = fits && (chart->bar_count <= every ? i == 0 : is_round);
                const char *line = isnan(chart->bars[i].solid) ? "╌" : "─";

                if (has_label)
                        used += snprintf(labels + used, sizeof(labels) - used, "%*s%s",
                                         (int)(column - used), "", label.text);
                for (size_t j = 0; j < bar_width; j++)
                        fputs(has_label && j == 0 ? "┬" : line, file);
        }
        fprintf(file, "\n%*s%s\n", margin_of(chart), "", labels);
}

static void write_bars(const struct bar_chart *chart, size_t bar_width, FILE *file)
{
        for (int level = HEIGHT; level-- > 0;) {
                size_t end = chart->bar_count;
                while (end > 0 && text_equal(glyph(chart, &chart->bars[end - 1], level), " "))
                        end--;

                if (level == HEIGHT - 1)
                        fprintf(file, "%*s ┤", margin_of(chart) - 2, chart->top_label.text);
                else
                        fprintf(file, "%*s│", margin_of(chart) - 1, "");
                for (size_t i = 0; i < end * bar_width; i++)
                        fputs(glyph(chart, &chart->bars[i / bar_width], level), file);
                fputc('\n', file);
        }
}

void bar_chart_write(const struct bar_chart *chart, const struct terminal *terminal)
{
        size_t columns = bar_chart_room(chart, terminal);

        assert(chart->bar_count > 0 && chart->bar_count <= columns);

        size_t bar_width = MIN(columns / chart->bar_count, WIDEST_BAR);
        write_bars(chart, bar_width, terminal->file);
        write_axis(chart, bar_width, columns, terminal->file);
}
