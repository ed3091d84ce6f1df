#include "client/import/imported.h"

#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/base/numbers.h"
#include "lib/base/text.h"
#include "query/session/counts.h"

#define XXH_INLINE_ALL
#include <assert.h>
#include <xxhash.h>

enum {
        LARGEST_SOURCE = 32 << 20,
        LONGEST_LINE = 1000 /* as a recording cuts them */
};

void imported_free(struct imported *imported)
{
        interner_free(&imported->identities);
        vector_free(&imported->inputs);
        vector_free(&imported->skipped);
        interner_free(&imported->paths);
        vector_free(&imported->files);
        interner_free(&imported->function_keys);
        vector_free(&imported->functions);
        interner_free(&imported->count_keys);
        vector_free(&imported->counts);
        hashmap_free(&imported->text);
        arena_free(&imported->strings);
}

int imported_register_input(struct imported *imported, const char *name, const void *identity,
                            size_t size, uint64_t detail)
{
        struct {
                XXH128_hash_t hash;
                uint64_t detail;
        } key = { XXH3_128bits(identity, size) };
        uint32_t index;

        name = arena_strdup(&imported->strings, name);
        if (!name || vector_reserve(&imported->inputs, 1) < 0 ||
            vector_reserve(&imported->skipped, 1) < 0)
                return -ENOMEM;

        int r = interner_add(&imported->identities, &key, sizeof(key), &index);
        if (r == 0 && detail && imported->inputs.items[index].detail &&
            detail != imported->inputs.items[index].detail) {
                key.detail = detail;
                r = interner_add(&imported->identities, &key, sizeof(key), &index);
        }

        if (r < 0)
                return r;

        if (r == 0) {
                imported->skipped.items[imported->skipped.count++] =
                        (struct skipped_input){ .name = name,
                                                .same_as = imported->inputs.items[index].name };
                return 0;
        }

        imported->inputs.items[imported->inputs.count++] =
                (struct imported_input){ .name = name, .detail = detail };
        return 1;
}

int imported_add_file(struct imported *imported, const char *folder, const char *path,
                      uint64_t built_ns, uint32_t *file)
{
        *file = 0;
        if (!path || !path[0])
                return 0;

        bool is_relative = path[0] != '/' && folder;
        _cleanup_free_ char *joined =
                text_format("%s%s%s", is_relative ? folder : "", is_relative ? "/" : "", path);
        _cleanup_free_ char *real = joined && strstr(joined, "./") ? realpath(joined, NULL) : NULL;
        if (!joined || vector_reserve(&imported->files, 1) < 0)
                return -ENOMEM;

        uint32_t index;
        int r = interner_add_string(&imported->paths, real ?: joined, &index);
        if (r < 0)
                return r;
        if (r > 0)
                imported->files.items[imported->files.count++] =
                        (struct imported_file){ interner_key(&imported->paths, index), built_ns };

        struct imported_file *known = &imported->files.items[index];
        known->built_ns = MIN(known->built_ns, built_ns);
        *file = index + 1;
        return 0;
}

static char *copy_string(struct imported *imported, const char *text)
{
        return text ? arena_strdup(&imported->strings, text) : NULL;
}

int imported_add_function(struct imported *imported, struct imported_function function,
                          uint32_t *index)
{
        _cleanup_free_ char *key = text_format("%u %u %s\n%s", function.file, function.line,
                                               function.symbol, function.module ?: "");
        if (!key || vector_reserve(&imported->functions, 1) < 0)
                return -ENOMEM;

        assert(function.file <= imported->files.count);

        int r = interner_add_string(&imported->function_keys, key, index);
        if (r < 0)
                return r;

        struct imported_function *known = &imported->functions.items[*index];
        if (r > 0) {
                imported->functions.count++;
                *known = (struct imported_function){
                        .name = copy_string(imported, function.name),
                        .symbol = copy_string(imported, function.symbol),
                        .module = copy_string(imported, function.module),
                        .file = function.file,
                        .line = function.line,
                        .calls = NOT_MEASURED,
                        .holds_stray_lines = function.holds_stray_lines,
                        .build_id = copy_string(imported, function.build_id),
                };
        }

        count_add(&known->calls, function.calls);
        known->is_partial |= function.is_partial;
        known->omits_inlined |= function.omits_inlined;
        return known->name && known->symbol ? 0 : -ENOMEM;
}

int imported_add_count(struct imported *imported, struct imported_count count)
{
        uint32_t index = 0;

        assert(count.key.function < imported->functions.count);
        assert(count.key.file <= imported->files.count);

        int r = vector_reserve(&imported->counts, 1);
        if (r < 0)
                return r;

        r = interner_add(&imported->count_keys, &count.key, sizeof(count.key), &index);
        if (r < 0)
                return r;
        if (r > 0)
                imported->counts.items[imported->counts.count++] =
                        (struct imported_count){ count.key };

        count_add(&imported->counts.items[index].count, count.count);
        count_add(&imported->counts.items[index].taken, count.taken);
        return 0;
}

