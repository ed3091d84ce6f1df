/* A line is executed each time that control comes to it from another line, and each time round a
 * loop that stays within it, as gcov has it. That is the sum of its blocks' counts, less the edges
 * between those blocks that close no loop. The count of every block and edge is a sum of the hits
 * of some probes and of how often they branched, so a line's is too. */

#include "worker/probes/probe_sites.h"

#include <assert.h>

#include "lib/base/hashmap.h"

/* The state of a block in the depth-first search of the current line's blocks. */
enum visit {
        VISIT_OUTSIDE, /* it has no instruction of the current line */
        VISIT_NOT_YET,
        VISIT_OPEN, /* it is on the path from the root */
        VISIT_DONE
};

/* The edges out of a block that has no indirect jump. */
enum {
        EDGE_JUMP,
        EDGE_FALL_THROUGH,
        EDGE_COUNT
};

struct block_plan {
        uint32_t site;   /* the number of the site that counts it, plus one; or 0 */
        bool is_derived; /* its count is the sum of the edges that lead to it */
        enum visit visit;
        uint32_t edges_seen;
};

struct planner {
        const struct probe_flow *flow;
        struct planned_function *out;
        struct hashmap site_of_insn; /* a site's number plus one, by the instruction's index */
        VECTOR(struct block_plan) blocks;
        uint32_t indirect_jumps;
        u32_vector line_blocks; /* the blocks of the current line */
        u32_vector path;        /* the stack of the depth-first search */
        bool has_ambiguous_cases;
        bool is_unknown; /* the current line needs a block that cannot be counted */
        int failure;     /* of add_term(), which returns nothing */
};

static void planner_free(struct planner *planner)
{
        hashmap_free(&planner->site_of_insn);
        vector_free(&planner->blocks);
        vector_free(&planner->line_blocks);
        vector_free(&planner->path);
}

/* Finds or adds the site on an instruction, and makes it the one that counts its block. Returns
 * NULL if memory ran out. */
static struct probe_site *site_at(struct planner *planner, uint32_t index)
{
        const struct flow_insn *insn = &planner->flow->insns.items[index];
        site_vector *sites = &planner->out->sites;
        uint32_t number = hashmap_get(&planner->site_of_insn, index);

        if (!number) {
                struct probe_site site = { .file_offset = insn->file_offset,
                                           .action = insn->traits.test };
                site.action.is_stepped = insn->traits.cost == COST_STEPPED;
                site.action.length = insn->decoded.length;
                if (insn->decoded.has_target)
                        site.action.jump_distance =
                                (int32_t)(insn->decoded.target - insn->decoded.address);
                number = sites->count + 1;
                if (vector_push(sites, site) < 0 ||
                    hashmap_put(&planner->site_of_insn, index, number) < 0)
                        return NULL;
        }
        planner->blocks.items[insn->block].site = number;
        return &sites->items[number - 1];
}

/* Puts the probe that counts calls on the cheapest instruction of the first block from which the
 * return address can be found. Other functions jump into the middle of hand-written ones, so there
 * it stays as early as it can. Returns 1, or 0 if no instruction can be probed. */
static int count_entry(struct planner *planner, bool prefers_branch)
{
        const struct probe_flow *flow = planner->flow;
        const struct flow_block *block = &flow->blocks.items[flow->entry];
        bool may_move = flow->is_compiled && !flow->has_hidden_edges && !flow->is_uncertain;
        enum probe_cost best_cost = COST_REFUSED;
        uint32_t best = 0, best_offset = 0, offset = 0;

        for (uint32_t i = block->first; i <= block->last; i++) {
                const struct probe_traits *traits = &flow->insns.items[i].traits;

                if (traits->cost > best_cost ||
                    (may_move && prefers_branch && traits->cost == COST_EMULATED)) {
                        best = i;
                        best_cost = traits->cost;
                        best_offset = offset;
                }

                bool must_stop = !may_move && !traits->is_landing_mark &&
                                 (best_cost != COST_REFUSED || flow->is_uncertain);
                if (traits->hides_return || must_stop)
                        break;
                offset += traits->stack_growth;
        }
        if (best_cost == COST_REFUSED)
                return 0;

        struct probe_site *site = site_at(planner, best);
        if (!site)
                return -ENOMEM;
        site->action.roles = PROBE_COUNTS_CALL;
        site->action.return_offset = best_offset;
        return 1;
}

