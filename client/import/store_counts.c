#include "client/import/store_counts.h"

#include <assert.h>
#include <inttypes.h>

#include "client/import/matching.h"
#include "client/import/stray_lines.h"
#include "lib/base/text.h"

enum {
        LINES_AROUND = 8
};

struct storing {
        const struct session *session;
        struct session_writer *writer;
        const struct imported *imported;
        struct source source;
        struct matching matching;
        uint32_t source_id;

        u32_vector binary_ids;   /* by imported function */
        struct hashmap file_ids; /* by binary and imported file */
        struct interner new_modules;
        u32_vector new_binary_ids;
        struct interner frame_keys;
        u32_vector frame_ids;
};

static void storing_free(struct storing *storing)
{
        source_free(&storing->source);
        matching_free(&storing->matching);
        vector_free(&storing->binary_ids);
        hashmap_free(&storing->file_ids);
        interner_free(&storing->new_modules);
        vector_free(&storing->new_binary_ids);
        interner_free(&storing->frame_keys);
        vector_free(&storing->frame_ids);
}

/* Returns 0 if memory ran out. */
static uint32_t binary_named(struct storing *storing, const char *name)
{
        const struct session *session = storing->session;
        uint32_t index;

        for (uint32_t id = session->binaries.count; --id > 0;)
                if (text_equal(session->binaries.items[id].name, name))
                        return id;
        if (vector_reserve(&storing->new_binary_ids, 1) < 0)
                return 0;

        int r = interner_add_string(&storing->new_modules, name, &index);
        if (r < 0)
                return 0;
        if (r > 0) {
                struct binary_row row = { .kind = BINARY_UNKNOWN,
                                          .name = name,
                                          .size = NOT_MEASURED,
                                          .modified_ns = NOT_MEASURED };

                storing->new_binary_ids.items[storing->new_binary_ids.count++] =
                        session_writer_put(storing->writer, TABLE_BINARIES, &row);
        }
        return storing->new_binary_ids.items[index];
}

/* The binary for a function that the session lacks, or 0 if memory ran out. Only a library is
 * looked up by its name, because the two builds of a program seldom have the same one. */
static uint32_t binary_for(struct storing *storing, const struct imported_function *function)
{
        const struct session *session = storing->session;
        uint32_t file_id = storing->matching.file_ids.items[function->file];

        if (file_id)
                return session->files.items[file_id].binary_id;
        if (function->module && strstr(function->module, ".so"))
                return binary_named(storing, function->module);
        if (storing->matching.home_id)
                return storing->matching.home_id;

        return binary_named(storing, session->processes.count > 1 ? session->processes.items[1].name
                                                                  : "[program]");
}

static int find_file(struct storing *storing, uint32_t binary_id, uint32_t file, uint32_t *id)
{
        const struct session *session = storing->session;
        uint32_t known_id = storing->matching.file_ids.items[file];

        *id = hashmap_get(&storing->file_ids, hashmap_pair(binary_id, file));
        if (*id || !file)
                return 0;

        const char *path = known_id ? session->files.items[known_id].path
                                    : storing->imported->files.items[file - 1].path;
        for (uint32_t other = 1; known_id && other < session->files.count; other++)
                if (session->files.items[other].binary_id == binary_id &&
                    text_equal(session->files.items[other].path, path))
                        *id = other;
        if (!*id)
                *id = session_writer_put(
                        storing->writer, TABLE_FILES,
                        &(struct file_row){ .binary_id = binary_id, .path = path });
        return hashmap_put(&storing->file_ids, hashmap_pair(binary_id, file), *id);
}

static int place_function(struct storing *storing, size_t index)
{
        assert(index == storing->binary_ids.count);

        const struct imported_function *function = &storing->imported->functions.items[index];
        uint32_t *id = &storing->matching.function_ids.items[index];
        if (*id)
                return vector_push(&storing->binary_ids,
                                   storing->session->functions.items[*id].binary_id);

        struct function_row row = { .binary_id = binary_for(storing, function),
                                    .name = function->name,
                                    .symbol = text_equal(function->symbol, function->name)
                                                      ? NULL
                                                      : function->symbol,
                                    .is_named = true,
                                    .line = function->line };
        if (!row.binary_id || find_file(storing, row.binary_id, function->file, &row.file_id) < 0)
                return -ENOMEM;

        *id = session_writer_put(storing->writer, TABLE_FUNCTIONS, &row);
        return vector_push(&storing->binary_ids, row.binary_id);
}

static int store_text(struct storing *storing, uint32_t file, uint32_t file_id, uint32_t around)
{
        if (!storing->session->row.stores_source)
                return 0;

        uint64_t last = MIN((uint64_t)around + LINES_AROUND, UINT32_MAX);
        for (uint64_t line = around - MIN(around, LINES_AROUND); line <= last; line++) {
                const char *text = imported_text(storing->imported, file, line);
                if (!text || source_line(&storing->source, file_id, line))
                        continue;

                struct source_line_row row = { .file_id = file_id, .line = line, .text = text };
                session_writer_put(storing->writer, TABLE_SOURCE_LINES, &row);

                int r = hashmap_put_pointer(&storing->source.lines, hashmap_pair(file_id, line),
                                            (char *)text);
                if (r < 0)
                        return r;
        }
        return 0;
}

