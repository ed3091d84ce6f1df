/* Finds the program that wrote a gmon.out, which does not name it. */

#include <elf.h>
#include <fts.h>
#include <libgen.h>

#include "client/cli/command.h"
#include "client/import/gmon.h"
#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/base/text.h"

enum {
        DEEPEST_LEVEL = 3,
        MOST_ENTRIES = 50000,
        HEAD_SIZE = 1 << 20, /* holds the names that a program imports */
};

DEFINE_CLEANUP(FTS *, fts_close)

static bool was_linked_for_gprof(const char *path, char head[HEAD_SIZE])
{
        const char start_of_profiling[] = "monstartup";
        _cleanup_close_ int fd = file_open_regular(path);
        ssize_t size = fd < 0 ? -1 : read(fd, head, HEAD_SIZE);

        return size >= SELFMAG && memcmp(head, ELFMAG, SELFMAG) == 0 &&
               memmem(head, size, start_of_profiling, sizeof(start_of_profiling));
}

static bool fits_exactly(const struct gmon *gmon, const char *name, const char *path)
{
        _cleanup_(imported_free) struct imported trial = { 0 };
        struct error ignored = { 0 };

        int r = gmon_import(gmon, name, path, &trial, &ignored);
        log_ignored(r, &ignored, "trying %s", path);
        return r == 0 && trial.flaws[IMPORT_UNFIT_ARCS] == 0;
}

int gmon_find_program(const struct gmon *gmon, const char *path, char **out, struct error *err)
{
        _cleanup_free_ char *copy = strdup(path), *head = malloc(HEAD_SIZE), *found = NULL;
        if (!copy || !head)
                return error_no_memory(err);

        char *folder = dirname(copy);
        _cleanup_(fts_closep) FTS *tree =
                fts_open((char *const[]){ folder, NULL },
                         FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR | FTS_XDEV,
                         /* compar= */ NULL);
        if (!tree)
                return error_errno(err, "cannot open %s", folder);

        FTSENT *entry;
        for (size_t seen = 0; seen < MOST_ENTRIES && (entry = fts_read(tree)); seen++) {
                bool is_hidden = entry->fts_level > 0 && entry->fts_name[0] == '.';
                if (entry->fts_info == FTS_D && (is_hidden || entry->fts_level >= DEEPEST_LEVEL))
                        fts_set(tree, entry, FTS_SKIP);
                if (entry->fts_info != FTS_F || !(entry->fts_statp->st_mode & S_IXUSR) ||
                    !was_linked_for_gprof(entry->fts_path, head) ||
                    !fits_exactly(gmon, path, entry->fts_path))
                        continue;

                if (found) {
                        error_format(err, 0, "%s fits both %s and %s", path, found,
                                     entry->fts_path);
                        return error_remedy(err, -EUSAGE,
                                            "Give the one that wrote it with --binary.");
                }

                found = strdup(entry->fts_path);
                if (!found)
                        return error_no_memory(err);
        }

        if (!found) {
                error_format(err, 0,
                             "%s has addresses but no names, and no program near it fits them",
                             path);
                return error_remedy(err, -EUSAGE,
                                    "Give the -pg build that wrote it with --binary.");
        }

        *out = take_pointer(found);
        return 0;
}
