/* Counts from elsewhere, known by names and source positions alone. Whatever is added twice is
 * summed. Zero it, and set its kind. */
#pragma once

#include "lib/base/error.h"
#include "lib/base/interner.h"
#include "lib/store/rows.h"

struct imported_file {
        const char *path;
        /* When the counted build was made; 0 if the text comes with the counts. */
        uint64_t built_ns;
        bool is_newer; /* it has changed since then, so its text says nothing of the build */
};

struct imported_function {
        const char *name;
        const char *symbol; /* the name, if it is not mangled */
        const char *module; /* or NULL */
        uint32_t file;      /* an index plus one, or 0 */
        uint32_t line;
        uint64_t calls; /* or NOT_MEASURED */
        bool is_partial;
        bool omits_inlined;
        bool holds_stray_lines; /* it only stands for those of its file whose function is unknown */
        const char *build_id;   /* of its module, or NULL */
};

enum imported_kind {
        IMPORTED_EDGE,
        IMPORTED_LINE,
        IMPORTED_BRANCH
};

/* A count that belongs to a function: of the calls from one caller, of a line, or of a branch. */
struct imported_count {
        struct imported_key {
                uint32_t kind;
                uint32_t function;
                uint32_t file;
                uint32_t line;
                uint32_t other; /* the caller, or the branch's number */
        } key;
        uint64_t count;
        uint64_t taken;
};

struct imported_input {
        const char *name;
        uint64_t detail;
};

struct skipped_input {
        const char *name;
        const char *same_as;
};

/* The ways in which a record of an input may be left out, or be less than exact. */
enum import_flaw {
        IMPORT_ROUNDED_COUNTS,
        IMPORT_NEGATIVE_COUNTS,
        IMPORT_STRAY_LINES,
        IMPORT_MULTIWAY_BRANCHES,
        IMPORT_FOREIGN_ARCS,
        IMPORT_UNFIT_ARCS,
        IMPORT_UNNAMED_ARCS,
        IMPORT_FLAW_COUNT
};

struct imported {
        const char *kind;
        const char *first_path; /* of the inputs */
        size_t input_count;
        const char *found_program;         /* that wrote a gmon.out, if it had to be looked for */
        uint64_t flaws[IMPORT_FLAW_COUNT]; /* how many records have each */

        struct interner identities;
        VECTOR(struct imported_input) inputs; /* by identity */
        VECTOR(struct skipped_input) skipped;
        struct interner paths;
        VECTOR(struct imported_file) files;
        struct interner function_keys;
        VECTOR(struct imported_function) functions;
        struct interner count_keys;
        VECTOR(struct imported_count) counts;
        struct hashmap text; /* by file and line */
        struct arena strings;
};

void imported_free(struct imported *imported);

/* Returns 1 for an input that is new. If an earlier one had the same identity, it returns 0 and
 * lists this one as skipped. Two inputs also differ if their `detail` does, unless either is 0. */
int imported_register_input(struct imported *imported, const char *name, const void *identity,
                            size_t size, uint64_t detail);

/* The number of inputs that were summed, other than the first. */
static inline size_t imported_further_inputs(const struct imported *imported)
{
        return imported->input_count - MIN(imported->skipped.count + 1, imported->input_count);
}

/* `folder` is for a relative path, and may be NULL. Gives 0 for an empty path. */
int imported_add_file(struct imported *imported, const char *folder, const char *path,
                      uint64_t built_ns, uint32_t *file);

/* Copies the strings. */
int imported_add_function(struct imported *imported, struct imported_function function,
                          uint32_t *index);
int imported_add_count(struct imported *imported, struct imported_count count);
int imported_add_text(struct imported *imported, uint32_t file, uint32_t line, const char *text);

/* Reads the text of a file from its path, unless it came with the counts or has changed since the
 * build. A file that cannot be read is no error. */
int imported_load_text(struct imported *imported, uint32_t file);

static inline const char *imported_text(const struct imported *imported, uint32_t file,
                                        uint32_t line)
{
        return hashmap_get_pointer(&imported->text, hashmap_pair(file, line));
}

/* A note on the records that have a flaw. Its text is empty if there are none. */
struct flaw_note {
        char text[256];
        bool is_lasting; /* it bears on the counts that are shown, so the session keeps it */
};

struct flaw_note imported_flaw_note(const struct imported *imported, enum import_flaw flaw);

/* Is the same for the same counts, however they came. */
uint64_t imported_digest(const struct imported *imported);
