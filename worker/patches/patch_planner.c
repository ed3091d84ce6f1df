/* A patch displaces the instructions that its jump overlaps. If the function jumps back among them,
 * as a loop at its start does, all up to that jump is displaced, and the loop runs in the stub. */

#include "worker/patches/patch_planner.h"

#include "lib/base/text.h"
#include "lib/worker/reply.h"
#include "worker/patches/jump_targets.h"
#include "worker/patches/stub_code.h"
#include "worker/unwind/page_rows.h"

enum {
        LARGEST_FUNCTION = 4 << 20,
        LONGEST_DISPLACED = 512,
};

#define JUMPED_INTO "something jumps into its first bytes"
#define UNDECODABLE "its code cannot be decoded"

struct function_insn {
        struct instruction decoded;
        const uint8_t *bytes;
        bool is_jumped_to;    /* from within the displaced code */
        bool is_unreached;    /* it is padding after the function's end */
        uint32_t stub_offset; /* of its copy */
        uint32_t field;       /* in that, which leads to its target */
};

struct patch_planner {
        struct loaded_binary *binary;
        struct disassembler *disassembler;
        uint32_t first_function;
        struct stub_image image;
        struct jump_targets targets;

        struct reply_rows rows; /* of one page of the binary */
        uint64_t rows_page;

        /* The current function, with what follows it in its stretch. */
        VECTOR(struct function_insn) insns;
        uint64_t entry;
        uint64_t file_offset;
        size_t first_displaced; /* it comes after any landing mark */
        size_t displaced_end;
};

struct patch_planner *patch_planner_new(struct loaded_binary *binary,
                                        struct disassembler *disassembler, uint32_t first_function)
{
        struct patch_planner *planner = malloc(sizeof(*planner));

        if (planner)
                *planner = (struct patch_planner){ .binary = binary,
                                                   .disassembler = disassembler,
                                                   .first_function = first_function,
                                                   .rows_page = UINT64_MAX };
        return planner;
}

void patch_planner_free(struct patch_planner *planner)
{
        if (!planner)
                return;

        stub_image_free(&planner->image);
        jump_targets_free(&planner->targets);
        reply_rows_free(&planner->rows);
        vector_free(&planner->insns);
        free(planner);
}

static uint64_t end_of(const struct function_insn *insn)
{
        return insn->decoded.address + insn->decoded.length;
}

static bool is_direct_jump(const struct function_insn *insn)
{
        return insn->decoded.has_target && insn->decoded.kind != INSTRUCTION_CALL;
}

static struct move_traits traits_of(const struct function_insn *insn)
{
        return stub_code_traits(&insn->decoded, insn->bytes);
}

/* The rule for an address of the current function, as a walk would find it. */
static struct unwind_rule rule_at(struct patch_planner *planner, uint64_t address)
{
        uint64_t offset = address - planner->entry + planner->file_offset;
        struct reply_rows *rows = &planner->rows;

        if (planner->rows_page != offset >> UNWIND_PAGE_SHIFT) {
                _cleanup_vector_ byte_vector reply = { 0 };
                struct error err = { 0 };

                planner->rows_page = offset >> UNWIND_PAGE_SHIFT;
                int r = page_rows_answer(planner->binary, planner->rows_page, &reply, &err);

                struct cursor cursor = cursor_over(reply.items, reply.count);
                if (r < 0 || !reply_read_rows(&cursor, rows))
                        rows->rows.count = 0;
                planner->image.failed |= r == -ENOMEM;
        }

        size_t count = vector_count_up_to(&rows->rows, start, offset % UNWIND_PAGE_SIZE);
        return count ? rows->rules.items[rows->rows.items[count - 1].rule]
                     : (struct unwind_rule){ .kind = UNWIND_NO_INFORMATION };
}

/* Reads to the end of the function's stretch, or of its size if that is further. Returns 0 if it
 * cannot be decoded, and otherwise 1. */
static int read_function(struct patch_planner *planner, struct code_range function)
{
        uint64_t stretch_end = jump_targets_stretch_end(&planner->targets, function.address);
        struct code_range all = { function.address,
                                  MAX(function.size, stretch_end - function.address) };

        planner->insns.count = 0;
        planner->entry = function.address;
        if (!(jump_targets_at(&planner->targets, function.address) & MARK_INSTRUCTION) ||
            all.size > LARGEST_FUNCTION ||
            !code_file_offset(planner->binary, all, &planner->file_offset) ||
            planner->file_offset == 0 || planner->file_offset + all.size > UINT32_MAX)
                return 0;

        const uint8_t *bytes =
                elf_file_bytes(planner->binary->file, planner->file_offset, all.size);
        for (uint64_t at = 0; at < all.size;) {
                struct function_insn insn = {
                        .decoded = planner->disassembler->decode(planner->disassembler, bytes + at,
                                                                 all.size - at, all.address + at,
                                                                 /* text= */ NULL),
                        .bytes = bytes + at,
                };

                /* On arm64 an unknown instruction has the length of any other. */
                if (insn.decoded.kind == INSTRUCTION_UNKNOWN && insn.decoded.length == 1 &&
                    at < (function.size ?: all.size))
                        return 0;
                if (vector_push(&planner->insns, insn) < 0)
                        return -ENOMEM;
                at += insn.decoded.length;
        }
        return 1;
}

