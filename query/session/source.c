#include "query/session/source.h"

static int keep_line(void *context, const void *scanned)
{
        struct source *source = context;
        const struct source_line_row *row = scanned;
        char *text = arena_strdup(&source->arena, row->text);

        if (!text)
                return -ENOMEM;
        return hashmap_put_pointer(&source->lines, hashmap_pair(row->file_id, row->line), text);
}

int source_load(struct source *source, const struct session *session, struct error *err)
{
        return session_reader_scan(session->reader, TABLE_SOURCE_LINES, keep_line, source, err);
}

void source_free(struct source *source)
{
        hashmap_free(&source->lines);
        arena_free(&source->arena);
}
