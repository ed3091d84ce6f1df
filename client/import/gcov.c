#include "client/import/gcov.h"

#include <ctype.h>
#include <jansson.h>

#include "lib/base/text.h"

/* The lines from a function's first to its last. */
struct extent {
        uint32_t function;
        uint32_t file;
        uint64_t first, last;
};

struct document {
        struct imported *out;
        const char *folder;
        uint64_t built_ns;
        struct interner symbols;
        u32_vector functions; /* by symbol */
        VECTOR(struct extent) extents;
};

static void document_free(struct document *document)
{
        interner_free(&document->symbols);
        vector_free(&document->functions);
        vector_free(&document->extents);
}

static const char *string_at(const json_t *object, const char *key)
{
        return json_string_value(json_object_get(object, key));
}

static bool number_at(const json_t *object, const char *key, uint64_t highest, uint64_t *out)
{
        const json_t *value = json_object_get(object, key);

        *out = json_integer_value(value);
        return json_is_integer(value) && *out <= highest;
}

/* Gives NOT_MEASURED for a count that is negative. Returns false if there is no count. */
static bool count_at(struct document *document, const json_t *object, const char *key,
                     uint64_t *out)
{
        const json_t *value = json_object_get(object, key);
        double number = json_number_value(value);
        if (!json_is_number(value) || (json_is_real(value) && number >= 0x1p63))
                return false;

        if (number < 0) {
                document->out->flaws[IMPORT_NEGATIVE_COUNTS]++;
                *out = NOT_MEASURED;
        } else if (json_is_real(value)) {
                document->out->flaws[IMPORT_ROUNDED_COUNTS]++;
                *out = (uint64_t)number;
        } else {
                *out = json_integer_value(value);
        }
        return true;
}

/* Cuts a demangled name down to the form that a session has: "int ns::f<int>(int) const" becomes
 * "ns::f<int>". */
static void shorten(char *name)
{
        char *end = strrchr(name, ')'), *start = name;
        int depth = 0;

        while (end && end > name && (depth += (*end == ')') - (*end == '(')) > 0)
                end--;
        if (!end || end == name)
                return;
        *end = '\0';

        for (char *p = name; *p && !text_after(p, "operator"); p++) {
                depth += (*p == '<' || *p == '(' || *p == '{') -
                         (*p == '>' || *p == ')' || *p == '}');
                if (*p == ' ' && depth == 0 && end[-1] == '>')
                        start = p + 1;
        }
        memmove(name, start, strlen(start) + 1);
}

/* After a #line directive, GCC says that a function ends just where it begins. */
static uint64_t last_line_of(const json_t *function, uint64_t first)
{
        uint64_t last, first_column, last_column;
        if (!number_at(function, "end_line", UINT32_MAX, &last))
                return first;

        bool is_lost = last == first &&
                       number_at(function, "start_column", UINT32_MAX, &first_column) &&
                       number_at(function, "end_column", UINT32_MAX, &last_column) &&
                       last_column == first_column;
        return is_lost ? UINT64_MAX : last;
}

static int take_function(struct document *document, uint32_t file, const json_t *object)
{
        struct imported_function function = { .symbol = string_at(object, "name"), .file = file };
        uint64_t line;
        uint32_t index, number;
        if (!function.symbol || !function.symbol[0] ||
            !number_at(object, "start_line", UINT32_MAX, &line) ||
            !count_at(document, object, "execution_count", &function.calls))
                return -EBADMSG;

        _cleanup_free_ char *name = strdup(string_at(object, "demangled_name") ?: function.symbol);
        if (!name)
                return -ENOMEM;
        shorten(name);
        function.name = name;
        function.line = line;

        int r = imported_add_function(document->out, function, &index);
        if (r < 0)
                return r;

        struct extent extent = {
                .function = index, .file = file, .first = line, .last = last_line_of(object, line)
        };
        r = vector_push(&document->extents, extent);
        if (r < 0)
                return r;

        r = interner_add_string(&document->symbols, function.symbol, &number);
        if (r <= 0)
                return r;

        return vector_push(&document->functions, index);
}

/* A conditional branch is two arcs, of which one falls through. A switch has more, and a call that
 * may throw is no branch. */
