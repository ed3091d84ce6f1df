#include <assert.h>

#include "client/import/matching.h"

#include "lib/base/text.h"
#include "lib/naming/destructors.h"

enum {
        PROCESS_NAME_LENGTH = 15
};

struct search {
        const struct session *session;
        const struct imported *imported;
        struct matching *out;
        /* These three are indexed by the session's file id. */
        u32_vector file_of;       /* the imported file that it is paired with, or 0 */
        u32_vector changed;       /* the first line that differs, or 0 */
        byte_vector was_compared; /* both sides have the text of some line */

        /* For each name, a linked list of entries; see index_functions(). */
        struct interner names;
        u32_vector first_named; /* by name */
        u32_vector next_named;  /* by entry */
};

static void search_free(struct search *search)
{
        vector_free(&search->file_of);
        vector_free(&search->changed);
        vector_free(&search->was_compared);
        interner_free(&search->names);
        vector_free(&search->first_named);
        vector_free(&search->next_named);
}

void matching_free(struct matching *matching)
{
        vector_free(&matching->file_ids);
        vector_free(&matching->function_ids);
}

/* The length of the longest common ending of two paths, plus one if they are equal. It is 0 if
 * their base names differ. */
static size_t likeness(const char *a, const char *b)
{
        size_t a_length = strlen(a), b_length = strlen(b), length = 0;
        if (!text_equal(text_basename(a), text_basename(b)))
                return 0;

        while (length < MIN(a_length, b_length) &&
               a[a_length - 1 - length] == b[b_length - 1 - length])
                length++;
        return length + (a_length == b_length && length == a_length);
}

/* Two files are paired only if each is the other's best match, since a project may have several
 * files called util.c. */
static int pair_files(struct search *search)
{
        const struct session *session = search->session;
        _cleanup_vector_ u64_vector best_of_imported = { 0 };
        _cleanup_vector_ u64_vector best_of_own = { 0 };
        if (vector_extend_to(&best_of_imported, search->imported->files.count + 1) < 0 ||
            vector_extend_to(&best_of_own, session->files.count) < 0)
                return -ENOMEM;

        for (uint32_t id = 1; id < session->files.count; id++)
                for (uint32_t file = 1; file <= search->imported->files.count; file++) {
                        size_t score = likeness(session->files.items[id].path,
                                                search->imported->files.items[file - 1].path);

                        best_of_imported.items[file] = MAX(best_of_imported.items[file], score);
                        if (score > best_of_own.items[id]) {
                                best_of_own.items[id] = score;
                                search->file_of.items[id] = file;
                        }
                }

        for (uint32_t id = 1; id < session->files.count; id++)
                if (best_of_own.items[id] < best_of_imported.items[search->file_of.items[id]])
                        search->file_of.items[id] = 0;
        return 0;
}

/* The length of the leading folders of a paired file's path that its counterpart does not have. */
static size_t unshared_length(const struct search *search, uint32_t id)
{
        assert(search->file_of.items[id] != 0);

        const char *own = search->session->files.items[id].path;
        size_t length = strlen(own);
        size_t shared =
                likeness(own, search->imported->files.items[search->file_of.items[id] - 1].path);

        const char *rest = shared < length ? strchr(own + length - shared, '/') : own;
        return rest ? (size_t)(rest - own) : length;
}

/* One build may know only a/util.c, and the other only b/util.c. The file that holds main shows
 * where the two source trees begin. Files whose paths differ below that stay paired only if their
 * text was compared, and agrees. */
static void unpair_namesakes(struct search *search)
{
        size_t file_count = search->session->files.count, root_length = SIZE_MAX;

        vector_foreach(function, &search->imported->functions)
                for (uint32_t id = 1; text_equal(function->symbol, "main") && id < file_count; id++)
                        if (function->file && search->file_of.items[id] == function->file)
                                root_length = MIN(root_length, unshared_length(search, id));

        for (uint32_t id = 1; id < file_count; id++)
                if (search->file_of.items[id] && unshared_length(search, id) > root_length &&
                    (search->changed.items[id] || !search->was_compared.items[id]))
                        search->file_of.items[id] = search->changed.items[id] = 0;
}

