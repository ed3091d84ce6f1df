#include "lib/naming/namer.h"

#include <assert.h>

#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/base/text.h"

enum {
        BATCH_SIZE = 512,
        TIME_LIMIT_S = 60
};

static const char *const detail_names[DETAIL_COUNT] = {
        [DETAIL_NOTHING] = "nothing",
        [DETAIL_EXPORTS] = "exports",
        [DETAIL_SYMBOLS] = "symbols",
        [DETAIL_LINES] = "lines",
};

struct namer {
        struct catalog *catalog;
        enum namer_mode mode;
        struct worker *worker;
        VECTOR(struct namer_binary *) queue;
        size_t in_flight; /* how many of the first binary's first frames the worker has been sent */
        struct address_names names; /* scratch space */
        struct outline_budget budget;
};

enum binary_detail binary_detail_from_name(const char *name)
{
        for (enum binary_detail detail = 0; name && detail < DETAIL_COUNT; detail++)
                if (text_equal(name, detail_names[detail]))
                        return detail;
        return DETAIL_NOTHING;
}

void namer_binary_free(struct namer_binary *binary)
{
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
        outlines_free(&binary->outlines);
}

/* Copies the text only if it differs. A binary is described again for each part of a series, and
 * copies would pile up in its arena. */
static int set_text(struct namer_binary *binary, const char **field, const char *text)
{
        if (!*field || !text_equal(*field, text))
                *field = arena_strdup(&binary->strings, text);
        return *field ? 0 : -ENOMEM;
}

int namer_new(struct catalog *catalog, enum namer_mode mode, struct namer **out, struct error *err)
{
        _cleanup_(namer_freep) struct namer *namer = calloc(1, sizeof(*namer));
        if (!namer)
                return error_no_memory(err);

        namer->catalog = catalog;
        namer->mode = mode;
        int r = worker_new(TIME_LIMIT_S * NS_PER_S, &namer->worker, err);
        if (r < 0)
                return r;

        *out = take_pointer(namer);
        return 0;
}

void namer_free(struct namer *namer)
{
        if (!namer)
                return;

        worker_free(namer->worker);
        vector_free(&namer->queue);
        free(namer);
}

void namer_begin_again(struct namer *namer)
{
        assert(namer->queue.count == 0);

        namer->budget = (struct outline_budget){ 0 };
        worker_dismiss(namer->worker);
}

int namer_poll_fd(const struct namer *namer)
{
        return worker_poll_fd(namer->worker);
}

static int leave_unknown(struct namer *namer, const struct namer_binary *binary,
                         struct wanted_frame frame)
{
        if (frame.was_wanted)
                return 0;

        return catalog_label_frame(namer->catalog, &binary->row, frame.frame_id, /* name= */ NULL,
                                   /* distinction= */ 0);
}

int namer_want(struct namer *namer, struct namer_binary *binary, struct wanted_frame frame)
{
        assert(frame.purpose == FRAME_ON_STACK);

        /* Generated code has no descriptor until its perf map appears. */
        if (binary->has_failed || (namer->mode == NAMER_NAME_ALL && binary->subject.fd < 0))
                return leave_unknown(namer, binary, frame);

        if (vector_reserve(&namer->queue, 1) < 0 || vector_push(&binary->wanted, frame) < 0)
                return -ENOMEM;
        if (!binary->is_queued)
                namer->queue.items[namer->queue.count++] = binary;
        binary->is_queued = true;
        return 0;
}

/* Drops the first binary's first `count` frames, and the binary itself once it has none. */
static void dequeue_frames(struct namer *namer, size_t count)
{
        assert(namer->queue.count > 0);
        struct namer_binary *binary = namer->queue.items[0];
        assert(count <= binary->wanted.count);

        namer->in_flight = 0;
        binary->wanted.count -= count;
        memmove(binary->wanted.items, binary->wanted.items + count,
                binary->wanted.count * sizeof(struct wanted_frame));
        if (binary->wanted.count > 0)
                return;

        vector_free(&binary->wanted);
        binary->is_queued = false;
        namer->queue.count--;
        memmove(namer->queue.items, namer->queue.items + 1,
                namer->queue.count * sizeof(struct namer_binary *));
}

/* Stores why a binary has no names, and marks the frames that waited for them as unknown. */
static int store_failure(struct namer *namer, struct namer_binary *binary, const char *problem)
{
        int r = set_text(binary, &binary->row.problem, problem);
        log_ignored(r, /* err= */ NULL, "storing the problem of %s", binary->row.name);
        session_writer_put(namer->catalog->writer, TABLE_BINARIES, &binary->row);

        vector_foreach(frame, &binary->wanted) {
                if (frame->purpose != FRAME_ON_STACK)
                        continue;

                r = leave_unknown(namer, binary, *frame);
                if (r < 0)
                        return r;
        }
        return 0;
}

