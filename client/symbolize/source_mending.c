#include "client/symbolize/source_mending.h"

#include "lib/base/text.h"
#include "lib/naming/source_text.h"

struct mending {
        struct source_cache cache;
        VECTOR(struct source_text) files; /* by id */
};

static void mending_free(struct mending *mending)
{
        source_cache_free(&mending->cache);
        vector_foreach(file, &mending->files)
                source_text_free(file);
        vector_free(&mending->files);
}

static int mark_as_stored(void *context, const void *row)
{
        struct mending *mending = context;
        struct source_text *file =
                &mending->files.items[((const struct source_line_row *)row)->file_id];

        file->is_complete = !file->row.guessed_path;
        return 0;
}

static int store_location(struct mending *mending, const struct session *session,
                          struct session_writer *writer, const struct location_row *location)
{
        const struct function_row *function = &session->functions.items[location->function_id];
        struct source_text *file = &mending->files.items[location->file_id];
        struct source_span span = { .function = function->name,
                                    .line = location->line,
                                    .is_inlined = location->is_inlined };

        if (text_equal(session->files.items[function->file_id].path ?: "", file->row.path))
                span.function_line = function->line;
        return source_text_store(file, &mending->cache, writer, &(struct file_opener){ 0 },
                                 session->binaries.items[file->row.binary_id].modified_ns, span);
}

int source_mending_run(const struct session *session, struct session_writer *writer,
                       const struct source_search *search, struct mended_files *out,
                       struct error *err)
{
        _cleanup_(mending_free) struct mending mending = { .cache.search = *search };

        vector_foreach(row, &session->files)
                if (vector_push(&mending.files, (struct source_text){ .row = *row }) < 0)
                        return error_no_memory(err);

        int r = session_reader_scan(session->reader, TABLE_SOURCE_LINES, mark_as_stored, &mending,
                                    err);
        if (r < 0)
                return r;

        vector_foreach(location, &session->locations)
                if (location->file_id && location->line &&
                    store_location(&mending, session, writer, location) < 0)
                        return error_no_memory(err);

        vector_foreach(file, &mending.files) {
                if (!file->modified_ns)
                        continue;

                if (session->files.items[file->row.id].guessed_path)
                        out->replaced++;
                else
                        out->added++;
        }
        return 0;
}
