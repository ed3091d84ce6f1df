/* `hotline doctor --verify`: holds a recording of the known work against its answers. */
#pragma once

#include "client/doctor/checkup.h"
#include "client/doctor/observation.h"

/* Records the work, which takes about five seconds, and adds the checks. */
void verify_machine(struct checkup *checkup);

/* Adds a check for each answer. */
void verify_observation(struct checkup *checkup, const struct known_answers *answers,
                        const struct observation *seen);
