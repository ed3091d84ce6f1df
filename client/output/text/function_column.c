#include "client/output/text/function_column.h"

#include "lib/base/text.h"
#include "lib/base/text_width.h"
#include "query/views/function_names.h"

enum {
        NARROWEST_NAME = 12
};

struct entry {
        size_t row;
        const char *indent, *name, *marks;
        size_t room; /* for the name */
};

struct fitter {
        VECTOR(struct entry) entries; /* those that are too wide, by their room */
        struct interner rivals;       /* the names that theirs might come to look like */
        struct interner texts;        /* the rivals, as they fit in one room */
        u32_vector uses;              /* by text */
        struct arena *arena;
};

static void fitter_free(struct fitter *fitter)
{
        vector_free(&fitter->entries);
        interner_free(&fitter->rivals);
        interner_free(&fitter->texts);
        vector_free(&fitter->uses);
}

/* A deep tree has the number of the indents that it leaves out, as in "+12 │ └ ". */
static size_t indent_length(const char *text)
{
        static const char *const lines[] = { " ", "│", "├", "└", "↳" };
        const char *end = text[0] == '+' ? text + 1 + strspn(text + 1, "0123456789") : text;

        if (end[0] != ' ')
                end = text;
        for (size_t i = 0; i < ARRAY_SIZE(lines);) {
                const char *next = text_after(end, lines[i]);

                end = next ?: end;
                i = next ? 0 : i + 1;
        }
        return end - text;
}

static int split(struct fitter *fitter, const char *text, size_t width, struct entry *out)
{
        const char *name = text + indent_length(text);
        size_t length = name_length_without_marks(name);

        out->indent = arena_copy(fitter->arena, text, name - text);
        out->name = arena_copy(fitter->arena, name, length);
        out->marks = name + length;
        if (!out->indent || !out->name)
                return -ENOMEM;

        size_t room = width - MIN(width, text_width(out->indent));
        room = MAX(room, MIN(width, NARROWEST_NAME));

        /* The name's last part matters more than the marks. */
        const char *last = short_name_last_part(out->name);
        size_t needed = strcspn(last, "<") + (strchr(last, '<') ? text_width("<…>") : 0) +
                        (last > out->name);
        if (needed + text_width(out->marks) > room && text_width(name) > room)
                out->marks = "";
        out->room = MAX(room - text_width(out->marks), 1);
        return 0;
}

static int compare_rooms(const void *left, const void *right)
{
        const struct entry *a = left, *b = right;
        return COMPARE(a->room, b->room);
}

static int add_entries(struct fitter *fitter, const string_vector *texts, size_t width)
{
        for (size_t row = 0; row < texts->count; row++) {
                struct entry entry = { .row = row };
                uint32_t index;

                if (split(fitter, texts->items[row], width, &entry) < 0 ||
                    interner_add_string(&fitter->rivals, entry.name, &index) < 0)
                        return -ENOMEM;
                if (text_width(texts->items[row]) > width &&
                    vector_push(&fitter->entries, entry) < 0)
                        return -ENOMEM;
        }
        vector_sort(&fitter->entries, compare_rooms);
        return 0;
}

/* A name that is pasted into a command must not stand for a function that the column lacks either.
 * Those with another last part cannot come to look like it. */
static int add_other_rivals(struct fitter *fitter, const struct short_names *others)
{
        _cleanup_(interner_free) struct interner lasts = { 0 };
        uint32_t index;

        vector_foreach(entry, &fitter->entries) {
                const char *last = short_name_last_part(entry->name);

                if (interner_add(&lasts, last, strcspn(last, "< "), &index) < 0)
                        return -ENOMEM;
        }
        vector_foreach(name, &others->shortened) {
                const char *last = short_name_last_part(*name);

                if (interner_find(&lasts, last, strcspn(last, "< "), &index) &&
                    interner_add_string(&fitter->rivals, *name, &index) < 0)
                        return -ENOMEM;
        }
        return 0;
}

static int find_text(struct fitter *fitter, const char *name, size_t room, uint32_t *index)
{
        _cleanup_free_ char *text = short_name_fit(name, room, /* with_hash= */ false);

        if (!text || interner_add_string(&fitter->texts, text, index) < 0)
                return -ENOMEM;
        return vector_extend_to(&fitter->uses, *index + 1);
}

static int count_uses(struct fitter *fitter, size_t room)
{
        interner_free(&fitter->texts);
        fitter->uses.count = 0;

        vector_foreach(rival, &fitter->rivals.keys) {
                uint32_t index;

                if (find_text(fitter, rival->data, room, &index) < 0)
                        return -ENOMEM;
                fitter->uses.items[index]++;
        }
        return 0;
}

int function_column_fit(string_vector *texts, size_t width, const struct short_names *others,
                        struct arena *arena)
{
        _cleanup_(fitter_free) struct fitter fitter = { .arena = arena };

        if (add_entries(&fitter, texts, width) < 0)
                return -ENOMEM;
        if (others && fitter.entries.count > 0 && add_other_rivals(&fitter, others) < 0)
                return -ENOMEM;

        vector_foreach(entry, &fitter.entries) {
                bool is_new_room = entry == fitter.entries.items || entry->room != entry[-1].room;
                uint32_t index;

                if ((is_new_room && count_uses(&fitter, entry->room) < 0) ||
                    find_text(&fitter, entry->name, entry->room, &index) < 0)
                        return -ENOMEM;

                _cleanup_free_ char *name =
                        short_name_fit(entry->name, entry->room,
                                       /* with_hash= */ fitter.uses.items[index] > 1);
                texts->items[entry->row] =
                        name ? arena_printf(arena, "%s%s%s", entry->indent, name, entry->marks)
                             : NULL;
                if (!texts->items[entry->row])
                        return -ENOMEM;
        }
        return 0;
}
