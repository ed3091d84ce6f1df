#include "client/import/store_counts.h"

#include <inttypes.h>

#include "client/import/matching.h"
#include "lib/base/text.h"

enum {
        LINES_AROUND = 8
};

struct merge {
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

static void merge_free(struct merge *merge)
{
        source_free(&merge->source);
        matching_free(&merge->matching);
        vector_free(&merge->binary_ids);
        hashmap_free(&merge->file_ids);
        interner_free(&merge->new_modules);
        vector_free(&merge->new_binary_ids);
        interner_free(&merge->frame_keys);
        vector_free(&merge->frame_ids);
}

/* Returns 0 if memory ran out. */
static uint32_t binary_named(struct merge *merge, const char *name)
{
        const struct session *session = merge->session;
        uint32_t index;

        for (uint32_t id = session->binaries.count; --id > 0;)
                if (text_equal(session->binaries.items[id].name, name))
                        return id;
        if (vector_reserve(&merge->new_binary_ids, 1) < 0)
                return 0;

        int r = interner_add_string(&merge->new_modules, name, &index);
        if (r > 0)
                merge->new_binary_ids.items[merge->new_binary_ids.count++] =
                        session_writer_put(merge->writer, TABLE_BINARIES,
                                           &(struct binary_row){ .kind = "unknown",
                                                                 .name = name,
                                                                 .size = NOT_MEASURED,
                                                                 .modified_ns = NOT_MEASURED });
        return r < 0 ? 0 : merge->new_binary_ids.items[index];
}

/* For a function that the session lacks. The two builds of a program seldom have one name, but its
 * libraries do. */
static uint32_t binary_for(struct merge *merge, const struct imported_function *function)
{
        const struct session *session = merge->session;
        uint32_t file_id = merge->matching.file_ids.items[function->file];

        if (file_id)
                return session->files.items[file_id].binary_id;
        if (function->module && strstr(function->module, ".so"))
                return binary_named(merge, function->module);
        return merge->matching.home_id
                       ?: binary_named(merge, session->processes.count > 1
                                                      ? session->processes.items[1].name
                                                      : "[program]");
}

static int find_file(struct merge *merge, uint32_t binary_id, uint32_t file, uint32_t *id)
{
        const struct session *session = merge->session;
        uint32_t known_id = merge->matching.file_ids.items[file];

        *id = hashmap_get(&merge->file_ids, hashmap_pair(binary_id, file));
        if (*id || !file)
                return 0;

        const char *path = known_id ? session->files.items[known_id].path
                                    : merge->imported->files.items[file - 1].path;
        for (uint32_t other = 1; known_id && other < session->files.count; other++)
                if (session->files.items[other].binary_id == binary_id &&
                    text_equal(session->files.items[other].path, path))
                        *id = other;
        if (!*id)
                *id = session_writer_put(
                        merge->writer, TABLE_FILES,
                        &(struct file_row){ .binary_id = binary_id, .path = path });
        return hashmap_put(&merge->file_ids, hashmap_pair(binary_id, file), *id);
}

static int place_function(struct merge *merge, size_t index)
{
        const struct imported_function *function = &merge->imported->functions.items[index];
        uint32_t *id = &merge->matching.function_ids.items[index];
        if (*id)
                return vector_push(&merge->binary_ids,
                                   merge->session->functions.items[*id].binary_id);

        struct function_row row = { .binary_id = binary_for(merge, function),
                                    .name = function->name,
                                    .symbol = text_equal(function->symbol, function->name)
                                                      ? NULL
                                                      : function->symbol,
                                    .is_named = true,
                                    .line = function->line };
        if (!row.binary_id || find_file(merge, row.binary_id, function->file, &row.file_id) < 0)
                return -ENOMEM;

        *id = session_writer_put(merge->writer, TABLE_FUNCTIONS, &row);
        return vector_push(&merge->binary_ids, row.binary_id);
}

static int store_text(struct merge *merge, uint32_t file, uint32_t file_id, uint32_t around)
{
        for (uint64_t line = around - MIN(around, LINES_AROUND);
             line <= MIN((uint64_t)around + LINES_AROUND, UINT32_MAX) &&
             merge->session->row.stores_source;
             line++) {
                const char *text = imported_text(merge->imported, file, line);
                if (!text || source_line(&merge->source, file_id, line))
                        continue;

                session_writer_put(merge->writer, TABLE_SOURCE_LINES,
                                   &(struct source_line_row){ file_id, line, text });
                if (hashmap_put_pointer(&merge->source.lines, hashmap_pair(file_id, line),
                                        (char *)text) < 0)
                        return -ENOMEM;
        }
        return 0;
}

/* Two imported functions may be one in the session, so each has frames of its own. */
static int find_frame(struct merge *merge, uint32_t function, uint32_t file, uint32_t line,
                      uint32_t *id)
{
        uint32_t key[] = { function, file, line }, index,
                 binary_id = merge->binary_ids.items[function];

        int r = interner_add(&merge->frame_keys, key, sizeof(key), &index);
        if (r == 0)
                *id = merge->frame_ids.items[index];
        if (r <= 0)
                return r;

        *id = session_writer_put(merge->writer, TABLE_FRAMES,
                                 &(struct frame_row){ 0, binary_id, NO_FILE_OFFSET });
        struct location_row location = { .frame_id = *id,
                                         .function_id =
                                                 merge->matching.function_ids.items[function],
                                         .line = file ? line : 0 };
        r = find_file(merge, binary_id, file, &location.file_id);
        session_writer_put(merge->writer, TABLE_LOCATIONS, &location);
        if (r == 0)
                r = store_text(merge, file, location.file_id, line);
        return r ?: vector_push(&merge->frame_ids, *id);
}

static int find_entry(struct merge *merge, uint32_t index, uint32_t *id)
{
        const struct imported_function *function = &merge->imported->functions.items[index];
        return find_frame(merge, index, function->file, function->line, id);
}

static int store_function(struct merge *merge, uint32_t index)
{
        const struct imported_function *function = &merge->imported->functions.items[index];
        struct function_count_row row = { merge->source_id, 0, function->calls,
                                          function->is_partial, function->omits_inlined };

        int r = find_entry(merge, index, &row.frame_id);
        session_writer_put(merge->writer, TABLE_FUNCTION_COUNTS, &row);
        return r;
}

static int store_count(struct merge *merge, const struct imported_count *count)
{
        const struct imported_key *key = &count->key;
        uint32_t frame_id = 0, callee_id = 0;

        int r = find_frame(merge, key->kind == IMPORTED_EDGE ? key->other : key->function,
                           key->file, key->line, &frame_id);
        if (r == 0 && key->kind == IMPORTED_EDGE)
                r = find_entry(merge, key->function, &callee_id);

        if (key->kind == IMPORTED_EDGE)
                session_writer_put(merge->writer, TABLE_CALL_COUNTS,
                                   &(struct call_count_row){ merge->source_id, callee_id, frame_id,
                                                             count->count });
        else if (key->kind == IMPORTED_LINE)
                session_writer_put(
                        merge->writer, TABLE_LINE_COUNTS,
                        &(struct line_count_row){ merge->source_id, frame_id, count->count });
        else
                session_writer_put(merge->writer, TABLE_BRANCH_COUNTS,
                                   &(struct branch_count_row){ merge->source_id, frame_id,
                                                               key->other, count->count,
                                                               count->taken });
        return r;
}

static int store_all(struct merge *merge, const char *digest)
{
        const struct imported *imported = merge->imported;
        char name[NAME_MAX + 32];
        int r = 0;

        int length = snprintf(name, sizeof(name), "%s%.*s",
                              text_equal(imported->kind, "session") ? "session " : "", NAME_MAX,
                              text_basename(imported->first_path));
        if (imported_further_inputs(imported))
                snprintf(name + length, sizeof(name) - length, " and %zu more",
                         imported_further_inputs(imported));
        merge->source_id =
                session_writer_put(merge->writer, TABLE_COUNT_SOURCES,
                                   &(struct count_source_row){ 0, imported->kind, name, digest,
                                                               NOT_MEASURED, NOT_MEASURED });

        for (size_t i = 0; i < imported->functions.count && r == 0; i++)
                r = place_function(merge, i) ?: store_function(merge, i);
        vector_foreach(count, &imported->counts)
                if (r == 0)
                        r = store_count(merge, count);
        return r;
}

/* gmon.out leaves out calls from code that was not built with -pg. They show in the samples, as
 * calls from a function that it has never heard of. */
static int mark_callbacks(const struct merge *merge, struct imported *imported)
{
        enum {
                IS_KNOWN = 1 << 0,
                HAS_UNKNOWN_CALLER = 1 << 1
        };
        const struct session *session = merge->session;
        const u32_vector *ids = &merge->matching.function_ids;
        _cleanup_vector_ byte_vector marks = { 0 };
        if (vector_extend_to(&marks, session->functions.count) < 0)
                return -ENOMEM;

        vector_foreach(id, ids)
                marks.items[*id] = IS_KNOWN;
        vector_foreach(node, &session->nodes)
                if (node->parent_id &&
                    !(marks.items[counts_function_of(
                              session, session->nodes.items[node->parent_id].frame_id)] &
                      IS_KNOWN))
                        marks.items[counts_function_of(session, node->frame_id)] |=
                                HAS_UNKNOWN_CALLER;

        for (size_t i = 0; i < ids->count; i++)
                if (imported->functions.items[i].calls != NOT_MEASURED &&
                    marks.items[ids->items[i]] & HAS_UNKNOWN_CALLER)
                        imported->functions.items[i].is_partial = true;
        return 0;
}

static int summarise(struct imported *imported, struct store_counts_summary *out)
{
        for (uint32_t file = 1; file <= imported->files.count; file++) {
                if (imported_load_text(imported, file) < 0)
                        return -ENOMEM;
                if (imported->files.items[file - 1].is_newer)
                        out->newer_file = imported->files.items[file - 1].path;
        }

        vector_foreach(function, &imported->functions)
                out->functions += function->calls != NOT_MEASURED;
        vector_foreach(count, &imported->counts)
                out->lines += count->key.kind == IMPORTED_LINE;
        return 0;
}

int store_counts(const struct session *session, struct session_writer *writer,
                 struct imported *imported, struct store_counts_summary *out, struct error *err)
{
        _cleanup_(merge_free) struct merge merge = { session, writer, imported };
        const struct count_source_row *latest = vector_last(&session->counts.sources);
        char digest[24];

