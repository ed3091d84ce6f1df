#include "daemon/recorder/capture/notes.h"

#include <stdarg.h>

#include "lib/base/log.h"
#include "lib/base/text.h"

void notes_add(struct notes *notes, const char *format, ...)
{
        char text[512];
        va_list arguments;
        va_start(arguments, format);
        vsnprintf(text, sizeof(text), format, arguments);
        va_end(arguments);

        vector_foreach(line, &notes->lines)
                if (text_equal(*line, text))
                        return;

        const char *kept = arena_strdup(&notes->arena, text);
        if (!kept || vector_push(&notes->lines, kept) < 0)
                log_ignored(-ENOMEM, NULL, "keeping the note \"%s\"", text);
}

void notes_free(struct notes *notes)
{
        vector_free(&notes->lines);
        arena_free(&notes->arena);
}
