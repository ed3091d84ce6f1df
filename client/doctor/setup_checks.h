/* What this machine can record, as far as that can be told without recording. */
#pragma once

#include "client/doctor/checkup.h"

/* Adds checks of the kernel, the store and the daemon. */
void setup_check(struct checkup *checkup);
