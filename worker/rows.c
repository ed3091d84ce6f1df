#include "worker/rows.h"

#include "lib/base/interner.h"
#include "lib/base/text.h"
#include "worker/cfi_rule.h"

#ifdef UNWIND_X86_64
enum {
        OWN_MACHINE = EM_X86_64
};
static const uint8_t call_to_sigreturn[] = { 0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0, 0x0f, 0x05 };
#else
enum {
        OWN_MACHINE = EM_AARCH64
};
static const uint8_t call_to_sigreturn[] = { 0x68, 0x11, 0x80, 0xd2, 0x01, 0, 0, 0xd4 };
#endif

/* Rules are painted over the bytes of the page, so that a later source corrects an earlier one. */
struct canvas {
        struct interner rules;
        uint16_t rule_at[UNWIND_PAGE_SIZE];

        /* The part of the page that is in the segment at hand. */
        uint64_t start;
        uint64_t end;
        uint64_t start_in_page;
};

static int paint(struct canvas *canvas, uint64_t start, uint64_t end, struct unwind_rule rule)
{
        start = MAX(start, canvas->start);
        end = MIN(end, canvas->end);
        if (start >= end)
                return 0;

        uint32_t index;
        int r = interner_add(&canvas->rules, &rule, sizeof(rule), &index);
        if (r < 0 || index > UINT16_MAX)
                return -ENOMEM;

        for (uint64_t address = start; address < end; address++)
                canvas->rule_at[address - canvas->start + canvas->start_in_page] = index;
        return 0;
}

static Dwarf_CFI *cfi_of(struct binary *binary, const struct frame_range *range)
{
        if (!range->is_debug_frame)
                return binary->eh_frame = binary->eh_frame ?: dwarf_getcfi_elf(binary->file->elf);

        binary->debug_frame =
                binary->debug_frame ?: dwarf_begin_elf(binary->file->elf, DWARF_C_READ, NULL);
        return dwarf_getcfi(binary->debug_frame);
}

static int paint_function(struct canvas *canvas, struct binary *binary,
                          const struct frame_range *range)
{
        uint64_t limit = MIN(range->start + range->size, canvas->end);

        /* Only a row's end can be relied on: after DW_CFA_restore_state its start is an earlier
         * row's. */
        for (Dwarf_Addr address = MAX(range->start, canvas->start), end; address < limit;
             address = end) {
                _cleanup_free_ Dwarf_Frame *frame = NULL;
                if (dwarf_cfi_addrframe(cfi_of(binary, range), address, &frame) != 0 ||
                    dwarf_frame_info(frame, NULL, &end, NULL) < 0 || end <= address)
                        return paint(canvas, address, limit,
                                     (struct unwind_rule){ .kind = UNWIND_UNSUPPORTED });

                int r = paint(canvas, address, MIN(end, limit), cfi_rule_of(frame));
                if (r < 0)
                        return r;
        }
        return 0;
}

static int paint_functions(struct canvas *canvas, struct binary *binary)
{
        const struct frame_index *index = &binary->frame_index;
        size_t before = vector_count_up_to(&index->sorted, start, canvas->start);

        for (size_t i = before ? before - 1 : 0;
             i < index->sorted.count && index->sorted.items[i].start < canvas->end; i++) {
                int r = paint_function(canvas, binary, &index->sorted.items[i]);
                if (r < 0)
                        return r;
        }
        return 0;
}

/* The dynamic linker's entry point, and musl's, are a few instructions with no information. */
static int paint_entry_point(struct canvas *canvas, const struct binary *binary)
{
        const uint64_t longest_stub = 128;
        const struct frame_index *index = &binary->frame_index;
        uint64_t entry = binary->file->header.e_entry;
        size_t before = vector_count_up_to(&index->sorted, start, entry);

        /* The entry point of a plain library means nothing. */
        if (entry == 0 || binary->is_go || frame_index_find(index, entry) ||
            before == index->sorted.count)
                return 0;

        uint64_t end = index->sorted.items[before].start;
        return end - entry <= longest_stub
                       ? paint(canvas, entry, end, (struct unwind_rule){ .kind = UNWIND_ROOT })
                       : 0;
}

