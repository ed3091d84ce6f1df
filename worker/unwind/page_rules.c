#include "worker/unwind/page_rules.h"

#include <assert.h>

#include "lib/worker/worker_protocol.h"

struct page_rules *page_rules_new(void)
{
        _cleanup_(page_rules_freep) struct page_rules *page = calloc(1, sizeof(*page));
        const struct unwind_rule blank = { .kind = UNWIND_NO_INFORMATION };
        uint32_t index;

        if (!page || interner_add(&page->rules, &blank, sizeof(blank), &index) < 0 ||
            vector_push(&page->rows, (struct unwind_row){ 0, index }) < 0)
                return NULL;
        return take_pointer(page);
}

void page_rules_free(struct page_rules *page)
{
        if (!page)
                return;

        interner_free(&page->rules);
        vector_free(&page->rows);
        free(page);
}

void page_rules_select(struct page_rules *page, uint64_t start, uint64_t end,
                       uint64_t start_in_page)
{
        assert(start <= end);
        assert(start_in_page + (end - start) <= UNWIND_PAGE_SIZE);

        page->start = start;
        page->end = end;
        page->start_in_page = start_in_page;
}

/* Interns a rule. A page has thousands of rows but few rules, so most are found in a cache, by a
 * cheap hash of the fields in which rules usually differ. */
static int find_rule(struct page_rules *page, const struct unwind_rule *rule, uint32_t *index)
{
        uint32_t mixed = (rule->cfa_offset + 31 * rule->clobbered + rule->fp.offset * 512 +
                          rule->cfa_register) *
                         0x9e3779b1U;
        uint32_t *recent = &page->recent_rules[mixed >> (32 - PAGE_RULES_RECENT_BITS)];

        if (memcmp(interner_key(&page->rules, *recent), rule, sizeof(*rule)) != 0) {
                int r = interner_add(&page->rules, rule, sizeof(*rule), recent);
                if (r < 0)
                        return r;
        }

        *index = *recent;
        return 0;
}

/* The index of the row that holds at an offset. */
static size_t row_at(const struct page_rules *page, uint32_t offset)
{
        /* Nearly all rules are set in the order of their addresses. */
        if (offset >= vector_last(&page->rows)->start)
                return page->rows.count - 1;

        return vector_count_up_to(&page->rows, start, offset) - 1;
}

/* Makes `rule` hold from one offset up to another. The rows that start there give way to at most
 * two: one that begins the range, and one that resumes the rule after it. */
static void replace_rows(struct page_rules *page, uint32_t from, uint32_t until, uint16_t rule)
{
        assert(page->rows.count + 2 <= page->rows.capacity);

        struct unwind_row *rows = page->rows.items;
        size_t last = row_at(page, until);
        size_t count = from > 0 ? row_at(page, from - 1) + 1 : 0;
        size_t later_count = page->rows.count - last - 1;
        uint16_t rule_after = rows[last].rule;
        bool begins = count == 0 || rows[count - 1].rule != rule;
        bool ends = until < UNWIND_PAGE_SIZE && rule_after != rule;

        if (later_count > 0)
                memmove(rows + count + begins + ends, rows + last + 1, later_count * sizeof(*rows));
        if (begins)
                rows[count++] = (struct unwind_row){ from, rule };
        if (ends)
                rows[count++] = (struct unwind_row){ until, rule_after };
        page->rows.count = count + later_count;
}

void page_rules_set(struct page_rules *page, uint64_t start, uint64_t end, struct unwind_rule rule)
{
        start = MAX(start, page->start);
        end = MIN(end, page->end);
        if (start >= end)
                return;

        uint32_t from = start - page->start + page->start_in_page;
        uint32_t index;
        if (find_rule(page, &rule, &index) < 0 || index > UINT16_MAX ||
            (page->rows.capacity < page->rows.count + 2 && vector_reserve(&page->rows, 2) < 0))
                page->failed = true;
        else
                replace_rows(page, from, from + (end - start), index);
}

const struct unwind_rule *page_rules_at(const struct page_rules *page, uint32_t offset)
{
        assert(offset < UNWIND_PAGE_SIZE);

        return interner_key(&page->rules, page->rows.items[row_at(page, offset)].rule);
}

int page_rules_write_rows(const struct page_rules *page, byte_vector *reply)
{
        if (page->failed)
                return -ENOMEM;

        uint32_t rule_count = page->rules.keys.count;
        int r = vector_append(reply, &rule_count, sizeof(rule_count));
        if (r < 0)
                return r;

        for (uint32_t i = 0; i < rule_count; i++) {
                r = vector_append(reply, interner_key(&page->rules, i), sizeof(struct unwind_rule));
                if (r < 0)
                        return r;
        }
        return vector_append(reply, page->rows.items, page->rows.count * sizeof(struct unwind_row));
}
