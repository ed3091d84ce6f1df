/* The rules of `explain` for time off the CPU. Each returns 0 or -ENOMEM. */
#pragma once

#include "query/views/explain/inquiry.h"

/* How long the target is known to have been blocked as a whole. Time in which it may only have been
 * kept from a CPU is left out, so that a busy machine changes no finding. */
double inquiry_blocked_s(const struct inquiry *inquiry);

/* Without --threads, how long it was on no CPU for whatever reason, or 0 if that is not known. */
double inquiry_unexplained_s(const struct inquiry *inquiry);

int check_waiting(struct inquiry *inquiry, const struct rule *rule);

/* Takes over the findings of `threads`. */
int check_threads(struct inquiry *inquiry, const struct rule *rule);
