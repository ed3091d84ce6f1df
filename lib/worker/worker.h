/* Runs one hotline-worker, with one request at a time. A worker that dies, stalls or breaks
 * the protocol fails its request and is ended; the next request starts another. A death may be no
 * fault of the binary's (the OOM killer, say), so it takes two to fail a request. */
#pragma once

#include "lib/base/cursor.h"
#include "lib/worker/worker_protocol.h"

/* Opens a secondary file that the worker asks for. Returns its descriptor or a negative errno.
 * Where several files may stand for one path, the first `rejected` of them are passed over. */
struct file_opener {
        int (*open)(const void *context, const char *path, uint32_t rejected);
        const void *context;
};

/* A binary, as the worker is told of it. */
struct worker_subject {
        uint64_t key;
        enum binary_format format;
        int fd;
        const char *path;
        struct file_opener opener;

        /* For a binary that may have gone since it was recorded: `fd` may then be -1, and only
         * files with this build id are used. */
        const char *build_id;
        segment_vector segments;
};

struct worker;

/* Starts the process at once, so that a missing program is reported early. It runs at normal
 * priority, or if it is urgent at the caller's. */
int worker_new(uint64_t time_limit_ns, struct worker **out, struct error *err);
int worker_new_urgent(uint64_t time_limit_ns, struct worker **out, struct error *err);
void worker_free(struct worker *worker);
DEFINE_CLEANUP(struct worker *, worker_free)

/* Ends an idle worker, with the files and the memory that it holds. The next request starts
 * another. */
void worker_dismiss(struct worker *worker);

/* The subject's descriptor must stay open until the reply. */
int worker_send(struct worker *worker, enum message_kind kind, const struct worker_subject *subject,
                const uint64_t *numbers, size_t count, struct error *err);

/* Returns 1 with the reply, which is valid until the next call; 0 if `wait` is false and the worker
 * is still busy; or a negative errno. A wait that lasts for seconds is told on stderr. */
int worker_receive(struct worker *worker, bool wait, struct cursor *reply, struct error *err);

/* Stays the same for the life of `worker`, and is readable when worker_receive() has work to do. */
int worker_poll_fd(const struct worker *worker);