/* Two imported functions may be one in the session, so each has frames of its own. */
static int find_frame(struct storing *storing, uint32_t function, uint32_t file, uint32_t line,
                      uint32_t *id)
{
        assert(function < storing->binary_ids.count);

        uint32_t key[] = { function, file, line }, index,
                 binary_id = storing->binary_ids.items[function];

        int r = interner_add(&storing->frame_keys, key, sizeof(key), &index);
        if (r < 0)
                return r;

        if (r == 0) {
                *id = storing->frame_ids.items[index];
                return 0;
        }

        struct frame_row frame = { .binary_id = binary_id, .file_offset = NO_FILE_OFFSET };
        *id = session_writer_put(storing->writer, TABLE_FRAMES, &frame);

        struct location_row location = {
                .frame_id = *id,
                .function_id = storing->matching.function_ids.items[function],
                .line = file ? line : 0,
        };
        r = find_file(storing, binary_id, file, &location.file_id);
        if (r < 0)
                return r;

        session_writer_put(storing->writer, TABLE_LOCATIONS, &location);

        r = store_text(storing, file, location.file_id, line);
        if (r < 0)
                return r;

        return vector_push(&storing->frame_ids, *id);
}

static int find_entry(struct storing *storing, uint32_t index, uint32_t *id)
{
        const struct imported_function *function = &storing->imported->functions.items[index];
        return find_frame(storing, index, function->file, function->line, id);
}

static int store_function(struct storing *storing, uint32_t index)
{
        const struct imported_function *function = &storing->imported->functions.items[index];
        struct function_count_row row = { .source_id = storing->source_id,
                                          .calls = function->calls,
                                          .is_partial = function->is_partial,
                                          .omits_inlined = function->omits_inlined };

        int r = find_entry(storing, index, &row.frame_id);
        if (r < 0)
                return r;

        session_writer_put(storing->writer, TABLE_FUNCTION_COUNTS, &row);
        return 0;
}

static int store_edge(struct storing *storing, const struct imported_count *count)
{
        const struct imported_key *key = &count->key;
        struct call_count_row row = { .source_id = storing->source_id, .calls = count->count };

        int r = find_frame(storing, key->other, key->file, key->line, &row.caller_frame_id);
        if (r < 0)
                return r;

        r = find_entry(storing, key->function, &row.frame_id);
        if (r < 0)
                return r;

        session_writer_put(storing->writer, TABLE_CALL_COUNTS, &row);
        return 0;
}

static int store_count(struct storing *storing, const struct imported_count *count)
{
        const struct imported_key *key = &count->key;
        uint32_t frame_id;

        if (key->kind == IMPORTED_EDGE)
                return store_edge(storing, count);

        int r = find_frame(storing, key->function, key->file, key->line, &frame_id);
        if (r < 0)
                return r;

        if (key->kind == IMPORTED_LINE) {
                struct line_count_row row = { .source_id = storing->source_id,
                                              .frame_id = frame_id,
                                              .executions = count->count };
                session_writer_put(storing->writer, TABLE_LINE_COUNTS, &row);
        } else {
                struct branch_count_row row = { .source_id = storing->source_id,
                                                .frame_id = frame_id,
                                                .number = key->other,
                                                .executions = count->count,
                                                .taken = count->taken };
                session_writer_put(storing->writer, TABLE_BRANCH_COUNTS, &row);
        }
        return 0;
}

static uint32_t store_source(struct storing *storing, const char *digest)
{
        const struct imported *imported = storing->imported;
        char name[NAME_MAX + 32];

        int length = snprintf(name, sizeof(name), "%s%.*s",
                              text_equal(imported->kind, "session") ? "session " : "", NAME_MAX,
                              text_basename(imported->first_path));
        if (imported_further_inputs(imported))
                snprintf(name + length, sizeof(name) - length, " and %zu more",
                         imported_further_inputs(imported));

        struct count_source_row row = { .kind = imported->kind,
                                        .name = name,
                                        .digest = digest,
                                        .probe_hits = NOT_MEASURED,
                                        .probe_ns = NOT_MEASURED };
        return session_writer_put(storing->writer, TABLE_COUNT_SOURCES, &row);
}

static int store_all(struct storing *storing, const char *digest)
{
        _cleanup_vector_ byte_vector has_counts = { 0 };

        int r = vector_extend_to(&has_counts, storing->imported->functions.count);
        if (r < 0)
                return r;

        vector_foreach(count, &storing->imported->counts)
                has_counts.items[count->key.function] = true;

        storing->source_id = store_source(storing, digest);
        for (size_t i = 0; i < storing->imported->functions.count; i++) {
                /* All of its lines may have found their functions. */
                if (storing->imported->functions.items[i].holds_stray_lines &&
                    !has_counts.items[i]) {
                        if (vector_push(&storing->binary_ids, 0) < 0)
                                return -ENOMEM;
                        continue;
                }

                r = place_function(storing, i);
                if (r < 0)
                        return r;

                r = store_function(storing, i);
                if (r < 0)
                        return r;
        }
        vector_foreach(count, &storing->imported->counts) {
                r = store_count(storing, count);
                if (r < 0)
                        return r;
        }
        return 0;
}

