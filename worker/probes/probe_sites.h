/* Chooses the instructions of one function to probe, and says how to compute the executions of its
 * lines from their hits. */
#pragma once

#include "lib/worker/probe_plan.h"
#include "worker/probes/probe_flow.h"

/* Gives `out`, which has no sites yet, its sites and lines, and a problem if something cannot be
 * counted. Calls are counted if it has PLANNED_CALLS, which is cleared if they cannot be. */
int probe_sites_plan(const struct probe_flow *flow, bool with_lines, struct planned_function *out);