static int take_branches(struct document *document, struct imported_key key, const json_t *arcs)
{
        key.kind = IMPORTED_BRANCH;

        for (size_t i = 0; i + 1 < json_array_size(arcs); i += 2, key.other++) {
                uint64_t counts[2];
                bool falls[2], throws = false;

                for (size_t k = 0; k < 2; k++) {
                        const json_t *arc = json_array_get(arcs, i + k);
                        falls[k] = json_is_true(json_object_get(arc, "fallthrough"));
                        throws |= json_is_true(json_object_get(arc, "throw"));
                        if (!count_at(document, arc, "count", &counts[k]))
                                return -EBADMSG;
                }
                if (falls[0] == falls[1]) {
                        document->out->flaws[IMPORT_MULTIWAY_BRANCHES] += !throws;
                        return 0;
                }
                if (throws || counts[0] == NOT_MEASURED || counts[1] == NOT_MEASURED)
                        continue;

                struct imported_count count = { .key = key,
                                                .count = counts[0] + counts[1],
                                                .taken = falls[0] ? counts[1] : counts[0] };
                int r = imported_add_count(document->out, count);
                if (r < 0)
                        return r;
        }
        return 0;
}

/* The last function that begins before a line, if the line is in it; or NULL. */
static const struct extent *find_extent(const struct document *document, struct imported_key key)
{
        const struct extent *nearest = NULL;

        vector_foreach(extent, &document->extents)
                if (extent->file == key.file && extent->first <= key.line &&
                    (!nearest || extent->first > nearest->first))
                        nearest = extent;
        return nearest && key.line <= nearest->last ? nearest : NULL;
}

/* Sets the key's function. `symbol` is the one that gcov gives for the line, or NULL. */
static int find_function(struct document *document, const char *symbol, struct imported_key *key)
{
        struct imported *out = document->out;
        uint32_t number;

        if (symbol && document->functions.count &&
            interner_find(&document->symbols, symbol, strlen(symbol), &number)) {
                key->function = document->functions.items[number];
                return 0;
        }

        const struct extent *extent = find_extent(document, *key);
        if (extent) {
                key->function = extent->function;
                return 0;
        }

        _cleanup_free_ char *name =
                text_format("(lines of %s)", text_basename(out->files.items[key->file - 1].path));
        if (!name)
                return -ENOMEM;

        struct imported_function holder = { .name = name,
                                            .symbol = name,
                                            .file = key->file,
                                            .calls = NOT_MEASURED,
                                            .holds_stray_lines = true };
        out->flaws[IMPORT_STRAY_LINES]++;
        return imported_add_function(out, holder, &key->function);
}

static int take_line(struct document *document, uint32_t file, const json_t *object)
{
        struct imported_count count = { .key = { .kind = IMPORTED_LINE, .file = file } };
        uint64_t line;

        if (!number_at(object, "line_number", UINT32_MAX, &line) ||
            !count_at(document, object, "count", &count.count))
                return -EBADMSG;
        if (count.count == NOT_MEASURED)
                return 0;

        count.key.line = line;
        int r = find_function(document, string_at(object, "function_name"), &count.key);
        if (r < 0)
                return r;

        r = imported_add_count(document->out, count);
        if (r < 0)
                return r;

        return take_branches(document, count.key, json_object_get(object, "branches"));
}

static int take_list(struct document *document, const json_t *files, const char *key,
                     int (*take)(struct document *document, uint32_t file, const json_t *object))
{
        for (size_t i = 0; i < json_array_size(files); i++) {
                const json_t *entry = json_array_get(files, i), *list = json_object_get(entry, key);
                uint32_t file;

                int r = imported_add_file(document->out, document->folder, string_at(entry, "file"),
                                          document->built_ns, &file);
                if (r < 0)
                        return r;

                if (!file || !json_is_array(list))
                        return -EBADMSG;

                for (size_t k = 0; k < json_array_size(list); k++) {
                        r = take(document, file, json_array_get(list, k));
                        if (r < 0)
                                return r;
                }
        }
        return 0;
}

