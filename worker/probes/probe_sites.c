/* A line is executed each time that control comes to it from another line, and each time round a
 * loop that stays within it, as gcov has it. That is the sum of its blocks' counts, less the edges
 * between those blocks that close no loop. The count of every block and edge is a sum of the hits
 * of some probes and of how often they branched, so a line's is too. */

#include "worker/probes/probe_sites.h"

#include "lib/base/hashmap.h"

enum visit {
        VISIT_OUTSIDE, /* the block has no part of the line at hand */
        VISIT_NOT_YET,
        VISIT_OPEN,
        VISIT_DONE
};

struct block_plan {
        uint32_t site;   /* plus one, or 0 */
        bool is_derived; /* from the edges that lead to it */
        enum visit visit;
        uint32_t edges_seen;
};

struct planner {
        const struct flow *flow;
        struct planned_function *out;
        struct hashmap site_of_step; /* plus one */
        VECTOR(struct block_plan) blocks;
        uint32_t indirect_jumps;
        u32_vector line_blocks; /* those of the line at hand */
        u32_vector path;
        bool has_ambiguous_cases;
        bool is_unknown; /* the line at hand needs a block that cannot be counted */
        int failure;
};

static void planner_free(struct planner *planner)
{
        hashmap_free(&planner->site_of_step);
        vector_free(&planner->blocks);
        vector_free(&planner->line_blocks);
        vector_free(&planner->path);
}

/* Returns NULL if memory ran out. */
static struct probe_site *site_at(struct planner *planner, uint32_t index)
{
        const struct flow_step *step = &planner->flow->steps.items[index];
        site_vector *sites = &planner->out->sites;
        uint32_t number = hashmap_get(&planner->site_of_step, index);

        if (!number) {
                struct probe_site site = { step->file_offset, step->traits.test };
                site.action.is_stepped = step->traits.cost == COST_STEPPED;
                number = sites->count + 1;
                if (vector_push(sites, site) < 0 ||
                    hashmap_put(&planner->site_of_step, index, number) < 0)
                        return NULL;
        }
        planner->blocks.items[step->block].site = number;
        return &sites->items[number - 1];
}

/* Any instruction of the first block tells of a call, if the return address can be found from it.
 * Other functions jump into hand-written ones, so there the probe stays as early as it can. */
