#include "lib/naming/name_store.h"

#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/base/text.h"
#include "lib/store/pending.h"

static const char *const detail_names[DETAIL_COUNT] = {
        [DETAIL_NOTHING] = "nothing",
        [DETAIL_EXPORTS] = "exports",
        [DETAIL_SYMBOLS] = "symbols",
        [DETAIL_LINES] = "lines",
};

enum binary_detail binary_detail_from_name(const char *name)
{
        for (enum binary_detail detail = 0; name && detail < DETAIL_COUNT; detail++)
                if (text_equal(name, detail_names[detail]))
                        return detail;
        return DETAIL_NOTHING;
}

/* Copies the text only if it differs. A binary is described again for each part of a series, and
 * copies would pile up in its arena. */
static int set_text(struct namer_binary *binary, const char **field, const char *text)
{
        if (!*field || !text_equal(*field, text))
                *field = arena_strdup(&binary->strings, text);
        return *field ? 0 : -ENOMEM;
}

int name_store_leave_unknown(struct name_store *store, const struct namer_binary *binary,
                             struct wanted_frame frame)
{
        if (frame.was_wanted)
                return 0;

        return catalog_label_frame(store->catalog, &binary->row, frame.frame_id, /* name= */ NULL,
                                   /* distinction= */ 0);
}

void name_store_set_problem(struct name_store *store, struct namer_binary *binary,
                            const char *problem)
{
        int r = set_text(binary, &binary->row.problem, problem);
        log_ignored(r, /* err= */ NULL, "storing the problem of %s", binary->row.name);
        session_writer_put(store->catalog->writer, TABLE_BINARIES, &binary->row);
}

static void store_segments(struct name_store *store, uint32_t binary_id,
                           const struct binary_facts *facts)
{
        for (size_t i = 0; i < facts->segment_count; i++) {
                struct segment_row row = {
                        .binary_id = binary_id,
                        .file_offset = facts->segments[i].file_offset,
                        .address = facts->segments[i].address,
                        .size = facts->segments[i].size,
                };
                session_writer_put(store->catalog->writer, TABLE_SEGMENTS, &row);
        }
}

static int describe(struct name_store *store, struct namer_binary *binary,
                    const struct binary_facts *facts, const char *detail)
{
        struct binary_row *row = &binary->row;

        row->detail = detail;
        if (!facts->problem[0] && binary->dwarf != DWARF_UNREADABLE)
                row->problem = NULL;
        if ((facts->problem[0] && set_text(binary, &row->problem, facts->problem) < 0) ||
            (facts->build_id[0] && set_text(binary, &row->build_id, facts->build_id) < 0))
                return -ENOMEM;
        session_writer_put(store->catalog->writer, TABLE_BINARIES, row);

        /* Segments in the subject came from the session, which need not get them again. */
        if (!binary->is_described && binary->subject.segments.count == 0)
                store_segments(store, row->id, facts);
        binary->is_described = true;
        return 0;
}

/* An open descriptor preserves the contents of a file that is deleted or replaced by a rename, but
 * not of one that is written to in place. */
static bool was_overwritten(const struct name_store *store, const struct namer_binary *binary)
{
        struct stat status;

        return store->mode == NAMER_NAME_ALL && binary->row.modified_ns != NOT_MEASURED &&
               fstat(binary->subject.fd, &status) == 0 &&
               (timespec_ns(status.st_mtim) != binary->row.modified_ns ||
                (uint64_t)status.st_size != binary->row.size);
}

