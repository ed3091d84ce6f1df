#include "daemon/recorder/track/address_space.h"
#include "tests/unit/unit.h"

enum {
        ADDRESSES = 64,
        STEPS = 200
};

/* The model is a plain table of the file offset at each address and time, or 0 for none. */
TEST(remembers_what_was_mapped_at_every_time)
{
        static uint64_t model[STEPS][ADDRESSES];
        _cleanup_(address_space_free) struct address_space space = { 0 };
        unsigned seed = 1;

        for (uint64_t time = 1; time < STEPS; time++) {
                uint64_t start = rand_r(&seed) % ADDRESSES, size = 1 + rand_r(&seed) % 16;
                uint64_t shift = 1000 * (1 + rand_r(&seed) % 3);
                struct mapping mapping = { .start = start,
                                           .end = MIN(start + size, ADDRESSES),
                                           .file_offset = start + shift,
                                           .from_ns = time };
                bool hides_code = false;

                memcpy(model[time], model[time - 1], sizeof(model[time]));
                for (uint64_t address = mapping.start; address < mapping.end; address++) {
                        hides_code |=
                                model[time][address] && model[time][address] != address + shift;
                        model[time][address] = address + shift;
                }
                assert_int_equal(address_space_apply(&space, mapping), hides_code);
        }

        for (uint64_t time = 0; time < STEPS; time++) {
                address_space_prune(&space, time);
                for (uint64_t address = 0; address < ADDRESSES; address++) {
                        const struct mapping *found = address_space_find(&space, address, time);
                        assert_int_equal(found ? mapping_file_offset(found, address) : 0,
                                         model[time][address]);
                }
        }

        address_space_prune(&space, STEPS);
        assert_int_equal(space.past.count, 0);
}

int main(void)
{
        const struct CMUnitTest tests[] = { cmocka_unit_test(
                remembers_what_was_mapped_at_every_time) };
        return cmocka_run_group_tests(tests, NULL, NULL);
}
