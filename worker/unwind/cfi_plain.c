#include "worker/unwind/cfi_plain.h"

#include <dwarf.h>

#include "worker/unwind/cfi_rule.h"

enum {
        MOST_REMEMBERED_ROWS = 4,
        OPERAND_MASK = 0x3f, /* three instructions have an operand in these bits of their opcode */
};

#ifdef UNWIND_X86_64
enum {
        REGISTER_RETURN = 16
};
#else
enum {
        REGISTER_RETURN = REGISTER_LINK
};
#endif

/* A row of DWARF's call-frame table, kept in the form of the rule that it will become.
 * `rule.clobbered` has a bit for each callee-saved register that is on the stack. */
struct row {
        struct unwind_rule rule;
        bool is_root; /* the return address is undefined */
};

struct interpreter {
        const Dwarf_CIE *cie;
        struct page_rules *page; /* NULL while the CIE's instructions run */
        uint64_t address;
        uint64_t end;
        struct row row;
        struct row initial; /* what the CIE's instructions left, for DW_CFA_restore */
        struct row remembered[MOST_REMEMBERED_ROWS];
        size_t remembered_count;
};

/* Returns NULL for a register that a rule has no place for. */
static struct unwind_place *place_in(struct row *row, uint64_t reg)
{
        switch (reg) {
        case REGISTER_RETURN:
                return &row->rule.return_address;
        case REGISTER_FP:
                return &row->rule.fp;
        case REGISTER_BASE:
                return &row->rule.base;
        default:
                return NULL;
        }
}

static uint32_t bit_of(uint64_t reg)
{
        return reg < REGISTER_COUNT ? (uint32_t)REGISTERS_CALLEE_SAVED & 1U << reg : 0;
}

/* From here on, a function returns false where the instructions need libdw or are malformed. */

static bool set_register(struct row *row, uint64_t reg, enum unwind_how how, int64_t offset)
{
        struct unwind_place *place = place_in(row, reg);

        if (place)
                *place = (struct unwind_place){ .offset = (int32_t)offset, .how = how };
        if (reg == REGISTER_RETURN)
                row->is_root = false;
        if (how == PLACE_UNCHANGED)
                row->rule.clobbered &= ~bit_of(reg);
        else
                row->rule.clobbered |= bit_of(reg);
        return reg != REGISTER_SP && offset == (int32_t)offset;
}

static bool save_register(struct interpreter *interpreter, uint64_t reg, uint64_t factored_offset)
{
        return set_register(&interpreter->row, reg, PLACE_AT_CFA,
                            (int64_t)(factored_offset * interpreter->cie->data_alignment_factor));
}

static bool restore_register(struct interpreter *interpreter, uint64_t reg)
{
        struct row *initial = &interpreter->initial;
        if (!interpreter->page || initial->is_root)
                return false;

        const struct unwind_place *place = place_in(initial, reg);
        if (place)
                return set_register(&interpreter->row, reg, place->how, place->offset);

        enum unwind_how how =
                initial->rule.clobbered & bit_of(reg) ? PLACE_AT_CFA : PLACE_UNCHANGED;
        return set_register(&interpreter->row, reg, how, /* offset= */ 0);
}

static bool set_cfa(struct row *row, uint64_t reg, uint64_t offset)
{
        row->rule.kind = UNWIND_REGISTER;
        row->rule.cfa_register = reg;
        row->rule.cfa_offset = (int32_t)offset;
        return reg < REGISTER_COUNT && offset <= INT32_MAX;
}

/* Sets the current row's rule for the next `distance` bytes, and moves past them. */
static bool advance(struct interpreter *interpreter, uint64_t distance)
{
        struct unwind_rule rule = interpreter->row.rule;
        uint64_t start = interpreter->address;
        if (!interpreter->page || rule.kind != UNWIND_REGISTER)
                return false;

        interpreter->address += MIN(distance, interpreter->end - start);
        if (interpreter->address <= interpreter->page->start)
                return true;

        if (interpreter->row.is_root)
                rule = (struct unwind_rule){ .kind = UNWIND_ROOT };
        else if (!cfi_rule_complete(&rule, REGISTER_RETURN))
                return false;
        page_rules_set(interpreter->page, start, interpreter->address, rule);
        return true;
}

