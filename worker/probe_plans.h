#pragma once

#include "lib/base/cursor.h"
#include "worker/binary.h"

/* Appends the body of a WORKER_PROBES reply; see lib/symbols/probe_plan.h. */
int probe_plans_answer(struct binary *binary, struct cursor *request, byte_vector *reply,
                       struct error *err);
