#include "worker/probes/probe_flow.h"

#include <dwarf.h>

#include "lib/base/interner.h"

enum {
        LARGEST_FUNCTION = 1 << 20
};

/* What is known of each byte. */
enum {
        BYTE_STARTS = 1 << 0,
        BYTE_CONTINUES = 1 << 1,
        BYTE_LEADS = 1 << 2,
        BYTE_HAS_ROW = 1 << 3, /* in the line table */
};

struct part {
        struct code_range range;
        uint64_t file_offset;
        const uint8_t *bytes;
        byte_vector marks;
};

struct search {
        struct loaded_binary *binary;
        struct disassembler *disassembler;
        struct flow *flow;
        struct part parts[2];
        u64_vector pending;
        struct interner lines;
        bool has_indirect_jump;
        struct debug_scopes scopes;
};

static void search_free(struct search *search)
{
        for (size_t i = 0; i < ARRAY_SIZE(search->parts); i++)
                vector_free(&search->parts[i].marks);
        vector_free(&search->pending);
        interner_free(&search->lines);
}

void flow_free(struct flow *flow)
{
        vector_free(&flow->steps);
        vector_free(&flow->blocks);
}

bool code_file_offset(const struct loaded_binary *binary, struct code_range range, uint64_t *out)
{
        vector_foreach(segment, &binary->segments) {
                uint64_t distance = range.address - segment->address;
                if (distance < segment->size && range.size <= segment->size - distance) {
                        *out = segment->file_offset + distance;
                        return elf_file_bytes(binary->file, *out, range.size);
                }
        }
        return false;
}

static int open_part(const struct loaded_binary *binary, struct code_range range, struct part *part)
{
        if (!range.size || range.size > LARGEST_FUNCTION ||
            !code_file_offset(binary, range, &part->file_offset))
                return 0;

        part->range = range;
        part->bytes = elf_file_bytes(binary->file, part->file_offset, range.size);
        return vector_extend_to(&part->marks, range.size);
}

static struct part *part_at(struct search *search, uint64_t address)
{
        for (size_t i = 0; i < ARRAY_SIZE(search->parts); i++)
                if (address - search->parts[i].range.address < search->parts[i].range.size)
                        return &search->parts[i];
        return NULL;
}

static uint8_t *mark_at(struct search *search, uint64_t address)
{
        struct part *part = part_at(search, address);
        return part ? &part->marks.items[address - part->range.address] : NULL;
}

static int lead_to(struct search *search, uint64_t address)
{
        uint8_t *mark = mark_at(search, address);
        if (!mark)
                return 0;

        *mark |= BYTE_LEADS;
        return vector_push(&search->pending, address);
}

static struct flow_step decode(const struct search *search, const struct part *part,
                               uint64_t offset)
{
        struct flow_step step = { .bytes = part->bytes + offset,
                                  .file_offset = part->file_offset + offset };
        char text[INSTRUCTION_TEXT_SIZE];

        step.instruction = search->disassembler->decode(search->disassembler, step.bytes,
                                                        part->range.size - offset,
                                                        part->range.address + offset, text);
        if (step.instruction.kind != INSTRUCTION_UNKNOWN || step.instruction.length > 1)
                step.traits = probe_traits_of(&step.instruction, step.bytes, text);
        return step;
}

static int follow(struct search *search, const struct instruction *instruction)
{
        uint64_t next = instruction->address + instruction->length;
        bool jumps = instruction->kind == INSTRUCTION_JUMP ||
                     instruction->kind == INSTRUCTION_CONDITIONAL;

        search->has_indirect_jump |= jumps && !instruction->has_target;
        if (instruction->kind == INSTRUCTION_CALL && instruction->has_target &&
            instruction->target != search->parts[0].range.address &&
            part_at(search, instruction->target))
                search->flow->is_uncertain = true;

        int r = jumps && instruction->has_target ? lead_to(search, instruction->target) : 0;
        if (r < 0 || !instruction_falls_through(instruction) ||
            part_at(search, next) != part_at(search, instruction->address))
                return r;
        return jumps || instruction->kind == INSTRUCTION_CALL ? lead_to(search, next)
                                                              : vector_push(&search->pending, next);
}

