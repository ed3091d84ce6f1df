/* The line on a terminal that shows how a recording is going. */
#pragma once

#include "client/output/text/terminal.h"

struct progress {
        uint64_t duration_ns; /* 0 for no limit */
        bool shares_terminal; /* with a launched command; the line then keeps to the right margin */
        size_t shown_at;      /* the column where the line starts, or 0 while it is not shown */
};

void progress_show(struct progress *progress, uint64_t elapsed_ns, uint64_t samples, uint64_t lost);
void progress_clear(struct progress *progress);