static int refuse_changed(struct error *err)
{
        return error_remedy(err, -ESTALE,
                            "Build both programs from the same source, and record or count again.");
}

/* A session may have several builds of a file, and one that agrees is enough. */
static int compare_text(struct search *search, const struct source *source, struct error *err)
{
        const struct session *session = search->session;

        hashmap_foreach(entry, &source->lines) {
                uint32_t id = entry->key >> 32, line = entry->key,
                         *first = &search->changed.items[id];
                const char *theirs =
                        imported_text(search->imported, search->file_of.items[id], line);

                if (!theirs || session->files.items[id].is_newer)
                        continue;

                search->was_compared.items[id] = true;
                if (!text_equal(theirs, hashmap_pointer(entry)) && (!*first || line < *first))
                        *first = line;
        }
        unpair_namesakes(search);

        for (uint32_t id = 1; id < session->files.count; id++)
                if (search->file_of.items[id] && !search->changed.items[id])
                        search->out->file_ids.items[search->file_of.items[id]] = id;

        for (uint32_t id = 1; id < session->files.count; id++)
                if (search->changed.items[id] &&
                    !search->out->file_ids.items[search->file_of.items[id]]) {
                        error_format(err, 0,
                                     "the source has changed: line %u of %s is not as it was in "
                                     "session %u",
                                     search->changed.items[id],
                                     text_basename(session->files.items[id].path),
                                     session->row.number);
                        return refuse_changed(err);
                }
        return 0;
}

static int index_name(struct search *search, const char *name, uint32_t entry)
{
        uint32_t index;
        if (interner_add_string(&search->names, name, &index) < 0 ||
            vector_extend_to(&search->first_named, index + 1) < 0)
                return -ENOMEM;

        search->next_named.items[entry] = search->first_named.items[index];
        search->first_named.items[index] = entry;
        return 0;
}

/* Indexes the session's functions. A function's entry is twice its id for its name, and one more
 * for its symbol. Those that no location refers to are duplicates, and left out. */
static int index_functions(struct search *search)
{
        const struct session *session = search->session;
        _cleanup_vector_ byte_vector is_used = { 0 };

        if (vector_extend_to(&is_used, session->functions.count) < 0 ||
            vector_extend_to(&search->next_named, 2 * session->functions.count) < 0)
                return -ENOMEM;

        vector_foreach(location, &session->locations)
                is_used.items[location->function_id] = true;

        for (uint32_t id = 1; id < session->functions.count; id++) {
                const struct function_row *row = &session->functions.items[id];
                if (!is_used.items[id] || row->name[0] == '[' ||
                    text_ends_with(row->name, "@plt") ||
                    session_module(session, id)->traits->is_kernel)
                        continue;

                int r = index_name(search, row->name, 2 * id);
                if (r < 0)
                        return r;

                if (row->symbol) {
                        r = index_name(search, row->symbol, 2 * id + 1);
                        if (r < 0)
                                return r;
                }
        }
        return 0;
}

static bool is_system_library(const char *name)
{
        return text_after(name, "libc.so") || text_after(name, "libm.so") ||
               text_after(name, "ld-");
}

static bool is_by_name(const struct imported_function *function, const struct function_row *row)
{
        return !function->file || !row->file_id;
}

/* Scores how well the session's function `id` fits an imported one; 0 is not at all. A match by
 * source position beats any match by name. Sets `*has_moved` if only the line differs. */
