/* The source text that a session holds. Zero it to begin. */
#pragma once

#include "lib/base/hashmap.h"
#include "query/session/session.h"

struct source {
        struct hashmap lines;
        struct arena arena;
};

int source_load(struct source *source, const struct session *session, struct error *err);
void source_free(struct source *source);

/* NULL if the line was not stored. */
static inline const char *source_line(const struct source *source, uint32_t file_id, uint32_t line)
{
        return hashmap_get_pointer(&source->lines, hashmap_pair(file_id, line));
}
