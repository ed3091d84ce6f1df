#include "worker/unwind/cfi_plain.h"

#include <dwarf.h>

#include "worker/unwind/cfi_rule.h"

enum {
        MOST_REMEMBERED = 4,
        OPERAND_MASK = 0x3f, /* of the three instructions that hold an operand in their code */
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

/* A row, as the rule that it will be. `clobbered` has a bit for each callee-saved register on the
 * stack. */
struct row {
        struct unwind_rule rule;
        bool is_root;
};

struct machine {
        const Dwarf_CIE *cie;
        struct canvas *canvas; /* NULL while the CIE's instructions run */
        uint64_t address;
        uint64_t end;
        struct row row, initial;
        struct row remembered[MOST_REMEMBERED];
        size_t remembered_count;
};

static struct unwind_place *place_in(struct row *row, uint64_t reg)
{
        return reg == REGISTER_RETURN ? &row->rule.return_address
               : reg == REGISTER_FP   ? &row->rule.fp
               : reg == REGISTER_BASE ? &row->rule.base
                                      : NULL;
}

static uint32_t bit_of(uint64_t reg)
{
        return reg < REGISTER_COUNT ? (uint32_t)REGISTERS_CALLEE_SAVED & 1U << reg : 0;
}

static bool set_register(struct row *row, uint64_t reg, enum unwind_how how, int64_t offset)
{
        struct unwind_place *place = place_in(row, reg);

        if (place)
                *place = (struct unwind_place){ (int32_t)offset, how };
        if (reg == REGISTER_RETURN)
                row->is_root = false;
        row->rule.clobbered = how == PLACE_UNCHANGED ? row->rule.clobbered & ~bit_of(reg)
                                                     : row->rule.clobbered | bit_of(reg);
        return reg != REGISTER_SP && offset == (int32_t)offset;
}

static bool save_register(struct machine *machine, uint64_t reg, uint64_t factored_offset)
{
        return set_register(&machine->row, reg, PLACE_AT_CFA,
                            (int64_t)(factored_offset * machine->cie->data_alignment_factor));
}

static bool restore_register(struct machine *machine, uint64_t reg)
{
        return machine->canvas && !machine->initial.is_root &&
               (place_in(&machine->initial, reg)
                        ? set_register(&machine->row, reg, place_in(&machine->initial, reg)->how,
                                       place_in(&machine->initial, reg)->offset)
                        : set_register(&machine->row, reg,
                                       machine->initial.rule.clobbered & bit_of(reg)
                                               ? PLACE_AT_CFA
                                               : PLACE_UNCHANGED,
                                       0));
}

static bool set_cfa(struct row *row, uint64_t reg, uint64_t offset)
{
        row->rule.kind = UNWIND_REGISTER;
        row->rule.cfa_register = reg;
        row->rule.cfa_offset = (int32_t)offset;
        return reg < REGISTER_COUNT && offset <= INT32_MAX;
}

/* Ends the row `distance` bytes on. */
static bool advance(struct machine *machine, uint64_t distance)
{
        struct unwind_rule rule = machine->row.rule;
        uint64_t start = machine->address;
        if (!machine->canvas || rule.kind != UNWIND_REGISTER)
                return false;

        machine->address += MIN(distance, machine->end - start);
        if (machine->address <= machine->canvas->start)
                return true;

        if (machine->row.is_root)
                rule = (struct unwind_rule){ .kind = UNWIND_ROOT };
        else if (!cfi_rule_complete(&rule, REGISTER_RETURN))
                return false;
        canvas_paint(machine->canvas, start, machine->address, rule);
        return true;
}

static bool step(struct machine *machine, struct cursor *code)
{
        uint64_t unit = machine->cie->code_alignment_factor, reg;
        uint8_t instruction = cursor_value(code, uint8_t), operand = instruction & OPERAND_MASK;
        struct row *row = &machine->row;

        switch (instruction & ~OPERAND_MASK ?: instruction) {
        case DW_CFA_advance_loc:
                return advance(machine, operand * unit);
        case DW_CFA_advance_loc1:
                return advance(machine, cursor_value(code, uint8_t) * unit);
        case DW_CFA_advance_loc2:
                return advance(machine, cursor_value(code, uint16_t) * unit);
        case DW_CFA_advance_loc4:
                return advance(machine, cursor_value(code, uint32_t) * unit);
        case DW_CFA_def_cfa:
                reg = cursor_uleb128(code);
                return set_cfa(row, reg, cursor_uleb128(code));
        case DW_CFA_def_cfa_register:
                return row->rule.kind && set_cfa(row, cursor_uleb128(code), row->rule.cfa_offset);
        case DW_CFA_def_cfa_offset:
                return row->rule.kind && set_cfa(row, row->rule.cfa_register, cursor_uleb128(code));
        case DW_CFA_offset:
                return save_register(machine, operand, cursor_uleb128(code));
        case DW_CFA_offset_extended:
                reg = cursor_uleb128(code);
                return save_register(machine, reg, cursor_uleb128(code));
        case DW_CFA_restore:
                return restore_register(machine, operand);
        case DW_CFA_restore_extended:
                return restore_register(machine, cursor_uleb128(code));
        case DW_CFA_undefined:
                return row->is_root = cursor_uleb128(code) == REGISTER_RETURN;
        case DW_CFA_remember_state:
                if (machine->remembered_count == MOST_REMEMBERED)
                        return false;
                machine->remembered[machine->remembered_count++] = *row;
                return true;
        case DW_CFA_restore_state:
                if (machine->remembered_count == 0)
                        return false;
                *row = machine->remembered[--machine->remembered_count];
                return true;
        case DW_CFA_GNU_args_size:
                cursor_uleb128(code);
                return true;
#ifdef UNWIND_ARM64
        case DW_CFA_AARCH64_negate_ra_state: /* every return address has its signature taken off */
#endif
        case DW_CFA_nop:
                return true;
        default:
                return false;
        }
}

static bool run(struct machine *machine, struct cursor code, uint64_t until)
{
        while (cursor_has_more(&code) && machine->address < until)
                if (!step(machine, &code))
                        return false;
        return !code.failed;
}

bool cfi_plain_paint(struct canvas *canvas, const struct frame_index *index,
                     const struct frame_range *range)
{
        Dwarf_CIE cie;
        struct cursor code;
        if (!frame_index_read(index, range, &cie, &code) || strchr(cie.augmentation, 'S') ||
            cie.return_address_register != REGISTER_RETURN)
                return false;

        struct machine machine = { &cie, .address = range->start,
                                   .end = range->start + range->size };
        if (!run(&machine,
                 cursor_over(cie.initial_instructions,
                             cie.initial_instructions_end - cie.initial_instructions),
                 UINT64_MAX))
                return false;

        machine.initial = machine.row;
        machine.canvas = canvas;
        return run(&machine, code, MIN(machine.end, canvas->end)) && advance(&machine, UINT64_MAX);
}
