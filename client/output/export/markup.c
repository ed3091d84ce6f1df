#include <assert.h>

#include "client/output/export/markup.h"

#include "lib/base/text.h"
#include "lib/base/text_width.h"
#include "lib/naming/short_names.h"

enum {
        MOST_BYTES_PER_COLUMN = 16
};

/* Graphviz reads entities in a label too. */
static const char *escape(enum markup markup, uint32_t character)
{
        switch (character) {
        case '&':
                return "&amp;";
        case '<':
                return "&lt;";
        case '>':
                return "&gt;";
        case '"':
                return "&quot;";
        case '\\':
                return markup == MARKUP_DOT ? "\\\\" : NULL;
        case 0xfffe:
        case 0xffff:
                return "\ufffd"; /* XML has no way to hold these */
        default:
                return NULL;
        }
}

int markup_write(FILE *file, enum markup markup, const char *text, size_t width)
{
        assert(width >= 1);

        _cleanup_free_ char *printable = text_printable(text);
        if (!printable)
                return -ENOMEM;

        /* Combining marks have no width, so the bytes need a limit of their own. */
        size_t most_bytes = width * MOST_BYTES_PER_COLUMN;
        bool is_cut = printable[MIN(text_fit(printable, width), most_bytes)];
        const char *end = printable + MIN(text_fit(printable, width - is_cut), most_bytes);
        for (const char *next = printable; next < end;) {
                const char *start = next, *escaped = escape(markup, text_next_character(&next));
                fwrite_unlocked(escaped ?: start, 1,
                                escaped ? strlen(escaped) : (size_t)(next - start), file);
        }
        fputs_unlocked(is_cut ? "…" : "", file);
        return 0;
}

int markup_write_name(FILE *file, enum markup markup, const char *name, size_t width)
{
        _cleanup_free_ char *printable = text_printable(name);
        _cleanup_free_ char *fitted =
                printable ? short_name_fit(printable, width, /* with_hash= */ false) : NULL;

        return fitted ? markup_write(file, markup, fitted, width) : -ENOMEM;
}
