#include "worker/unwind/cfi_rule.h"

#include <dwarf.h>

#include "lib/base/cleanup.h"

/* The operations of a DWARF expression that have not been matched yet. */
struct expression {
        const Dwarf_Op *next;
        size_t remaining;
};

/* Takes the next operation if its code is from `first` to `last`. */
static const Dwarf_Op *take_between(struct expression *expression, uint8_t first, uint8_t last)
{
        if (expression->remaining == 0 || expression->next->atom < first ||
            expression->next->atom > last)
                return NULL;

        expression->remaining--;
        return expression->next++;
}

static const Dwarf_Op *take(struct expression *expression, uint8_t code)
{
        return take_between(expression, code, code);
}

/* Returns false if the number does not fit. */
static bool narrow(Dwarf_Word number, int32_t *out)
{
        *out = (int32_t)number;
        return *out == (int64_t)number;
}

/* Matches "register + offset". */
static bool take_register(struct expression *expression, uint16_t *reg, int32_t *offset)
{
        const Dwarf_Op *op = take_between(expression, DW_OP_breg0, DW_OP_breg31);
        if (op) {
                *reg = op->atom - DW_OP_breg0;
                return *reg < REGISTER_COUNT && narrow(op->number, offset);
        }

        op = take(expression, DW_OP_bregx);
        if (!op)
                return false;

        *reg = op->number;
        return op->number < REGISTER_COUNT && narrow(op->number2, offset);
}

/* Matches "+ constant", or nothing. */
static bool take_addend(struct expression *expression, int32_t *addend)
{
        const Dwarf_Op *op = take(expression, DW_OP_plus_uconst);
        return !op || narrow(op->number, addend);
}

/* What linkers write for the PLT: "+ ((rip & 15) >= threshold) << 3". */
static bool match_plt(struct expression rest, int32_t *threshold)
{
        if (!take(&rest, DW_OP_breg16) || !take(&rest, DW_OP_lit15) || !take(&rest, DW_OP_and))
                return false;

        const Dwarf_Op *literal = take_between(&rest, DW_OP_lit0, DW_OP_lit31);
        if (!literal || !take(&rest, DW_OP_ge) || !take(&rest, DW_OP_lit3) ||
            !take(&rest, DW_OP_shl) || !take(&rest, DW_OP_plus) || rest.remaining)
                return false;

        *threshold = literal->atom - DW_OP_lit0;
        return true;
}

/* Matches "+ register * 8", from OpenSSL's big-number code. */
static bool take_index(struct expression *expression, uint16_t *reg)
{
        int32_t offset;
        return take_register(expression, reg, &offset) && offset == 0 &&
               take(expression, DW_OP_lit8) && take(expression, DW_OP_mul) &&
               take(expression, DW_OP_plus);
}

static enum unwind_kind match_cfa(struct expression expression, struct unwind_rule *rule)
{
        uint16_t reg;
        if (!take_register(&expression, &reg, &rule->cfa_offset))
                return UNWIND_UNSUPPORTED;

        rule->cfa_register = reg;
        if (expression.remaining == 0)
                return UNWIND_REGISTER;
        if (match_plt(expression, &rule->cfa_addend))
                return UNWIND_PLT;

        bool is_indexed = expression.next->atom != DW_OP_deref;
        if (is_indexed && !take_index(&expression, &rule->cfa_index_register))
                return UNWIND_UNSUPPORTED;
        if (!take(&expression, DW_OP_deref) || !take_addend(&expression, &rule->cfa_addend) ||
            expression.remaining)
                return UNWIND_UNSUPPORTED;
        return is_indexed ? UNWIND_INDEXED_LOAD : UNWIND_LOAD;
}

static struct unwind_place match_place(struct expression expression)
{
        struct unwind_place place = { .how = PLACE_AT_REGISTER };

        const Dwarf_Op *op = take(&expression, DW_OP_regx);
        if (op && op->number < REGISTER_COUNT)
                return (struct unwind_place){ .how = PLACE_IN_REGISTER, .reg = op->number };

        /* libdw starts with the CFA even where the expression ignores it. */
        bool has_cfa = take(&expression, DW_OP_call_frame_cfa);
        struct expression after_cfa = expression;
        if (take_register(&expression, &place.reg, &place.offset) && expression.remaining == 0)
                return place;

