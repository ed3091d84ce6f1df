/* Has a worker name frames in batches, and files the answers in a catalog. It never waits unless it
 * is asked to, so a slow debug file does not hold up a recording. */
#pragma once

#include "lib/naming/catalog.h"
#include "lib/naming/outlines.h"

/* All but the first are the namer's own, and have no row until they are named. */
enum frame_purpose {
        FRAME_ON_STACK,
        FRAME_TO_OUTLINE,
        FRAME_OF_LINE,
        FRAME_OF_TARGET,
};

struct wanted_frame {
        uint64_t file_offset;
        uint32_t frame_id;
        bool has_self_cost;
        bool was_wanted; /* before, so a failure now leaves it as it is */
        enum frame_purpose purpose;
};

/* A binary whose frames are to be named. Its owner sets the first two fields, and keeps it in
 * place, with the subject's descriptor open, while it is queued. */
struct namer_binary {
        struct binary_row row; /* already in the session */
        struct worker_subject subject;

        bool is_queued;
        bool is_described; /* the row has what the worker found */
        bool has_failed;
        VECTOR(struct wanted_frame) wanted;
        struct outlines outlines;
        struct arena strings;
};

void namer_binary_free(struct namer_binary *binary);

/* For a binary that is not queued, and is to be named afresh in another session. */
void namer_binary_forget(struct namer_binary *binary);

enum namer_mode {
        NAMER_NAME_ALL,
        /* For a finished session: a binary's frames change only if more is known than its row says.
         */
        NAMER_IMPROVE,
};

struct namer;

int namer_new(struct catalog *catalog, enum namer_mode mode, struct namer **out, struct error *err);
void namer_free(struct namer *namer);
DEFINE_CLEANUP(struct namer *, namer_free)

/* For a namer with nothing to do: forgets its budget, and all that its worker holds. */
void namer_begin_again(struct namer *namer);

int namer_want(struct namer *namer, struct namer_binary *binary, struct wanted_frame frame);

/* Takes the replies that are ready and sends the next request. With `wait` it goes on until nothing
 * is wanted. A binary that cannot be read is no failure: its row says why it has no names. */
int namer_work(struct namer *namer, bool wait);

/* Readable when namer_work() has a reply to take. */
int namer_poll_fd(const struct namer *namer);

/* Where a name for `detail` in a binary's row ranks. */
enum binary_detail binary_detail_from_name(const char *name);
