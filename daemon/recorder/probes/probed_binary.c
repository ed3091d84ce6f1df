#include "daemon/recorder/probes/probed_binary.h"

#include <assert.h>

#include "lib/base/text.h"

void probed_binary_free(struct probed_binary *probed)
{
        closep(&probed->fd);
        probe_plan_free(&probed->plan);
        vector_free(&probed->offsets);
        hashmap_free(&probed->hit_offsets);
        free(probed);
}

static int add_hit_offsets(struct probed_binary *probed, const struct probe_site *site)
{
        /* x86 enters the kernel with the address after its one-byte trap. */
        const int64_t distances[] = { 0, 1, site->action.length, site->action.jump_distance };

        for (size_t i = 0; i < ARRAY_SIZE(distances); i++)
                if (hashmap_put(&probed->hit_offsets, site->file_offset + distances[i], true) < 0)
                        return -ENOMEM;
        return 0;
}

int probed_binary_number(struct probed_binary *probed, struct probe_state *states,
                         uint32_t first_probe)
{
        assert(probed->offsets.count == 0);

        if (vector_reserve(&probed->offsets, probed->plan.site_count) < 0)
                return -ENOMEM;
        probed->first_probe = first_probe;

        vector_foreach(function, &probed->plan.functions)
                vector_foreach(site, &function->sites)
                        if (add_hit_offsets(probed, site) < 0)
                                return -ENOMEM;

        vector_foreach(function, &probed->plan.functions) {
                uint32_t functions_first = first_probe + probed->offsets.count;

                vector_foreach(site, &function->sites) {
                        struct probe_action *action =
                                &states[first_probe + probed->offsets.count].action;
                        *action = site->action;
                        action->entry += functions_first;
                        probed->offsets.items[probed->offsets.count++] = site->file_offset;
                }
        }
        return 0;
}

uint64_t probed_binary_function_offset(const struct probed_binary *probed, uint32_t probe)
{
        size_t site = probe - probed->first_probe;

        vector_foreach(function, &probed->plan.functions) {
                if (site < function->sites.count)
                        return function->file_offset;
                site -= function->sites.count;
        }
        return 0;
}

static uint64_t sum_hits(const struct probe_state *states, size_t count)
{
        uint64_t hits = 0;
        for (size_t i = 0; i < count; i++)
                hits += states[i].hits;
        return hits;
}

/* Counting may begin between two probes of one sum, which can then fall below zero. */
static uint64_t at_least_zero(uint64_t sum)
{
        return sum > INT64_MAX ? 0 : sum;
}

static uint64_t count_calls(const struct planned_function *function,
                            const struct probe_state *states)
{
        uint64_t calls = 0;

        for (const struct probe_state *state = states; state < states + function->sites.count;
             state++) {
                if (state->action.roles & PROBE_COUNTS_CALL)
                        calls += state->hits;
                if (state->action.roles & PROBE_UNDOES_CALL)
                        calls -= state->action.test == PROBE_TEST_NONE ? state->hits : state->taken;
        }
        return at_least_zero(calls);
}

static uint64_t count_executions(const struct planned_function *function,
                                 const struct planned_line *line, const struct probe_state *states)
{
        uint64_t sum = 0;

        for (size_t i = 0; i < line->term_count; i++) {
                const struct count_term *term = &function->terms.items[line->first_term + i];
                sum += term->per_hit * states[term->site].hits +
                       term->per_taken * states[term->site].taken;
        }
        return at_least_zero(sum);
}

