#include "client/output/text/brief_notes.h"

#include "lib/base/log.h"
#include "lib/base/text.h"
#include "query/profile/note_ranks.h"

enum {
        MOST_LINES = 2
};

struct chooser {
        string_vector ranked;
        size_t warning_count;
        size_t width;
        const char *where;
        struct brief_notes *out;
};

static void chooser_free(struct chooser *chooser)
{
        vector_free(&chooser->ranked);
}

void brief_notes_free(struct brief_notes *brief)
{
        vector_free(&brief->lines);
        arena_free(&brief->arena);
}

static int rank_notes(struct chooser *chooser, const string_vector *notes)
{
        for (enum note_rank rank = 0; rank < NOTE_RANK_COUNT; rank++) {
                vector_foreach(note, notes)
                        if (note_rank_of(*note) == rank && vector_push(&chooser->ranked, *note) < 0)
                                return -ENOMEM;
                if (rank == NOTE_WARNING)
                        chooser->warning_count = chooser->ranked.count;
        }
        return 0;
}

/* Makes the lines of the first `count` notes. */
static int make_lines(struct chooser *chooser, size_t count)
{
        string_vector *lines = &chooser->out->lines;
        struct arena *arena = &chooser->out->arena;

        lines->count = 0;
        for (size_t i = 0; i < count; i++) {
                const char *line = chooser->ranked.items[i];

                if (i > 0 && i != (count + 1) / MOST_LINES)
                        line = arena_printf(arena, "%s · %s", lines->items[--lines->count], line);
                if (line && i + 1 == count && count < chooser->ranked.count)
                        line = arena_printf(arena, "%s (+%zu %s)", line,
                                            chooser->ranked.count - count, chooser->where);
                if (!line || vector_push(lines, line) < 0)
                        return -ENOMEM;
        }
        return 0;
}

static bool lines_fit(const struct chooser *chooser)
{
        size_t count = 0;

        vector_foreach(line, &chooser->out->lines) {
                _cleanup_free_ char *text = text_format("note: %s", *line);

                count += terminal_count_lines(chooser->width, text ?: "");
        }
        return count <= MOST_LINES;
}

int brief_notes_choose(const string_vector *notes, size_t width, const char *where,
                       struct brief_notes *out)
{
        _cleanup_(chooser_free) struct chooser chooser = { .width = width,
                                                           .where = where,
                                                           .out = out };

        int r = rank_notes(&chooser, notes);
        if (r < 0 || notes->count == 0)
                return r;

        size_t fewest = MAX(chooser.warning_count, 1);
        for (size_t count = MAX(MIN(notes->count, MOST_LINES), fewest); count >= fewest; count--) {
                r = make_lines(&chooser, count);
                if (r < 0 || lines_fit(&chooser))
                        return r;
        }
        if (chooser.warning_count)
                return 0;

        /* Even one is too long, so it loses what follows its first clause. */
        const char *first = chooser.ranked.items[0];
        out->lines.items[0] =
                arena_printf(&out->arena, "%.*s (more %s)", (int)strcspn(first, ";"), first, where);
        return out->lines.items[0] ? 0 : -ENOMEM;
}

void brief_notes_write_all(const string_vector *notes, const struct terminal *terminal)
{
        vector_foreach(note, notes)
                terminal_line(terminal, STYLE_DIM, "note: %s", *note);
}

void brief_notes_write(const string_vector *notes, const struct terminal *terminal)
{
        _cleanup_(brief_notes_free) struct brief_notes brief = { 0 };

        int r = brief_notes_choose(notes, terminal->width, "in `hotline info`", &brief);
        if (r < 0) {
                log_ignored(r, /* err= */ NULL, "choosing among the notes");
                brief_notes_write_all(notes, terminal);
                return;
        }

        vector_foreach(line, &brief.lines)
                terminal_line(terminal, STYLE_DIM, "note: %s", *line);
}
