#include "worker/canvas.h"

#include "lib/symbols/protocol.h"

struct canvas *canvas_new(void)
{
        _cleanup_(canvas_freep) struct canvas *canvas = calloc(1, sizeof(*canvas));
        const struct unwind_rule blank = { .kind = UNWIND_NO_INFORMATION };
        uint32_t index;

        if (!canvas || interner_add(&canvas->rules, &blank, sizeof(blank), &index) < 0)
                return NULL;
        return take_pointer(canvas);
}

void canvas_free(struct canvas *canvas)
{
        if (!canvas)
                return;

        interner_free(&canvas->rules);
        free(canvas);
}

static uint64_t four_times(uint16_t index)
{
        return index * UINT64_C(0x0001000100010001);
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

void canvas_paint(struct canvas *canvas, uint64_t start, uint64_t end, struct unwind_rule rule)
{
        start = MAX(start, canvas->start);
        end = MIN(end, canvas->end);
        if (start >= end)
                return;

        uint32_t index;
        if (find_rule(canvas, &rule, &index) < 0 || index > UINT16_MAX) {
                canvas->failed = true;
                return;
        }

        uint16_t *at = canvas->rule_at + (start - canvas->start + canvas->start_in_page),
                 *last = at + (end - start);
        uint64_t four = four_times(index);
        for (; last - at >= 4; at += 4)
                memcpy(at, &four, sizeof(four));
        while (at < last)
                *at++ = index;
}

/* The first offset after `offset` that has another rule. */
static uint32_t end_of_run(const struct canvas *canvas, uint32_t offset)
{
        uint16_t rule = canvas->rule_at[offset];
        uint64_t four = four_times(rule);

        while (offset + 4 <= UNWIND_PAGE_SIZE &&
               memcmp(canvas->rule_at + offset, &four, sizeof(four)) == 0)
                offset += 4;
        while (offset < UNWIND_PAGE_SIZE && canvas->rule_at[offset] == rule)
                offset++;
        return offset;
}

int canvas_write_rows(const struct canvas *canvas, byte_vector *rows)
{
        uint32_t rule_count = canvas->rules.keys.count;
        int r = canvas->failed ? -ENOMEM : vector_append(rows, &rule_count, sizeof(rule_count));

        for (uint32_t i = 0; i < rule_count && r == 0; i++)
                r = vector_append(rows, interner_key(&canvas->rules, i),
                                  sizeof(struct unwind_rule));
        for (uint32_t offset = 0; offset < UNWIND_PAGE_SIZE && r == 0;
             offset = end_of_run(canvas, offset)) {
                struct unwind_row row = { offset, canvas->rule_at[offset] };
                r = vector_append(rows, &row, sizeof(row));
        }
        return r;
}
