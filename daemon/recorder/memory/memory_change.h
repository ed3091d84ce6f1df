/* An event of memory, with what the recorder has found out about it. */
#pragma once

#include <stdint.h>

#include "bpf/memory/memory_event.h"

struct memory_change {
        const struct memory_event *event;
        uint64_t time_ns; /* of the session */
        uint32_t pid;     /* these two are 0 where a page is freed */
        uint32_t tid;
        uint64_t site;       /* with a stack: as in `struct site` */
        const char *program; /* with HEAP_PROGRAM_BEGAN */
};
