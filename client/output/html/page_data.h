/* What the page is given: the profile's samples, not sums of them, so that it can cut out any range
 * of time. profile.js describes each key. */
#pragma once

#include <jansson.h>

#include "query/profile/profile.h"

/* Names, source and processes that the filters left out are not in it. */
int page_data_build(const struct profile *profile, json_t **out, struct error *err);
