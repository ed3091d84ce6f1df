/* What the page is given of `explain` and of `threads`. Both go by the samples of time, whatever
 * measure it opens at. */
#pragma once

#include <jansson.h>

#include "query/profile/profile.h"

/* Sets the keys `explanation` and `schedule`, each to null where the session cannot have it. */
int page_findings_add(const struct profile *profile, json_t *data, struct error *err);