/* A stub takes the return address, the flags and the red zone to be as a call leaves them. */
static bool is_entered_by_call(struct patch_planner *planner)
{
        const struct unwind_rule entry = UNWIND_RULE_ENTRY;
        struct unwind_rule rule = rule_at(planner, planner->entry);

        if (rule.kind != UNWIND_NO_INFORMATION && rule.kind != UNWIND_ROOT &&
            (rule.kind != entry.kind || rule.cfa_register != entry.cfa_register ||
             rule.cfa_offset != entry.cfa_offset))
                return false;

        vector_foreach(insn, &planner->insns) {
                struct move_traits traits = traits_of(insn);

                if (traits.reads_flags)
                        return false;
                if (traits.sets_flags || insn->decoded.kind != INSTRUCTION_OTHER)
                        break;
        }
        return true;
}

/* Returns false if there are too few bytes. One pass is enough: a jump that was passed over is
 * within the displaced code once a later one has extended that. */
static bool choose_displaced(struct patch_planner *planner)
{
        const struct function_insn *insns = planner->insns.items;

        planner->first_displaced = traits_of(&insns[0]).is_landing_mark;
        uint64_t end = (planner->first_displaced ? end_of(&insns[0]) : planner->entry) + PATCH_SIZE;

        for (size_t i = planner->first_displaced; i < planner->insns.count; i++) {
                bool comes_back = is_direct_jump(&insns[i]) &&
                                  insns[i].decoded.target - planner->entry < end - planner->entry;

                if (insns[i].decoded.address < end || comes_back) {
                        end = MAX(end, end_of(&insns[i]));
                        planner->displaced_end = i + 1;
                }
        }
        return end <= end_of(vector_last(&planner->insns));
}

static bool leads_into_displaced(const struct patch_planner *planner,
                                 const struct function_insn *insn)
{
        uint64_t end = end_of(&planner->insns.items[planner->displaced_end - 1]);

        return is_direct_jump(insn) && insn->decoded.target - planner->entry < end - planner->entry;
}

/* The displaced instruction that such a jump leads to. NULL if it leads into the middle of one, or
 * to a landing mark, which may do more than mark. */
static struct function_insn *displaced_target(const struct patch_planner *planner,
                                              const struct function_insn *jump)
{
        for (size_t i = planner->first_displaced; i < planner->displaced_end; i++)
                if (planner->insns.items[i].decoded.address == jump->decoded.target)
                        return &planner->insns.items[i];
        return NULL;
}

static bool has_indirect_jump(const struct patch_planner *planner)
{
        vector_foreach(insn, &planner->insns)
                if (insn->decoded.kind == INSTRUCTION_JUMP && !insn->decoded.has_target)
                        return true;
        return false;
}

/* The displaced code must be entered only at its start, and there only by calls. */
static const char *check_ways_in(struct patch_planner *planner)
{
        struct function_insn *first = &planner->insns.items[planner->first_displaced];
        struct function_insn *last = &planner->insns.items[planner->displaced_end - 1];
        bool holds_loop = last->decoded.address >= first->decoded.address + PATCH_SIZE;

        if (jump_targets_lead_into(&planner->targets, planner->entry, end_of(last)) ||
            end_of(last) - planner->entry > LONGEST_DISPLACED ||
            (holds_loop && has_indirect_jump(planner)))
                return JUMPED_INTO;

        for (const struct function_insn *insn = first; insn <= last; insn++) {
                if (insn->decoded.kind == INSTRUCTION_CALL && insn != last)
                        return holds_loop ? JUMPED_INTO : "a call returns into its first bytes";
                if (!leads_into_displaced(planner, insn))
                        continue;

                struct function_insn *target = displaced_target(planner, insn);
                if (!target)
                        return JUMPED_INTO;
                target->is_jumped_to = true;
        }
        return NULL;
}

/* Code that nothing is seen to reach may be reached in some other way, unless it is padding. */
static const char *check_displaced(struct patch_planner *planner)
{
        bool is_reached = true;

        for (size_t i = planner->first_displaced; i < planner->displaced_end; i++) {
                struct function_insn *insn = &planner->insns.items[i];
                struct move_traits traits = traits_of(insn);

                is_reached |= insn->is_jumped_to;
                insn->is_unreached = !is_reached;
                if (!is_reached && !traits.is_padding)
                        return JUMPED_INTO;
                if (is_reached && !traits.is_movable)
                        return "its first instructions cannot be moved";
                is_reached &= instruction_falls_through(&insn->decoded);
        }
        return NULL;
}

