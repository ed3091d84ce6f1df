#include "daemon/recorder/capture/sampler.h"
#include "daemon/recorder/track/kernel_symbols.h"
#include "lib/base/text.h"
#include "tests/unit/unit.h"

TEST(reads_the_function_its_module_and_the_offset)
{
        static const struct {
                const char *text, *name, *module;
                uint64_t offset;
        } cases[] = {
                { "memcpy+0x8/0x20", "memcpy", "[kernel]", 8 },
                { "read_page.isra.0+0x1a0/0x200", "read_page", "[kernel]", 0x1a0 },
                { "__ia32_sys_getpid+0x4/0x20", "sys_getpid", "[kernel]", 4 },
                { "ext4_read+0x0/0x10 [ext4]", "ext4_read", "[ext4]", 0 },
                { "ext4_read+0x0/0x10 [ext4 0123abcd]", "ext4_read", "[ext4]", 0 },
                { "bpf_prog_6deef7357e7b4530_filter+0x4/0x54", "bpf_prog_6deef7357e7b4530_filter",
                  "[bpf]", 4 },
                { "bpf_prog_add+0x4/0x20", "bpf_prog_add", "[kernel]", 4 },
        };
        struct kernel_symbol symbol;

        for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
                assert_true(kernel_symbol_parse(cases[i].text, &symbol));
                assert_string_equal(symbol.name, cases[i].name);
                assert_string_equal(symbol.module, cases[i].module);
                assert_int_equal(symbol.offset, cases[i].offset);
        }
        assert_false(kernel_symbol_parse("0xffffffffc0001000", &symbol));
        assert_false(kernel_symbol_parse("", &symbol));
}

/* The plain way is to read the whole list. Of several names for one address, any is right. */
TEST(agrees_with_kallsyms)
{
        _cleanup_(plan_free) struct plan plan = { 0 };
        _cleanup_(sampler_freep) struct sampler *sampler = NULL;
        _cleanup_(fclosep) FILE *list = fopen("/proc/kallsyms", "re");
        struct record_request request = RECORD_REQUEST_DEFAULTS;
        struct error err = { 0 };
        struct kernel_symbol found = { 0 };
        uint64_t last = 0;
        size_t lines = 0, checked = 0;
        bool is_matched = true;

        request.mode = "attach";
        assert_int_equal(plan_make(&plan, &request, &err), 0);
        assert_int_equal(sampler_load(&plan, &sampler, &err), 0);
        struct kernel_port port = sampler_kernel_port(sampler);

        for (char line[1024], *rest; fgets(line, sizeof(line), list) && !strstr(line, " _etext");) {
                uint64_t address = strtoull(line, &rest, 16);
                char *name = rest + strlen(" t "), text[KERNEL_TEXT_SIZE];

                name[1 + strcspn(name + 1, ".\n")] = '\0';
                if (address != last) {
                        last = address;
                        assert_true(is_matched);
                        if (!strchr("tT", rest[1]) || ++lines % 16 != 0)
                                continue;

                        port.describe(port.context, address, text);
                        assert_true(kernel_symbol_parse(text, &found) && found.offset == 0);
                        is_matched = false;
                        checked++;
                }
                is_matched |= text_equal(name, found.name) ||
                              text_equal(text_after(name, "__ia32_") ?: "", found.name);
        }
        assert_true(checked > 1000);
}

int main(void)
{
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(reads_the_function_its_module_and_the_offset),
                cmocka_unit_test(agrees_with_kallsyms),
        };
        return cmocka_run_group_tests(tests, NULL, NULL);
}