        *out = (struct store_counts_summary){ 0 };
        if (!imported->first_path || summarise(imported, out) < 0)
                return error_no_memory(err);
        if (out->functions == 0 && out->lines == 0)
                return error_set(err, -ENODATA, "%s has no counts", imported->first_path);

        snprintf(digest, sizeof(digest), "%016" PRIx64, imported_digest(imported));
        int r = source_load(&merge.source, session, err)
                        ?: matching_find(session, &merge.source, imported, &merge.matching, err);
        out->matched = merge.matching.matched;
        out->is_by_name = merge.matching.unproven_id;
        out->was_there = latest->digest && text_equal(latest->digest, digest);
        if (r < 0 || out->was_there)
                return r;

        if (out->newer_file)
                session_writer_note(writer,
                                    "%s has changed since the counted build was made, so its "
                                    "counts may be on the wrong lines",
                                    text_basename(out->newer_file));
        if (out->is_by_name)
                session_writer_note(writer,
                                    "counts were matched to %.200s by name only, and may be of "
                                    "another program; give both builds -g",
                                    session_module(session, merge.matching.unproven_id)->label);

        bool is_gmon = text_equal(imported->kind, "gmon");
        if (is_gmon && mark_callbacks(&merge, imported) < 0)
                return error_no_memory(err);
        if (is_gmon && session->threads.count > session->processes.count)
                session_writer_note(writer, "this program has threads, and gmon.out loses calls "
                                            "that they make at the same time; --count does not");
        return store_all(&merge, digest) < 0 ? error_no_memory(err) : 0;
}
