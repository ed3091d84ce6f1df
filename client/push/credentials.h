/* A file with one line: user:password, or a bearer token. No message quotes any of it. */
#pragma once

#include "lib/base/error.h"

struct credentials {
        char *authorization; /* the header's value */
        char *secret;        /* the password or the token */
};

/* Replaces `*credentials`, which starts zeroed. */
int credentials_read(const char *path, struct credentials *credentials, struct error *err);
void credentials_free(struct credentials *credentials);

/* Overwrites them with stars, wherever a server has repeated them in `text`. */
void credentials_hide(const struct credentials *credentials, char *text);
