/* A canvas keeps rows, and must hold what an array with a rule for each byte would. */

#include "tests/unit/unit.h"
#include "worker/unwind/page_rules.h"

/* Strokes of few rules on a few bytes meet, overlap and merge in every way. */
static void check(uint32_t start_in_page, uint32_t size, unsigned *seed)
{
        const uint64_t address = 0x400000;
        _cleanup_(canvas_freep) struct canvas *canvas = canvas_new();
        _cleanup_free_ uint8_t *plain = calloc(1, UNWIND_PAGE_SIZE);

        canvas->start = address;
        canvas->end = address + size;
        canvas->start_in_page = start_in_page;

        for (int stroke = 0; stroke < 30; stroke++) {
                uint64_t start = address - 2 + rand_r(seed) % (size + 4),
                         end = start + rand_r(seed) % (size / 2);
                uint8_t mark = rand_r(seed) % 3;

                canvas_paint(
                        canvas, start, end,
                        (struct unwind_rule){ .kind = UNWIND_NO_INFORMATION, .cfa_offset = mark });
                for (uint64_t at = MAX(start, canvas->start); at < MIN(end, canvas->end); at++)
                        plain[at - address + start_in_page] = mark;
        }

        size_t runs = 0, wrong = 0;
        for (uint32_t offset = 0; offset < UNWIND_PAGE_SIZE; offset++) {
                runs += offset == 0 || plain[offset] != plain[offset - 1];
                wrong += canvas_rule_at(canvas, offset)->cfa_offset != plain[offset];
        }
        assert_int_equal(wrong, 0);
        assert_int_equal(canvas->rows.count, runs);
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
