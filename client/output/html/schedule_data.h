/* What the page is given of a session that was recorded with --threads. schedule_data.js describes
 * each key. */
#pragma once

#include <jansson.h>

#include "query/views/threads/threads.h"

/* The value of the key `schedule`. Returns NULL if memory ran out. */
json_t *schedule_data_build(const struct threads *threads);
