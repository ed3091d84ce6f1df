/* Symbolizes frames: sends their offsets to a worker in batches, and stores the names that come
 * back in a catalog. It never waits unless it is asked to, so a slow debug file does not hold up a
 * recording.
 *
 * A binary with large DWARF gets a worker of its own, so that it holds up no other. While that
 * worker is late, the binary's frames get provisional names from its symbols. */
#pragma once

#include "lib/naming/catalog.h"
#include "lib/naming/outlines.h"

/* Why an offset is sent to the worker. Callers only use FRAME_ON_STACK. The namer queues the others
 * itself to make outlines (see outlines.h), and they have no row until they are named. */
enum frame_purpose {
        FRAME_ON_STACK,
        FRAME_TO_OUTLINE, /* asks for the outline of the function around the offset */
        FRAME_OF_LINE,    /* where the source line changes in an outlined function */
        FRAME_OF_TARGET,  /* where a call or a jump of an outlined function leads */
};

struct wanted_frame {
        uint64_t file_offset;
        uint32_t frame_id;
        bool has_self_cost;
        bool was_wanted; /* it was queued before, so it keeps its locations if this attempt fails */
        bool has_line;   /* under NAMER_IMPROVE: it has one, and keeps it if no other is found */
        enum frame_purpose purpose;
};

enum dwarf_state {
        DWARF_UNMEASURED,
        DWARF_SMALL,
        DWARF_LARGE,
        DWARF_UNREADABLE, /* a worker failed over it, so only symbols are asked for */
};

/* A binary whose frames are to be named. Its owner sets `row` and `subject`, and keeps it in
 * place, with the subject's descriptor open, while it is queued. */
struct namer_binary {
        struct binary_row row; /* already in the session */
        struct worker_subject subject;

        bool is_queued;
        bool is_described; /* the row has what the worker found */
        bool has_failed;
        bool skips_provisional; /* a request for such names has failed */
        bool lacked_worker;     /* for its DWARF, which so may yet be readable */
        enum dwarf_state dwarf;
        struct lane *lane; /* its own worker, or NULL */
        VECTOR(struct wanted_frame) wanted;
        size_t provisional_count; /* the first so many of those have names from symbols */
        struct outlines outlines;
        struct arena strings;
};

void namer_binary_free(struct namer_binary *binary);

/* Forgets what was stored about a binary, so that it can be named again in another session. It must
 * not be queued. DWARF that a worker has failed over is not tried again. */
void namer_binary_forget(struct namer_binary *binary);

enum namer_mode {
        NAMER_NAME_ALL,
        /* For a finished session. A binary's frames are named again only if the worker finds more
         * detail than the binary's row records. */
        NAMER_IMPROVE,
};

struct namer;

int namer_new(struct catalog *catalog, enum namer_mode mode, struct namer **out, struct error *err);
void namer_free(struct namer *namer);
DEFINE_CLEANUP(struct namer *, namer_free)

/* Resets the budget for outlines, and ends the shared worker, which releases its files and memory.
 * A binary's own worker lasts as long as the binary. No frame may be queued. */
void namer_begin_again(struct namer *namer);

/* Queues a frame, which must be in the session already, for namer_work() to name. */
int namer_want(struct namer *namer, struct namer_binary *binary, struct wanted_frame frame);

/* Takes the replies that are ready and sends the next request. With `wait` it goes on until nothing
 * is wanted. A binary that cannot be read is no failure: its row says why it has no names. */
int namer_work(struct namer *namer, bool wait);

/* Readable when namer_work() has a reply to take. */
int namer_poll_fd(const struct namer *namer);

/* Parses the `detail` of a binary's row. NULL and unknown names give DETAIL_NOTHING. */
enum binary_detail binary_detail_from_name(const char *name);
