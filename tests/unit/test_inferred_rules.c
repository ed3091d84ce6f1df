/* Rules that are inferred from a library's instructions are those that its compiler wrote. */

#include <dlfcn.h>
#include <fcntl.h>
#include <inttypes.h>
#include <link.h>

#include "tests/unit/unit.h"
#include "worker/unwind/cfi_plain.h"
#include "worker/unwind/inferred_rules.h"

/* In bytes of code. */
struct tally {
        size_t described;
        size_t inferred;
        size_t wrong;
};

/* A compiler may describe a save a little after it, and need not describe a restore. */
static bool places_agree(struct unwind_place inferred, struct unwind_place written)
{
        return inferred.how != PLACE_AT_CFA || written.how != PLACE_AT_CFA ||
               inferred.offset == written.offset;
}

static void compare(const struct unwind_rule *inferred, const struct unwind_rule *written,
                    struct tally *tally)
{
        if (written->kind != UNWIND_REGISTER)
                return;

        tally->described++;
        if (inferred->kind == UNWIND_NO_INFORMATION)
                return;

        tally->inferred++;
        tally->wrong += (inferred->cfa_register == written->cfa_register &&
                         inferred->cfa_offset != written->cfa_offset) ||
                        !places_agree(inferred->return_address, written->return_address) ||
                        !places_agree(inferred->fp, written->fp) ||
                        !places_agree(inferred->base, written->base);
}

static void compare_page(const struct frame_index *index, struct bare_code text, size_t start,
                         struct tally *tally)
{
        _cleanup_(page_rules_freep) struct page_rules *inferred = page_rules_new();
        _cleanup_(page_rules_freep) struct page_rules *written = page_rules_new();
        size_t end = MIN(start + UNWIND_PAGE_SIZE, text.size);
        size_t from = start - MIN(start, INFERENCE_MARGIN);
        struct bare_code code = { .address = text.address + from,
                                  .bytes = text.bytes + from,
                                  .size = MIN(end + INFERENCE_MARGIN, text.size) - from };

        page_rules_select(inferred, text.address + start, text.address + end, 0);
        page_rules_select(written, text.address + start, text.address + end, 0);
        assert_int_equal(inferred_rules_add(inferred,
                                            &(bare_code_vector){ .items = &code, .count = 1 },
                                            /* entry_point= */ 0, &(struct error){ 0 }),
                         0);
        vector_foreach(range, &index->sorted)
                if (range->start < written->end && range->start + range->size > written->start)
                        cfi_plain_add_rules(written, index, range);

        for (uint32_t at = 0; at < end - start; at++)
                compare(page_rules_at(inferred, at), page_rules_at(written, at), tally);
}

static struct tally compare_library(const char *name)
{
        _cleanup_(elf_file_freep) struct elf_file *file = NULL;
        _cleanup_(frame_index_free) struct frame_index index = { 0 };
        struct link_map *library;
        struct tally tally = { 0 };
        GElf_Shdr header;

        void *handle = dlopen(name, RTLD_LAZY);
        assert_non_null(handle);
        assert_int_equal(dlinfo(handle, RTLD_DI_LINKMAP, &library), 0);
        assert_int_equal(
                elf_file_open(open(library->l_name, O_RDONLY), &file, &(struct error){ 0 }), 0);
        assert_int_equal(frame_index_build(&index, file), 0);
        assert_non_null(elf_file_section(file, ".text", &header));

        struct bare_code text = { .address = header.sh_addr,
                                  .bytes = elf_file_bytes(file, header.sh_offset, header.sh_size),
                                  .size = header.sh_size };
        for (size_t start = 0; start < text.size; start += UNWIND_PAGE_SIZE)
                compare_page(&index, text, start, &tally);

        print_message("%s: of %zu bytes, %zu have a rule and %zu a wrong one\n", name,
                      tally.described, tally.inferred, tally.wrong);
        return tally;
}

TEST(agrees_with_the_compiler_on_nearly_every_byte)
{
        const char *const names[] = { "libsqlite3.so.0", "libdw.so.1", "libsystemd.so.0" };

        for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
                struct tally tally = compare_library(names[i]);

                assert_true(tally.inferred > tally.described / 100 * 85);
                assert_true(tally.wrong < tally.inferred / 2000);
        }
}

int main(void)
{
        const struct CMUnitTest tests[] = { cmocka_unit_test(
                agrees_with_the_compiler_on_nearly_every_byte) };
        return cmocka_run_group_tests(tests, NULL, NULL);
}
