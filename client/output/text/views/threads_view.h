/* `hotline threads`. */
#pragma once

#include "client/output/text/table.h"
#include "query/views/threads/threads.h"

/* `limit` is the most rows of each table, or 0 for all. */
int threads_view_write_text(const struct threads *threads, size_t limit,
                            const struct terminal *terminal);

/* CSV has the threads alone. */
int threads_view_write_data(const struct threads *threads, enum output_format format, FILE *file);

/* Adds the first `limit` OpenMP regions, for any format. */
void threads_view_fill_regions(struct table_data *table, const struct threads *threads,
                               size_t limit);

const char *thread_state_name(enum thread_state state);
