/* page_rules keeps rows, and must hold what an array with a rule for each byte would. */

#include "tests/unit/unit.h"
#include "worker/unwind/page_rules.h"

/* With few rules and few bytes, the ranges meet, overlap and merge in every way. */
static void check(uint32_t start_in_page, uint32_t size, unsigned *seed)
{
        const uint64_t address = 0x400000;
        _cleanup_(page_rules_freep) struct page_rules *page = page_rules_new();
        _cleanup_free_ uint8_t *plain = calloc(1, UNWIND_PAGE_SIZE);

        page_rules_select(page, address, address + size, start_in_page);

        for (int i = 0; i < 30; i++) {
                uint64_t start = address - 2 + rand_r(seed) % (size + 4);
                uint64_t end = start + rand_r(seed) % (size / 2);
                uint8_t mark = rand_r(seed) % 3;
                struct unwind_rule rule = { .kind = UNWIND_NO_INFORMATION, .cfa_offset = mark };

                page_rules_set(page, start, end, rule);
                for (uint64_t at = MAX(start, page->start); at < MIN(end, page->end); at++)
                        plain[at - address + start_in_page] = mark;
        }

        size_t runs = 0, wrong = 0;
        for (uint32_t offset = 0; offset < UNWIND_PAGE_SIZE; offset++) {
                runs += offset == 0 || plain[offset] != plain[offset - 1];
                wrong += page_rules_at(page, offset)->cfa_offset != plain[offset];
        }
        assert_int_equal(wrong, 0);
        assert_int_equal(page->rows.count, runs);
}

TEST(agrees_with_a_rule_for_each_byte)
{
        unsigned seed = 1;

        for (int round = 0; round < 50; round++) {
                check(0, 16, &seed);
                check(1000, 40, &seed);
                check(UNWIND_PAGE_SIZE - 16, 16, &seed);
                check(0, UNWIND_PAGE_SIZE, &seed);
        }
}

int main(void)
{
        const struct CMUnitTest tests[] = { cmocka_unit_test(agrees_with_a_rule_for_each_byte) };
        return cmocka_run_group_tests(tests, NULL, NULL);
}
