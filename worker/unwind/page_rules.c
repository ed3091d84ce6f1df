#include "worker/unwind/page_rules.h"

#include "lib/worker/worker_protocol.h"

struct canvas *canvas_new(void)
{
        _cleanup_(canvas_freep) struct canvas *canvas = calloc(1, sizeof(*canvas));
        const struct unwind_rule blank = { .kind = UNWIND_NO_INFORMATION };
        uint32_t index;

        if (!canvas || interner_add(&canvas->rules, &blank, sizeof(blank), &index) < 0 ||
            vector_push(&canvas->rows, (struct unwind_row){ 0, index }) < 0)
                return NULL;
        return take_pointer(canvas);
}

void canvas_free(struct canvas *canvas)
{
        if (!canvas)
                return;

        interner_free(&canvas->rules);
        vector_free(&canvas->rows);
        free(canvas);
}

/* A page has thousands of rows and few rules, and most of these differ in their offset. */
static int find_rule(struct canvas *canvas, const struct unwind_rule *rule, uint32_t *index)
{
        uint32_t mixed = (rule->cfa_offset + 31 * rule->clobbered + rule->fp.offset * 512 +
                          rule->cfa_register) *
                         0x9e3779b1U;
        uint32_t *recent = &canvas->recent_rules[mixed >> (32 - CANVAS_RECENT_BITS)];

        int r = memcmp(interner_key(&canvas->rules, *recent), rule, sizeof(*rule)) == 0
                        ? 0
                        : interner_add(&canvas->rules, rule, sizeof(*rule), recent);
        *index = *recent;
        return r;
}

/* The index of the row that holds at an offset. Nearly all painting goes from left to right. */
static size_t row_at(const struct canvas *canvas, uint32_t offset)
{
        return offset >= vector_last(&canvas->rows)->start
                       ? canvas->rows.count - 1
                       : vector_count_up_to(&canvas->rows, start, offset) - 1;
}

/* Needs room for two more rows. */
static void replace_rows(struct canvas *canvas, uint32_t from, uint32_t until, uint16_t rule)
{
        struct unwind_row *rows = canvas->rows.items;
        size_t last = row_at(canvas, until), count = from ? row_at(canvas, from - 1) + 1 : 0;
        size_t later_count = canvas->rows.count - last - 1;
        uint16_t rule_after = rows[last].rule;
        bool begins = count == 0 || rows[count - 1].rule != rule,
             ends = until < UNWIND_PAGE_SIZE && rule_after != rule;

        if (later_count > 0)
                memmove(rows + count + begins + ends, rows + last + 1, later_count * sizeof(*rows));
        if (begins)
                rows[count++] = (struct unwind_row){ from, rule };
        if (ends)
                rows[count++] = (struct unwind_row){ until, rule_after };
        canvas->rows.count = count + later_count;
}

void canvas_paint(struct canvas *canvas, uint64_t start, uint64_t end, struct unwind_rule rule)
{
        start = MAX(start, canvas->start);
        end = MIN(end, canvas->end);
        if (start >= end)
                return;

        uint32_t index, from = start - canvas->start + canvas->start_in_page;
        if (find_rule(canvas, &rule, &index) < 0 || index > UINT16_MAX ||
            (canvas->rows.capacity < canvas->rows.count + 2 &&
             vector_reserve(&canvas->rows, 2) < 0))
                canvas->failed = true;
        else
                replace_rows(canvas, from, from + (end - start), index);
}

const struct unwind_rule *canvas_rule_at(const struct canvas *canvas, uint32_t offset)
{
        return interner_key(&canvas->rules, canvas->rows.items[row_at(canvas, offset)].rule);
}

int canvas_write_rows(const struct canvas *canvas, byte_vector *reply)
{
        uint32_t rule_count = canvas->rules.keys.count;
        int r = canvas->failed ? -ENOMEM : vector_append(reply, &rule_count, sizeof(rule_count));

        for (uint32_t i = 0; i < rule_count && r == 0; i++)
                r = vector_append(reply, interner_key(&canvas->rules, i),
                                  sizeof(struct unwind_rule));
        return r
                       ?: vector_append(reply, canvas->rows.items,
                                        canvas->rows.count * sizeof(struct unwind_row));
}
