#include "worker/probes/probe_flow.h"

#include <assert.h>
#include <dwarf.h>

#include "lib/base/interner.h"
#include "worker/elf/dwarf_units.h"

enum {
        LARGEST_FUNCTION = 1 << 20
};

/* What is known of each byte. */
enum {
        BYTE_STARTS = 1 << 0,    /* an instruction starts here */
        BYTE_CONTINUES = 1 << 1, /* it is a later byte of an instruction */
        BYTE_LEADS = 1 << 2,     /* a basic block starts here */
        BYTE_HAS_ROW = 1 << 3,   /* the line table has a row for it */
};

/* The indexes of a function's parts. */
enum {
        HOT,
        COLD,
};

/* A contiguous part of the function. */
struct part {
        struct code_range range;
        uint64_t file_offset;
        const uint8_t *bytes;
        byte_vector marks; /* BYTE_ flags, for each byte */
};

struct search {
        struct loaded_binary *binary;
        struct disassembler *disassembler;
        struct probe_flow *flow;
        struct part parts[2];
        u64_vector pending;    /* addresses in the parts that are yet to be decoded */
        struct interner lines; /* by line number and path */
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

void probe_flow_free(struct probe_flow *flow)
{
        vector_free(&flow->insns);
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

/* Leaves the part empty if the range is too large, or is not code in the file. */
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

/* Does nothing for an address outside the function. */
static int start_block_at(struct search *search, uint64_t address)
{
        uint8_t *mark = mark_at(search, address);
        if (!mark)
                return 0;

        *mark |= BYTE_LEADS;
        return vector_push(&search->pending, address);
}

static struct flow_insn decode(const struct search *search, const struct part *part,
                               uint64_t offset)
{
        struct flow_insn insn = { .bytes = part->bytes + offset,
                                  .file_offset = part->file_offset + offset };
        char text[INSTRUCTION_TEXT_SIZE];

        insn.decoded = search->disassembler->decode(search->disassembler, insn.bytes,
                                                    part->range.size - offset,
                                                    part->range.address + offset, text);
        if (insn.decoded.kind != INSTRUCTION_UNKNOWN || insn.decoded.length > 1)
                insn.traits = probe_traits_of(&insn.decoded, insn.bytes, text);
        return insn;
}

/* Queues the addresses that can run after an instruction. */
static int follow(struct search *search, const struct instruction *instruction)
{
        uint64_t next = instruction->address + instruction->length;
        bool jumps = instruction->kind == INSTRUCTION_JUMP ||
                     instruction->kind == INSTRUCTION_CONDITIONAL;

        search->has_indirect_jump |= jumps && !instruction->has_target;
        if (instruction->kind == INSTRUCTION_CALL && instruction->has_target &&
            instruction->target != search->parts[HOT].range.address &&
            part_at(search, instruction->target))
                search->flow->is_uncertain = true;

        if (jumps && instruction->has_target) {
                int r = start_block_at(search, instruction->target);
                if (r < 0)
                        return r;
        }

        if (!instruction_falls_through(instruction) ||
            part_at(search, next) != part_at(search, instruction->address))
                return 0;
        if (jumps || instruction->kind == INSTRUCTION_CALL)
                return start_block_at(search, next);
        return vector_push(&search->pending, next);
}

static int visit(struct search *search, uint64_t address)
{
        struct part *part = part_at(search, address);
        assert(part);

        uint8_t *marks = mark_at(search, address);
        if (*marks & BYTE_CONTINUES)
                search->flow->is_uncertain = true;
        if (*marks & (BYTE_STARTS | BYTE_CONTINUES))
                return 0;

        /* On x86 there is no telling where the instruction after an unknown one starts. On arm64
         * an unknown one has the length of any other. */
        struct flow_insn insn = decode(search, part, address - part->range.address);
        if (insn.decoded.kind == INSTRUCTION_UNKNOWN && insn.decoded.length == 1) {
                search->flow->is_uncertain = true;
                return 0;
        }

        marks[0] |= BYTE_STARTS;
        for (size_t i = 1; i < insn.decoded.length; i++) {
                if (marks[i])
                        search->flow->is_uncertain = true;
                marks[i] |= BYTE_CONTINUES;
        }

        int r = vector_push(&search->flow->insns, insn);
        if (r < 0)
                return r;

        return follow(search, &insn.decoded);
}

/* Decodes all that can be reached from `root`. */
static int explore(struct search *search, uint64_t root)
{
        int r = start_block_at(search, root);
        if (r < 0)
                return r;

        while (search->pending.count > 0) {
                r = visit(search, search->pending.items[--search->pending.count]);
                if (r < 0)
                        return r;
        }
        return 0;
}

static uint64_t row_address(Dwarf_Lines *rows, size_t index)
{
        Dwarf_Addr address = 0;
        dwarf_lineaddr(dwarf_onesrcline(rows, index), &address);
        return address;
}

/* The index of the first row at or above `address`. */
static size_t find_row(Dwarf_Lines *rows, size_t count, uint64_t address)
{
        size_t low = 0, high = count;

        while (low < high) {
                size_t middle = low + (high - low) / 2;
                if (row_address(rows, middle) < address)
                        low = middle + 1;
                else
                        high = middle;
        }
        return low;
}

static int explore_rows(struct search *search, const struct part *part, Dwarf_Lines *rows,
                        size_t count)
{
        for (size_t i = find_row(rows, count, part->range.address); i < count; i++) {
                uint64_t address = row_address(rows, i);
                if (part_at(search, address) != part)
                        break;

                bool ends_sequence = false;
                dwarf_lineendsequence(dwarf_onesrcline(rows, i), &ends_sequence);
                if (ends_sequence)
                        continue;

                uint8_t *mark = mark_at(search, address);
                if (!(*mark & BYTE_STARTS)) {
                        int r = explore(search, address);
                        if (r < 0)
                                return r;
                }
                *mark |= BYTE_HAS_ROW;
        }
        return 0;
}

static int explore_line_table(struct search *search)
{
        int r = loaded_binary_find_scopes(search->binary, search->parts[HOT].range.address,
                                          &search->scopes);
        if (r < 0)
                return r;

        /* Assemblers give their units this language, whatever the processor. */
        Dwarf_Die unit;
        if (search->scopes.count == 0 || !unit_of_die(&search->scopes.functions[0], &unit) ||
            dwarf_srclang(&unit) == DW_LANG_Mips_Assembler)
                return 0;

        Dwarf_Lines *rows;
        size_t count;
        if (dwarf_getsrclines(&unit, &rows, &count) != 0)
                return 0;

        search->flow->is_compiled = true;
        r = explore_rows(search, &search->parts[HOT], rows, count);
        if (r < 0)
                return r;

        return explore_rows(search, &search->parts[COLD], rows, count);
}

/* Whether any bytes other than padding were never reached. They may be code, whose jumps are then
 * missing from the graph. */
static bool has_gaps(const struct search *search, const struct part *part)
{
        for (uint64_t offset = 0; offset < part->range.size;) {
                if (part->marks.items[offset]) {
                        offset++;
                        continue;
                }

                struct flow_insn insn = decode(search, part, offset);
                if (!insn.traits.is_padding && insn.decoded.kind != INSTRUCTION_TRAP)
                        return true;
                offset += insn.decoded.length;
        }
        return false;
}

/* Gives an instruction the number of its line. Inlined code belongs to the line that calls it. */
static int number_line(struct search *search, struct flow_insn *insn)
{
        struct debug_scopes *scopes = &search->scopes;
        int r = debug_info_find(search->binary->debug_info, insn->decoded.address, scopes);
        if (r < 0)
                return r;

        struct source_position position =
                scopes->count > 1 ? scopes->call_sites[1] : scopes->position;
        if (!position.path || !position.line || flow_insn_is_filler(insn))
                return 0;

        _cleanup_vector_ byte_vector key = { 0 };
        uint32_t index;
        if (vector_append(&key, &position.line, sizeof(position.line)) < 0 ||
            vector_append(&key, position.path, strlen(position.path)) < 0 ||
            interner_add(&search->lines, key.items, key.count, &index) < 0)
                return -ENOMEM;

        insn->line = index + 1;
        search->flow->has_inlined_code |= scopes->count > 1;
        search->flow->line_count = search->lines.keys.count;
        return 0;
}

static int number_lines(struct search *search)
{
        vector_foreach(insn, &search->flow->insns) {
                int r = number_line(search, insn);
                if (r < 0)
                        return r;
        }
        return 0;
}

static int compare_insns(const void *left, const void *right)
{
        const struct flow_insn *a = left, *b = right;
        return COMPARE(a->decoded.address, b->decoded.address);
}

static bool falls_into(struct search *search, const struct instruction *from,
                       const struct instruction *to)
{
        return instruction_falls_through(from) && from->address + from->length == to->address &&
               part_at(search, from->address) == part_at(search, to->address);
}

static int cut_blocks(struct search *search)
{
        struct probe_flow *flow = search->flow;
        uint32_t line = 0; /* the last one so far in the current block */

        for (uint32_t i = 0; i < flow->insns.count; i++) {
                struct flow_insn *insn = &flow->insns.items[i];
                bool follows = i > 0 && falls_into(search, &insn[-1].decoded, &insn->decoded);
                bool is_leader = *mark_at(search, insn->decoded.address) & BYTE_LEADS;

                /* A jump table can lead to the start of any line. */
                bool may_be_case =
                        search->has_indirect_jump && insn->line && line && insn->line != line;

                if (!follows || is_leader || may_be_case) {
                        if (follows)
                                vector_last(&flow->blocks)->continues = true;

                        struct flow_block block = { .first = i,
                                                    .target = NO_BLOCK,
                                                    .first_jumper = NO_BLOCK };
                        if (vector_push(&flow->blocks, block) < 0)
                                return -ENOMEM;
                        line = 0;
                }

                line = insn->line ?: line;
                insn->block = flow->blocks.count - 1;
                flow->blocks.items[insn->block].last = i;
        }
        return 0;
}

static uint32_t block_at(const struct probe_flow *flow, uint64_t address)
{
        size_t count = vector_count_up_to(&flow->insns, decoded.address, address);
        const struct flow_insn *insn = count ? &flow->insns.items[count - 1] : NULL;
        return insn && insn->decoded.address == address ? insn->block : NO_BLOCK;
}

static void link_blocks(struct probe_flow *flow)
{
        for (uint32_t i = 0; i < flow->blocks.count; i++) {
                const struct instruction *last = &probe_flow_last_insn(flow, i)->decoded;
                struct flow_block *block = &flow->blocks.items[i];

                if (last->has_target && last->kind != INSTRUCTION_CALL)
                        block->target = block_at(flow, last->target);
                if (block->target != NO_BLOCK) {
                        block->next_jumper = flow->blocks.items[block->target].first_jumper;
                        flow->blocks.items[block->target].first_jumper = i;
                }
        }
}

/* GCC sends all of a function's computed gotos through one jump. That jump has no row in the line
 * table, so it would count as a part of whichever line lies before it. This gives it no line. */
static void clear_lines_of_shared_jumps(struct search *search)
{
        struct probe_flow *flow = search->flow;

        for (uint32_t i = 0; i < flow->blocks.count; i++) {
                const struct flow_block *block = &flow->blocks.items[i];
                struct flow_insn *insn = &flow->insns.items[block->first];
                if (block->first != block->last || !probe_flow_jumps_indirectly(flow, i) ||
                    *mark_at(search, insn->decoded.address) & BYTE_HAS_ROW)
                        continue;

                for (uint32_t from = block->first_jumper; from != NO_BLOCK;
                     from = flow->blocks.items[from].next_jumper)
                        if (probe_flow_last_insn(flow, from)->line != insn->line)
                                insn->line = 0;
        }
}

/* Finds the instructions, in no particular order. */
static int find_instructions(struct search *search, struct code_range hot, struct code_range cold)
{
        int r = open_part(search->binary, hot, &search->parts[HOT]);
        if (r < 0)
                return r;

        r = open_part(search->binary, cold, &search->parts[COLD]);
        if (r < 0)
                return r;

        r = explore(search, hot.address);
        if (r < 0)
                return r;

        return explore_line_table(search);
}

int probe_flow_build(struct loaded_binary *binary, struct disassembler *disassembler,
                     struct code_range hot, struct code_range cold, bool with_lines,
                     struct probe_flow *out)
{
        assert(out->insns.count == 0 && out->blocks.count == 0);

        _cleanup_(search_free) struct search search = {
                .binary = binary,
                .disassembler = disassembler,
                .flow = out,
        };

        out->entry = NO_BLOCK;
        int r = find_instructions(&search, hot, cold);
        if (r < 0)
                return r;

        vector_sort(&out->insns, compare_insns);
        if (with_lines && out->is_compiled) {
                r = number_lines(&search);
                if (r < 0)
                        return r;
        }

        r = cut_blocks(&search);
        if (r < 0)
                return r;

        link_blocks(out);
        clear_lines_of_shared_jumps(&search);
        out->entry = block_at(out, hot.address);
        out->has_hidden_edges = search.has_indirect_jump || has_gaps(&search, &search.parts[HOT]) ||
                                has_gaps(&search, &search.parts[COLD]);
        return 0;
}

bool probe_flow_may_loop_through_table(const struct probe_flow *flow)
{
        if (flow->entry == NO_BLOCK)
                return false;

        const struct flow_block *entry = &flow->blocks.items[flow->entry];
        for (uint32_t i = entry->first; i <= entry->last; i++)
                if (flow->insns.items[i].traits.stack_growth > 0)
                        return false;

        for (uint32_t i = 0; i < flow->blocks.count; i++)
                if (probe_flow_jumps_indirectly(flow, i))
                        return true;
        return false;
}
