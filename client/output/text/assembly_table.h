/* Machine code as a table, for `annotate --asm` and for `top`. */
#pragma once

#include "client/output/text/table.h"
#include "query/session/source.h"
#include "query/views/annotate/assembly.h"

struct assembly_view {
        const struct profile *profile;
        const struct source *source;
        const struct assembly *assembly;
};

/* What a row of a listing shows. */
struct listing_row {
        const struct assembly_row *instruction; /* NULL for source text, captions and gaps */
        enum style style;
};

struct listing {
        struct table_data table;
        VECTOR(struct listing_row) rows;
};

/* For people: every part under its caption, with source text between the instructions and a bracket
 * beside each loop. `out` starts zeroed. */
int listing_fill(struct listing *out, const struct assembly_view *view);
void listing_free(struct listing *listing);
int listing_write(const struct listing *listing, const struct terminal *terminal);

/* For JSON and CSV: adds a row for each of the subject's instructions. */
void assembly_table_add(struct table_data *table, const struct assembly_view *view);

/* Adds what a reader must be told about the listing, such as why there is no code. The text is
 * static, or in the arena. */
int assembly_notes(const struct assembly_view *view, struct arena *arena, string_vector *notes);

/* Adds where the file's text is from, if that is a guess and the notes do not say so yet. */
int note_guessed_source(const struct file_row *file, struct arena *arena, string_vector *notes);
