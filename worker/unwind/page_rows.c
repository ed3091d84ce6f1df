#include "worker/unwind/page_rows.h"

#include <inttypes.h>

#include "lib/base/log.h"
#include "worker/unwind/cfi_plain.h"
#include "worker/unwind/cfi_rule.h"
#include "worker/unwind/go_rows.h"
#include "worker/unwind/inferred_rules.h"
#include "worker/unwind/known_code.h"

#ifdef UNWIND_X86_64
#define OWN_MACHINE EM_X86_64
#else
#define OWN_MACHINE EM_AARCH64
#endif

enum {
        /* To infer a page's rules takes some 20 ms, while the recorder waits. Chromium has
         * thousands of such pages, and frame pointers by which its callers can be guessed. */
        MOST_BARE_CODE = 8 << 20
};

static Dwarf_CFI *cfi_of(struct loaded_binary *binary, const struct frame_range *range)
{
        if (!range->is_debug_frame) {
                if (!binary->eh_frame)
                        binary->eh_frame = dwarf_getcfi_elf(binary->file->elf);
                return binary->eh_frame;
        }

        if (!binary->debug_frame)
                binary->debug_frame = dwarf_begin_elf(binary->frame_index.sections[DEBUG_FRAME].elf,
                                                      DWARF_C_READ, /* scngrp= */ NULL);
        return dwarf_getcfi(binary->debug_frame);
}

static void add_function(struct page_rules *page, struct loaded_binary *binary,
                         const struct frame_range *range)
{
        uint64_t limit = MIN(range->start + range->size, page->end);
        if (limit <= page->start || cfi_plain_add_rules(page, &binary->frame_index, range))
                return;

        /* Only the end of libdw's row can be relied on. After DW_CFA_restore_state, it gives the
         * start of an earlier row. */
        for (Dwarf_Addr address = MAX(range->start, page->start), end; address < limit;
             address = end) {
                _cleanup_free_ Dwarf_Frame *frame = NULL;
                if (dwarf_cfi_addrframe(cfi_of(binary, range), address, &frame) != 0 ||
                    dwarf_frame_info(frame, /* start= */ NULL, &end, /* signalp= */ NULL) < 0 ||
                    end <= address) {
                        log_ignored(-EBADMSG, /* err= */ NULL,
                                    "the call-frame information at 0x%" PRIx64 " of %s", address,
                                    binary->path);
                        page_rules_set(page, address, limit,
                                       (struct unwind_rule){ .kind = UNWIND_UNSUPPORTED });
                        return;
                }
                page_rules_set(page, address, MIN(end, limit), cfi_rule_of(frame));
        }
}

static void add_functions(struct page_rules *page, struct loaded_binary *binary,
                          bool with_debug_frame)
{
        const struct frame_index *index = &binary->frame_index;
        size_t before = vector_count_up_to(&index->sorted, start, page->start);

        for (size_t i = before ? before - 1 : 0;
             i < index->sorted.count && index->sorted.items[i].start < page->end; i++)
                if (with_debug_frame || !index->sorted.items[i].is_debug_frame)
                        add_function(page, binary, &index->sorted.items[i]);
}

/* Lists the code from `start` up to `end` that no FDE covers. The space that aligns one function
 * after another is left out, so most pages have none. */
static int find_bare_code(const struct loaded_binary *binary, const struct segment *segment,
                          uint64_t start, uint64_t end, bare_code_vector *out)
{
        const uint64_t alignment = 16;
        const struct frame_index *index = &binary->frame_index;
        size_t before = vector_count_up_to(&index->sorted, start, start);

        for (size_t i = before ? before - 1 : 0; start < end; i++) {
                const struct frame_range *next =
                        i < index->sorted.count ? &index->sorted.items[i] : NULL;
                uint64_t until = next ? MIN(next->start, end) : end;

                if (until > start && (until - start >= alignment || until % alignment != 0)) {
                        struct bare_code code = { .address = start, .size = until - start };

                        code.bytes = elf_file_bytes(binary->file,
                                                    start - segment->address + segment->file_offset,
                                                    code.size);
                        if (code.bytes && vector_push(out, code) < 0)
                                return -ENOMEM;
                }
                start = next ? MAX(start, MAX(until, next->start + next->size)) : end;
        }
        return 0;
}

