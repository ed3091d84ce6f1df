/* How much a note matters, for a view that has room for only a few. */
#pragma once

enum note_rank {
        NOTE_WARNING,    /* figures are wrong or incomplete, or are not quite what was asked for */
        NOTE_ADVICE,     /* how to get more names or lines */
        NOTE_BACKGROUND, /* how it was recorded */
        NOTE_RANK_COUNT
};

/* A session stores a note as text alone. Any that is not known to be harmless is a warning. */
enum note_rank note_rank_of(const char *note);
