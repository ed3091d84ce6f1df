/* The convention by which a process names the code that it generates: /tmp/perf-PID.map. */
#pragma once

#include "daemon/recorder/runtimes/runtime.h"

/* A runtime's open_names(). */
int perf_map_runtime_open(const struct runtime_process *process);
