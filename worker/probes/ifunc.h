/* An IFUNC is a resolver, which chooses among several versions of a function as a program starts.
 */
#pragma once

#include "worker/probes/probe_flow.h"

/* The size of the function that starts just there, or 0. */
uint64_t function_size_at(struct loaded_binary *binary, uint64_t address);

/* Appends the addresses of the versions: the functions whose addresses are loaded by the resolver,
 * or by a function that it calls. One may be listed twice. */
int ifunc_find_versions(struct loaded_binary *binary, struct disassembler *disassembler,
                        uint64_t resolver, u64_vector *versions);