static int count_entry(struct planner *planner, bool prefers_branch)
{
        const struct flow *flow = planner->flow;
        const struct flow_block *block = &flow->blocks.items[flow->entry];
        bool may_move = flow->is_compiled && !flow->has_hidden_edges && !flow->is_uncertain;
        enum probe_cost best_cost = COST_REFUSED;
        uint32_t best = 0, best_offset = 0, offset = 0;

        for (uint32_t i = block->first; i <= block->last; i++) {
                const struct probe_traits *traits = &flow->steps.items[i].traits;

                if (traits->cost > best_cost ||
                    (may_move && prefers_branch && traits->cost == COST_EMULATED)) {
                        best = i;
                        best_cost = traits->cost;
                        best_offset = offset;
                }
                if (traits->hides_return || (!may_move && !traits->is_landing_mark &&
                                             (best_cost != COST_REFUSED || flow->is_uncertain)))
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

static bool can_undo_reentries(const struct flow *flow)
{
        for (uint32_t i = flow->blocks.items[flow->entry].first_jumper; i != NO_BLOCK;
             i = flow->blocks.items[i].next_jumper)
                if (flow->is_uncertain || flow_last_step(flow, i)->traits.cost == COST_REFUSED)
                        return false;
        return true;
}

/* The entry is site 0, which is what `action.entry` says unless it is changed. */
static int plan_calls(struct planner *planner, bool with_lines)
{
        const struct flow *flow = planner->flow;
        bool prefers_branch = flow->blocks.items[flow->entry].target == flow->entry ||
                              (with_lines && flow_last_step(flow, flow->entry)->instruction.kind ==
                                                     INSTRUCTION_CONDITIONAL);

        int r = can_undo_reentries(flow) ? count_entry(planner, prefers_branch) : 0;
        if (r == 0) {
                planner->out->flags &= ~PLANNED_CALLS;
                planner->out->problem =
                        "its calls are not counted: the kernel cannot probe its first instructions";
        }
        if (r <= 0)
                return r;

        for (uint32_t i = flow->blocks.items[flow->entry].first_jumper; i != NO_BLOCK;
             i = flow->blocks.items[i].next_jumper) {
                struct probe_site *site = site_at(planner, flow->blocks.items[i].last);
                if (!site)
                        return -ENOMEM;
                site->action.roles |= PROBE_UNDOES_CALL;
        }
        return 0;
}

static bool is_continued(const struct flow *flow, uint32_t block)
{
        return block > 0 && flow->blocks.items[block - 1].continues;
}

static bool follows_call(const struct flow *flow, uint32_t block)
{
        return is_continued(flow, block) &&
               flow_last_step(flow, block - 1)->instruction.kind == INSTRUCTION_CALL;
}

static int plan_block(struct planner *planner, uint32_t index)
{
        const struct flow *flow = planner->flow;
        const struct flow_block *block = &flow->blocks.items[index];
        const struct flow_step *last = flow_last_step(flow, index);
        struct block_plan *plan = &planner->blocks.items[index];

        if (last->instruction.kind == INSTRUCTION_CONDITIONAL &&
            last->traits.cost != COST_REFUSED) {
                struct probe_site *site = site_at(planner, block->last);
                if (site)
                        site->reports_branch = true;
                return site ? 0 : -ENOMEM;
        }
        if (plan->site)
                return 0;

        uint32_t best = block->first;
        bool is_filler = true;
        for (uint32_t i = block->first; i <= block->last; i++) {
                is_filler &= flow_step_is_filler(&flow->steps.items[i]);
                if (flow->steps.items[i].traits.cost >= flow->steps.items[best].traits.cost)
                        best = i;
        }

        enum probe_cost cost = flow->steps.items[best].traits.cost;
        bool has_known_edges = index != flow->entry && !flow->has_hidden_edges &&
                               !follows_call(flow, index) &&
                               (is_continued(flow, index) || block->first_jumper != NO_BLOCK);
        plan->is_derived = cost != COST_EMULATED && block->target == NO_BLOCK &&
                           (has_known_edges || (is_filler && index != flow->entry));
        return plan->is_derived || cost == COST_REFUSED || site_at(planner, best) ? 0 : -ENOMEM;
}

static void add_term(struct planner *planner, uint32_t block, int per_hit, int per_taken)
{
        uint32_t site = planner->blocks.items[block].site;

        if (!site ||
            (per_taken && planner->out->sites.items[site - 1].action.test == PROBE_TEST_NONE))
                planner->is_unknown = true;
        else if (vector_push(&planner->out->terms, (struct count_term){ site - 1, (int16_t)per_hit,
                                                                        (int16_t)per_taken }) < 0)
                planner->failure = -ENOMEM;
}

static bool is_conditional(const struct planner *planner, uint32_t block)
{
        return flow_last_step(planner->flow, block)->instruction.kind == INSTRUCTION_CONDITIONAL;
}

static void add_jump(struct planner *planner, uint32_t from, int sign)
{
        if (is_conditional(planner, from))
                add_term(planner, from, 0, sign);
        else
                add_term(planner, from, sign, 0);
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
                if (is_conditional(planner, block - 1)) {
                        add_term(planner, block - 1, sign, -sign);
                        return;
                }
        }
        add_term(planner, block, sign, 0);
}

/* How often a block went on into the next. */
static void add_continuation(struct planner *planner, uint32_t from, int sign)
{
        if (is_conditional(planner, from)) {
                add_term(planner, from, sign, -sign);
        } else if (follows_call(planner->flow, from + 1)) {
                add_block(planner, from + 1, sign);
                add_jumps_to(planner, from + 1, -sign);
        } else {
                add_block(planner, from, sign);
        }
}

static bool has_listed_edges(const struct flow *flow, uint32_t block)
{
        return is_continued(flow, block) || flow->blocks.items[block].first_jumper != NO_BLOCK;
}

/* The line at hand has an indirect jump, which may lead to `block`. It did so as often as the block
 * was entered by no listed edge, unless another such jump may have. Returns whether that is the
 * only way in. */
static bool subtract_table_edge(struct planner *planner, uint32_t block)
{
        const struct flow *flow = planner->flow;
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
                add_continuation(planner, block - 1, 1);
        return is_case;
}

/* Subtracts a block's edge if it stays in the line and closes no loop, which one to an open block
 * does. Returns the block that it is known to lead to then, or NO_BLOCK. */
static uint32_t subtract_edge(struct planner *planner, uint32_t from, uint32_t edge)
{
        const struct flow_block *block = &planner->flow->blocks.items[from];
        bool is_indirect = flow_jumps_indirectly(planner->flow, from);
        uint32_t to = is_indirect        ? planner->line_blocks.items[edge]
                      : edge == 0        ? block->target
                      : block->continues ? from + 1
                                         : NO_BLOCK;

        if (to == NO_BLOCK || planner->blocks.items[to].visit == VISIT_OUTSIDE ||
            planner->blocks.items[to].visit == VISIT_OPEN)
                return NO_BLOCK;
        if (is_indirect)
                return subtract_table_edge(planner, to) ? to : NO_BLOCK;

        (edge == 0 ? add_jump : add_continuation)(planner, from, -1);
        return to;
}

/* Walks the line's blocks depth first. */
static void subtract_inner_edges(struct planner *planner, uint32_t root)
{
        struct block_plan *plans = planner->blocks.items;
        u32_vector *path = &planner->path;
        if (plans[root].visit != VISIT_NOT_YET)
                return;

        plans[root].visit = VISIT_OPEN;
        path->items[path->count++] = root;
        while (path->count > 0) {
                uint32_t from = *vector_last(path), edge = plans[from].edges_seen++;
                if (edge ==
                    (flow_jumps_indirectly(planner->flow, from) ? planner->line_blocks.count : 2)) {
                        plans[from].visit = VISIT_DONE;
                        path->count--;
                        continue;
                }

                uint32_t to = subtract_edge(planner, from, edge);
                if (to != NO_BLOCK && plans[to].visit == VISIT_NOT_YET) {
                        plans[to].visit = VISIT_OPEN;
                        path->items[path->count++] = to;
                }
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

struct line_step {
        uint32_t line;
        uint32_t step;
};

/* `steps` are all those of one line. */
static int plan_line(struct planner *planner, const struct line_step *steps, size_t count)
{
        const struct flow_step *all = planner->flow->steps.items;
        struct planned_function *out = planner->out;
        struct planned_line line = { all[steps[0].step].file_offset, out->terms.count };
        u32_vector *blocks = &planner->line_blocks;

        planner->is_unknown = false;
        blocks->count = 0;
        for (size_t i = 0; i < count; i++) {
                uint32_t block = all[steps[i].step].block;
                struct block_plan *plan = &planner->blocks.items[block];
                if (plan->visit != VISIT_OUTSIDE)
                        continue;

                add_block(planner, block, 1);
                blocks->items[blocks->count++] = block;
                plan->visit = VISIT_NOT_YET;
                plan->edges_seen = 0;
        }

        /* In `for (...) if (x)`, only some rounds stay in the line, and the rest come back to the
         * increment. A walk from there has the loop closed by the edge of just those that stay. */
        for (size_t i = blocks->count; i-- > 0;)
                if (follows_other_line(planner, blocks->items[i]))
                        subtract_inner_edges(planner, blocks->items[i]);
        vector_foreach(block, blocks)
                subtract_inner_edges(planner, *block);
        vector_foreach(block, blocks)
                planner->blocks.items[*block].visit = VISIT_OUTSIDE;

        line.term_count = out->terms.count - line.first_term;
        return planner->failure ?: planner->is_unknown ? 0 : vector_push(&out->lines, line);
}

static int compare_line_steps(const void *left, const void *right)
{
        const struct line_step *a = left, *b = right;
        return COMPARE(a->line, b->line) ?: COMPARE(a->step, b->step);
}

static int plan_lines(struct planner *planner)
{
        const struct flow *flow = planner->flow;
        _cleanup_vector_ VECTOR(struct line_step) sorted = { 0 };

        int r = vector_reserve(&planner->path, flow->blocks.count)
                        ?: vector_reserve(&planner->line_blocks, flow->blocks.count);
        for (uint32_t i = 0; i < flow->blocks.count && r == 0; i++) {
                planner->indirect_jumps += flow_jumps_indirectly(flow, i);
                r = plan_block(planner, i);
        }
        for (uint32_t i = 0; i < flow->steps.count && r == 0; i++)
                if (flow->steps.items[i].line)
                        r = vector_push(&sorted,
                                        (struct line_step){ flow->steps.items[i].line, i });

        vector_sort(&sorted, compare_line_steps);
        for (size_t first = 0, end = 0; first < sorted.count && r == 0; first = end) {
                while (end < sorted.count && sorted.items[end].line == sorted.items[first].line)
                        end++;
                r = plan_line(planner, sorted.items + first, end - first);
        }

        if (flow->has_inlined_code && !planner->out->problem)
                planner->out->problem = "it is optimised, so a line's runs include those of loops "
                                        "inlined there, and each visit to code moved from it";
        if (planner->out->lines.count < flow->line_count)
                planner->out->problem = "some of its lines are not counted: the kernel cannot "
                                        "probe their instructions";
        if (planner->has_ambiguous_cases)
                planner->out->problem = "some of its lines are not counted: one holds a whole "
                                        "switch, and other tables of jumps may lead into it too";
        return r;
}

static const char *obstacle_to_lines(const struct flow *flow)
{
        if (!flow->line_count)
                return "its lines are not counted: it has no debug information from a compiler";
        if (flow->is_uncertain)
                return "its lines are not counted: where its instructions start is uncertain";

        vector_foreach(step, &flow->steps)
                if (step->traits.is_exclusive)
                        return "its lines are not counted: probes would break its atomic "
                               "operations";
        return NULL;
}

int probe_sites_plan(const struct flow *flow, bool with_lines, struct planned_function *out)
{
        _cleanup_(planner_free) struct planner planner = { flow, out };
        if (flow->entry == NO_BLOCK) {
                out->flags &= ~PLANNED_CALLS;
                out->problem = "it is not counted: its code cannot be decoded";
                return 0;
        }

        const char *obstacle = with_lines ? obstacle_to_lines(flow) : NULL;
        out->problem = obstacle;

        int r = vector_extend_to(&planner.blocks, flow->blocks.count);
        if (r == 0 && out->flags & PLANNED_CALLS)
                r = plan_calls(&planner, with_lines && !obstacle);
        return r == 0 && with_lines && !obstacle ? plan_lines(&planner) : r;
}