/* A jump back to the entry would be counted as a call, unless a probe on it takes that back. */
static bool can_undo_reentries(const struct probe_flow *flow)
{
        for (uint32_t i = flow->blocks.items[flow->entry].first_jumper; i != NO_BLOCK;
             i = flow->blocks.items[i].next_jumper)
                if (flow->is_uncertain ||
                    probe_flow_last_insn(flow, i)->traits.cost == COST_REFUSED)
                        return false;
        return true;
}

static bool ends_in_conditional(const struct probe_flow *flow, uint32_t block)
{
        return probe_flow_last_insn(flow, block)->decoded.kind == INSTRUCTION_CONDITIONAL;
}

static int omit_calls(struct planner *planner, const char *problem)
{
        planner->out->flags &= ~PLANNED_CALLS;
        planner->out->problem = problem;
        return 0;
}

static int plan_calls(struct planner *planner, bool with_lines)
{
        const struct probe_flow *flow = planner->flow;

        /* The entry's site has to be number 0, because every `action.entry` is left at that. */
        assert(planner->out->sites.count == 0);

        /* If the first block's branch needs a probe anyway, that one can count the calls too. */
        bool prefers_branch = flow->blocks.items[flow->entry].target == flow->entry ||
                              (with_lines && ends_in_conditional(flow, flow->entry));

        if (flow->has_table_to_entry)
                return omit_calls(planner, "its calls are not counted: a table of jumps may lead "
                                           "back to its first instruction");

        int r = can_undo_reentries(flow) ? count_entry(planner, prefers_branch) : 0;
        if (r < 0)
                return r;
        if (r == 0)
                return omit_calls(planner, "its calls are not counted: the kernel cannot probe its "
                                           "first instructions");

        for (uint32_t i = flow->blocks.items[flow->entry].first_jumper; i != NO_BLOCK;
             i = flow->blocks.items[i].next_jumper) {
                struct probe_site *site = site_at(planner, flow->blocks.items[i].last);
                if (!site)
                        return -ENOMEM;
                site->action.roles |= PROBE_UNDOES_CALL;
        }
        return 0;
}

/* Whether the block before this one can fall through into it. */
static bool is_continued(const struct probe_flow *flow, uint32_t block)
{
        return block > 0 && flow->blocks.items[block - 1].continues;
}

static bool follows_call(const struct probe_flow *flow, uint32_t block)
{
        return is_continued(flow, block) &&
               probe_flow_last_insn(flow, block - 1)->decoded.kind == INSTRUCTION_CALL;
}

static bool has_listed_edges(const struct probe_flow *flow, uint32_t block)
{
        return is_continued(flow, block) || flow->blocks.items[block].first_jumper != NO_BLOCK;
}

/* Decides how a block is counted: by a probe on its branch, by one on its cheapest instruction, or
 * from the edges that lead to it. */
static int plan_block(struct planner *planner, uint32_t index)
{
        const struct probe_flow *flow = planner->flow;
        const struct flow_block *block = &flow->blocks.items[index];
        const struct flow_insn *last = probe_flow_last_insn(flow, index);
        struct block_plan *plan = &planner->blocks.items[index];

        if (ends_in_conditional(flow, index) && last->traits.cost != COST_REFUSED) {
                struct probe_site *site = site_at(planner, block->last);
                if (!site)
                        return -ENOMEM;

                site->reports_branch = true;
                return 0;
        }
        if (plan->site)
                return 0;

        uint32_t best = block->first;
        bool is_filler = true;
        for (uint32_t i = block->first; i <= block->last; i++) {
                is_filler &= flow_insn_is_filler(&flow->insns.items[i]);
                if (flow->insns.items[i].traits.cost >= flow->insns.items[best].traits.cost)
                        best = i;
        }

        enum probe_cost cost = flow->insns.items[best].traits.cost;
        bool has_known_edges = index != flow->entry && !flow->has_hidden_edges &&
                               !follows_call(flow, index) && has_listed_edges(flow, index);
        plan->is_derived = cost != COST_EMULATED && block->target == NO_BLOCK &&
                           (has_known_edges || (is_filler && index != flow->entry));
        if (plan->is_derived || cost == COST_REFUSED)
                return 0;

        return site_at(planner, best) ? 0 : -ENOMEM;
}

