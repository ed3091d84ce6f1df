/* gmon.out, as glibc writes it for a 64-bit program of this byte order; see <sys/gmon_out.h>. */
#pragma once

#include "client/import/imported.h"

struct gmon_arc {
        uint64_t from; /* near the call */
        uint64_t to;   /* just after the callee's call to mcount */
        uint64_t calls;
};

struct gmon {
        uint64_t end_of_code; /* 0 if it is not given */
        VECTOR(struct gmon_arc) arcs;
};

bool gmon_is(const void *data, size_t size);

/* `out` starts zeroed, and needs gmon_free() in any case. `name` is for messages. */
int gmon_parse(const char *name, const void *data, size_t size, struct gmon *out,
               struct error *err);
void gmon_free(struct gmon *gmon);

/* Looks for the one program that fits, in the folder of `path` and a few levels below. `*out` is a
 * path to free. */
int gmon_find_program(const struct gmon *gmon, const char *path, char **out, struct error *err);

/* Names its arcs from the program that wrote it, and refuses any other. */
int gmon_import(const struct gmon *gmon, const char *name, const char *binary_path,
                struct imported *out, struct error *err);
