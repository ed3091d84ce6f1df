#include <assert.h>

#include "client/symbolize/renaming.h"

#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/store/pending.h"

struct work {
        const struct session *session;
        const struct debug_search *search;
        const struct binary_row *binary; /* the one at hand */
        struct catalog catalog;
        struct namer *namer;
        byte_vector is_leaf; /* by frame */
};

static void work_free(struct work *work)
{
        namer_free(work->namer);
        catalog_free(&work->catalog);
        vector_free(&work->is_leaf);
}

void renaming_free(struct renaming *renaming)
{
        vector_foreach(binary, &renaming->binaries)
                namer_binary_free(binary);
        vector_free(&renaming->binaries);
}

static int mark_leaf(void *context, const void *row)
{
        struct work *work = context;
        const struct session *session = work->session;

        /* As in the recorder, a sample's leaves are its frames in the kernel and its innermost one
         * in user space. Source text and code are stored for those. */
        for (uint32_t id = ((const struct sample_row *)row)->node_id; id;
             id = session->nodes.items[id].parent_id) {
                uint32_t frame_id = session->nodes.items[id].frame_id;
                uint32_t binary_id = session->frames.items[frame_id].binary_id;

                work->is_leaf.items[frame_id] = true;
                if (!session->modules.items[session->module_of_binary.items[binary_id]]
                             .traits->is_kernel)
                        break;
        }
        return 0;
}

static int remember_code(void *context, const void *scanned)
{
        const struct code_row *row = scanned;
        return catalog_remember_code(context, row->binary_id, row->file_offset);
}

static int open_secondary(const void *context, const char *path, uint32_t rejected)
{
        const struct work *work = context;
        return debug_search_open(work->search, work->binary, path, rejected);
}

/* Returns -1 unless the file is the one that was recorded, as far as its size and time can say. */
static int open_unchanged(const struct binary_row *binary)
{
        _cleanup_close_ int fd = binary->path ? file_open_regular(binary->path) : -1;
        struct stat status;

        bool is_same = fd >= 0 && fstat(fd, &status) == 0 &&
                       (uint64_t)status.st_size == binary->size &&
                       timespec_ns(status.st_mtim) == binary->modified_ns;
        return is_same ? take_fd(fd) : -1;
}

static int copy_segments(const struct session *session, struct namer_binary *binary)
{
        vector_foreach(row, &session->segments) {
                if (row->binary_id != binary->row.id ||
                    binary->subject.segments.count >= SEGMENT_LIMIT)
                        continue;

                struct segment segment = { .file_offset = row->file_offset,
                                           .address = row->address,
                                           .size = row->size };
                int r = vector_push(&binary->subject.segments, segment);
                if (r < 0)
                        return r;
        }
        return 0;
}

static const struct location_row *innermost_location(const struct session *session,
                                                     uint32_t frame_id)
{
        return &session->locations.items[session->first_location.items[frame_id]];
}

static bool is_pending(const struct session *session, const struct location_row *location)
{
        return function_is_pending(&session->functions.items[location->function_id]);
}

static int rename_binary(struct work *work, struct namer_binary *binary)
{
        const struct session *session = work->session;
        _cleanup_close_ int fd = open_unchanged(&binary->row);
        if (fd < 0 && !binary->row.build_id)
                return 0;

        work->binary = &session->binaries.items[binary->row.id];
        binary->subject = (struct worker_subject){ .key = binary->row.id,
                                                   .fd = fd,
                                                   .path = binary->row.path,
                                                   .opener = { open_secondary, work },
                                                   .build_id = binary->row.build_id };

        int r = copy_segments(session, binary);
        if (r < 0)
                return r;

        vector_foreach(frame, &session->frames) {
                if (frame->binary_id != binary->row.id)
                        continue;

                const struct location_row *location = innermost_location(session, frame->id);
                struct wanted_frame wanted = { .file_offset = frame->file_offset,
                                               .frame_id = frame->id,
                                               .has_self_cost = work->is_leaf.items[frame->id],
                                               .was_wanted = !is_pending(session, location),
                                               .has_line = location->line != 0 };
                r = namer_want(work->namer, binary, wanted);
                if (r < 0)
                        return r;
        }
        return namer_work(work->namer, /* wait= */ true);
}

/* Lists the binaries that could have better names. A recorder that is killed leaves frames without
 * any, also in a binary that has lines. */
static int list_binaries(struct renaming *renaming, const struct session *session)
{
        _cleanup_vector_ byte_vector has_pending = { 0 };
        if (vector_extend_to(&has_pending, session->binaries.count) < 0)
                return -ENOMEM;

        for (uint32_t id = 1; id < session->frames.count; id++)
                if (is_pending(session, innermost_location(session, id)))
                        has_pending.items[session->frames.items[id].binary_id] = true;

        for (size_t id = 1; id < session->binaries.count; id++) {
                struct binary_row row = session->binaries.items[id];

                if (has_pending.items[id])
                        row.detail = DETAIL_PENDING;
                if (binary_traits(row.kind)->is_file &&
                    (binary_detail_from_name(row.detail) < DETAIL_LINES || row.problem) &&
                    vector_push(&renaming->binaries, (struct namer_binary){ .row = row }) < 0)
                        return -ENOMEM;
        }
        return 0;
}

int renaming_run(struct renaming *renaming, const struct session *session,
                 struct session_writer *writer, const struct debug_search *search,
                 struct error *err)
{
        _cleanup_(work_free) struct work work = {
                .session = session,
                .search = search,
                .catalog = { .writer = writer,
                             .stores_source = session->row.stores_source,
                             .sources.search = debug_search_for_source(search) },
        };

        assert(renaming->binaries.count == 0);

        if (list_binaries(renaming, session) < 0)
                return error_no_memory(err);

        int r = vector_extend_to(&work.is_leaf, session->frames.count);
        if (r < 0)
                return r;

        r = session_reader_scan(session->reader, TABLE_SAMPLES, mark_leaf, &work, err);
        if (r < 0)
                return r;

        r = session_reader_scan(session->reader, TABLE_CODE, remember_code, &work.catalog, err);
        if (r < 0)
                return r;

        r = namer_new(&work.catalog, NAMER_IMPROVE, &work.namer, err);
        if (r < 0)
                return r;

        vector_foreach(binary, &renaming->binaries) {
                r = rename_binary(&work, binary);
                if (r < 0)
                        return r;

                renaming->improved += binary->is_described;
        }
        return 0;
}
