#include "daemon/track/kernel_symbols.h"
#include "tests/fuzz/fuzz.h"
#include "tests/unit/unit.h"

static void load(struct kernel_symbols *symbols, const char *kallsyms, const char *modules)
{
        _cleanup_(fuzz_file_close) struct fuzz_file first =
                fuzz_file((const uint8_t *)kallsyms, strlen(kallsyms));
        _cleanup_(fuzz_file_close) struct fuzz_file second =
                fuzz_file((const uint8_t *)modules, strlen(modules));

        assert_int_equal(kernel_symbols_load(symbols, first.path, second.path), 0);
}

TEST(names_code_and_nothing_beyond_its_end)
{
        static const struct {
                uint64_t address;
                const char *module;
                const char *name;
        } expected[] = {
                { 0xffffffff80ffffff },
                { 0xffffffff81000008, "[kernel]", "memcpy" },
                { 0xffffffff81000110, "[kernel]", "read_page" },
                { 0xffffffff81000208 },
                { 0xffffffffc0000fff, "[ext4]", "ext4_read" },
                { 0xffffffffc0001000 },
                { 0xffffffffc0002008 },
        };
        _cleanup_(kernel_symbols_free) struct kernel_symbols symbols = { 0 };
        load(&symbols,
             "ffffffff81000000 T __memcpy\n"
             "ffffffff81000000 T memcpy\n"
             "ffffffff810000f0 t __pfx_read_page.isra.0\n"
             "ffffffff81000100 t read_page.isra.0\n"
             "ffffffff81000200 T _etext\n"
             "ffffffffc0002000 t bpf_prog_1234\t[bpf]\n"
             "ffffffffc0000000 t ext4_read\t[ext4]\n",
             "ext4 4096 1 - Live 0xffffffffc0000000\n");

        for (size_t i = 0; i < ARRAY_SIZE(expected); i++) {
                const struct kernel_symbol *symbol =
                        kernel_symbols_find(&symbols, expected[i].address);
                assert_string_equal(symbol ? symbol->name : "", expected[i].name ?: "");
                if (symbol)
                        assert_string_equal(interner_key(&symbols.modules, symbol->module),
                                            expected[i].module);
        }
}

TEST(is_empty_where_addresses_are_hidden)
{
        _cleanup_(kernel_symbols_free) struct kernel_symbols symbols = { 0 };

        load(&symbols, "0000000000000000 T memcpy\n", "ext4 4096 1 - Live 0x0000000000000000\n");
        assert_int_equal(symbols.sorted.count, 0);
}

int main(void)
{
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(names_code_and_nothing_beyond_its_end),
                cmocka_unit_test(is_empty_where_addresses_are_hidden),
        };
        return cmocka_run_group_tests(tests, NULL, NULL);
}
