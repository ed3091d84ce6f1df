/* The quick way through call-frame information gives what libdw gives. */

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>

#include "tests/unit/unit.h"
#include "worker/unwind/cfi_plain.h"
#include "worker/unwind/cfi_rule.h"

struct tally {
        size_t functions;
        size_t plain;
};

static void compare_function(struct page_rules *page, Dwarf_CFI *cfi)
{
        for (Dwarf_Addr address = page->start, end; address < page->end; address = end) {
                _cleanup_free_ Dwarf_Frame *frame = NULL;
                assert_int_equal(dwarf_cfi_addrframe(cfi, address, &frame), 0);
                dwarf_frame_info(frame, /* start= */ NULL, &end, /* signalp= */ NULL);

                struct unwind_rule expected = cfi_rule_of(frame);
                for (uint64_t at = address; at < MIN(end, page->end); at++)
                        assert_memory_equal(page_rules_at(page, at - page->start), &expected,
                                            sizeof(expected));
        }
}

static int compare_library(struct dl_phdr_info *library, _unused_ size_t size, void *context)
{
        _cleanup_(elf_file_freep) struct elf_file *file = NULL;
        _cleanup_(frame_index_free) struct frame_index index = { 0 };
        _cleanup_(page_rules_freep) struct page_rules *page = page_rules_new();
        struct tally *tally = context;

        /* The vDSO has no file. */
        const char *path = library->dlpi_name[0] ? library->dlpi_name : "/proc/self/exe";
        if (elf_file_open(open(path, O_RDONLY), &file, &(struct error){ 0 }) < 0)
                return 0;
        assert_int_equal(frame_index_build(&index, file), 0);

        Dwarf_CFI *cfi = dwarf_getcfi_elf(file->elf);
        vector_foreach(range, &index.sorted) {
                /* Every other selection begins inside its function, as a page can. */
                uint64_t start = range->start + (tally->functions++ % 2 ? range->size / 2 : 0);
                uint64_t end = MIN(range->start + range->size, start + UNWIND_PAGE_SIZE);

                page_rules_select(page, start, end, /* start_in_page= */ 0);
                page_rules_set(page, start, end,
                               (struct unwind_rule){ .kind = UNWIND_NO_INFORMATION });
                if (cfi_plain_add_rules(page, &index, range)) {
                        compare_function(page, cfi);
                        tally->plain++;
                }
        }
        dwarf_cfi_end(cfi);
        return 0;
}

TEST(agrees_with_libdw_on_every_byte_of_these_libraries)
{
        struct tally tally = { 0 };

        assert_non_null(dlopen("libstdc++.so.6", RTLD_LAZY));
        assert_non_null(dlopen("libcrypto.so.3", RTLD_LAZY));
        dl_iterate_phdr(compare_library, &tally);
        assert_true(tally.functions > 10000);
        assert_true(tally.plain > tally.functions / 100 * 97);
}

int main(void)
{
        const struct CMUnitTest tests[] = { cmocka_unit_test(
                agrees_with_libdw_on_every_byte_of_these_libraries) };
        return cmocka_run_group_tests(tests, NULL, NULL);
}
