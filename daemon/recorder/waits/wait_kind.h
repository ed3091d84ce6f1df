/* What a thread left the CPU for, from the system call that it was in. */
#pragma once

#include "bpf/schedule_event.h"
#include "lib/store/rows.h"

enum wait_kind wait_kind_of(const struct schedule_event *off);

/* "file", "pipe" or "socket" if the wait is known to be on the event's file, and otherwise NULL. */
const char *wait_file_kind(const struct schedule_event *off, enum wait_kind kind);
