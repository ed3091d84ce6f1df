#include "tests/unit/unit.h"

#include "lib/unwind/unwind_brief.h"
#include "lib/unwind/unwind_step.h"
#include "lib/unwind/unwind_tables.h"

enum {
        STACK = 0x7000,
        WORDS = 128
};

struct unwind_memory {
        __u64 words[WORDS];
};

static bool unwind_read(struct unwind_memory *memory, __u64 address, __u64 *value)
{
        if (address % 8 != 0 || address - STACK >= sizeof(memory->words))
                return false;
        *value = memory->words[(address - STACK) / 8];
        return true;
}

static struct unwind_state start(void)
{
        return (struct unwind_state){ .pc = 0x1000, .registers[REGISTER_SP] = STACK, .known = ~0U };
}

static struct unwind_rule rule_of(enum unwind_kind kind, int32_t offset, int32_t addend)
{
        return (struct unwind_rule){ .kind = kind,
                                     .cfa_register = REGISTER_SP,
                                     .cfa_offset = offset,
                                     .cfa_addend = addend,
                                     .return_address = { .how = PLACE_AT_CFA, .offset = -8 } };
}

TEST(a_plt_entry_has_one_more_word_after_its_push)
{
        struct unwind_memory memory = { { 0xa, 0xb } };
        struct unwind_rule rule = rule_of(UNWIND_PLT, 8, 11);

        for (int offset = 0; offset < 16; offset++) {
                struct unwind_state frame = start();
                frame.pc += offset;
                assert_int_equal(unwind_step(&frame, &rule, &memory), STACK_CONTINUES);
                assert_int_equal(frame.pc, offset < 11 ? 0xa : 0xb);
                assert_int_equal(unwind_address(&frame), frame.pc - 1);
        }
}

TEST(an_indexed_load_needs_its_index_register)
{
        struct unwind_memory memory = { { [4] = STACK + 80, [10] = 0xa } };
        struct unwind_rule rule = rule_of(UNWIND_INDEXED_LOAD, 8, 8);
        struct unwind_state frame = start();
        rule.cfa_index_register = 9;
        frame.registers[9] = 3;

        struct unwind_state lost = frame;
        lost.known &= ~(1U << 9);
        assert_int_equal(unwind_step(&lost, &rule, &memory), STACK_UNSUPPORTED);
        assert_int_equal(unwind_step(&frame, &rule, &memory), STACK_CONTINUES);
        assert_int_equal(frame.pc, 0xa);
        assert_int_equal(frame.registers[REGISTER_SP], STACK + 88);
}

TEST(after_clone_only_the_parent_has_a_caller)
{
        struct unwind_memory memory = { { 0xa } };
        struct unwind_rule rule = rule_of(UNWIND_CLONE, 8, 0);
        struct unwind_state child = start(), parent = start();
        parent.registers[REGISTER_RESULT] = 4711;

        assert_int_equal(unwind_step(&child, &rule, &memory), STACK_WHOLE);
        assert_int_equal(unwind_step(&parent, &rule, &memory), STACK_CONTINUES);
        assert_int_equal(parent.pc, 0xa);
}

static uint32_t pick(unsigned *seed, uint32_t count)
{
        return rand_r(seed) % count;
}

/* Half are of the sorts that compilers make. */
static struct unwind_place pick_place(unsigned *seed)
{
        int32_t words = (int32_t)pick(seed, 8);
        if (pick(seed, 2))
                return (struct unwind_place){ -8 * words, words ? PLACE_AT_CFA : PLACE_UNCHANGED };
        return (struct unwind_place){ .how = pick(seed, PLACE_IN_REGISTER + 1),
                                      .reg = pick(seed, REGISTER_COUNT),
                                      .offset = -4 * words };
}

static struct unwind_rule pick_rule(unsigned *seed)
{
        struct unwind_rule rule = rule_of(
                pick(seed, 2) ? UNWIND_REGISTER : pick(seed, UNWIND_KIND_COUNT),
                pick(seed, 8) ? 8 * (int32_t)pick(seed, 32) : rand_r(seed) - RAND_MAX / 2, 8);

