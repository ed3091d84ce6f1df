#include "query/views/store_listing.h"

#include <assert.h>
#include <sys/stat.h>

#include "lib/base/log.h"
#include "lib/base/text.h"

/* A live session's newest rows are in its write-ahead log. */
static uint64_t bytes_of_file(const char *path)
{
        _cleanup_free_ char *log = text_format("%s-wal", path);
        struct stat file, log_file;

        if (stat(path, &file) < 0)
                return NOT_MEASURED;
        return file.st_size + (log && stat(log, &log_file) == 0 ? log_file.st_size : 0);
}

static uint64_t bytes_of_session(const struct session *session, const char *path)
{
        uint64_t sum = 0;
        if (!session->origin.inputs)
                return bytes_of_file(path);

        vector_foreach(part, &session->origin.paths) {
                uint64_t bytes = bytes_of_file(*part);
                if (bytes != NOT_MEASURED)
                        sum += bytes;
        }
        return sum;
}

/* Keeps the row's strings, which belong to a session that is about to be closed. */
static int add_row(struct store_listing *listing, struct store_listing_row row)
{
        const char **texts[] = { &row.path, &row.problem, &row.name, &row.state, &row.target };

        for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
                if (!*texts[i])
                        continue;

                *texts[i] = arena_strdup(&listing->arena, *texts[i]);
                if (!*texts[i])
                        return -ENOMEM;
        }
        return vector_push(&listing->rows, row);
}

static int add_session(struct store_listing *listing, uint32_t id,
                       const struct session_place *place)
{
        _cleanup_(session_freep) struct session *session = NULL;
        struct error problem = { 0 };

        int r = session_open_place(place, SESSION_HEAD, &session, &problem);
        if (r == -ENOENT || (r < 0 && access(place->path.text, F_OK) < 0)) {
                /* It has been removed since it was listed, or its recorder is still creating it. */
                log_ignored(r, &problem, "listing session %u", id);
                return 0;
        }

        struct store_listing_row row = { .id = id, .path = session_place_path(place) };
        if (r < 0) {
                row.bytes = bytes_of_file(row.path);
                row.problem = problem.message;
                return add_row(listing, row);
        }

        row.bytes = bytes_of_session(session, row.path);
        row.name = session->row.name;
        row.state = session->row.state;
        row.target = session->row.target;
        row.started_ns = session->row.started_ns;
        row.covered_ns = session->covered_ns;
        row.samples = session->events.items[1].samples;
        row.parts = session->origin.parts;
        return add_row(listing, row);
}

int store_listing_read(bool is_everyones, struct store_listing *out, struct error *err)
{
        _cleanup_(session_list_free) struct session_list list = { .is_everyones = is_everyones };

        assert(out->rows.count == 0);

        int r = session_list_read(&list, err);
        if (r < 0)
                return r;

        vector_foreach(entry, &list.entries) {
                struct session_place place = session_list_place(&list, entry);
                if (add_session(out, entry->id, &place) < 0)
                        return error_no_memory(err);
        }
        return 0;
}

void store_listing_free(struct store_listing *listing)
{
        vector_free(&listing->rows);
        arena_free(&listing->arena);
}