/* `states` are the function's own. */
static int store_function(const struct probed_binary *probed,
                          const struct planned_function *function, const struct probe_state *states,
                          const struct count_sink *sink)
{
        struct function_count_row row = {
                .source_id = sink->source_id,
                .calls = function->flags & PLANNED_CALLS ? count_calls(function, states)
                                                         : NOT_MEASURED,
                .is_partial = probed->is_partial,
                .omits_inlined = (function->flags & PLANNED_OMITS_INLINED) != 0,
                .alias = function->flags & PLANNED_VERSION ? function->name : NULL
        };
        int r = frames_at_offset(sink->frames, probed->binary, function->file_offset,
                                 &row.frame_id);
        if (r < 0)
                return r;
        session_writer_put(sink->writer, TABLE_FUNCTION_COUNTS, &row);

        vector_foreach(line, &function->lines) {
                struct line_count_row counted = {
                        .source_id = sink->source_id,
                        .executions = count_executions(function, line, states),
                };
                r = frames_at_offset(sink->frames, probed->binary, line->file_offset,
                                     &counted.frame_id);
                if (r < 0)
                        return r;
                session_writer_put(sink->writer, TABLE_LINE_COUNTS, &counted);
        }

        for (size_t i = 0; i < function->sites.count; i++) {
                const struct probe_site *site = &function->sites.items[i];
                if (!site->reports_branch)
                        continue;

                struct branch_count_row counted = { .source_id = sink->source_id,
                                                    .taken = states[i].taken };
                counted.executions = MAX(states[i].hits, counted.taken);
                r = frames_at_offset(sink->frames, probed->binary, site->file_offset,
                                     &counted.frame_id);
                if (r < 0)
                        return r;
                session_writer_put(sink->writer, TABLE_BRANCH_COUNTS, &counted);
        }
        return 0;
}

void probed_binary_notice_copy(struct probed_binary *probed, struct session_writer *writer)
{
        const struct binary *binary = probed->binary;
        if (probed->is_copied || binary->copied_end == 0)
                return;

        vector_foreach(function, &probed->plan.functions) {
                if (function->sites.count == 0 || function->file_offset < binary->copied_start ||
                    function->file_offset >= binary->copied_end)
                        continue;

                probed->is_copied = probed->is_partial = true;
                session_writer_note(writer,
                                    "code of %s, such as %.200s, was remapped to anonymous memory, "
                                    "where it cannot be counted: probes are set in files",
                                    binary->named.row.name, function->name);
                return;
        }
}

int probed_binary_store(struct probed_binary *probed, const struct probe_state *states,
                        const struct count_sink *sink)
{
        states += probed->first_probe;
        uint64_t hits = sum_hits(states, probed->offsets.count) + 1;
        if (!probed->was_in_time ||
            (hits == probed->stored_hits && probed->is_partial == probed->is_stored_as_partial))
                return 0;
        probed->stored_hits = hits;
        probed->is_stored_as_partial = probed->is_partial;

        vector_foreach(function, &probed->plan.functions) {
                /* Of the versions of an IFUNC, only those that ran are stored. */
                bool is_shown = function->flags & PLANNED_VERSION
                                        ? sum_hits(states, function->sites.count) > 0
                                        : function->sites.count > 0;
                if (is_shown) {
                        int r = store_function(probed, function, states, sink);
                        if (r < 0)
                                return r;
                }
                states += function->sites.count;
        }
        return 0;
}

void probed_binary_note_idle_ifuncs(const struct probed_binary *probed,
                                    const struct probe_state *states, struct session_writer *writer)
{
        const size_t most_notes = 3;
        uint64_t hits = 0;
        size_t notes = 0;

        states += probed->first_probe;
        vector_foreach(function, &probed->plan.functions) {
                hits += sum_hits(states, function->sites.count);
                states += function->sites.count;

                /* The versions of one IFUNC come together. */
                if (function != vector_last(&probed->plan.functions) &&
                    text_equal(function->name, function[1].name))
                        continue;
                if (function->flags & PLANNED_VERSION && hits == 0 && notes++ < most_notes)
                        session_writer_note(
                                writer,
                                "%.200s in %s has no count: none of its versions was called",
                                function->name, probed->binary->named.row.name);
                hits = 0;
        }
}
