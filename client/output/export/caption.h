/* The heading of the text views, for the formats that have a place for it. */
#pragma once

#include "query/profile/profile.h"

struct caption {
        string_vector lines; /* printable: the session's line, the trust line, and any notes */
        char *text;
};

/* `out` starts zeroed, and needs caption_free() in any case. Returns 0 or -ENOMEM. */
int caption_build(const struct profile *profile, struct caption *out);
void caption_free(struct caption *caption);
