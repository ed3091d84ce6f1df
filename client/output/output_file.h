/* A file that appears whole or not at all, and if it is new belongs to the caller. */
#pragma once

#include "lib/base/error.h"

struct output_file {
        FILE *stream;
        char *name;      /* as it was given */
        char *path;      /* absolute; NULL for "-", a pipe or a device, which is written directly */
        char *temporary; /* NULL while the file has no name */
};

/* Fails now for a path that cannot be written, and leaves any file that is there alone. */
int output_file_open(struct output_file *output, const char *path, struct error *err);

/* If the file is new, only its owner will be able to read it. */
void output_file_make_private(const struct output_file *output);

int output_file_commit(struct output_file *output, struct error *err);

/* Drops the file unless it was committed. A zeroed one is fine. */
void output_file_close(struct output_file *output);

/* Appends the contents of a file. */
int output_file_copy(struct output_file *output, const char *path, struct error *err);