static bool is_improvement(const struct binary_facts *facts, const struct binary_row *row)
{
        enum binary_detail before = binary_detail_from_name(row->detail);
        return binary_is_pending(row) || facts->detail > before ||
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

static bool should_store(const struct name_store *store, struct wanted_frame frame,
                         const struct address_names *names)
{
        if (frame.purpose == FRAME_ON_STACK)
                return store->mode != NAMER_IMPROVE || !frame.was_wanted ||
                       (names->location_count > 0 && (names->locations[0].line || !frame.has_line));
        if (frame.purpose != FRAME_OF_TARGET)
                return true;

        /* Readers take a frame at a function's last byte to mean that the function is outlined, so
         * a target must not put one there. */
        bool is_last_byte = names->code_size > 1 &&
                            frame.file_offset == names->code_offset + names->code_size - 1;
        return names->location_count > 0 && !is_last_byte;
}

/* Asks for the outline of the frame's function if this frame makes it due. */
static int consider_outline(struct name_store *store, struct namer_binary *binary,
                            struct wanted_frame frame, const struct address_names *names)
{
        if (!frame.has_self_cost || !store->catalog->stores_source ||
            binary->subject.format != FORMAT_ELF || binary->subject.fd < 0)
                return 0;

        int r = outlines_count_address(&binary->outlines, &store->budget, names);
        if (r <= 0)
                return r;

        return want_for_outline(binary, frame.file_offset, FRAME_TO_OUTLINE);
}

/* Stores the next names in the reply as those of `frame`. -EBADMSG if the reply is malformed. */
static int take_names(struct name_store *store, struct namer_binary *binary,
                      struct wanted_frame frame, struct cursor *reply)
{
        struct address_names *names = &store->names;
        struct session_writer *writer = store->catalog->writer;

        if (!reply_read_names(reply, names))
                return -EBADMSG;
        if (!should_store(store, frame, names))
                return 0;

        if (frame.purpose != FRAME_ON_STACK) {
                struct frame_row row = { .binary_id = binary->row.id,
                                         .file_offset = frame.file_offset };
                frame.frame_id = session_writer_put(writer, TABLE_FRAMES, &row);
        } else if (frame.was_wanted || store->mode == NAMER_IMPROVE) {
                session_writer_clear_locations(writer, frame.frame_id);
        }

        bool needs_source = frame.has_self_cost || frame.purpose == FRAME_OF_LINE;
        int r = catalog_name_frame(store->catalog, &binary->row, frame.frame_id, names,
                                   needs_source ? &binary->subject : NULL);
        if (r < 0)
                return r;

        if (!needs_source && frame.purpose == FRAME_ON_STACK)
                return catalog_store_own_source(store->catalog, &binary->row, names,
                                                &binary->subject);
        return consider_outline(store, binary, frame, names);
}

static int fail_as_malformed(struct error *err)
{
        return error_set(err, -ENODATA, "the worker's reply was malformed");
}

static int read_facts(const struct name_store *store, const struct namer_binary *binary,
                      struct cursor *reply, struct binary_facts *facts, struct error *err)
{
        if (!reply_read_facts(reply, facts))
                return fail_as_malformed(err);
        if (was_overwritten(store, binary))
                return error_set(err, -ENODATA, "it was overwritten before its names were read");
        if (store->mode == NAMER_IMPROVE && !binary->is_described &&
            !is_improvement(facts, &binary->row))
                return error_set(err, -ENODATA, "nothing more is known");
        return 0;
}

int name_store_take_names(struct name_store *store, struct namer_binary *binary,
                          struct cursor *reply, size_t count, struct error *err)
{
        struct binary_facts facts;

        int r = read_facts(store, binary, reply, &facts, err);
        if (r < 0)
                return r;

        bool ends_pending = binary->provisional_count > 0 && count >= binary->provisional_count;
        if (!binary->is_described || ends_pending) {
                r = describe(store, binary, &facts, detail_names[facts.detail]);
                if (r < 0)
                        return r;
        }

        for (size_t i = 0; i < count; i++) {
                /* A copy, because outlines add to the vector. */
                struct wanted_frame frame = binary->wanted.items[i];

                r = frame.purpose == FRAME_TO_OUTLINE ? take_outline(binary, reply)
                                                      : take_names(store, binary, frame, reply);
                if (r == -EBADMSG)
                        return fail_as_malformed(err);
                if (r < 0)
                        return r;
        }
        return 0;
}

int name_store_take_provisional(struct name_store *store, struct namer_binary *binary,
                                struct cursor *reply, size_t count, struct error *err)
{
        struct binary_facts facts;

        int r = read_facts(store, binary, reply, &facts, err);
        if (r < 0)
                return r;

        r = describe(store, binary, &facts, DETAIL_PENDING);
        if (r < 0)
                return r;

        for (; count > 0; count--) {
                struct wanted_frame *frame = &binary->wanted.items[binary->provisional_count++];

                if (!reply_read_names(reply, &store->names))
                        return fail_as_malformed(err);
                if (frame->purpose != FRAME_ON_STACK || frame->was_wanted)
                        continue;

                frame->was_wanted = true;
                r = catalog_name_frame(store->catalog, &binary->row, frame->frame_id, &store->names,
                                       /* subject= */ NULL);
                if (r < 0)
                        return r;
        }
        return 0;
}