/* Adds a term for the site of a block to the current line. The functions after this one add the
 * count of an edge or a block in that way, or subtract it if `sign` is -1. */
static void add_term(struct planner *planner, uint32_t block, int per_hit, int per_taken)
{
        uint32_t site = planner->blocks.items[block].site;

        if (!site ||
            (per_taken && planner->out->sites.items[site - 1].action.test == PROBE_TEST_NONE)) {
                planner->is_unknown = true;
                return;
        }

        struct count_term term = {
                .site = site - 1,
                .per_hit = (int16_t)per_hit,
                .per_taken = (int16_t)per_taken,
        };
        if (vector_push(&planner->out->terms, term) < 0)
                planner->failure = -ENOMEM;
}

static void add_jump(struct planner *planner, uint32_t from, int sign)
{
        if (ends_in_conditional(planner->flow, from))
                add_term(planner, from, /* per_hit= */ 0, /* per_taken= */ sign);
        else
                add_term(planner, from, /* per_hit= */ sign, /* per_taken= */ 0);
}

static void add_jumps_to(struct planner *planner, uint32_t block, int sign)
{
        const struct flow_block *blocks = planner->flow->blocks.items;

        for (uint32_t i = blocks[block].first_jumper; i != NO_BLOCK; i = blocks[i].next_jumper)
                add_jump(planner, i, sign);
}

static void add_block(struct planner *planner, uint32_t block, int sign)
{
        for (; planner->blocks.items[block].is_derived; block--) {
                add_jumps_to(planner, block, sign);
                if (!is_continued(planner->flow, block))
                        return;
                if (ends_in_conditional(planner->flow, block - 1)) {
                        add_term(planner, block - 1, /* per_hit= */ sign, /* per_taken= */ -sign);
                        return;
                }
        }
        add_term(planner, block, /* per_hit= */ sign, /* per_taken= */ 0);
}

/* Adds how often a block fell through into the next. */
static void add_fall_through(struct planner *planner, uint32_t from, int sign)
{
        if (ends_in_conditional(planner->flow, from)) {
                add_term(planner, from, /* per_hit= */ sign, /* per_taken= */ -sign);
        } else if (follows_call(planner->flow, from + 1)) {
                add_block(planner, from + 1, sign);
                add_jumps_to(planner, from + 1, -sign);
        } else {
                add_block(planner, from, sign);
        }
}

/* Subtracts the edge from an indirect jump in the current line to `block`. Its count is that of the
 * block less that of the listed edges into the block, which holds only if the function has no other
 * indirect jump. Returns whether the indirect jump is the only way into the block. */
static bool subtract_table_edge(struct planner *planner, uint32_t block)
{
        const struct probe_flow *flow = planner->flow;
        if (block == flow->entry)
                return false;

        bool is_case = !has_listed_edges(flow, block);
        if (planner->indirect_jumps > 1) {
                planner->is_unknown |= is_case;
                planner->has_ambiguous_cases |= is_case;
                return false;
        }

        add_block(planner, block, -1);
        add_jumps_to(planner, block, 1);
        if (is_continued(flow, block))
                add_fall_through(planner, block - 1, 1);
        return is_case;
}

/* An indirect jump has an edge to each block of the current line. */
static size_t edge_count(const struct planner *planner, uint32_t block)
{
        return probe_flow_jumps_indirectly(planner->flow, block) ? planner->line_blocks.count
                                                                 : EDGE_COUNT;
}

