/* Notes for a session, gathered by code that has no session to write to. */
#pragma once

#include "lib/base/arena.h"
#include "lib/base/vector.h"

/* Zero it to begin. */
struct notes {
        string_vector lines;
        struct arena arena;
};

/* A note that is there already is not repeated. */
void notes_add(struct notes *notes, const char *format, ...) _printf_(2, 3);

void notes_free(struct notes *notes);