static int fit(const struct search *search, const struct imported_function *function, uint32_t id,
               bool *has_moved)
{
        const struct function_row *row = &search->session->functions.items[id];
        const char *module = session_module(search->session, id)->binary->name;
        bool has_symbol = text_equal(function->symbol, row->symbol ?: row->name),
             is_in_module = function->module && text_equal(function->module, module);

        if (is_by_name(function, row)) {
                if (!has_symbol || (!is_in_module && is_system_library(module)))
                        return 0;
                return 1 + is_in_module;
        }
        if (search->file_of.items[row->file_id] != function->file ||
            search->changed.items[row->file_id] ||
            symbol_is_deleting_destructor(function->symbol) !=
                    symbol_is_deleting_destructor(row->symbol ?: row->name))
                return 0;
        if (function->line == row->line)
                return 3 + 2 * has_symbol + is_in_module;

        /* The lines of functions that the compiler generates may differ between builds. */
        *has_moved |= has_symbol && function->line && row->line && !strpbrk(function->name, ".{") &&
                      function->name[0] != '_';
        return 0;
}

static int match_function(struct search *search, size_t index, struct error *err)
{
        const struct imported_function *function = &search->imported->functions.items[index];
        const char *const names[] = { function->symbol, function->name };
        uint32_t *found = &search->out->function_ids.items[index], moved_id = 0, name;
        bool is_tied = false;
        int best = 0;

        for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
                if (!interner_find(&search->names, names[i], strlen(names[i]), &name))
                        continue;

                for (uint32_t entry = search->first_named.items[name]; entry;
                     entry = search->next_named.items[entry]) {
                        bool has_moved = false;
                        int score = fit(search, function, entry / 2, &has_moved);

                        if (has_moved)
                                moved_id = entry / 2;
                        if (score > best) {
                                best = score;
                                *found = entry / 2;
                                is_tied = false;
                        } else if (score == best && entry / 2 != *found) {
                                is_tied = true;
                        }
                }
        }

        if (is_tied && is_by_name(function, &search->session->functions.items[*found]))
                *found = 0;
        if (*found || !moved_id)
                return 0;

        error_format(err, 0,
                     "the source has changed: %.200s is at line %u of %s in the counts, and at "
                     "line %u in session %u",
                     function->name, function->line,
                     text_basename(search->imported->files.items[function->file - 1].path),
                     search->session->functions.items[moved_id].line, search->session->row.number);
        return refuse_changed(err);
}

static int refuse_other_program(const struct search *search, const char *why, struct error *err)
{
        error_format(err, 0, "%s does not match session %u: %s", search->imported->first_path,
                     search->session->row.number, why);
        return error_remedy(err, -EINVAL,
                            "That session is of %.100s. Import all of that program's counts and no "
                            "others, or choose a session with -s.",
                            search->session->row.target);
}

/* A name is no match if several of the imported functions have it. */
static int drop_ambiguous(struct search *search, struct error *err)
{
        const struct session *session = search->session;
        _cleanup_vector_ u32_vector claims = { 0 };
        if (vector_extend_to(&claims, session->functions.count) < 0)
                return error_no_memory(err);

        vector_foreach(id, &search->out->function_ids)
                claims.items[*id]++;

        for (size_t i = 0; i < search->imported->functions.count; i++) {
                const struct imported_function *function = &search->imported->functions.items[i];
                uint32_t *id = &search->out->function_ids.items[i];

                if (*id && claims.items[*id] > 1 &&
                    is_by_name(function, &session->functions.items[*id])) {
                        if (text_equal(function->symbol, "main"))
                                return refuse_other_program(
                                        search,
                                        "the counts are of several programs, each with a main",
                                        err);
                        *id = 0;
                }
                search->out->matched += *id != 0;
        }
        return 0;
}

/* Whether a binary had samples in a function that its author wrote, other than `except_id`. */
static bool has_own_function(const struct session *session, uint32_t binary_id, uint32_t except_id)
{
        for (size_t id = 1; id < session->functions.count; id++) {
                const struct function_row *row = &session->functions.items[id];
                if (id != except_id && row->binary_id == binary_id && row->is_named &&
                    row->name[0] != '_' && !strchr(row->name, '@') &&
                    !text_equal(row->name, "frame_dummy") &&
                    !text_ends_with(row->name, "register_tm_clones"))
                        return true;
        }
        return false;
}