/* Returns NO_BLOCK if the block has no such edge. */
static uint32_t edge_target(const struct planner *planner, uint32_t from, uint32_t edge)
{
        const struct flow_block *block = &planner->flow->blocks.items[from];

        assert(edge < edge_count(planner, from));

        if (probe_flow_jumps_indirectly(planner->flow, from))
                return planner->line_blocks.items[edge];
        if (edge == EDGE_JUMP)
                return block->target;
        return block->continues ? from + 1 : NO_BLOCK;
}

/* Subtracts an edge if it stays in the line and closes no loop. An edge to an open block closes
 * one. Returns the block that the search goes on to, or NO_BLOCK. */
static uint32_t subtract_edge(struct planner *planner, uint32_t from, uint32_t edge)
{
        uint32_t to = edge_target(planner, from, edge);
        if (to == NO_BLOCK || planner->blocks.items[to].visit == VISIT_OUTSIDE ||
            planner->blocks.items[to].visit == VISIT_OPEN)
                return NO_BLOCK;

        if (probe_flow_jumps_indirectly(planner->flow, from))
                return subtract_table_edge(planner, to) ? to : NO_BLOCK;

        if (edge == EDGE_JUMP)
                add_jump(planner, from, -1);
        else
                add_fall_through(planner, from, -1);
        return to;
}

/* Puts a block on the path, unless the search has been there. */
static void open_block(struct planner *planner, uint32_t block)
{
        struct block_plan *plan = &planner->blocks.items[block];
        if (plan->visit != VISIT_NOT_YET)
                return;

        assert(planner->path.count < planner->path.capacity);
        plan->visit = VISIT_OPEN;
        planner->path.items[planner->path.count++] = block;
}

/* Searches the current line's blocks depth first, and subtracts the edges between them. */
static void subtract_inner_edges(struct planner *planner, uint32_t root)
{
        open_block(planner, root);

        while (planner->path.count > 0) {
                uint32_t from = *vector_last(&planner->path);
                struct block_plan *plan = &planner->blocks.items[from];

                if (plan->edges_seen == edge_count(planner, from)) {
                        plan->visit = VISIT_DONE;
                        planner->path.count--;
                        continue;
                }

                uint32_t to = subtract_edge(planner, from, plan->edges_seen++);
                if (to != NO_BLOCK)
                        open_block(planner, to);
        }
}

static bool follows_other_line(const struct planner *planner, uint32_t block)
{
        const struct flow_block *blocks = planner->flow->blocks.items;

        for (uint32_t i = blocks[block].first_jumper; i != NO_BLOCK; i = blocks[i].next_jumper)
                if (planner->blocks.items[i].visit == VISIT_OUTSIDE)
                        return true;
        return is_continued(planner->flow, block) &&
               planner->blocks.items[block - 1].visit == VISIT_OUTSIDE;
}

struct line_insn {
        uint32_t line;
        uint32_t insn;
};

/* `insns` are all those of one line. */
static int plan_line(struct planner *planner, const struct line_insn *insns, size_t count)
{
        const struct flow_insn *all = planner->flow->insns.items;
        struct planned_function *out = planner->out;
        struct planned_line line = { .file_offset = all[insns[0].insn].file_offset,
                                     .first_term = out->terms.count };
        u32_vector *blocks = &planner->line_blocks;

        planner->is_unknown = false;
        blocks->count = 0;
        for (size_t i = 0; i < count; i++) {
                uint32_t block = all[insns[i].insn].block;
                struct block_plan *plan = &planner->blocks.items[block];
                if (plan->visit != VISIT_OUTSIDE)
                        continue;

                add_block(planner, block, 1);
                blocks->items[blocks->count++] = block;
                plan->visit = VISIT_NOT_YET;
                plan->edges_seen = 0;
        }

        /* In `for (...) if (x)`, only some rounds stay in the line. The others leave it, and come
         * back at the increment. Starting the search at such a block makes the edge that closes the
         * loop one that only the rounds which stay take, so no round is counted twice. */
        for (size_t i = blocks->count; i-- > 0;)
                if (follows_other_line(planner, blocks->items[i]))
                        subtract_inner_edges(planner, blocks->items[i]);
        vector_foreach(block, blocks)
                subtract_inner_edges(planner, *block);
        vector_foreach(block, blocks)
                planner->blocks.items[*block].visit = VISIT_OUTSIDE;

        if (planner->failure < 0)
                return planner->failure;
        if (planner->is_unknown)
                return 0;

        line.term_count = out->terms.count - line.first_term;
        return vector_push(&out->lines, line);
}