int imported_add_text(struct imported *imported, uint32_t file, uint32_t line, const char *text)
{
        _cleanup_free_ char *utf8 = text_utf8(text);
        char *kept = copy_string(imported, utf8);
        if (!kept)
                return -ENOMEM;

        return hashmap_put_pointer(&imported->text, hashmap_pair(file, line), kept);
}

/* A line ends with LF, CR or both. */
static int add_lines(struct imported *imported, uint32_t file, char *rest)
{
        const char *byte_order_mark = "\xef\xbb\xbf";

        if (text_after(rest, byte_order_mark))
                rest += strlen(byte_order_mark);

        for (uint32_t number = 1; *rest; number++) {
                char *line = rest, *end = line + strcspn(line, "\r\n");

                rest = end + (text_after(end, "\r\n") ? 2 : *end != '\0');
                line[MIN(end - line, LONGEST_LINE)] = '\0';

                int r = imported_add_text(imported, file, number, line);
                if (r < 0)
                        return r;
        }
        return 0;
}

int imported_load_text(struct imported *imported, uint32_t file)
{
        assert(file >= 1 && file <= imported->files.count);

        struct imported_file *known = &imported->files.items[file - 1];
        _cleanup_free_ char *contents = NULL;
        struct stat status;
        if (!known->built_ns)
                return 0;

        _cleanup_close_ int fd = file_open_regular(known->path);
        if (fd < 0 || fstat(fd, &status) < 0) {
                log_ignored(fd < 0 ? fd : negative_errno(), /* err= */ NULL, "opening %s",
                            known->path);
                return 0;
        }
        if (status.st_size == 0)
                return 0;

        known->is_newer = timespec_ns(status.st_mtim) > known->built_ns;
        if (known->is_newer)
                return 0;

        int r = file_read_fd(fd, LARGEST_SOURCE, &contents, /* size= */ NULL);
        if (r < 0) {
                log_ignored(r, /* err= */ NULL, "reading %s", known->path);
                return 0;
        }
        return add_lines(imported, file, contents);
}

struct flaw_note imported_flaw_note(const struct imported *imported, enum import_flaw flaw)
{
        static const struct {
                const char *what, *why;
                bool is_lasting;
        } notes[IMPORT_FLAW_COUNT] = {
                [IMPORT_ROUNDED_COUNTS] = { .what = "counts that are rounded",
                                            .why = "GCC 9's gcov writes only six digits",
                                            .is_lasting = true },
                [IMPORT_NEGATIVE_COUNTS] = { .what = "negative counts, left out",
                                             .why = "others may be wrong too. A build with threads "
                                                    "needs -fprofile-update=atomic",
                                             .is_lasting = true },
                [IMPORT_STRAY_LINES] = { .what = "lines in another file than their function",
                                         .why = "each count is of all the functions that include "
                                                "the line",
                                         .is_lasting = true },
                [IMPORT_MULTIWAY_BRANCHES] = { .what = "lines whose branches are left out",
                                               .why = "a branch has two ways, and a switch has "
                                                      "more" },
                [IMPORT_FOREIGN_ARCS] = { .what = "records of calls into shared libraries, left "
                                                  "out",
                                          .why = "gmon.out does not say where those were loaded" },
                [IMPORT_UNFIT_ARCS] = { .what = "records of calls that do not fit the program, "
                                                "left out",
                                        .why = "the rest do, but gmon.out may be of another build",
                                        .is_lasting = true },
                [IMPORT_UNNAMED_ARCS] = { .what = "records of calls to code without a name, left "
                                                  "out",
                                          .why = "the program lacks their symbols" },
        };
        struct flaw_note note = { .is_lasting = notes[flaw].is_lasting };

        if (imported->flaws[flaw])
                snprintf(note.text, sizeof(note.text), "%s: %s; %s", notes[flaw].what,
                         format_integer(imported->flaws[flaw]).text, notes[flaw].why);
        return note;
}

uint64_t imported_digest(const struct imported *imported)
{
        uint64_t digest = 0;

        vector_foreach(function, &imported->functions)
                digest = XXH3_64bits_withSeed(function->symbol, strlen(function->symbol),
                                              digest + function->calls + function->is_partial);
        vector_foreach(count, &imported->counts) {
                uint64_t numbers[] = { count->count, count->taken };
                digest = XXH3_64bits_withSeed(&count->key, sizeof(count->key), digest);
                digest = XXH3_64bits_withSeed(numbers, sizeof(numbers), digest);
        }
        return digest;
}