/* gmon.out leaves out calls from code that was not built with -pg. So a function's count is marked
 * as partial if the samples show it being called by one that gmon.out does not have. */
static int mark_callbacks(const struct storing *storing, struct imported *imported)
{
        enum {
                IS_KNOWN = 1 << 0,
                HAS_UNKNOWN_CALLER = 1 << 1
        };
        const struct session *session = storing->session;
        const u32_vector *ids = &storing->matching.function_ids;
        _cleanup_vector_ byte_vector marks = { 0 };
        if (vector_extend_to(&marks, session->functions.count) < 0)
                return -ENOMEM;

        vector_foreach(id, ids)
                marks.items[*id] = IS_KNOWN;
        vector_foreach(node, &session->nodes) {
                if (!node->parent_id)
                        continue;

                uint32_t caller_frame_id = session->nodes.items[node->parent_id].frame_id;
                if (!(marks.items[counts_function_of(session, caller_frame_id)] & IS_KNOWN))
                        marks.items[counts_function_of(session, node->frame_id)] |=
                                HAS_UNKNOWN_CALLER;
        }

        for (size_t i = 0; i < ids->count; i++)
                if (imported->functions.items[i].calls != NOT_MEASURED &&
                    marks.items[ids->items[i]] & HAS_UNKNOWN_CALLER)
                        imported->functions.items[i].is_partial = true;
        return 0;
}

static int summarise(struct imported *imported, struct store_counts_summary *out)
{
        for (uint32_t file = 1; file <= imported->files.count; file++) {
                int r = imported_load_text(imported, file);
                if (r < 0)
                        return r;

                if (imported->files.items[file - 1].is_newer)
                        out->newer_file = imported->files.items[file - 1].path;
        }

        vector_foreach(function, &imported->functions)
                out->functions += function->calls != NOT_MEASURED;
        vector_foreach(count, &imported->counts)
                out->lines += count->key.kind == IMPORTED_LINE;
        return 0;
}

static bool has_second_thread(const struct session *session)
{
        for (uint32_t id = 1; id < session->threads.count; id++)
                if (session->threads.items[id].tid != session_process(session, id)->pid)
                        return true;
        return false;
}

int store_counts(const struct session *session, struct session_writer *writer,
                 struct imported *imported, struct store_counts_summary *out, struct error *err)
{
        _cleanup_(storing_free) struct storing storing = { .session = session,
                                                           .writer = writer,
                                                           .imported = imported };
        const struct count_source_row *latest = vector_last(&session->counts.sources);
        char digest[24];

        *out = (struct store_counts_summary){ 0 };
        if (!imported->first_path || summarise(imported, out) < 0)
                return error_no_memory(err);
        if (out->functions == 0 && out->lines == 0)
                return error_set(err, -ENODATA, "%s has no counts", imported->first_path);

        snprintf(digest, sizeof(digest), "%016" PRIx64, imported_digest(imported));
        int r = source_load(&storing.source, session, err);
        if (r < 0)
                return r;

        r = matching_find(session, &storing.source, imported, &storing.matching, err);
        if (r < 0)
                return r;

        out->matched = storing.matching.matched;
        out->is_by_name = storing.matching.unproven_id;
        out->was_there = latest->digest && text_equal(latest->digest, digest);
        if (out->was_there)
                return 0;

        if (out->newer_file)
                session_writer_note(writer,
                                    "%s has changed since the counted build was made, so its "
                                    "counts may be on the wrong lines",
                                    text_basename(out->newer_file));
        if (out->is_by_name)
                session_writer_note(writer,
                                    "counts were matched to %.200s by name only, and may be of "
                                    "another program; give both builds -g",
                                    session_module(session, storing.matching.unproven_id)->label);

        for (enum import_flaw flaw = 0; flaw < IMPORT_FLAW_COUNT; flaw++) {
                struct flaw_note note = imported_flaw_note(imported, flaw);

                if (note.text[0] && note.is_lasting)
                        session_writer_note(writer, "imported %s", note.text);
        }
        if (stray_lines_adopt(session, &storing.matching, imported) < 0)
                return error_no_memory(err);

        bool is_gmon = text_equal(imported->kind, "gmon");
        if (is_gmon && mark_callbacks(&storing, imported) < 0)
                return error_no_memory(err);
        if (is_gmon && has_second_thread(session))
                session_writer_note(writer, "this program has threads, and gmon.out loses calls "
                                            "that they make at the same time; --count does not");

        r = store_all(&storing, digest);
        if (r < 0)
                return error_no_memory(err);

        return 0;
}
