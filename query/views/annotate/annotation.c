#include "query/views/annotate/annotation.h"

#include <assert.h>

#include "lib/base/interner.h"
#include "query/profile/counted.h"

enum {
        LINES_AROUND = 3,
        LONGEST_FILLED_GAP = 40
};

void annotation_free(struct annotation *annotation)
{
        vector_free(&annotation->lines);
}

static int compare_lines(const void *left, const void *right)
{
        const struct annotated_line *a = left, *b = right;
        return COMPARE(a->file_id, b->file_id) ?: COMPARE(a->line, b->line);
}

static int find_costs(const struct profile *profile, uint32_t function_id, uint32_t file_id,
                      struct annotation *out)
{
        const struct session *session = profile->session;
        _cleanup_(interner_free) struct interner keys = { 0 };
        _cleanup_vector_ u32_vector places = { 0 };
        _cleanup_vector_ tally_vector rows = { 0 };

        vector_foreach(location, &session->locations) {
                bool is_wanted = function_id ? location->function_id == function_id
                                             : location->file_id == file_id;
                uint32_t key[] = { location->file_id, location->line }, index = 0;

                if (is_wanted && interner_add(&keys, key, sizeof(key), &index) < 0)
                        return -ENOMEM;
                if (vector_push(&places, is_wanted ? index + 1 : 0) < 0)
                        return -ENOMEM;
        }

        if (tally(profile, &places, /* by= */ 0, &rows) < 0)
                return -ENOMEM;
        vector_foreach(row, &rows) {
                const struct location_row *location = &session->locations.items[row->location];
                struct annotated_line line = {
                        .file_id = location->file_id,
                        .line = location->line,
                        .self = row->self,
                        .total = row->total,
                };

                cost_add(&out->self, &row->self);
                if (vector_push(&out->lines, line) < 0)
                        return -ENOMEM;
        }
        return 0;
}

static int add_counts(const struct profile *profile, uint32_t function_id, uint32_t file_id,
                      struct annotation *out)
{
        _cleanup_(hashmap_free) struct hashmap positions = { 0 };

        for (size_t i = 0; i < out->lines.count; i++)
                if (hashmap_put(&positions,
                                hashmap_pair(out->lines.items[i].file_id, out->lines.items[i].line),
                                i + 1) < 0)
                        return -ENOMEM;

        vector_foreach(count, &profile->session->counts.lines) {
                uint64_t key = hashmap_pair(count->file_id, count->line);
                if (function_id ? count->function_id != function_id : count->file_id != file_id)
                        continue;
                if (!hashmap_get(&positions, key)) {
                        struct annotated_line unsampled = { .file_id = count->file_id,
                                                            .line = count->line };

                        if (vector_push(&out->lines, unsampled) < 0 ||
                            hashmap_put(&positions, key, out->lines.count) < 0)
                                return -ENOMEM;
                }

                struct annotated_line *line = &out->lines.items[hashmap_get(&positions, key) - 1];
                if (!line->count || count->executions > line->count->executions)
                        line->count = count;
                count_add(&line->executions, count->executions);
                line->is_lower_bound |=
                        counted_is_lower_bound(counted_function(profile, count->function_id));
        }
        return 0;
}

size_t annotation_most_run(const struct annotation *annotation, const struct annotated_line **out,
                           size_t most)
{
        size_t found = 0;

        vector_foreach(line, &annotation->lines) {
                if (line->executions == 0)
                        continue;

                size_t place = found;
                for (; place > 0 && out[place - 1]->executions < line->executions; place--)
                        if (place < most)
                                out[place] = out[place - 1];
                if (place < most)
                        out[place] = line;
                found = MIN(found + 1, most);
        }
        return found;
}

static int add_text(struct annotation *out, const struct source *source, uint32_t file_id,
                    uint64_t first, uint64_t end)
{
        for (uint64_t line = first; line < end; line++) {
                const char *text = source_line(source, file_id, line);
                if (!text)
                        continue;

                struct annotated_line added = { .file_id = file_id, .line = line, .text = text };
                if (vector_push(&out->lines, added) < 0)
                        return -ENOMEM;
        }
        return 0;
}

/* Adds the text between two lines of a file: all of a short gap, and the edges of a long one. */
static int fill_gap(struct annotation *out, const struct source *source, uint32_t file_id,
                    uint64_t after, uint64_t before)
{
        if (before - after <= LONGEST_FILLED_GAP)
                return add_text(out, source, file_id, after + 1, before);

        int r = add_text(out, source, file_id, after + 1, after + 1 + LINES_AROUND);
        if (r < 0)
                return r;

        return add_text(out, source, file_id, before - LINES_AROUND, before);
}

/* Gives the sorted lines their text, and appends the lines around them. */
static int add_source(struct annotation *out, const struct source *source,
                      const struct function_row *function, bool is_function)
{
        size_t count = out->lines.count;
        uint32_t lines_below = is_function ? LINES_AROUND : LONGEST_FILLED_GAP;

        for (size_t i = 0; i < count; i++) {
                uint32_t file = out->lines.items[i].file_id, line = out->lines.items[i].line;
                out->lines.items[i].text = source_line(source, file, line);

                /* A function is shown from its heading, and a file from its top. */
                uint32_t after = is_function ? line - MIN(line, LINES_AROUND + 1) : 0;
                if (i > 0 && out->lines.items[i - 1].file_id == file)
                        after = out->lines.items[i - 1].line;
                else if (function->file_id == file && function->line && function->line <= line)
                        after = function->line - 1;

                int r = fill_gap(out, source, file, after, line);
                if (r < 0)
                        return r;

                if (i + 1 < count && out->lines.items[i + 1].file_id == file)
                        continue;

                uint64_t next = (uint64_t)line + 1;
                r = add_text(out, source, file, next, next + lines_below);
                if (r < 0)
                        return r;
        }
        return 0;
}

int annotation_build(const struct profile *profile, const struct source *source,
                     uint32_t function_id, uint32_t file_id, struct annotation *out)
{
        assert(!function_id || !file_id);
        assert(out->lines.count == 0);

        int r = find_costs(profile, function_id, file_id, out);
        if (r < 0)
                return r;

        if (counted_applies(profile)) {
                r = add_counts(profile, function_id, file_id, out);
                if (r < 0)
                        return r;
        }
        vector_sort(&out->lines, compare_lines);

        r = add_source(out, source, &profile->session->functions.items[function_id],
                       /* is_function= */ function_id != 0);
        if (r < 0)
                return r;

        vector_sort(&out->lines, compare_lines);
        return 0;
}
