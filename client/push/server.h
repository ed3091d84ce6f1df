/* Pyroscope's POST /ingest: the request, what its answers mean, and trying again. */
#pragma once

#include "client/push/credentials.h"
#include "client/push/http.h"

#define RETRY_FOR_EVER UINT64_MAX

struct server_options {
        const char *address;
        const char *tenant; /* these three may be NULL */
        const char *credentials_path;
        const char *ca_file;
        uint64_t timeout_ns;
        /* How long to keep trying one profile. With RETRY_FOR_EVER, it also keeps trying when the
         * server refuses every profile. */
        uint64_t retry_ns;
};

struct server {
        struct server_options options;
        char *address; /* without /ingest */
        struct credentials credentials;
        struct http *http;
};

/* Sends nothing yet. `server` starts zeroed, and needs server_close() in any case. */
int server_open(struct server *server, const struct server_options *options, struct error *err);
void server_close(struct server *server);

struct upload {
        const char *name;
        uint64_t from_ns; /* since 1970 */
        uint64_t until_ns;
        byte_vector body;
};

enum delivery {
        DELIVERY_ACCEPTED,
        DELIVERY_TOO_LARGE, /* these two are about this profile alone, and `err` says why */
        DELIVERY_REFUSED,
};

/* Returns an enum delivery, -EINTR if a stop was asked for, or another negative errno if no profile
 * can be sent. It tells the user while it waits. */
int server_deliver(struct server *server, const struct upload *upload, struct error *err);
