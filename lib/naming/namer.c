#include "lib/naming/namer.h"

#include "lib/base/clock.h"
#include "lib/base/file.h"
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
        size_t in_flight; /* this many of the first binary's frames, from the front */
        struct address_names names;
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
        binary->row.id = 0;
        binary->is_described = false;
        binary->has_failed &= binary->subject.fd < 0;
        outlines_free(&binary->outlines);
}

/* A binary is described once for each part of a series, and its strings must not pile up. */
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
        return frame.was_wanted
                       ? 0
                       : catalog_label_frame(namer->catalog, &binary->row, frame.frame_id, NULL, 0);
}

int namer_want(struct namer *namer, struct namer_binary *binary, struct wanted_frame frame)
{
        /* Generated code may have no map yet. */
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
static void advance(struct namer *namer, size_t count)
{
        struct namer_binary *binary = namer->queue.items[0];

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

static int fail_binary(struct namer *namer, struct namer_binary *binary, const char *problem)
{
        binary->has_failed = true;

        if (namer->mode == NAMER_NAME_ALL) {
                set_text(binary, &binary->row.problem, problem);
                session_writer_put(namer->catalog->writer, TABLE_BINARIES, &binary->row);

                vector_foreach(frame, &binary->wanted) {
                        int r = frame->purpose == FRAME_ON_STACK
                                        ? leave_unknown(namer, binary, *frame)
                                        : 0;
                        if (r < 0)
                                return r;
                }
        }

        advance(namer, binary->wanted.count);
        return 0;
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

        for (size_t i = 0; i < facts->segment_count && binary->subject.segments.count == 0; i++) {
                const struct segment *segment = &facts->segments[i];
                session_writer_put(namer->catalog->writer, TABLE_SEGMENTS,
                                   &(struct segment_row){ 0, row->id, segment->file_offset,
                                                          segment->address, segment->size });
        }
        binary->is_described = true;
        return 0;
}

/* A descriptor keeps a file that is deleted or renamed over, but not one that is written to. */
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

static int want_more(struct namer_binary *binary, uint64_t file_offset, enum frame_purpose purpose)
{
        return vector_push(&binary->wanted,
                           (struct wanted_frame){ .file_offset = file_offset, .purpose = purpose });
}

/* These two return 1 if the reply is malformed. */
static int take_outline(struct namer_binary *binary, struct cursor *reply)
{
        _cleanup_vector_ u64_vector offsets = { 0 };
        size_t line_count;
        int r = 0;

        if (!reply_read_outline(reply, &offsets, &line_count))
                return 1;
        for (size_t i = 0; i < offsets.count && r == 0; i++) {
                r = i < line_count ? 1 : outlines_claim_target(&binary->outlines, offsets.items[i]);
                if (r > 0)
                        r = want_more(binary, offsets.items[i],
                                      i < line_count ? FRAME_OF_LINE : FRAME_OF_TARGET);
        }
        return r;
}

static int take_names(struct namer *namer, struct namer_binary *binary, struct wanted_frame frame,
                      struct cursor *reply)
{
        const struct address_names *names = &namer->names;

        if (!reply_read_names(reply, &namer->names))
                return 1;
        if (names->location_count == 0 &&
            (frame.purpose == FRAME_OF_TARGET ||
             (frame.purpose == FRAME_ON_STACK && namer->mode == NAMER_IMPROVE)))
                return 0;

        /* To readers, such a frame at a function's last byte says that all its lines are there. */
        if (frame.purpose == FRAME_OF_TARGET && names->code_size > 1 &&
            frame.file_offset == names->code_offset + names->code_size - 1)
                return 0;
        if (frame.purpose != FRAME_ON_STACK)
                frame.frame_id = session_writer_put(
                        namer->catalog->writer, TABLE_FRAMES,
                        &(struct frame_row){ 0, binary->row.id, frame.file_offset });

        else if (frame.was_wanted || namer->mode == NAMER_IMPROVE)
                session_writer_clear_locations(namer->catalog->writer, frame.frame_id);

        int r = catalog_name_frame(
                namer->catalog, &binary->row, frame.frame_id, names,
                frame.has_self_cost || frame.purpose == FRAME_OF_LINE ? &binary->subject : NULL);
        if (r == 0 && frame.has_self_cost && namer->catalog->stores_source &&
            binary->subject.format == FORMAT_ELF && binary->subject.fd >= 0)
                r = outlines_count_address(&binary->outlines, &namer->budget, names);
        return r > 0 ? want_more(binary, frame.file_offset, FRAME_TO_OUTLINE) : r;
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
                struct wanted_frame frame = binary->wanted.items[i];

                int r = frame.purpose == FRAME_TO_OUTLINE ? take_outline(binary, reply)
                                                          : take_names(namer, binary, frame, reply);
                if (r != 0)
                        return r < 0 ? r : fail_binary(namer, binary, malformed);
        }

        advance(namer, namer->in_flight);
        return 0;
}

static int send_batch(struct namer *namer, struct namer_binary *binary, struct error *err)
{
        uint64_t offsets[BATCH_SIZE];

        namer->in_flight = MIN(binary->wanted.count, BATCH_SIZE);
        for (size_t i = 0; i < namer->in_flight; i++)
                offsets[i] = binary->wanted.items[i].file_offset |
                             (binary->wanted.items[i].purpose == FRAME_TO_OUTLINE ? ASKS_FOR_OUTLINE
                                                                                  : 0);
        return worker_send(namer->worker, WORKER_NAMES, &binary->subject, offsets, namer->in_flight,
                           err);
}

int namer_work(struct namer *namer, bool wait)
{
        while (namer->queue.count > 0) {
                struct namer_binary *binary = namer->queue.items[0];
                struct error err = { 0 };
                struct cursor reply;

                int r = namer->in_flight ? 0 : send_batch(namer, binary, &err);
                if (r == 0)
                        r = worker_receive(namer->worker, wait, &reply, &err);
                if (r == 0)
                        return 0;

                r = r < 0 ? fail_binary(namer, binary, error_message(&err, r))
                          : take_reply(namer, binary, &reply);
                if (r < 0)
                        return r;
        }
        return 0;
}