/* The part of a segment from its first executable section to its last, or all of it if the file has
 * no sections. Many linkers put read-only data in the same segment. */
static struct segment without_data(const struct elf_file *file, struct segment segment)
{
        uint64_t start = UINT64_MAX, end = 0;
        GElf_Shdr header;

        for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
                if (!gelf_getshdr(section, &header) || !(header.sh_flags & SHF_EXECINSTR) ||
                    header.sh_addr - segment.address >= segment.size)
                        continue;

                uint64_t offset = header.sh_addr - segment.address;
                start = MIN(start, offset);
                end = MAX(end, offset + MIN(header.sh_size, segment.size - offset));
        }
        if (start >= end)
                return segment;

        return (struct segment){ .file_offset = segment.file_offset + start,
                                 .address = segment.address + start,
                                 .size = end - start };
}

/* Returns 1 if `text` has too much code without FDEs for its rules to be inferred. */
static int has_too_much_bare_code(const struct loaded_binary *binary, const struct segment *text)
{
        _cleanup_vector_ bare_code_vector code = { 0 };
        uint64_t size = 0;
        if (text->size <= MOST_BARE_CODE)
                return 0;

        int r = find_bare_code(binary, text, text->address, text->address + text->size, &code);
        if (r < 0)
                return r;

        vector_foreach(stretch, &code)
                size += stretch->size;
        return size > MOST_BARE_CODE;
}

static int add_bare_code(struct page_rules *page, const struct loaded_binary *binary,
                         const struct segment *segment, struct error *err)
{
        _cleanup_vector_ bare_code_vector code = { 0 };
        struct segment text = without_data(binary->file, *segment);
        uint64_t text_end = text.address + text.size;
        uint64_t start = MAX(page->start, text.address), end = MIN(page->end, text_end);

        if (find_bare_code(binary, &text, start, end, &code) < 0)
                return error_no_memory(err);
        if (code.count == 0)
                return 0;

        int r = has_too_much_bare_code(binary, &text);
        if (r != 0)
                return r < 0 ? error_no_memory(err) : 0;

        start -= MIN(start - text.address, INFERENCE_MARGIN);
        end += MIN(text_end - end, INFERENCE_MARGIN);
        code.count = 0;
        if (find_bare_code(binary, &text, start, end, &code) < 0)
                return error_no_memory(err);
        return inferred_rules_add(page, &code, binary->file->header.e_entry, err);
}

static int add_segment(struct page_rules *page, struct loaded_binary *binary,
                       const struct segment *segment, uint64_t page_offset, struct error *err)
{
        uint64_t first = MAX(segment->file_offset, page_offset);
        uint64_t last = MIN(segment->file_offset + segment->size, page_offset + UNWIND_PAGE_SIZE);
        if (first >= last || segment->address + segment->size < segment->address)
                return 0;

        uint64_t start = segment->address + (first - segment->file_offset);
        page_rules_select(page, start, start + (last - first), first - page_offset);

        bool has_go_table = go_rows_add_rules(page, binary, segment);
        if (!binary->is_go) {
                int r = add_bare_code(page, binary, segment, err);
                if (r < 0)
                        return r;
        }

        /* Go's table makes its .debug_frame needless. To read that, libdw would inflate all of the
         * DWARF while the recorder waits. */
        add_functions(page, binary, /* with_debug_frame= */ !has_go_table);
        known_code_add_rules(page, binary, segment);
        return 0;
}

int page_rows_answer(struct loaded_binary *binary, uint64_t page_number, byte_vector *reply,
                     struct error *err)
{
        if (binary->file->header.e_machine != OWN_MACHINE)
                return error_set(err, -ENOEXEC, "it is for another processor");

        _cleanup_(page_rules_freep) struct page_rules *page = page_rules_new();
        if (!page || loaded_binary_load_frame_index(binary) < 0)
                return error_no_memory(err);

        vector_foreach(segment, &binary->segments) {
                int r = add_segment(page, binary, segment, page_number << UNWIND_PAGE_SHIFT, err);
                if (r < 0)
                        return r;
        }

        if (page_rules_write_rows(page, reply) < 0)
                return error_no_memory(err);
        return 0;
}
