#include "client/import/inputs.h"

#include <fts.h>
#include <zlib.h>

#include "client/cli/command.h"
#include "client/import/gcov.h"
#include "client/import/gmon.h"
#include "client/import/other_session.h"
#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/base/text.h"
#include "query/session/session_list.h"

enum {
        CHUNK_SIZE = 1 << 16,
        LARGEST_INPUT = 1 << 30
};

static const char sqlite_magic[] = "SQLite format 3";

DEFINE_CLEANUP(gzFile, gzclose)
DEFINE_CLEANUP(FTS *, fts_close)

void inputs_free(struct inputs *inputs)
{
        for (size_t i = 0; i < INPUT_KIND_COUNT; i++)
                imported_free(&inputs->by_kind[i]);
}

static struct imported *begin_input(struct inputs *inputs, enum input_kind kind, const char *path)
{
        static const char *const names[] = {
                [INPUT_GMON] = "gmon", [INPUT_SESSION] = "session", [INPUT_GCOV] = "gcov"
        };
        struct imported *imported = &inputs->by_kind[kind];

        imported->kind = names[kind];
        if (imported->input_count++ == 0)
                imported->first_path = arena_strdup(&imported->strings, path);
        return imported;
}

static bool is_session(const byte_vector *contents)
{
        return contents->count >= sizeof(sqlite_magic) &&
               memcmp(contents->items, sqlite_magic, sizeof(sqlite_magic)) == 0;
}

/* It may be compressed, as gcov's JSON is. Of a session, only the start is read. */
static int read_contents(const char *path, byte_vector *out, struct error *err)
{
        _cleanup_(gzclosep) gzFile file = gzopen(path, "rbe");
        int count, code;
        if (!file)
                return error_errno(err, "cannot open %s", path);

        do {
                if (out->count > LARGEST_INPUT)
                        return error_set(err, -EFBIG, "%s is larger than 1 GiB", path);
                if (vector_reserve(out, CHUNK_SIZE) < 0)
                        return error_no_memory(err);
                count = gzread(file, out->items + out->count, CHUNK_SIZE);
                out->count += MAX(count, 0);
        } while (count > 0 && !is_session(out));

        gzerror(file, &code);
        if (code == Z_ERRNO)
                return error_errno(err, "cannot read %s", path);
        if (code != Z_OK)
                return error_set(err, -EBADMSG, "%s is %s", path,
                                 code == Z_BUF_ERROR ? "truncated"
                                                     : "damaged: it cannot be decompressed");
        if (out->count == 0)
                return error_set(err, -ENODATA, "%s is empty", path);

        return 0;
}

static int read_session(struct inputs *inputs, const char *name, struct error *err)
{
        _cleanup_(session_freep) struct session *other = NULL;

        int r = session_find(name, SESSION_WHOLE, &other, err);
        if (r < 0)
                return r;

        struct imported *out = begin_input(inputs, INPUT_SESSION, name);
        r = imported_register_input(out, name, &other->row.started_ns,
                                    sizeof(other->row.started_ns),
                                    /* detail= */ 0);
        if (r <= 0)
                return r;

        return other_session_import(other, out, err);
}

static int read_gmon(struct inputs *inputs, const char *path, const byte_vector *contents,
                     struct error *err)
{
        _cleanup_(gmon_free) struct gmon gmon = { 0 };

        int r = gmon_parse(path, contents->items, contents->count, &gmon, err);
        if (r < 0)
                return r;

        struct imported *out = begin_input(inputs, INPUT_GMON, path);
        r = imported_register_input(out, path, contents->items, contents->count, /* detail= */ 0);
        if (r <= 0)
                return r;

        if (!inputs->binary) {
                _cleanup_free_ char *program = NULL;

                r = gmon_find_program(&gmon, path, &program, err);
                if (r < 0)
                        return r;

                inputs->binary = out->found_program = arena_strdup(&out->strings, program);
                if (!inputs->binary)
                        return error_no_memory(err);
        }
        return gmon_import(&gmon, path, inputs->binary, out, err);
}

