/* The agent's only way out. Each marker is a no-op, on which the recorder puts a uprobe. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "lib/agent/agent_abi.h"

void mark_allocation(const void *block, size_t size, uint64_t weight);
void mark_free(const void *block);
void mark_notice(enum agent_notice notice, uintptr_t value);
