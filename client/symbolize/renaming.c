#include "client/symbolize/renaming.h"

#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/base/text.h"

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

        /* The recorder stores text for the last frame before the kernel's. */
        for (uint32_t id = ((const struct sample_row *)row)->node_id; id;
             id = session->nodes.items[id].parent_id) {
                uint32_t frame_id = session->nodes.items[id].frame_id;

                work->is_leaf.items[frame_id] = true;
                if (!session->modules
                             .items[session->module_of_binary
                                            .items[session->frames.items[frame_id].binary_id]]
                             .is_kernel)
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

static int rename_binary(struct work *work, struct namer_binary *binary)
{
        const struct session *session = work->session;
        _cleanup_close_ int fd = open_unchanged(&binary->row);
        int r = 0;
        if (fd < 0 && !binary->row.build_id)
                return 0;

        work->binary = &session->binaries.items[binary->row.id];
        binary->subject = (struct worker_subject){ .key = binary->row.id,
                                                   .fd = fd,
                                                   .path = binary->row.path,
                                                   .opener = { open_secondary, work },
                                                   .build_id = binary->row.build_id };
        vector_foreach(segment, &session->segments)
                if (r == 0 && segment->binary_id == binary->row.id &&
                    binary->subject.segments.count < SEGMENT_LIMIT)
                        r = vector_push(&binary->subject.segments,
                                        (struct segment){ segment->file_offset, segment->address,
                                                          segment->size });

        vector_foreach(frame, &session->frames)
                if (r == 0 && frame->binary_id == binary->row.id)
                        r = namer_want(work->namer, binary,
                                       (struct wanted_frame){ frame->file_offset, frame->id,
                                                              work->is_leaf.items[frame->id] });
        return r ?: namer_work(work->namer, true);
}

int renaming_run(struct renaming *renaming, const struct session *session,
                 struct session_writer *writer, const struct debug_search *search,
                 struct error *err)
{
        _cleanup_(work_free) struct work work = {
                session, search,
                .catalog = { .writer = writer, .stores_source = session->row.stores_source }
        };

        for (size_t id = 1; id < session->binaries.count; id++) {
                const struct binary_row *row = &session->binaries.items[id];
                if (text_equal(row->kind, "elf") &&
                    (binary_detail_from_name(row->detail) < DETAIL_LINES || row->problem) &&
                    vector_push(&renaming->binaries, (struct namer_binary){ .row = *row }) < 0)
                        return error_no_memory(err);
        }

        int r = vector_extend_to(&work.is_leaf, session->frames.count);
        if (r == 0)
                r = session_reader_scan(session->reader, TABLE_SAMPLES, mark_leaf, &work, err);
        if (r == 0)
                r = session_reader_scan(session->reader, TABLE_CODE, remember_code, &work.catalog,
                                        err);
        if (r == 0)
                r = namer_new(&work.catalog, NAMER_IMPROVE, &work.namer, err);

        for (size_t i = 0; i < renaming->binaries.count && r == 0; i++) {
                r = rename_binary(&work, &renaming->binaries.items[i]);
                renaming->improved += renaming->binaries.items[i].is_described;
        }
        return r;
}