static bool step(struct interpreter *interpreter, struct cursor *code)
{
        uint64_t unit = interpreter->cie->code_alignment_factor;
        uint8_t instruction = cursor_value(code, uint8_t);
        uint8_t operand = instruction & OPERAND_MASK;
        uint8_t opcode = instruction > OPERAND_MASK ? instruction & ~OPERAND_MASK : instruction;
        struct row *row = &interpreter->row;
        uint64_t reg;

        switch (opcode) {
        case DW_CFA_advance_loc:
                return advance(interpreter, operand * unit);
        case DW_CFA_advance_loc1:
                return advance(interpreter, cursor_value(code, uint8_t) * unit);
        case DW_CFA_advance_loc2:
                return advance(interpreter, cursor_value(code, uint16_t) * unit);
        case DW_CFA_advance_loc4:
                return advance(interpreter, cursor_value(code, uint32_t) * unit);
        case DW_CFA_def_cfa:
                reg = cursor_uleb128(code);
                return set_cfa(row, reg, cursor_uleb128(code));
        case DW_CFA_def_cfa_register:
                return row->rule.kind && set_cfa(row, cursor_uleb128(code), row->rule.cfa_offset);
        case DW_CFA_def_cfa_offset:
                return row->rule.kind && set_cfa(row, row->rule.cfa_register, cursor_uleb128(code));
        case DW_CFA_offset:
                return save_register(interpreter, operand, cursor_uleb128(code));
        case DW_CFA_offset_extended:
                reg = cursor_uleb128(code);
                return save_register(interpreter, reg, cursor_uleb128(code));
        case DW_CFA_restore:
                return restore_register(interpreter, operand);
        case DW_CFA_restore_extended:
                return restore_register(interpreter, cursor_uleb128(code));
        case DW_CFA_undefined:
                row->is_root = cursor_uleb128(code) == REGISTER_RETURN;
                return row->is_root;
        case DW_CFA_remember_state:
                if (interpreter->remembered_count == MOST_REMEMBERED_ROWS)
                        return false;
                interpreter->remembered[interpreter->remembered_count++] = *row;
                return true;
        case DW_CFA_restore_state:
                if (interpreter->remembered_count == 0)
                        return false;
                *row = interpreter->remembered[--interpreter->remembered_count];
                return true;
        case DW_CFA_GNU_args_size:
                cursor_uleb128(code);
                return true;
#ifdef UNWIND_ARM64
        case DW_CFA_AARCH64_negate_ra_state: /* the unwinder strips every return address anyway */
#endif
        case DW_CFA_nop:
                return true;
        default:
                return false;
        }
}

static bool run(struct interpreter *interpreter, struct cursor code, uint64_t until)
{
        while (cursor_has_more(&code) && interpreter->address < until)
                if (!step(interpreter, &code))
                        return false;
        return !code.failed;
}

bool cfi_plain_add_rules(struct page_rules *page, const struct frame_index *index,
                         const struct frame_range *range)
{
        Dwarf_CIE cie;
        struct cursor code;
        if (!frame_index_read(index, range, &cie, &code) || strchr(cie.augmentation, 'S') ||
            cie.return_address_register != REGISTER_RETURN)
                return false;

        struct interpreter interpreter = {
                .cie = &cie,
                .address = range->start,
                .end = range->start + range->size,
        };
        struct cursor initial_code = cursor_over(
                cie.initial_instructions, cie.initial_instructions_end - cie.initial_instructions);
        if (!run(&interpreter, initial_code, /* until= */ UINT64_MAX))
                return false;

        interpreter.initial = interpreter.row;
        interpreter.page = page;
        if (!run(&interpreter, code, MIN(interpreter.end, page->end)))
                return false;

        /* The last row holds to the end of the function. */
        return advance(&interpreter, UINT64_MAX);
}
