#include "lib/base/radix_sort.h"
#include "tests/unit/unit.h"

struct item {
        uint64_t key;
        uint64_t serial;
};

static uint64_t key_of(const void *item)
{
        return ((const struct item *)item)->key;
}

static int latest_first(const void *left, const void *right)
{
        const struct item *a = left, *b = right;
        return COMPARE(a->key, b->key) ?: COMPARE(b->serial, a->serial);
}

static int earliest_first(const void *left, const void *right)
{
        const struct item *a = left, *b = right;
        return COMPARE(a->key, b->key) ?: COMPARE(a->serial, b->serial);
}

static uint64_t random_word(unsigned *seed)
{
        uint64_t word = 0;

        for (int part = 0; part < 4; part++)
                word = word << 16 | (uint16_t)rand_r(seed);
        return word;
}

/* A narrow mask gives many ties, and bytes in which no two keys differ. */
static void check(size_t count, uint64_t mask, bool orders_ties, unsigned *seed)
{
        VECTOR(struct item) ours = { 0 }, theirs = { 0 };

        for (size_t i = 0; i < count; i++) {
                struct item item = { random_word(seed) | ~mask, i };

                assert_int_equal(vector_push(&ours, item), 0);
                assert_int_equal(vector_push(&theirs, item), 0);
        }
        assert_int_equal(radix_sort(&ours, key_of, orders_ties ? latest_first : NULL), 0);
        vector_sort(&theirs, orders_ties ? latest_first : earliest_first);

        assert_int_equal(ours.count, count);
        assert_memory_equal(ours.items, theirs.items, count * sizeof(struct item));
        vector_free(&ours);
        vector_free(&theirs);
}

TEST(agrees_with_qsort)
{
        const uint64_t masks[] = { 0, 0x3, 0xff00, 0x8000000100000001, 0xfffff0, UINT64_MAX };
        const size_t counts[] = { 0, 1, 2, 3, 257, 5000 };
        unsigned seed = 1;

        for (size_t m = 0; m < ARRAY_SIZE(masks); m++)
                for (size_t c = 0; c < ARRAY_SIZE(counts); c++) {
                        check(counts[c], masks[m], false, &seed);
                        check(counts[c], masks[m], true, &seed);
                }
}

int main(void)
{
        const struct CMUnitTest tests[] = { cmocka_unit_test(agrees_with_qsort) };
        return cmocka_run_group_tests(tests, NULL, NULL);
}