/* Writes the lines' counts, and folds those of their branches into `*branches`. */
static void identify_lines(const json_t *lines, FILE *stream, uint64_t *branches)
{
        const uint64_t multiplier = 0x100000001b3;

        for (size_t i = 0; i < json_array_size(lines); i++) {
                const json_t *line = json_array_get(lines, i),
                             *arcs = json_object_get(line, "branches");

                fprintf(stream, " %lld:%.17g",
                        json_integer_value(json_object_get(line, "line_number")),
                        json_number_value(json_object_get(line, "count")));
                for (size_t k = 0; k < json_array_size(arcs); k++) {
                        const json_t *count = json_object_get(json_array_get(arcs, k), "count");

                        *branches = *branches * multiplier + 1 +
                                    (uint64_t)MIN(MAX(json_number_value(count), 0), 0x1p63);
                }
        }
}

/* Returns 1 if the document is new, and 0 if it repeats an earlier one. The counts of one run may
 * be given twice: as a .gcda file and as gcov's JSON, with or without branches. */
static int register_document(const char *name, const json_t *root, struct imported *out)
{
        const json_t *files = json_object_get(root, "files");
        _cleanup_free_ char *identity = NULL;
        uint64_t branches = 0;
        size_t size;

        FILE *stream = open_memstream(&identity, &size);
        if (!stream)
                return -ENOMEM;

        fprintf(stream, "%s\n%s\n", string_at(root, "current_working_directory") ?: "",
                text_basename(string_at(root, "data_file") ?: ""));
        for (size_t i = 0; i < json_array_size(files); i++) {
                const json_t *file = json_array_get(files, i);

                fputs(string_at(file, "file") ?: "", stream);
                json_dumpf(json_object_get(file, "functions"), stream, JSON_SORT_KEYS);
                identify_lines(json_object_get(file, "lines"), stream, &branches);
        }
        if (fclose(stream) != 0)
                return -ENOMEM;

        return imported_register_input(out, name, identity, size, branches);
}

static int take_counts(struct document *document, const char *name, const json_t *root)
{
        const json_t *files = json_object_get(root, "files");

        int r = register_document(name, root, document->out);
        if (r <= 0)
                return r;

        r = take_list(document, files, "functions", take_function);
        if (r < 0)
                return r;

        return take_list(document, files, "lines", take_line);
}

static int take_document(const char *name, const json_t *root, uint64_t built_ns,
                         struct imported *out, struct error *err)
{
        _cleanup_(document_free) struct document document = {
                .out = out,
                .folder = string_at(root, "current_working_directory"),
                .built_ns = built_ns,
        };
        const json_t *files = json_object_get(root, "files");

        if (!json_is_array(files) || !string_at(root, "gcc_version")) {
                error_format(err, 0, "%s is JSON, but not gcov's", name);
                return error_remedy(err, -EBADMSG, "Make it with `gcov -b --json-format`.");
        }

        int r = take_counts(&document, name, root);
        if (r == -EBADMSG)
                return error_set(err, r,
                                 "%s is damaged: a file, function or line in it lacks its name, "
                                 "its place or its count",
                                 name);

        return r < 0 ? error_no_memory(err) : 0;
}

size_t gcov_json_start(const char *text, size_t size)
{
        const char byte_order_mark[] = { '\xef', '\xbb', '\xbf' };
        size_t start = 0;

        if (size >= sizeof(byte_order_mark) &&
            memcmp(text, byte_order_mark, sizeof(byte_order_mark)) == 0)
                start = sizeof(byte_order_mark);
        while (start < size && isspace((unsigned char)text[start]))
                start++;
        return start;
}

int gcov_import_json(const char *name, const char *text, size_t size, uint64_t built_ns,
                     struct imported *out, struct error *err)
{
        do {
                json_error_t problem;
                json_auto_t *root = json_loadb(text, size, JSON_DISABLE_EOF_CHECK, &problem);
                if (!root && (json_error_code(&problem) == json_error_premature_end_of_input ||
                              (size_t)problem.position >= size))
                        return error_set(err, -EBADMSG, "%s is truncated", name);
                if (!root)
                        return error_set(err, -EBADMSG,
                                         "%s is damaged at byte %d: it is not valid JSON", name,
                                         problem.position);

                int r = take_document(name, root, built_ns, out, err);
                if (r < 0)
                        return r;

                size_t used = problem.position;
                used += gcov_json_start(text + used, size - used);
                text += used;
                size -= used;
        } while (size > 0);
        return 0;
}