static int visit(struct search *search, uint64_t address)
{
        struct part *part = part_at(search, address);
        uint8_t *marks = mark_at(search, address);

        if (*marks & BYTE_CONTINUES)
                search->flow->is_uncertain = true;
        if (*marks & (BYTE_STARTS | BYTE_CONTINUES))
                return 0;

        /* Where every instruction has one length, an unknown one is no danger. */
        struct flow_step step = decode(search, part, address - part->range.address);
        if (step.instruction.kind == INSTRUCTION_UNKNOWN && step.instruction.length == 1) {
                search->flow->is_uncertain = true;
                return 0;
        }

        marks[0] |= BYTE_STARTS;
        for (size_t i = 1; i < step.instruction.length; i++) {
                if (marks[i])
                        search->flow->is_uncertain = true;
                marks[i] |= BYTE_CONTINUES;
        }
        return vector_push(&search->flow->steps, step) ?: follow(search, &step.instruction);
}

static int explore(struct search *search, uint64_t root)
{
        int r = lead_to(search, root);
        while (r == 0 && search->pending.count > 0)
                r = visit(search, search->pending.items[--search->pending.count]);
        return r;
}

static uint64_t row_address(Dwarf_Lines *rows, size_t index)
{
        Dwarf_Addr address = 0;
        dwarf_lineaddr(dwarf_onesrcline(rows, index), &address);
        return address;
}

static int explore_rows(struct search *search, const struct part *part, Dwarf_Lines *rows,
                        size_t count)
{
        size_t low = 0, high = count;
        while (low < high) {
                size_t middle = low + (high - low) / 2;
                if (row_address(rows, middle) < part->range.address)
                        low = middle + 1;
                else
                        high = middle;
        }

        int r = 0;
        for (; low < count && r == 0 && part_at(search, row_address(rows, low)) == part; low++) {
                bool ends_sequence = false;
                dwarf_lineendsequence(dwarf_onesrcline(rows, low), &ends_sequence);
                if (ends_sequence)
                        continue;

                uint8_t *mark = mark_at(search, row_address(rows, low));
                if (!(*mark & BYTE_STARTS))
                        r = explore(search, row_address(rows, low));
                *mark |= BYTE_HAS_ROW;
        }
        return r;
}

static int explore_line_table(struct search *search)
{
        Dwarf_Lines *rows;
        Dwarf_Die unit;
        size_t count;

        int r = search->binary->debug_info
                        ? debug_info_find(search->binary->debug_info,
                                          search->parts[0].range.address, &search->scopes)
                        : 0;
        if (r < 0 || search->scopes.count == 0 ||
            !dwarf_diecu(&search->scopes.functions[0], &unit, NULL, NULL) ||
            dwarf_srclang(&unit) == DW_LANG_Mips_Assembler ||
            dwarf_getsrclines(&unit, &rows, &count) != 0)
                return r;

        search->flow->is_compiled = true;
        return explore_rows(search, &search->parts[0], rows, count)
                       ?: explore_rows(search, &search->parts[1], rows, count);
}

/* Whether anything but padding was never reached. It may be code, with jumps that we do not know.
 */
static bool has_gaps(const struct search *search, const struct part *part)
{
        for (uint64_t offset = 0; offset < part->range.size;) {
                if (part->marks.items[offset]) {
                        offset++;
                        continue;
                }

                struct flow_step step = decode(search, part, offset);
                if (!step.traits.is_padding && step.instruction.kind != INSTRUCTION_TRAP)
                        return true;
                offset += step.instruction.length;
        }
        return false;
}

/* Inlined code belongs to the line that calls it. */
static int number_line(struct search *search, struct flow_step *step)
{
        struct debug_scopes *scopes = &search->scopes;
        int r = debug_info_find(search->binary->debug_info, step->instruction.address, scopes);
        struct source_position position =
                scopes->count > 1 ? scopes->call_sites[1] : scopes->position;
        if (r < 0 || !position.path || !position.line || flow_step_is_filler(step))
                return r;

        _cleanup_vector_ byte_vector spelled = { 0 };
        uint32_t index;
        if (vector_append(&spelled, &position.line, sizeof(position.line)) < 0 ||
            vector_append(&spelled, position.path, strlen(position.path)) < 0 ||
            interner_add(&search->lines, spelled.items, spelled.count, &index) < 0)
                return -ENOMEM;

        step->line = index + 1;
        search->flow->has_inlined_code |= scopes->count > 1;
        search->flow->line_count = search->lines.keys.count;
        return 0;
}

