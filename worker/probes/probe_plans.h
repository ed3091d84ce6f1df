/* Plans the probes for all the functions of a binary that match the patterns of a request. */
#pragma once

#include "lib/base/cursor.h"
#include "worker/elf/loaded_binary.h"

/* Appends the body of a WORKER_PROBES reply; see lib/worker/probe_plan.h. */
int probe_plans_answer(struct loaded_binary *binary, struct cursor *request, byte_vector *reply,
                       struct error *err);
