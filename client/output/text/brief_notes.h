/* The notes of a view in two lines, the most important first. No warning is ever left out or cut:
 * if there are more than two, they share the lines, which a narrow terminal then wraps. */
#pragma once

#include "client/output/text/terminal.h"
#include "lib/base/arena.h"
#include "lib/base/vector.h"

struct brief_notes {
        string_vector lines; /* each is to follow "note: " */
        struct arena arena;
};

/* `width` is the terminal's, or 0. `where` says where the rest are: "in `hotline info`". `out`
 * starts zeroed, and needs brief_notes_free() in any case. Returns 0 or -ENOMEM. */
int brief_notes_choose(const string_vector *notes, size_t width, const char *where,
                       struct brief_notes *out);
void brief_notes_free(struct brief_notes *brief);

void brief_notes_write(const string_vector *notes, const struct terminal *terminal);

/* Every note on a line of its own, in the order given. */
void brief_notes_write_all(const string_vector *notes, const struct terminal *terminal);
