/* Every measure of a session for the page, with the stacks and samples that each is a sum of. */
#pragma once

#include "client/output/html/page_packing.h"

/* Sets the keys `measures` and `stacks`, and numbers the locations, threads and processes that they
 * refer to. Each measure is under the filter of the packing's profile. */
int page_measures_add(struct packing *packing, json_t *data, struct error *err);
