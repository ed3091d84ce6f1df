/* What a thread left the CPU for, from the system call that it was in. */
#pragma once

#include "bpf/schedule_event.h"
#include "lib/store/rows.h"

enum wait_kind wait_kind_of(const struct schedule_event *off);
