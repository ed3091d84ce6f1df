/* Where to look for the files that a worker asks for, after the recording. Zero it to begin. */
#pragma once

#include "lib/base/error.h"
#include "lib/base/vector.h"
#include "lib/naming/source_search.h"
#include "lib/store/rows.h"

struct debug_search {
        string_vector folders;
        string_vector source_folders; /* absolute, since a session keeps the paths of guesses */
        struct arena paths;
        struct debuginfod *debuginfod; /* NULL unless the network was asked for */
};

/* `folder` must outlive the search. */
int debug_search_add_folder(struct debug_search *search, const char *folder, struct error *err);

int debug_search_add_source_folder(struct debug_search *search, const char *folder,
                                   struct error *err);
int debug_search_add_debuginfod(struct debug_search *search, struct error *err);
void debug_search_free(struct debug_search *search);

/* The file_opener for `binary`. The worker checks that a debug file is the right one. */
int debug_search_open(const struct debug_search *search, const struct binary_row *binary,
                      const char *path, uint32_t rejected);

/* Where source that has moved is sought. It refers to the search. */
struct source_search debug_search_for_source(const struct debug_search *search);

/* Fails if a server could not be asked, so that what was not found may yet exist. */
int debug_search_check(const struct debug_search *search, struct error *err);