        rule.cfa_register = pick(seed, REGISTER_COUNT);
        rule.clobbered = rand_r(seed) & (pick(seed, 2) ? REGISTERS_CALLEE_SAVED : ~0U);
        rule.return_address = pick_place(seed);
        rule.fp = pick_place(seed);
        rule.base = pick_place(seed);
        return rule;
}

static void show(struct stack_window *window, const struct unwind_memory *memory, __u64 start,
                 size_t words)
{
        size_t first = (start - STACK) / 8;

        window->start = start;
        window->size = first < WORDS ? 8 * MIN(words, WORDS - first) : 0;
        for (size_t i = 0; i < window->size / 8; i++)
                window->words[i] = memory->words[first + i];
}

TEST(the_short_cut_for_plain_rules_changes_nothing)
{
        struct unwind_memory memory;
        struct stack_window window;
        unsigned seed = 1, at_once = 0, after_a_move = 0;

        for (int i = 0; i < WORDS; i++)
                memory.words[i] = STACK + 8 * pick(&seed, 4);

        for (int round = 0; round < 1000000; round++) {
                struct unwind_rule rule = pick_rule(&seed);
                struct brief_rule brief;
                if (!unwind_abridge(&rule, &brief))
                        continue;

                struct unwind_state before = { .pc = STACK, .known = rand_r(&seed) * 3U };
                for (int reg = 0; reg < REGISTER_COUNT; reg++)
                        before.registers[reg] = STACK + 8 * pick(&seed, WORDS) + !pick(&seed, 16);
                struct unwind_state general = before, quick = before;
                enum stack_end end = unwind_step(&general, &rule, &memory);

                assert_int_equal(brief.return_address == 0, end == STACK_WHOLE);
                if (end == STACK_WHOLE)
                        continue;

                __u64 wanted = 0;
                show(&window, &memory, STACK + 8 * pick(&seed, WORDS), pick(&seed, WORDS));
                bool has_stepped = unwind_step_brief(&quick, &brief, &window, &wanted);
                at_once += has_stepped;
                if (wanted) {
                        show(&window, &memory, wanted, WORDS);
                        has_stepped = unwind_step_brief(&quick, &brief, &window, &wanted);
                        after_a_move += has_stepped;
                }

                assert_true(!has_stepped || end == STACK_CONTINUES);
                assert_memory_equal(&quick, has_stepped ? &general : &before, sizeof(quick));
        }
        assert_true(at_once > 1000 && after_a_move > 1000);
}

TEST(the_search_finds_the_row_of_every_offset)
{
        _cleanup_free_ struct unwind_tables *tables = calloc(1, sizeof(*tables));
        assert_non_null(tables);

        for (uint32_t stride = 1; stride <= UNWIND_PAGE_SIZE; stride = stride * 3 + 1) {
                union unwind_page page = { .first_slot = 7 };
                for (uint32_t offset = 0; offset < UNWIND_PAGE_SIZE;
                     offset += stride, page.row_count++)
                        tables->slots[page.first_slot + UNWIND_BLOCKS + page.row_count].row =
                                (struct unwind_row){ offset, page.row_count % UNWIND_RULE_SLOTS };
                unwind_index_page(tables, page);

                for (uint32_t offset = 0; offset < UNWIND_PAGE_SIZE; offset++)
                        assert_int_equal(
                                unwind_find_rule(tables, page, 3 * UNWIND_PAGE_SIZE + offset),
                                offset / stride % UNWIND_RULE_SLOTS);
        }
}

int main(void)
{
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(a_plt_entry_has_one_more_word_after_its_push),
                cmocka_unit_test(an_indexed_load_needs_its_index_register),
                cmocka_unit_test(after_clone_only_the_parent_has_a_caller),
                cmocka_unit_test(the_short_cut_for_plain_rules_changes_nothing),
                cmocka_unit_test(the_search_finds_the_row_of_every_offset),
        };
        return cmocka_run_group_tests(tests, NULL, NULL);
}
