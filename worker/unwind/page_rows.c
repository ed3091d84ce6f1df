#include "worker/unwind/page_rows.h"

#include "worker/unwind/cfi_plain.h"
#include "worker/unwind/cfi_rule.h"
#include "worker/unwind/go_rows.h"
#include "worker/unwind/known_code.h"

#ifdef UNWIND_X86_64
#define OWN_MACHINE EM_X86_64
#else
#define OWN_MACHINE EM_AARCH64
#endif

static Dwarf_CFI *cfi_of(struct loaded_binary *binary, const struct frame_range *range)
{
        if (!range->is_debug_frame)
                return binary->eh_frame = binary->eh_frame ?: dwarf_getcfi_elf(binary->file->elf);

        binary->debug_frame = binary->debug_frame
                                      ?: dwarf_begin_elf(binary->frame_index.sections[true].elf,
                                                         DWARF_C_READ, NULL);
        return dwarf_getcfi(binary->debug_frame);
}

static void paint_function(struct canvas *canvas, struct loaded_binary *binary,
                           const struct frame_range *range)
{
        uint64_t limit = MIN(range->start + range->size, canvas->end);
        if (limit <= canvas->start || cfi_plain_paint(canvas, &binary->frame_index, range))
                return;

        /* Only a row's end can be relied on: after DW_CFA_restore_state its start is an earlier
         * row's. */
        for (Dwarf_Addr address = MAX(range->start, canvas->start), end; address < limit;
             address = end) {
                _cleanup_free_ Dwarf_Frame *frame = NULL;
                if (dwarf_cfi_addrframe(cfi_of(binary, range), address, &frame) != 0 ||
                    dwarf_frame_info(frame, NULL, &end, NULL) < 0 || end <= address) {
                        canvas_paint(canvas, address, limit,
                                     (struct unwind_rule){ .kind = UNWIND_UNSUPPORTED });
                        return;
                }
                canvas_paint(canvas, address, MIN(end, limit), cfi_rule_of(frame));
        }
}

static void paint_functions(struct canvas *canvas, struct loaded_binary *binary,
                            bool with_debug_frame)
{
        const struct frame_index *index = &binary->frame_index;
        size_t before = vector_count_up_to(&index->sorted, start, canvas->start);

        for (size_t i = before ? before - 1 : 0;
             i < index->sorted.count && index->sorted.items[i].start < canvas->end; i++)
                if (with_debug_frame || !index->sorted.items[i].is_debug_frame)
                        paint_function(canvas, binary, &index->sorted.items[i]);
}

static void paint_segment(struct canvas *canvas, struct loaded_binary *binary,
                          const struct segment *segment, uint64_t page_offset)
{
        uint64_t first = MAX(segment->file_offset, page_offset);
        uint64_t last = MIN(segment->file_offset + segment->size, page_offset + UNWIND_PAGE_SIZE);
        if (first >= last || segment->address + segment->size < segment->address)
                return;

        canvas->start = segment->address + (first - segment->file_offset);
        canvas->end = canvas->start + (last - first);
        canvas->start_in_page = first - page_offset;

        /* To read .debug_frame, libdw inflates all of the DWARF, and the recorder would wait. */
        bool has_go_table = go_rows_paint(canvas, binary, segment);
        paint_functions(canvas, binary, !has_go_table);
        known_code_paint(canvas, binary, segment);
}

int rows_of_page(struct loaded_binary *binary, uint64_t page, byte_vector *reply, struct error *err)
{
        if (binary->file->header.e_machine != OWN_MACHINE)
                return error_set(err, -ENOEXEC, "it is for another processor");

        _cleanup_(canvas_freep) struct canvas *canvas = canvas_new();
        if (!canvas || loaded_binary_load_frame_index(binary) < 0)
                return error_no_memory(err);

        vector_foreach(segment, &binary->segments)
                paint_segment(canvas, binary, segment, page << UNWIND_PAGE_SHIFT);
        return canvas_write_rows(canvas, reply) < 0 ? error_no_memory(err) : 0;
}
