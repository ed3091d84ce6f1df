#include "client/export/markup.h"

#include "client/render/terminal.h"
#include "lib/base/text.h"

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
        _cleanup_free_ char *printable = text_printable(text);
        if (!printable)
                return -ENOMEM;

        bool is_cut = width > 0 && printable[text_fit(printable, width)];
        const char *end = printable + text_fit(printable, width - is_cut);
        for (const char *next = printable; next < end;) {
                const char *start = next, *escaped = escape(markup, text_next_character(&next));
                fwrite_unlocked(escaped ?: start, 1,
                                escaped ? strlen(escaped) : (size_t)(next - start), file);
        }
        fputs_unlocked(is_cut ? "…" : "", file);
        return 0;
}