static int compare_line_insns(const void *left, const void *right)
{
        const struct line_insn *a = left, *b = right;
        return COMPARE(a->line, b->line) ?: COMPARE(a->insn, b->insn);
}

static int plan_blocks(struct planner *planner)
{
        for (uint32_t i = 0; i < planner->flow->blocks.count; i++) {
                if (probe_flow_jumps_indirectly(planner->flow, i))
                        planner->indirect_jumps++;

                int r = plan_block(planner, i);
                if (r < 0)
                        return r;
        }
        return 0;
}

/* Keeps the gravest problem. */
static void note_problem_of_lines(struct planner *planner)
{
        struct planned_function *out = planner->out;

        if (planner->has_ambiguous_cases)
                out->problem = "some of its lines are not counted: one holds a whole "
                               "switch, and other tables of jumps may lead into it too";
        else if (out->lines.count < planner->flow->line_count)
                out->problem = "some of its lines are not counted: the kernel cannot "
                               "probe their instructions";
        else if (planner->flow->has_inlined_code && !out->problem)
                out->problem = "it is optimised, so a line's runs include those of loops "
                               "inlined there, and each visit to code moved from it";
}

static int plan_lines(struct planner *planner)
{
        const struct probe_flow *flow = planner->flow;
        if (vector_reserve(&planner->path, flow->blocks.count) < 0 ||
            vector_reserve(&planner->line_blocks, flow->blocks.count) < 0)
                return -ENOMEM;

        int r = plan_blocks(planner);
        if (r < 0)
                return r;

        _cleanup_vector_ VECTOR(struct line_insn) sorted = { 0 };
        for (uint32_t i = 0; i < flow->insns.count; i++) {
                struct line_insn entry = { flow->insns.items[i].line, i };
                if (entry.line && vector_push(&sorted, entry) < 0)
                        return -ENOMEM;
        }
        vector_sort(&sorted, compare_line_insns);

        for (size_t first = 0, end = 0; first < sorted.count; first = end) {
                while (end < sorted.count && sorted.items[end].line == sorted.items[first].line)
                        end++;

                r = plan_line(planner, sorted.items + first, end - first);
                if (r < 0)
                        return r;
        }

        note_problem_of_lines(planner);
        return 0;
}

static const char *obstacle_to_lines(const struct probe_flow *flow)
{
        if (!flow->line_count)
                return "its lines are not counted: it has no debug information from a compiler";
        if (flow->is_uncertain)
                return "its lines are not counted: where its instructions start is uncertain";

        vector_foreach(insn, &flow->insns)
                if (insn->traits.is_exclusive)
                        return "its lines are not counted: probes would break its atomic "
                               "operations";
        return NULL;
}

int probe_sites_plan(const struct probe_flow *flow, bool with_lines, struct planned_function *out)
{
        _cleanup_(planner_free) struct planner planner = { .flow = flow, .out = out };
        if (flow->entry == NO_BLOCK) {
                out->flags &= ~PLANNED_CALLS;
                out->problem = "it is not counted: its code cannot be decoded";
                return 0;
        }

        out->problem = with_lines ? obstacle_to_lines(flow) : NULL;
        bool counts_lines = with_lines && !out->problem;

        int r = vector_extend_to(&planner.blocks, flow->blocks.count);
        if (r < 0)
                return r;

        if (out->flags & PLANNED_CALLS) {
                r = plan_calls(&planner, counts_lines);
                if (r < 0)
                        return r;
        }
        return counts_lines ? plan_lines(&planner) : 0;
}
