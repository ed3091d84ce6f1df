/* What a measure of memory adds to the trust line and the notes. */
#pragma once

#include "query/profile/trust.h"

/* For any measure, after trust_conclude(). Returns 0 or -ENOMEM. */
int trust_check_memory(struct trust *trust, const struct session *session,
                       const struct measure *measure);
