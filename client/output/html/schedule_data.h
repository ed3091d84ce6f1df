/* What the page is given of a session that was recorded with --threads. schedule_data.js describes
 * each key. */
#pragma once

#include <jansson.h>

#include "query/profile/profile.h"

/* Sets the key `schedule`, to null for any other session. */
int schedule_data_add(const struct profile *profile, json_t *data, struct error *err);