/* Go's rows lead past the first function of a stack, and through those that switch stacks. */
static int paint_go_roots(struct canvas *canvas, struct binary *binary)
{
        static const char *const roots[] = { "runtime.goexit", "runtime.mstart", "runtime.rt0_go",
                                             "runtime.mcall", "runtime.morestack" };

        int r = binary_load_symbols(binary);
        vector_foreach(symbol, &binary->symbols.sorted) {
                if (symbol->address >= canvas->end ||
                    symbol->address + symbol->size <= canvas->start)
                        continue;

                for (size_t i = 0; i < ARRAY_SIZE(roots) && r == 0; i++) {
                        const char *rest = text_after(symbol->name, roots[i]);
                        if (rest && (!rest[0] || text_equal(rest, ".abi0")))
                                r = paint(canvas, symbol->address, symbol->address + symbol->size,
                                          (struct unwind_rule){ .kind = UNWIND_ROOT });
                }
        }
        return r;
}

/* Outside glibc on x86-64, the code that a signal handler returns to is not described as such. */
static int paint_signal_returns(struct canvas *canvas, const struct binary *binary,
                                const struct segment *segment)
{
        const size_t length = sizeof(call_to_sigreturn);
        uint64_t from = canvas->start - MIN(canvas->start - segment->address, length);
        uint64_t size = MIN(canvas->end + length, segment->address + segment->size) - from;
        const uint8_t *code =
                elf_file_bytes(binary->file, from - segment->address + segment->file_offset, size);

        for (const uint8_t *found = code;
             found && (found = memmem(found, code + size - found, call_to_sigreturn, length));
             found += length) {
                /* A return address is looked up one byte early. */
                uint64_t address = from + (found - code);
                int r = paint(canvas, address - 1, address + length,
                              (struct unwind_rule){ .kind = UNWIND_SIGNAL });
                if (r < 0)
                        return r;
        }
        return 0;
}

static int paint_segment(struct canvas *canvas, struct binary *binary,
                         const struct segment *segment, uint64_t page_offset)
{
        uint64_t first = MAX(segment->file_offset, page_offset);
        uint64_t last = MIN(segment->file_offset + segment->size, page_offset + UNWIND_PAGE_SIZE);
        if (first >= last || segment->address + segment->size < segment->address)
                return 0;

        canvas->start = segment->address + (first - segment->file_offset);
        canvas->end = canvas->start + (last - first);
        canvas->start_in_page = first - page_offset;

        int r = paint_functions(canvas, binary);
        if (r == 0)
                r = paint_entry_point(canvas, binary);
        if (r == 0 && binary->is_go)
                r = paint_go_roots(canvas, binary);
        if (r == 0)
                r = paint_signal_returns(canvas, binary, segment);
        return r;
}

static void canvas_free(struct canvas *canvas)
{
        interner_free(&canvas->rules);
        free(canvas);
}
DEFINE_CLEANUP(struct canvas *, canvas_free)

int rows_of_page(struct binary *binary, uint64_t page, byte_vector *reply, struct error *err)
{
        if (binary->file->header.e_machine != OWN_MACHINE)
                return error_set(err, -ENOEXEC, "it is for another processor");

        _cleanup_(canvas_freep) struct canvas *canvas = calloc(1, sizeof(*canvas));
        const struct unwind_rule blank = { .kind = UNWIND_NO_INFORMATION };
        uint32_t index;
        if (!canvas || interner_add(&canvas->rules, &blank, sizeof(blank), &index) < 0 ||
            binary_load_frame_index(binary) < 0)
                return error_no_memory(err);

        vector_foreach(segment, &binary->segments)
                if (paint_segment(canvas, binary, segment, page << UNWIND_PAGE_SHIFT) < 0)
                        return error_no_memory(err);

        for (uint32_t offset = 0; offset < UNWIND_PAGE_SIZE; offset++) {
                if (offset > 0 && canvas->rule_at[offset] == canvas->rule_at[offset - 1])
                        continue;

                struct page_row row = { offset, *(const struct unwind_rule *)interner_key(
                                                        &canvas->rules, canvas->rule_at[offset]) };
                if (vector_append(reply, &row, sizeof(row)) < 0)
                        return error_no_memory(err);
        }
        return 0;
}
