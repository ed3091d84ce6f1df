/* Compares the sampled pages with what the kernel says that the targets hold. What they held when
 * sampling began gets a row of its own, which shrinks as far as the kernel's figure requires. */
#pragma once

#include "daemon/recorder/capture/capture.h"
#include "daemon/recorder/pipeline.h"

struct resident_check;

/* The arguments must outlive it. */
int resident_check_new(struct capture *capture, struct pipeline *pipeline,
                       struct session_writer *writer, struct resident_check **out);
void resident_check_free(struct resident_check *check);

/* Needed whenever sampling begins. */
int resident_check_begin(struct resident_check *check);

/* Compares once, and says how long to wait until the next time. */
int resident_check_run(struct resident_check *check, uint64_t *delay_ns);
