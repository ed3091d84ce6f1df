/* What Pyroscope tells profiles apart by. It keeps a series for each set of values, so none holds a
 * PID or a serial number. */
#pragma once

#include "client/output/export/export.h"
#include "lib/base/interner.h"

/* Those that the user gave. */
struct given_labels {
        const char *service;
        const char *host;    /* in place of the recorded one, or NULL */
        string_vector pairs; /* KEY=VALUE, but for the host */
};

/* Each refuses what the request's `name` could not carry. The text must outlive the labels. */
int given_labels_set_service(struct given_labels *labels, const char *text, struct error *err);
int given_labels_add(struct given_labels *labels, const char *pair, struct error *err);

struct session_labels {
        char *name; /* service{key=value,...} */
        VECTOR(struct pprof_labels) of_thread;
        u32_vector first_alike; /* by thread: the first that has the same labels */
        struct interner texts;
};

/* `out` starts zeroed, and needs session_labels_free() in any case. Returns 0 or -ENOMEM. */
int session_labels_build(const struct session *session, const struct given_labels *given,
                         struct session_labels *out);
void session_labels_free(struct session_labels *labels);
