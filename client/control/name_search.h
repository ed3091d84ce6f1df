/* Finds running processes by name. The kernel keeps only the first 15 bytes of one. */
#pragma once

#include "lib/base/vector.h"

/* The process's name, in full where its program or its script shows the rest. Returns a string to
 * free, or NULL if the process has gone. */
char *read_whole_name(uint32_t pid);

/* Appends every process but our own that has the name, or runs a program with that name or path. If
 * there is none, a name is taken as that of an interpreter's script, and then as `ps` shows it, cut
 * short. */
int search_processes(const char *name, u32_vector *out);