static const char *find_obstacle(struct patch_planner *planner)
{
        if (!is_entered_by_call(planner))
                return "it is not entered as a function is";
        if (!choose_displaced(planner))
                return "it is shorter than a jump";

        return check_ways_in(planner) ?: check_displaced(planner);
}

static void write_displaced(struct patch_planner *planner)
{
        struct function_insn *first = &planner->insns.items[planner->first_displaced];
        struct function_insn *last = &planner->insns.items[planner->displaced_end - 1];
        struct stub_image *image = &planner->image;

        for (struct function_insn *insn = first; insn <= last; insn++) {
                uint64_t address = insn->decoded.address;
                if (insn->is_unreached)
                        continue;

                struct stub_origin origin = { image->code.count,
                                              address - planner->entry + planner->file_offset };
                stub_image_add_span(image, origin, rule_at(planner, address));
                insn->stub_offset = origin.start;
                insn->field = stub_code_move(image, &insn->decoded, insn->bytes);
        }

        if (!last->is_unreached && instruction_falls_through(&last->decoded) &&
            last->decoded.kind != INSTRUCTION_CALL) {
                stub_image_add_span(image, (struct stub_origin){ .start = image->code.count },
                                    rule_at(planner, end_of(last)));
                stub_image_relocate(image, stub_code_jump(image), RELOCATE_NEAR, end_of(last));
        }

        for (const struct function_insn *insn = first; insn <= last; insn++) {
                if (leads_into_displaced(planner, insn))
                        stub_image_link(image, insn->field,
                                        displaced_target(planner, insn)->stub_offset);
                else if (insn->decoded.has_target)
                        stub_image_relocate(image, insn->field, RELOCATE_NEAR,
                                            insn->decoded.target);
        }
}

static int write_stub(struct patch_planner *planner, uint32_t function)
{
        const struct function_insn *first = &planner->insns.items[planner->first_displaced];
        struct unwind_rule rule = rule_at(planner, planner->entry);
        struct function_patch patch = { .address = first->decoded.address };

        if (rule.kind == UNWIND_NO_INFORMATION)
                rule = (struct unwind_rule)UNWIND_RULE_ENTRY;

        memcpy(patch.original, first->bytes, PATCH_SIZE);
        patch.stub_offset = stub_code_count(&planner->image, function, rule);
        write_displaced(planner);
        return vector_push(&planner->image.patches, patch);
}

static int plan(struct patch_planner *planner, struct code_range range, uint32_t function,
                const char **obstacle)
{
        /* Go moves its stacks, and has threads that the C library knows nothing of. */
        *obstacle = "it is in a program of Go's";
        if (planner->binary->is_go)
                return 0;

        if (jump_targets_find(&planner->targets, planner->binary, planner->disassembler) == -ENOMEM)
                return -ENOMEM;

        int r = read_function(planner, range);
        if (r < 0)
                return r;

        *obstacle = r > 0 ? find_obstacle(planner) : UNDECODABLE;
        return *obstacle ? 0 : write_stub(planner, function);
}

int patch_planner_add(struct patch_planner *planner, struct code_range function,
                      const char **obstacle)
{
        int r = plan(planner, function, planner->first_function + planner->image.function_count,
                     obstacle);
        if (r < 0)
                return r;

        planner->image.function_count += !*obstacle;
        return 0;
}

static bool is_hook(const struct symbol *symbol)
{
        const char *rest = text_after(symbol->name, "_dl_debug_state");

        return rest && (!rest[0] || rest[0] == '@');
}

int patch_planner_hook_loader(struct patch_planner *planner, uint64_t *address)
{
        const struct symbols *symbols = &planner->binary->symbols;
        const struct symbol *hook = NULL;
        const char *obstacle;

        vector_foreach(symbol, &symbols->sorted)
                hook = is_hook(symbol) ? symbol : hook;
        vector_foreach(symbol, &symbols->aliases)
                hook = is_hook(symbol) ? symbol : hook;

        *address = hook ? hook->address : 0;
        if (!hook)
                return 0;

        /* Without it, the recorder finds that later libraries were never asked about. */
        return plan(planner, (struct code_range){ hook->address, hook->size }, LOADER_HOOK,
                    &obstacle);
}

int patch_planner_write_reply(struct patch_planner *planner, byte_vector *reply)
{
        return planner->image.patches.count ? stub_image_write_reply(&planner->image, reply) : 0;
}
