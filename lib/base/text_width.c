#include "lib/base/text_width.h"

#include <wchar.h>

#include "lib/base/text.h"

static size_t character_width(uint32_t character)
{
        int width = character < 0x80 ? 1 : wcwidth((wchar_t)character);
        return width < 0 ? 1 : width;
}

size_t text_width(const char *text)
{
        size_t width = 0;

        while (*text)
                width += character_width(text_next_character(&text));
        return width;
}

size_t text_fit(const char *text, size_t width)
{
        const char *end = text;

        for (const char *next = text; *next; end = next) {
                size_t needed = character_width(text_next_character(&next));
                if (needed > width)
                        break;
                width -= needed;
        }
        return end - text;
}

const char *text_fit_end(const char *text, size_t width)
{
        for (size_t left = text_width(text); left > width;)
                left -= character_width(text_next_character(&text));
        return text;
}