/* A match by name alone proves nothing, unless both sides have the same build id. If main is the
 * only match, it counts for nothing, since every program has one. */
static int weigh_names(struct search *search, struct error *err)
{
        const struct session *session = search->session;
        struct matching *out = search->out;
        size_t others = 0;
        uint32_t main_id = 0;

        for (size_t i = 0; i < search->imported->functions.count; i++) {
                const struct imported_function *function = &search->imported->functions.items[i];
                uint32_t id = out->function_ids.items[i];
                const struct binary_row *binary = id ? session_module(session, id)->binary : NULL;
                if (!binary || is_system_library(binary->name))
                        continue;

                bool is_proven = !is_by_name(function, &session->functions.items[id]) ||
                                 (function->build_id && binary->build_id &&
                                  text_equal(function->build_id, binary->build_id));
                if (!is_proven)
                        out->unproven_id = id;
                if (!is_proven && text_equal(function->symbol, "main"))
                        main_id = id;
                else
                        others++;
        }

        if (!main_id || others > 0)
                return 0;
        if (has_own_function(session, session->functions.items[main_id].binary_id, main_id))
                return refuse_other_program(search, "they have no function in common but main",
                                            err);

        return 0;
}

static uint32_t find_program(const struct session *session)
{
        for (uint32_t id = 1; id < session->binaries.count; id++)
                for (size_t process = 1; process < session->processes.count; process++)
                        if (strncmp(session->binaries.items[id].name,
                                    session->processes.items[process].name,
                                    PROCESS_NAME_LENGTH) == 0)
                                return id;
        return 0;
}

static void offer_home(const struct search *search, uint32_t binary_id)
{
        if (!search->out->home_id && binary_id &&
            !is_system_library(search->session->binaries.items[binary_id].name))
                search->out->home_id = binary_id;
}

/* Chooses the binary that unmatched functions are put in. It is never a system library, which any
 * two programs have in common. If nothing else matched, the counts are refused, unless the program
 * ended too soon to have samples in its own code. */
static int find_home(const struct search *search, struct error *err)
{
        const struct session *session = search->session;
        struct matching *out = search->out;
        bool counts_own_code = false;

        vector_foreach(id, &out->function_ids)
                offer_home(search, session->functions.items[*id].binary_id);
        vector_foreach(id, &out->file_ids)
                offer_home(search, session->files.items[*id].binary_id);
        if (out->home_id)
                return 0;

        vector_foreach(function, &search->imported->functions)
                counts_own_code |= function->calls != NOT_MEASURED &&
                                   !is_system_library(function->module ?: "");

        out->home_id = find_program(session);
        if (counts_own_code && has_own_function(session, out->home_id, /* except_id= */ 0))
                return refuse_other_program(search, "they have no function in common", err);

        return 0;
}

int matching_find(const struct session *session, const struct source *source,
                  const struct imported *imported, struct matching *out, struct error *err)
{
        _cleanup_(search_free) struct search search = { .session = session,
                                                        .imported = imported,
                                                        .out = out };

        assert(out->file_ids.count == 0 && out->function_ids.count == 0);

        if (vector_extend_to(&search.file_of, session->files.count) < 0 ||
            vector_extend_to(&search.changed, session->files.count) < 0 ||
            vector_extend_to(&search.was_compared, session->files.count) < 0 ||
            vector_extend_to(&out->file_ids, imported->files.count + 1) < 0 ||
            vector_extend_to(&out->function_ids, imported->functions.count) < 0 ||
            pair_files(&search) < 0 || index_functions(&search) < 0)
                return error_no_memory(err);

        int r = compare_text(&search, source, err);
        if (r < 0)
                return r;

        for (size_t i = 0; i < imported->functions.count; i++) {
                r = match_function(&search, i, err);
                if (r < 0)
                        return r;
        }

        r = drop_ambiguous(&search, err);
        if (r < 0)
                return r;

        r = weigh_names(&search, err);
        if (r < 0)
                return r;

        return find_home(&search, err);
}
