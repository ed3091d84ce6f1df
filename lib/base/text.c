#include "lib/base/text.h"

#include <assert.h>
#include <stdarg.h>

void text_copy(char *out, size_t size, const char *text)
{
        assert(size > 0);

        size_t length = strnlen(text, size - 1);
        memmove(out, text, length);
        out[length] = '\0';
}

char *text_vformat(const char *format, va_list arguments)
{
        char *text;

        return vasprintf(&text, format, arguments) < 0 ? NULL : text;
}

char *text_format(const char *format, ...)
{
        va_list arguments;

        va_start(arguments, format);
        char *text = text_vformat(format, arguments);
        va_end(arguments);
        return text;
}

uint32_t text_next_character(const char **text)
{
        static const uint32_t smallest[] = { 0, 0, 0x80, 0x800, 0x10000 };
        const uint8_t *bytes = (const uint8_t *)(*text)++;

        if (bytes[0] < 0xc0 || bytes[0] > 0xf4)
                return bytes[0];

        /* The first byte has as many leading ones as the character has bytes. */
        size_t length = 2 + (bytes[0] >= 0xe0) + (bytes[0] >= 0xf0);
        uint32_t character = bytes[0] & (0x7f >> length);
        for (size_t i = 1; i < length; i++) {
                if ((bytes[i] & 0xc0) != 0x80)
                        return bytes[0];
                character = character << 6 | (bytes[i] & 0x3f);
        }

        bool is_surrogate = character >= 0xd800 && character <= 0xdfff;
        if (character < smallest[length] || character > 0x10ffff || is_surrogate)
                return bytes[0];

        *text += length - 1;
        return character;
}

size_t text_put_character(char out[LONGEST_CHARACTER], uint32_t character)
{
        size_t length = 1 + (character >= 0x80) + (character >= 0x800) + (character >= 0x10000);

        for (size_t i = length - 1; i > 0; i--, character >>= 6)
                out[i] = (char)(0x80 | (character & 0x3f));
        out[0] = (char)(length == 1 ? character : 0xf00 >> length | character);
        return length;
}

static bool is_control(uint32_t character)
{
        bool reorders_text = (character >= 0x2028 && character <= 0x202e) ||
                             (character >= 0x2066 && character <= 0x2069);
        return character < 0x20 || (character >= 0x7f && character < 0xa0) || reorders_text;
}

static char *recode(const char *text, bool spell_controls)
{
        char *result = malloc(strlen(text) * strlen("\\xNN") + 1);
        if (!result)
                return NULL;

        char *out = result;
        while (*text) {
                const char *start = text;
                uint32_t character = text_next_character(&text);

                if (spell_controls && is_control(character)) {
                        out += sprintf(out, character > 0xff ? "\\u%04x" : "\\x%02x", character);
                } else if (character >= 0x80 && text - start == 1) {
                        out += text_put_character(out, character);
                } else {
                        out = mempcpy(out, start, text - start);
                }
        }
        *out = '\0';
        return result;
}

char *text_utf8(const char *text)
{
        return recode(text, /* spell_controls= */ false);
}

char *text_printable(const char *text)
{
        return recode(text, /* spell_controls= */ true);
}

/* Writes one argument, in quotes if a shell would need them. Returns the new end of `out`. */
static char *append_argument(char *out, const char *argument, size_t length)
{
        bool needs_quotes = length == 0;

        for (size_t i = 0; i < length; i++)
                needs_quotes |= strchr(" \t\n'\"\\$&|;<>()*?", argument[i]) != NULL;
        if (!needs_quotes)
                return mempcpy(out, argument, length);

        *out++ = '\'';
        for (size_t i = 0; i < length; i++)
                if (argument[i] == '\'')
                        out = stpcpy(out, "'\\''");
                else
                        *out++ = argument[i];
        *out++ = '\'';
        return out;
}

char *text_command_line(const char *arguments, size_t size)
{
        /* At worst every byte is a quote, or an empty argument. */
        char *result = malloc(size * strlen("'\\''") + sizeof("''"));
        if (!result)
                return NULL;

        /* A process that renames itself pads the rest with NULs. */
        while (size > 0 && arguments[size - 1] == '\0')
                size--;

        char *out = result;
        for (size_t start = 0, length; start < size; start += length + 1) {
                length = strnlen(arguments + start, size - start);
                if (start > 0)
                        *out++ = ' ';
                out = append_argument(out, arguments + start, length);
        }
        *out = '\0';
        return result;
}
