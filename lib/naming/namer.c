#include "lib/naming/namer.h"

#include <assert.h>
#include <sys/epoll.h>

#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/naming/name_store.h"

enum {
        BATCH_SIZE = 512,
        RECORDING_TIME_LIMIT_S = 60,
        IMPROVING_TIME_LIMIT_S = 600,
        LARGE_DWARF_SIZE = 16 << 20, /* takes about a tenth of a second */
        MOST_OWN_LANES = 4,
        LATE_MS = 250,
};

/* A worker, and the one request that it may have. */
struct lane {
        struct worker *worker;
        struct namer_binary *binary; /* of the request; an own lane keeps it in between */
        bool is_busy;
        bool has_answered; /* an own lane has, and so has its binary's DWARF in memory */
        enum message_kind kind;
        size_t count;  /* of frames */
        bool is_stale; /* the frames of a provisional request have got their names meanwhile */
        uint64_t sent_ns;
};

struct namer {
        struct name_store store;
        int poll_fd;
        VECTOR(struct namer_binary *) queue;

        /* The first is shared. Each of the others is the own lane of a binary with large DWARF. */
        struct lane lanes[1 + MOST_OWN_LANES];
};

static struct lane *shared_lane(struct namer *namer)
{
        return &namer->lanes[0];
}

/* Ends the worker of the binary's own lane, if it has one. */
static void release_lane(struct namer_binary *binary)
{
        struct lane *lane = take_pointer(binary->lane);
        if (!lane)
                return;

        worker_free(lane->worker);
        *lane = (struct lane){ 0 };
}

void namer_binary_free(struct namer_binary *binary)
{
        release_lane(binary);
        vector_free(&binary->subject.segments);
        vector_free(&binary->wanted);
        outlines_free(&binary->outlines);
        arena_free(&binary->strings);
}

void namer_binary_forget(struct namer_binary *binary)
{
        assert(!binary->is_queued);

        binary->row.id = 0;
        binary->is_described = false;
        if (binary->subject.fd >= 0)
                binary->has_failed = false;
        if (!binary->lane && (binary->dwarf != DWARF_UNREADABLE || binary->lacked_worker))
                binary->dwarf = DWARF_UNMEASURED;
        binary->skips_provisional = binary->lacked_worker = false;
        outlines_free(&binary->outlines);
}

static int start_worker(struct namer *namer, struct lane *lane, struct error *err)
{
        _cleanup_(worker_freep) struct worker *worker = NULL;
        uint64_t limit_s = namer->store.mode == NAMER_IMPROVE ? IMPROVING_TIME_LIMIT_S
                                                              : RECORDING_TIME_LIMIT_S;

        int r = worker_new(limit_s * NS_PER_S, &worker, err);
        if (r < 0)
                return r;

        if (epoll_ctl(namer->poll_fd, EPOLL_CTL_ADD, worker_poll_fd(worker),
                      &(struct epoll_event){ .events = EPOLLIN }) < 0)
                return error_errno(err, "cannot watch hotline-worker");

        lane->worker = take_pointer(worker);
        return 0;
}

int namer_new(struct catalog *catalog, enum namer_mode mode, struct namer **out, struct error *err)
{
        _cleanup_(namer_freep) struct namer *namer = calloc(1, sizeof(*namer));
        if (!namer)
                return error_no_memory(err);

        namer->store.catalog = catalog;
        namer->store.mode = mode;
        namer->poll_fd = epoll_create1(EPOLL_CLOEXEC);
        if (namer->poll_fd < 0)
                return error_errno(err, "cannot start hotline-worker");

        int r = start_worker(namer, shared_lane(namer), err);
        if (r < 0)
                return r;

        *out = take_pointer(namer);
        return 0;
}

void namer_free(struct namer *namer)
{
        if (!namer)
                return;

        for (size_t i = 1; i < ARRAY_SIZE(namer->lanes); i++)
                if (namer->lanes[i].binary)
                        release_lane(namer->lanes[i].binary);
        worker_free(shared_lane(namer)->worker);
        closep(&namer->poll_fd);
        vector_free(&namer->queue);
        free(namer);
}

void namer_begin_again(struct namer *namer)
{
        assert(namer->queue.count == 0);

        namer->store.budget = (struct outline_budget){ 0 };
        worker_dismiss(shared_lane(namer)->worker);
}

int namer_poll_fd(const struct namer *namer)
{
        return namer->poll_fd;
}