static int read_file(struct inputs *inputs, const char *path, const struct stat *status,
                     struct error *err)
{
        _cleanup_vector_ byte_vector contents = { 0 };

        int r = read_contents(path, &contents, err);
        if (r < 0)
                return r;

        if (is_session(&contents)) {
                _cleanup_free_ char *as_path =
                        text_format("%s%s", strchr(path, '/') ? "" : "./", path);
                if (!as_path)
                        return error_no_memory(err);

                return read_session(inputs, as_path, err);
        }
        if (gmon_is(contents.items, contents.count))
                return read_gmon(inputs, path, &contents, err);

        const char *text = (const char *)contents.items;
        size_t start = gcov_json_start(text, contents.count);
        if (start < contents.count && text[start] == '{')
                return gcov_import_json(path, text + start, contents.count - start,
                                        timespec_ns(status->st_mtim),
                                        begin_input(inputs, INPUT_GCOV, path), err);

        if (!gcda_is(contents.items, contents.count)) {
                error_format(err, 0, "%s has no counts that hotline can read", path);
                return error_remedy(err, -EINVAL,
                                    "Give a gmon.out, .gcda files, the output of `gcov -b "
                                    "--json-format`, or a session.");
        }
        if (!gcda_is_whole(contents.items, contents.count)) {
                error_format(err, 0, "%s is truncated", path);
                return error_remedy(err, -EBADMSG,
                                    "Delete it, and run the --coverage build again.");
        }

        /* llvm-cov writes no JSON, and puts the counts of an included file on the lines of the file
         * that includes it. */
        if (gcda_is_from_clang(contents.items, contents.count)) {
                error_format(err, 0, "%s is clang's coverage data, and only GCC's is read", path);
                return error_remedy(err, -ENOTSUP,
                                    "Make the counted build with `gcc --coverage` or `clang -pg`; "
                                    "the timed one may stay clang's.");
        }
        return gcda_import(path, begin_input(inputs, INPUT_GCOV, path), err);
}

static int compare_entries(const FTSENT **a, const FTSENT **b)
{
        return strcmp((*a)->fts_name, (*b)->fts_name);
}

static int read_folder(struct inputs *inputs, const char *path, struct error *err)
{
        _cleanup_(fts_closep) FTS *tree =
                fts_open((char *const[]){ (char *)path, NULL },
                         FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, compare_entries);
        bool has_found = false;
        if (!tree)
                return error_errno(err, "cannot open %s", path);

        for (const FTSENT *entry; (entry = fts_read(tree));) {
                if (entry->fts_info == FTS_DNR)
                        return error_system(err, -entry->fts_errno, "cannot open %s",
                                            entry->fts_path);
                if (entry->fts_info != FTS_F || !text_ends_with(entry->fts_name, ".gcda"))
                        continue;

                int r = read_file(inputs, entry->fts_path, entry->fts_statp, err);
                if (r < 0)
                        return r;

                has_found = true;
        }
        if (has_found)
                return 0;

        error_format(err, 0, "there are no .gcda files in %s", path);
        return error_remedy(err, -ENOENT,
                            "A --coverage build writes them as it exits, beside its object files.");
}

int inputs_read(struct inputs *inputs, const char *operand, struct error *err)
{
        struct stat status;

        if (stat(operand, &status) == 0)
                return S_ISDIR(status.st_mode) ? read_folder(inputs, operand, err)
                                               : read_file(inputs, operand, &status, err);

        int code = negative_errno();
        bool may_be_session = code == -ENOENT && !strchr(operand, '/');
        if (may_be_session) {
                int r = read_session(inputs, operand, err);
                if (r != -ENOENT)
                        return r;
        }

        *err = (struct error){ 0 };
        return error_system(err, code, "cannot open %s", operand);
}
