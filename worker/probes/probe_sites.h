/* Chooses the instructions of one function to probe, and says how its lines follow from their hits.
 */
#pragma once

#include "lib/worker/probe_plan.h"
#include "worker/probes/probe_flow.h"

/* Adds sites and lines to `out`, or its problem. Calls are counted if it has PLANNED_CALLS, which
 * is cleared if they cannot be. */
int probe_sites_plan(const struct flow *flow, bool with_lines, struct planned_function *out);