/* Gives up on the first binary of the queue, with all its frames. */
static int fail_binary(struct namer *namer, struct namer_binary *binary, const char *problem)
{
        assert(binary == namer->queue.items[0]);

        binary->has_failed = true;

        if (namer->mode == NAMER_NAME_ALL) {
                int r = store_failure(namer, binary, problem);
                if (r < 0)
                        return r;
        } else {
                struct error err = { 0 };
                int r = error_set(&err, -ENODATA, "%s", problem);
                log_ignored(r, &err, "naming %s again", binary->row.name);
        }

        dequeue_frames(namer, binary->wanted.count);
        return 0;
}

static void store_segments(struct namer *namer, uint32_t binary_id,
                           const struct binary_facts *facts)
{
        for (size_t i = 0; i < facts->segment_count; i++) {
                struct segment_row row = {
                        .binary_id = binary_id,
                        .file_offset = facts->segments[i].file_offset,
                        .address = facts->segments[i].address,
                        .size = facts->segments[i].size,
                };
                session_writer_put(namer->catalog->writer, TABLE_SEGMENTS, &row);
        }
}

static int describe(struct namer *namer, struct namer_binary *binary,
                    const struct binary_facts *facts)
{
        struct binary_row *row = &binary->row;

        row->detail = detail_names[facts->detail];
        if (!facts->problem[0])
                row->problem = NULL;
        if ((facts->problem[0] && set_text(binary, &row->problem, facts->problem) < 0) ||
            (facts->build_id[0] && set_text(binary, &row->build_id, facts->build_id) < 0))
                return -ENOMEM;
        session_writer_put(namer->catalog->writer, TABLE_BINARIES, row);

        /* Segments in the subject came from the session, which need not get them again. */
        if (binary->subject.segments.count == 0)
                store_segments(namer, row->id, facts);
        binary->is_described = true;
        return 0;
}

/* An open descriptor preserves the contents of a file that is deleted or replaced by a rename, but
 * not of one that is written to in place. */
static bool was_overwritten(const struct namer *namer, const struct namer_binary *binary)
{
        struct stat status;

        return namer->mode == NAMER_NAME_ALL && binary->row.modified_ns != NOT_MEASURED &&
               fstat(binary->subject.fd, &status) == 0 &&
               (timespec_ns(status.st_mtim) != binary->row.modified_ns ||
                (uint64_t)status.st_size != binary->row.size);
}

static bool is_improvement(const struct binary_facts *facts, const struct binary_row *row)
{
        enum binary_detail before = binary_detail_from_name(row->detail);
        return facts->detail > before ||
               (facts->detail == before && row->problem && !facts->problem[0]);
}

static int want_for_outline(struct namer_binary *binary, uint64_t file_offset,
                            enum frame_purpose purpose)
{
        return vector_push(&binary->wanted,
                           (struct wanted_frame){ .file_offset = file_offset, .purpose = purpose });
}

/* Queues the frames of the next outline in the reply. -EBADMSG if the reply is malformed. */
static int take_outline(struct namer_binary *binary, struct cursor *reply)
{
        _cleanup_vector_ u64_vector offsets = { 0 };
        size_t line_count;

        if (!reply_read_outline(reply, &offsets, &line_count))
                return -EBADMSG;

        for (size_t i = 0; i < line_count; i++) {
                int r = want_for_outline(binary, offsets.items[i], FRAME_OF_LINE);
                if (r < 0)
                        return r;
        }

        for (size_t i = line_count; i < offsets.count; i++) {
                int r = outlines_add_target(&binary->outlines, offsets.items[i]);
                if (r < 0)
                        return r;
                if (r == 0)
                        continue;

                r = want_for_outline(binary, offsets.items[i], FRAME_OF_TARGET);
                if (r < 0)
                        return r;
        }
        return 0;
}

static bool should_store(const struct namer *namer, struct wanted_frame frame,
                         const struct address_names *names)
{
        if (frame.purpose == FRAME_ON_STACK)
                return names->location_count > 0 || namer->mode != NAMER_IMPROVE;
        if (frame.purpose != FRAME_OF_TARGET)
                return true;

        /* Readers take a frame at a function's last byte to mean that the function is outlined, so
         * a target must not put one there. */
        bool is_last_byte = names->code_size > 1 &&
                            frame.file_offset == names->code_offset + names->code_size - 1;
        return names->location_count > 0 && !is_last_byte;
}

