/* The formats that other tools read. Each takes its numbers from the profile. */
#pragma once

#include "client/analysis/profile.h"

/* A failed write shows when the file is closed. */
int export_folded(const struct profile *profile, FILE *file, struct error *err);
