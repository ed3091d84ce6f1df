#include "client/import/gcov.h"

#include <jansson.h>

#include "lib/base/text.h"

struct document {
        struct imported *out;
        const char *folder;
        uint64_t built_ns;
        struct interner symbols;
        u32_vector functions; /* by symbol */
};

static void document_free(struct document *document)
{
        interner_free(&document->symbols);
        vector_free(&document->functions);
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

static int take_function(struct document *document, uint32_t file, const json_t *object)
{
        struct imported_function function = { .symbol = string_at(object, "name"), .file = file };
        uint64_t line;
        uint32_t index, number;
        if (!function.symbol || !function.symbol[0] ||
            !number_at(object, "start_line", UINT32_MAX, &line) ||
            !number_at(object, "execution_count", INT64_MAX, &function.calls))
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
                        if (!number_at(arc, "count", INT64_MAX, &counts[k]))
                                return -EBADMSG;
                }
                if (falls[0] == falls[1])
                        return 0;
                if (throws)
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

static int take_line(struct document *document, uint32_t file, const json_t *object)
{
        struct imported_count count = { .key = { .kind = IMPORTED_LINE, .file = file } };
        const char *symbol = string_at(object, "function_name");
        uint64_t line;
        uint32_t number;

        if (!number_at(object, "line_number", UINT32_MAX, &line) ||
            !number_at(object, "count", INT64_MAX, &count.count))
                return -EBADMSG;
        if (!symbol || !document->functions.count ||
            !interner_find(&document->symbols, symbol, strlen(symbol), &number))
                return 0;

        count.key.function = document->functions.items[number];
        count.key.line = line;
        int r = imported_add_count(document->out, count);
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

                fprintf(stream, " %lld:%lld",
                        json_integer_value(json_object_get(line, "line_number")),
                        json_integer_value(json_object_get(line, "count")));
                for (size_t k = 0; k < json_array_size(arcs); k++) {
                        const json_t *count = json_object_get(json_array_get(arcs, k), "count");

                        *branches = *branches * multiplier + 1 + json_integer_value(count);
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
        if (r == -EBADMSG) {
                error_format(err, 0,
                             "%s is damaged: it has a function or line without a valid count",
                             name);
                return error_remedy(err, r,
                                    "Threads spoil gcov's counts unless the build has "
                                    "-fprofile-update=atomic.");
        }
        return r < 0 ? error_no_memory(err) : 0;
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
                while (used < size &&
                       (text[used] == '\n' || text[used] == '\r' || text[used] == ' '))
                        used++;
                text += used;
                size -= used;
        } while (size > 0);
        return 0;
}
