/* Bars over time, with a scale on their left and an axis under them. */
#pragma once

#include "client/output/text/terminal.h"
#include "lib/base/numbers.h"

enum {
        BAR_CHART_MOST_COLUMNS = 70
};

struct bar {
        double solid; /* NAN in a gap */
        double faint; /* shows where it is the higher */
};

struct bar_chart {
        bool is_by_clock; /* the axis has times of day */
        uint64_t zero_ns; /* or else counts from this time */
        uint64_t start_ns;
        uint64_t bar_ns;
        struct bar bars[BAR_CHART_MOST_COLUMNS];
        size_t bar_count;
        double top; /* of the scale */
        struct number_text top_label;
};

/* How many bars fit. Of the chart, only its `top_label` counts. */
size_t bar_chart_room(const struct bar_chart *chart, const struct terminal *terminal);

void bar_chart_write(const struct bar_chart *chart, const struct terminal *terminal);
