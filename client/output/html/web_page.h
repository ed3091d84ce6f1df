/* The profile as one web page, which needs no other file and no network. */
#pragma once

#include "query/profile/profile.h"

/* A failed write shows when the file is closed. */
int export_html(const struct profile *profile, FILE *file, struct error *err);
