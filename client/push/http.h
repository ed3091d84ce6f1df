/* POST over HTTP or HTTPS, by libcurl. That is loaded on first use: linking it would add some
 * thirty libraries to the start of every command. Certificates are checked, and no redirect is
 * followed. */
#pragma once

#include "lib/base/error.h"
#include "lib/base/vector.h"

struct http;

/* `ca_file` replaces the system's authorities, unless it is NULL. */
int http_new(const char *ca_file, uint64_t timeout_ns, struct http **out, struct error *err);
void http_free(struct http *http);
DEFINE_CLEANUP(struct http *, http_free)

/* Checks an address that a person gave, and returns it to be freed, with no slash at its end. It
 * must have no credentials or query, so it is safe to show. */
int http_check_address(const struct http *http, const char *text, char **out, struct error *err);

/* Whether what goes to a checked address crosses a network in the clear. */
bool http_is_exposed(const char *address);

struct http_reply {
        long status;       /* 0 if no answer came */
        bool is_untrusted; /* and that was because of a certificate */
        bool is_web_page;
        uint64_t retry_after_ns;
        /* Where a redirect leads, how the body begins, or why no answer came. */
        char text[32 << 10];
};

/* `headers` ends with NULL. Once a stop is asked for, the answer has a few more seconds to come.
 * Returns 0 or -ENOMEM. */
int http_post(struct http *http, const char *url, const char *const headers[],
              const byte_vector *body, struct http_reply *reply);