/* Asks for the outline of the frame's function if this frame makes it due. */
static int consider_outline(struct namer *namer, struct namer_binary *binary,
                            struct wanted_frame frame, const struct address_names *names)
{
        if (!frame.has_self_cost || !namer->catalog->stores_source ||
            binary->subject.format != FORMAT_ELF || binary->subject.fd < 0)
                return 0;

        int r = outlines_count_address(&binary->outlines, &namer->budget, names);
        if (r <= 0)
                return r;

        return want_for_outline(binary, frame.file_offset, FRAME_TO_OUTLINE);
}

/* Stores the next names in the reply as those of `frame`. -EBADMSG if the reply is malformed. */
static int take_names(struct namer *namer, struct namer_binary *binary, struct wanted_frame frame,
                      struct cursor *reply)
{
        struct address_names *names = &namer->names;
        struct session_writer *writer = namer->catalog->writer;

        if (!reply_read_names(reply, names))
                return -EBADMSG;
        if (!should_store(namer, frame, names))
                return 0;

        if (frame.purpose != FRAME_ON_STACK) {
                struct frame_row row = { .binary_id = binary->row.id,
                                         .file_offset = frame.file_offset };
                frame.frame_id = session_writer_put(writer, TABLE_FRAMES, &row);
        } else if (frame.was_wanted || namer->mode == NAMER_IMPROVE) {
                session_writer_clear_locations(writer, frame.frame_id);
        }

        bool needs_source = frame.has_self_cost || frame.purpose == FRAME_OF_LINE;
        int r = catalog_name_frame(namer->catalog, &binary->row, frame.frame_id, names,
                                   needs_source ? &binary->subject : NULL);
        if (r < 0)
                return r;

        return consider_outline(namer, binary, frame, names);
}

static int take_reply(struct namer *namer, struct namer_binary *binary, struct cursor *reply)
{
        const char *malformed = "the worker's reply was malformed";
        struct binary_facts facts;

        if (!reply_read_facts(reply, &facts))
                return fail_binary(namer, binary, malformed);
        if (was_overwritten(namer, binary))
                return fail_binary(namer, binary, "it was overwritten before its names were read");

        if (!binary->is_described) {
                if (namer->mode == NAMER_IMPROVE && !is_improvement(&facts, &binary->row))
                        return fail_binary(namer, binary, "nothing more is known");

                int r = describe(namer, binary, &facts);
                if (r < 0)
                        return r;
        }

        for (size_t i = 0; i < namer->in_flight; i++) {
                /* A copy, because outlines add to the vector. */
                struct wanted_frame frame = binary->wanted.items[i];

                int r = frame.purpose == FRAME_TO_OUTLINE ? take_outline(binary, reply)
                                                          : take_names(namer, binary, frame, reply);
                if (r == -EBADMSG)
                        return fail_binary(namer, binary, malformed);
                if (r < 0)
                        return r;
        }

        dequeue_frames(namer, namer->in_flight);
        return 0;
}

static int send_batch(struct namer *namer, struct namer_binary *binary, struct error *err)
{
        uint64_t offsets[BATCH_SIZE];

        assert(namer->in_flight == 0);
        assert(binary->wanted.count > 0);

        namer->in_flight = MIN(binary->wanted.count, BATCH_SIZE);
        for (size_t i = 0; i < namer->in_flight; i++) {
                const struct wanted_frame *frame = &binary->wanted.items[i];

                offsets[i] = frame->file_offset;
                if (frame->purpose == FRAME_TO_OUTLINE)
                        offsets[i] |= ASKS_FOR_OUTLINE;
        }
        return worker_send(namer->worker, WORKER_NAMES, &binary->subject, offsets, namer->in_flight,
                           err);
}

/* Sends a batch unless the worker has one, and then returns as worker_receive() does. */
static int await_reply(struct namer *namer, struct namer_binary *binary, bool wait,
                       struct cursor *reply, struct error *err)
{
        if (namer->in_flight == 0) {
                int r = send_batch(namer, binary, err);
                if (r < 0)
                        return r;
        }
        return worker_receive(namer->worker, wait, reply, err);
}

int namer_work(struct namer *namer, bool wait)
{
        while (namer->queue.count > 0) {
                struct namer_binary *binary = namer->queue.items[0];
                struct error err = { 0 };
                struct cursor reply;

                int r = await_reply(namer, binary, wait, &reply, &err);
                if (r == 0)
                        return 0;

                if (r < 0)
                        r = fail_binary(namer, binary, error_message(&err, r));
                else
                        r = take_reply(namer, binary, &reply);
                if (r < 0)
                        return r;
        }
        return 0;
}