int namer_want(struct namer *namer, struct namer_binary *binary, struct wanted_frame frame)
{
        assert(frame.purpose == FRAME_ON_STACK);

        /* Generated code has no descriptor until its perf map appears. */
        if (binary->has_failed || (namer->store.mode == NAMER_NAME_ALL && binary->subject.fd < 0))
                return name_store_leave_unknown(&namer->store, binary, frame);

        if (vector_reserve(&namer->queue, 1) < 0 || vector_push(&binary->wanted, frame) < 0)
                return -ENOMEM;
        if (!binary->is_queued)
                namer->queue.items[namer->queue.count++] = binary;
        binary->is_queued = true;
        return 0;
}

/* Drops the binary's first `count` frames, and the binary itself once nothing more is to come. */
static void dequeue_frames(struct namer *namer, struct namer_binary *binary, size_t count)
{
        struct lane *shared = shared_lane(namer);
        bool is_awaited = shared->is_busy && shared->binary == binary;

        assert(count <= binary->wanted.count);

        shared->is_stale |= is_awaited;
        binary->provisional_count -= MIN(binary->provisional_count, count);
        binary->wanted.count -= count;
        if (binary->wanted.count > 0) {
                memmove(binary->wanted.items, binary->wanted.items + count,
                        binary->wanted.count * sizeof(struct wanted_frame));
        } else if (!is_awaited) {
                vector_free(&binary->wanted);
                binary->is_queued = false;
                vector_remove_value(&namer->queue, binary);
        }
}

/* Gives up on a binary, with all its frames. */
static int fail_binary(struct namer *namer, struct namer_binary *binary, int code,
                       const struct error *err)
{
        binary->has_failed = true;
        release_lane(binary);

        if (namer->store.mode == NAMER_IMPROVE) {
                log_ignored(code, err, "naming %s again", binary->row.name);
        } else {
                name_store_set_problem(&namer->store, binary, error_message(err, code));

                vector_foreach(frame, &binary->wanted)
                        if (frame->purpose == FRAME_ON_STACK &&
                            name_store_leave_unknown(&namer->store, binary, *frame) < 0)
                                return -ENOMEM;
        }

        dequeue_frames(namer, binary, binary->wanted.count);
        return 0;
}

static bool is_provisional(const struct namer_binary *binary, enum message_kind kind)
{
        return kind == WORKER_SYMBOLS && binary->dwarf == DWARF_LARGE;
}

/* A worker that dies or stalls over a binary's DWARF costs only its lines. One that fails to give
 * provisional names costs nothing, since the binary's own worker still gives the final ones. */
static int fail_request(struct namer *namer, struct namer_binary *binary, enum message_kind kind,
                        int code, const struct error *err)
{
        struct lane *shared = shared_lane(namer);
        struct error problem = { 0 };

        if (is_provisional(binary, kind)) {
                log_ignored(code, err, "naming %s provisionally", binary->row.name);
                binary->skips_provisional = true;
                return 0;
        }
        if (kind != WORKER_NAMES || binary->dwarf == DWARF_UNMEASURED)
                return fail_binary(namer, binary, code, err);

        binary->dwarf = DWARF_UNREADABLE;
        release_lane(binary);
        shared->is_stale |= shared->is_busy && shared->binary == binary;

        error_format(&problem, /* code= */ 0, "its debug information was not read: %s",
                     error_message(err, code));
        name_store_set_problem(&namer->store, binary, problem.message);
        return 0;
}

/* Asks about a batch of the binary's frames, from the `first` on. Returns 1 or -ENOMEM. */
static int send_request(struct namer *namer, struct lane *lane, struct namer_binary *binary,
                        enum message_kind kind, size_t first)
{
        uint64_t offsets[BATCH_SIZE];
        size_t count =
                kind == WORKER_DWARF_SIZE ? 0 : MIN(binary->wanted.count - first, BATCH_SIZE);
        struct error err = { 0 };

        assert(!lane->is_busy);

        for (size_t i = 0; i < count; i++) {
                const struct wanted_frame *frame = &binary->wanted.items[first + i];

                offsets[i] = frame->file_offset;
                if (frame->purpose == FRAME_TO_OUTLINE && !is_provisional(binary, kind))
                        offsets[i] |= ASKS_FOR_OUTLINE;
        }

        int r = lane->worker ? 0 : start_worker(namer, lane, &err);
        if (r == 0)
                r = worker_send(lane->worker, kind, &binary->subject, offsets, count, &err);
        if (r < 0) {
                binary->lacked_worker |= kind == WORKER_NAMES;
                return fail_request(namer, binary, kind, r, &err) < 0 ? -ENOMEM : 1;
        }

        *lane = (struct lane){ .worker = lane->worker,
                               .binary = binary,
                               .is_busy = true,
                               .has_answered = lane->has_answered,
                               .kind = kind,
                               .count = count,
                               .sent_ns = now_ns() };
        return 1;
}