static int compare_steps(const void *left, const void *right)
{
        const struct flow_step *a = left, *b = right;
        return COMPARE(a->instruction.address, b->instruction.address);
}

static int cut_blocks(struct search *search)
{
        struct flow *flow = search->flow;
        uint32_t line = 0;

        for (uint32_t i = 0; i < flow->steps.count; i++) {
                struct flow_step *step = &flow->steps.items[i];
                const struct instruction *before = i ? &step[-1].instruction : NULL;
                bool follows = before && instruction_falls_through(before) &&
                               before->address + before->length == step->instruction.address &&
                               part_at(search, before->address) ==
                                       part_at(search, step->instruction.address);

                /* A table of jumps can lead to the start of any line. */
                bool may_be_case =
                        search->has_indirect_jump && step->line && line && step->line != line;
                if (!follows || may_be_case ||
                    *mark_at(search, step->instruction.address) & BYTE_LEADS) {
                        if (follows)
                                vector_last(&flow->blocks)->continues = true;
                        if (vector_push(&flow->blocks,
                                        (struct flow_block){ .first = i,
                                                             .target = NO_BLOCK,
                                                             .first_jumper = NO_BLOCK }) < 0)
                                return -ENOMEM;
                        line = 0;
                }

                line = step->line ?: line;
                step->block = flow->blocks.count - 1;
                flow->blocks.items[step->block].last = i;
        }
        return 0;
}

static uint32_t block_at(const struct flow *flow, uint64_t address)
{
        size_t count = vector_count_up_to(&flow->steps, instruction.address, address);
        const struct flow_step *step = count ? &flow->steps.items[count - 1] : NULL;
        return step && step->instruction.address == address ? step->block : NO_BLOCK;
}

static void link_blocks(struct flow *flow)
{
        for (uint32_t i = 0; i < flow->blocks.count; i++) {
                const struct instruction *last = &flow_last_step(flow, i)->instruction;
                struct flow_block *block = &flow->blocks.items[i];

                if (last->has_target && last->kind != INSTRUCTION_CALL)
                        block->target = block_at(flow, last->target);
                if (block->target != NO_BLOCK) {
                        block->next_jumper = flow->blocks.items[block->target].first_jumper;
                        flow->blocks.items[block->target].first_jumper = i;
                }
        }
}

/* GCC sends all of a function's computed gotos through one jump. That has no row of its own, and
 * would pass for a part of whichever line lies before it. */
static void disown_shared_jumps(struct search *search)
{
        struct flow *flow = search->flow;

        for (uint32_t i = 0; i < flow->blocks.count; i++) {
                const struct flow_block *block = &flow->blocks.items[i];
                struct flow_step *step = &flow->steps.items[block->first];
                if (block->first != block->last || !flow_jumps_indirectly(flow, i) ||
                    *mark_at(search, step->instruction.address) & BYTE_HAS_ROW)
                        continue;

                for (uint32_t from = block->first_jumper; from != NO_BLOCK;
                     from = flow->blocks.items[from].next_jumper)
                        if (flow_last_step(flow, from)->line != step->line)
                                step->line = 0;
        }
}

int flow_build(struct loaded_binary *binary, struct disassembler *disassembler,
               struct code_range hot, struct code_range cold, bool with_lines, struct flow *out)
{
        _cleanup_(search_free) struct search search = { binary, disassembler, out };

        out->entry = NO_BLOCK;
        int r = open_part(binary, hot, &search.parts[0])
                        ?: open_part(binary, cold, &search.parts[1]);
        if (r == 0)
                r = explore(&search, hot.address) ?: explore_line_table(&search);

        vector_sort(&out->steps, compare_steps);
        vector_foreach(step, &out->steps)
                if (r == 0 && with_lines && out->is_compiled)
                        r = number_line(&search, step);
        if (r == 0)
                r = cut_blocks(&search);
        if (r < 0)
                return r;

        link_blocks(out);
        disown_shared_jumps(&search);
        out->entry = block_at(out, hot.address);
        out->has_hidden_edges = search.has_indirect_jump || has_gaps(&search, &search.parts[0]) ||
                                has_gaps(&search, &search.parts[1]);
        return 0;
}
