/* Decides which functions of a binary can be patched, and writes their stubs. */
#pragma once

#include "worker/probes/probe_flow.h"

struct patch_planner;

/* The functions that it accepts are numbered from `first_function`. The binary and the disassembler
 * must outlive it. Returns NULL if memory ran out. */
struct patch_planner *patch_planner_new(struct loaded_binary *binary,
                                        struct disassembler *disassembler, uint32_t first_function);
void patch_planner_free(struct patch_planner *planner);

/* Plans the patch of a function, whose size may be 0 if it is unknown. `*obstacle` is NULL if it
 * has one, and otherwise says why not. */
int patch_planner_add(struct patch_planner *planner, struct code_range function,
                      const char **obstacle);

/* For the loader: patches the function that it calls for debuggers as LOADER_HOOK, if it can.
 * `*address` is that function's, or 0. */
int patch_planner_hook_loader(struct patch_planner *planner, uint64_t *address);

/* See lib/worker/patch_plan.h. Appends nothing if there are no patches. */
int patch_planner_write_reply(struct patch_planner *planner, byte_vector *reply);