        place = (struct unwind_place){ .how = PLACE_AT_CFA };
        if (has_cfa && take_addend(&after_cfa, &place.offset) && after_cfa.remaining == 0)
                return place;
        return (struct unwind_place){ .how = PLACE_UNKNOWN };
}

/* libdw reports some registers that a function never touches as undefined, so only for the return
 * address does `*is_undefined` mean anything. */
static struct unwind_place place_of(Dwarf_Frame *frame, int reg, bool *is_undefined)
{
        Dwarf_Op storage[3], *ops;
        size_t count;

        *is_undefined = false;
        if (dwarf_frame_register(frame, reg, storage, &ops, &count) != 0)
                return (struct unwind_place){ .how = PLACE_UNKNOWN };
        if (count > 0)
                return match_place((struct expression){ ops, count });

        *is_undefined = ops != NULL;
        return (struct unwind_place){ .how = PLACE_UNCHANGED };
}

/* On arm64 the PLT pushes 16 bytes before it enters the resolver of lazy binding. glibc's rows
 * leave them out of the frame, which puts the return address above the CFA and makes the caller
 * appear twice. */
static void correct_resolver(_unused_ struct unwind_rule *rule)
{
#ifdef UNWIND_ARM64
        struct unwind_place *places[] = { &rule->return_address, &rule->fp, &rule->base };
        if (rule->kind != UNWIND_REGISTER || rule->return_address.how != PLACE_AT_CFA ||
            rule->return_address.offset != 8 || rule->cfa_offset > INT32_MAX - 16)
                return;

        rule->cfa_offset += 16;
        for (size_t i = 0; i < ARRAY_SIZE(places); i++)
                if (places[i]->how == PLACE_AT_CFA)
                        places[i]->offset = (int32_t)((int64_t)places[i]->offset - 16);
#endif
}

bool cfi_rule_complete(struct unwind_rule *rule, int return_register)
{
        struct unwind_place *place = &rule->return_address;

        if (place->how == PLACE_UNCHANGED && return_register < REGISTER_COUNT)
                *place = (struct unwind_place){ .how = PLACE_IN_REGISTER, .reg = return_register };
        correct_resolver(rule);
        return place->how != PLACE_UNCHANGED && place->how != PLACE_UNKNOWN;
}

struct unwind_rule cfi_rule_of(Dwarf_Frame *frame)
{
        const struct unwind_rule unsupported = { .kind = UNWIND_UNSUPPORTED };
        struct unwind_rule rule = { 0 };
        bool is_signal, is_undefined;

        int return_register =
                dwarf_frame_info(frame, /* start= */ NULL, /* end= */ NULL, &is_signal);
        if (return_register < 0)
                return unsupported;
        if (is_signal)
                return (struct unwind_rule){ .kind = UNWIND_SIGNAL };

        rule.return_address = place_of(frame, return_register, &is_undefined);
        if (is_undefined)
                return (struct unwind_rule){ .kind = UNWIND_ROOT };

        Dwarf_Op *ops;
        size_t count;
        if (dwarf_frame_cfa(frame, &ops, &count) != 0)
                return unsupported;
        rule.kind = match_cfa((struct expression){ ops, count }, &rule);

        /* In functions such as longjmp(), the caller's stack pointer is not the CFA. */
        enum unwind_how sp = place_of(frame, REGISTER_SP, &is_undefined).how;
        if (rule.kind == UNWIND_UNSUPPORTED || (sp != PLACE_UNCHANGED && sp != PLACE_UNKNOWN))
                return unsupported;

        rule.fp = place_of(frame, REGISTER_FP, &is_undefined);
        rule.base = place_of(frame, REGISTER_BASE, &is_undefined);
        for (int reg = 0; reg < REGISTER_COUNT; reg++)
                if (REGISTERS_CALLEE_SAVED >> reg & 1 &&
                    place_of(frame, reg, &is_undefined).how != PLACE_UNCHANGED)
                        rule.clobbered |= 1U << reg;

        return cfi_rule_complete(&rule, return_register) ? rule : unsupported;
}
