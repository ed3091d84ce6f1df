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

void canvas_paint(struct canvas *canvas, uint64_t start, uint64_t end, struct unwind_rule rule)
{
        start = MAX(start, canvas->start);
        end = MIN(end, canvas->end);
        if (start >= end)
                return;

        uint32_t index;
        if (interner_add(&canvas->rules, &rule, sizeof(rule), &index) < 0 || index > UINT16_MAX) {
                canvas->failed = true;
                return;
        }

        for (uint64_t address = start; address < end; address++)
                canvas->rule_at[address - canvas->start + canvas->start_in_page] = index;
}

int canvas_write_rows(const struct canvas *canvas, byte_vector *rows)
{
        int r = canvas->failed ? -ENOMEM : 0;

        for (uint32_t offset = 0; offset < UNWIND_PAGE_SIZE && r == 0; offset++) {
                if (offset > 0 && canvas->rule_at[offset] == canvas->rule_at[offset - 1])
                        continue;

                const struct unwind_rule *rule =
                        interner_key(&canvas->rules, canvas->rule_at[offset]);
                struct page_row row = { offset, *rule };
                r = vector_append(rows, &row, sizeof(row));
        }
        return r;
}
