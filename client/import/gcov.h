/* gcov's data. Its binary files change with each release of GCC, so gcov itself reads them, and we
 * read the JSON that it writes. */
#pragma once

#include "client/import/imported.h"

/* The length of the white space, and of any byte order mark, before a document. */
size_t gcov_json_start(const char *text, size_t size);

/* Takes one document, or several in a row. `built_ns` is when the counted build was made, at the
 * latest; `name` is for messages. */
int gcov_import_json(const char *name, const char *text, size_t size, uint64_t built_ns,
                     struct imported *out, struct error *err);

bool gcda_is(const void *data, size_t size);

/* gcov takes a file that was cut short for one whose last functions never ran. */
bool gcda_is_whole(const void *data, size_t size);

bool gcda_is_from_clang(const void *data, size_t size);

/* Runs $GCOV, or gcov, on a .gcda file that has its .gcno beside it. */
int gcda_import(const char *path, struct imported *out, struct error *err);