/* Gives the binary a lane that is free, or else the one that has been idle longest, if any is. */
static void acquire_lane(struct namer *namer, struct namer_binary *binary)
{
        struct lane *best = NULL;

        for (size_t i = 1; i < ARRAY_SIZE(namer->lanes); i++) {
                struct lane *lane = &namer->lanes[i];

                if ((!lane->binary || !lane->binary->is_queued) &&
                    (!best || lane->sent_ns < best->sent_ns))
                        best = lane;
        }
        if (!best)
                return;

        if (best->binary)
                release_lane(best->binary);
        best->binary = binary;
        binary->lane = best;
}

static bool is_late(const struct lane *lane)
{
        return !lane || !lane->has_answered || now_ns() - lane->sent_ns > LATE_MS * NS_PER_MS;
}

/* Sends the request that the binary needs next, if a lane is free for it. Returns 1 if it did.
 * Provisional names are of no use to a caller that is waiting for the final ones. */
static int advance(struct namer *namer, struct namer_binary *binary, bool is_waiting)
{
        struct lane *shared = shared_lane(namer);
        if (binary->wanted.count == 0)
                return 0;

        if (binary->dwarf == DWARF_LARGE) {
                if (!binary->lane)
                        acquire_lane(namer, binary);
                if (binary->lane && !binary->lane->is_busy)
                        return send_request(namer, binary->lane, binary, WORKER_NAMES,
                                            /* first= */ 0);

                if (is_waiting || shared->is_busy || !is_late(binary->lane) ||
                    binary->skips_provisional || binary->provisional_count == binary->wanted.count)
                        return 0;
                return send_request(namer, shared, binary, WORKER_SYMBOLS,
                                    binary->provisional_count);
        }

        if (shared->is_busy)
                return 0;

        enum message_kind kind = WORKER_NAMES;
        if (binary->dwarf == DWARF_UNREADABLE)
                kind = WORKER_SYMBOLS;
        else if (binary->dwarf == DWARF_UNMEASURED && binary->subject.format == FORMAT_ELF &&
                 namer->store.mode == NAMER_NAME_ALL)
                kind = WORKER_DWARF_SIZE;
        return send_request(namer, shared, binary, kind, /* first= */ 0);
}

static int take_reply(struct namer *namer, const struct lane *lane, struct cursor *reply)
{
        struct namer_binary *binary = lane->binary;
        struct error err = { 0 };

        if (lane->kind == WORKER_DWARF_SIZE) {
                bool is_large = cursor_value(reply, uint64_t) >= LARGE_DWARF_SIZE;
                binary->dwarf = is_large ? DWARF_LARGE : DWARF_SMALL;
                return 0;
        }

        if (is_provisional(binary, lane->kind)) {
                int r = name_store_take_provisional(&namer->store, binary, reply, lane->count,
                                                    &err);
                return r == -ENODATA ? fail_request(namer, binary, lane->kind, r, &err) : r;
        }

        int r = name_store_take_names(&namer->store, binary, reply, lane->count, &err);
        if (r == -ENODATA)
                return fail_binary(namer, binary, r, &err);
        if (r < 0)
                return r;

        dequeue_frames(namer, binary, lane->count);
        return 0;
}

/* Returns 1 if the lane's request has come to an end, one way or another. */
static int receive(struct namer *namer, struct lane *lane, bool wait)
{
        struct error err = { 0 };
        struct cursor reply;

        int r = worker_receive(lane->worker, wait, &reply, &err);
        if (r == 0)
                return 0;

        lane->is_busy = false;
        lane->has_answered = true;
        if (lane->is_stale) {
                dequeue_frames(namer, lane->binary, /* count= */ 0);
                return 1;
        }

        r = r < 0 ? fail_request(namer, lane->binary, lane->kind, r, &err)
                  : take_reply(namer, lane, &reply);
        return r < 0 ? r : 1;
}

/* Sends one request or takes one reply. Returns 0 if there was nothing to do. */
static int step(struct namer *namer, bool wait)
{
        struct lane *awaited = NULL;

        vector_foreach(binary, &namer->queue) {
                int r = advance(namer, *binary, wait);
                if (r != 0)
                        return r;
        }

        for (size_t i = ARRAY_SIZE(namer->lanes); i-- > 0;) {
                if (!namer->lanes[i].is_busy)
                        continue;

                awaited = &namer->lanes[i];
                int r = receive(namer, awaited, /* wait= */ false);
                if (r != 0)
                        return r;
        }
        return wait && awaited ? receive(namer, awaited, /* wait= */ true) : 0;
}

int namer_work(struct namer *namer, bool wait)
{
        for (;;) {
                int r = step(namer, wait);
                if (r <= 0)
                        return r;
        }
}
