#include <assert.h>

#include "client/output/tui/sheet.h"

#include "client/output/text/assembly_table.h"
#include "client/output/text/cost_row.h"
#include "client/output/text/report_table.h"
#include "client/output/tui/keys.h"
#include "lib/base/text.h"
#include "query/profile/stack_costs.h"
#include "query/views/annotate/annotation.h"
#include "query/views/call_graph.h"
#include "query/views/function_names.h"

enum {
        LONGEST_LIST = 5000
};

struct builder {
        /* A shallow copy that owns only its samples, which are those of the topic's process and
         * system call. */
        struct profile profile;
        const struct session *session;
        const struct sheet_request *request;
        uint32_t function_id;
        struct source source;
        struct sheet *out;
};

static void builder_free(struct builder *builder)
{
        vector_free(&builder->profile.samples);
        vector_free(&builder->profile.stack_ids);
        source_free(&builder->source);
}

void sheet_free(struct sheet *sheet)
{
        table_free(&sheet->table);
        vector_free(&sheet->rows);
        vector_free(&sheet->notes);
        arena_free(&sheet->arena);
        *sheet = (struct sheet){ 0 };
}

static void add_row(struct builder *builder, struct sheet_row row)
{
        builder->out->table.has_failed |= vector_push(&builder->out->rows, row) < 0;
}

static int add_note(struct builder *builder, const char *text)
{
        return text ? vector_push(&builder->out->notes, text) : -ENOMEM;
}

static int take_samples(struct builder *builder, const struct profile *whole)
{
        const struct session *session = builder->session;
        uint64_t process = builder->request->topic.process;
        uint64_t system_call = builder->request->topic.system_call;
        _cleanup_vector_ byte_vector is_kept = { 0 };
        _cleanup_vector_ kernel_work_vector works = { 0 };

        builder->profile = *whole;
        builder->profile.samples = (__typeof__(whole->samples)){ 0 };
        builder->profile.stack_ids = (u32_vector){ 0 };
        if (vector_extend_to(&is_kept, session->threads.count) < 0 ||
            (system_call && profile_kernel_work(whole, &works) < 0))
                return -ENOMEM;

        for (uint32_t id = 1; id < session->threads.count; id++) {
                const struct process_row *own = session_process(session, id);

                is_kept.items[id] = !process || key_of_process(own) == process ||
                                    key_of_program(own) == process;
        }

        for (size_t i = 0; i < whole->samples.count; i++) {
                uint32_t stack_id = whole->stack_ids.items[i];

                if (!is_kept.items[whole->samples.items[i].thread_id] ||
                    (system_call && key_of_system_call(works.items[stack_id].name) != system_call))
                        continue;
                if (vector_push(&builder->profile.samples, whole->samples.items[i]) < 0 ||
                    vector_push(&builder->profile.stack_ids, stack_id) < 0)
                        return -ENOMEM;
        }
        return 0;
}

static uint32_t function_of(const struct builder *builder, const struct tally_row *row)
{
        return builder->session->locations.items[row->location].function_id;
}

static const char *name_of(const struct builder *builder, const struct tally_row *row)
{
        const struct session *session = builder->session;

        if (builder->request->topic.kind == SHEET_PROGRAMS)
                return session_process(session, row->context.member_id)->name;
        if (builder->request->topic.kind == SHEET_PROCESSES)
                return session->processes.items[row->context.process_id].name;
        if (builder->request->topic.kind == SHEET_SYSTEM_CALLS)
                return row->context.system_call;
        if (builder->request->topic.kind == SHEET_MODULES)
                return session_module(session, function_of(builder, row))->label;
        return session->functions.items[function_of(builder, row)].name;
}

static bool is_listed(const struct builder *builder, const struct tally_row *row)
{
        const struct sheet_request *request = builder->request;
        char pid[16] = "";

        if (cost_is_zero(&row->total))
                return false;
        if (request->topic.module &&
            key_of_module(session_module(builder->session, function_of(builder, row))) !=
                    request->topic.module)
                return false;
        if (request->topic.kind == SHEET_PROCESSES)
                snprintf(pid, sizeof(pid), "%u",
                         builder->session->processes.items[row->context.process_id].pid);
        return strcasestr(name_of(builder, row), request->search) ||
               text_after(pid, request->search);
}

static int compare_names(const void *left, const void *right, void *builder)
{
        return strcasecmp(name_of(builder, left), name_of(builder, right));
}

static struct sheet_row describe_listed(struct builder *builder, const struct tally_row *listed)
{
        const struct session *session = builder->session;
        struct sheet_row row = { .weight = listed->self.weight,
                                 .name = name_of(builder, listed),
                                 .next = builder->request->topic };

        if (row.next.kind == SHEET_PROGRAMS) {
                row.key = key_of_program(session_process(session, listed->context.member_id));
                row.next = (struct topic){ .kind = SHEET_MODULES, .process = row.key };
        } else if (row.next.kind == SHEET_PROCESSES) {
                const struct process_row *process =
                        &session->processes.items[listed->context.process_id];

                row.next =
                        (struct topic){ .kind = SHEET_MODULES, .process = key_of_process(process) };
                row.key = row.next.process;
                row.name =
                        arena_printf(&builder->out->arena, "%s (%u)", process->name, process->pid);
        } else if (row.next.kind == SHEET_SYSTEM_CALLS) {
                row.next.kind = SHEET_FUNCTIONS;
                row.key = row.next.system_call = key_of_system_call(row.name);
        } else if (row.next.kind == SHEET_MODULES) {
                row.next.kind = SHEET_FUNCTIONS;
                row.key = row.next.module =
                        key_of_module(session_module(session, function_of(builder, listed)));
        } else {
                row.next = topic_of_function(row.next, SHEET_SOURCE, session,
                                             function_of(builder, listed));
                row.key = row.next.function;
                row.name = name_as_shown(&builder->profile, row.name);
        }
        return row;
}

static int build_list(struct builder *builder, enum dimension by)
{
        const struct sheet_request *request = builder->request;
        bool is_by_total = request->order == SORT_BY_TOTAL && by & BY_CODE;
        struct report_layout layout = { .by = by,
                                        .order = is_by_total ? ORDER_BY_TOTAL : ORDER_BY_SELF };
        _cleanup_vector_ tally_vector rows = { 0 };
        size_t count = 0;

        int r = report_build(&builder->profile, by, layout.order, &rows);
        if (r < 0)
                return r;

        vector_foreach(row, &rows)
                if (is_listed(builder, row))
                        rows.items[count++] = *row;
        if (count > LONGEST_LIST) {
                const char *note =
                        arena_printf(&builder->out->arena,
                                     "these are the hottest %d of %zu; a search finds the others",
                                     LONGEST_LIST, count);

                r = add_note(builder, note);
                if (r < 0)
                        return r;
        }
        count = MIN(count, LONGEST_LIST);
        if (count > 0 && request->order == SORT_BY_NAME)
                qsort_r(rows.items, count, sizeof(*rows.items), compare_names, builder);

        report_table_fill(&builder->out->table, &builder->profile, &layout, &rows, count);
        for (size_t i = 0; i < count; i++)
                add_row(builder, describe_listed(builder, &rows.items[i]));
        return 0;
}

/* A row that only calls others ranks below every row with self cost, and above those with none. */
static uint64_t rank_weight(const struct cost *self, const struct cost *total)
{
        return self->weight ?: total->weight > 0;
}

static void add_source_line(struct builder *builder, const struct annotated_line *line,
                            enum style style)
{
        struct table_data *table = &builder->out->table;
        struct cost_row costs = { .profile = &builder->profile,
                                  .self = &line->self,
                                  .total = &line->total };
        struct sheet_row row = { .weight = rank_weight(&line->self, &line->total), .style = style };

        if (style == STYLE_PLAIN) {
                row.next = topic_of_function(builder->request->topic, SHEET_ASSEMBLY,
                                             builder->session, builder->function_id);
                row.key = row.line_key = row.next.line =
                        key_of_line(builder->session, line->file_id, line->line);
        }
        add_row(builder, row);

        table_add_row(table);
        cost_row_put_listed(table, &costs);
        table_put(table, TEXT_COLUMN("line", SHOW_NUMBER),
                  line->line ? cell_integer(line->line) : CELL_NONE);
        table_put(table, TEXT_COLUMN("source", SHOW_SOURCE),
                  line->text ? table_format(table, "%s", line->text) : CELL_NONE);
}

static int build_source(struct builder *builder)
{
        _cleanup_(annotation_free) struct annotation annotation = { 0 };
        const struct annotated_line *above = NULL;
        bool lacks_text = false, is_newer = false;

        int r = annotation_build(&builder->profile, &builder->source, builder->function_id, 0,
                                 &annotation);
        if (r < 0)
                return r;

        builder->out->table.hides_zeroes = true;

        vector_foreach(line, &annotation.lines) {
                const struct file_row *file = &builder->session->files.items[line->file_id];

                if (!line->file_id)
                        line->text = "(no line information; Enter shows the instructions)";
                else if (!above || above->file_id != line->file_id)
                        add_source_line(builder, &(struct annotated_line){ .text = file->path },
                                        STYLE_BOLD);
                else if (above->text && line->line > above->line + 1)
                        add_source_line(builder, &(struct annotated_line){ .text = "..." },
                                        STYLE_DIM);

                if (!above || above->file_id != line->file_id) {
                        r = note_guessed_source(file, &builder->out->arena, &builder->out->notes);
                        if (r < 0)
                                return r;
                }

                add_source_line(builder, line, STYLE_PLAIN);
                lacks_text |= !line->text;
                is_newer |= file->is_newer != 0;
                above = line;
        }

        if (lacks_text) {
                r = add_note(builder,
                             builder->session->row.stores_source
                                     ? "the session has no text of these lines"
                                     : "the session has no text of these lines (--no-source)");
                if (r < 0)
                        return r;
        }
        if (!is_newer)
                return 0;

        return add_note(builder,
                        "a source file is newer than the binary, so its lines may not match");
}

/* The key of the line of the sheet's function that an instruction belongs to, perhaps by way of
 * inlined calls. */
static uint64_t line_key_of(const struct builder *builder, uint32_t frame_id)
{
        const struct session *session = builder->session;

        for (uint32_t i = session->first_location.items[frame_id];
             i < session->first_location.items[frame_id + 1]; i++)
                if (session->locations.items[i].function_id == builder->function_id)
                        return key_of_line(session, session->locations.items[i].file_id,
                                           session->locations.items[i].line);
        return 0;
}

static int build_assembly(struct builder *builder, struct error *err)
{
        _cleanup_(assembly_free) struct assembly assembly = { 0 };
        _cleanup_(listing_free) struct listing listing = { 0 };
        struct assembly_view view = { .profile = &builder->profile,
                                      .source = &builder->source,
                                      .assembly = &assembly };

        int r = assembly_build(&builder->profile, builder->function_id, 0, &assembly, err);
        if (r < 0)
                return r;

        r = listing_fill(&listing, &view);
        if (r < 0)
                return r;

        r = assembly_notes(&view, &builder->out->arena, &builder->out->notes);
        if (r < 0)
                return r;

        builder->out->table = listing.table;
        listing.table = (struct table_data){ 0 };
        vector_foreach(shown, &listing.rows) {
                const struct assembly_row *instruction = shown->instruction;
                struct sheet_row row = { .style = shown->style };

                if (instruction) {
                        row.key = instruction->instruction.address + 1;
                        row.line_key = line_key_of(builder, instruction->frame_id);
                        row.weight = rank_weight(&instruction->self, &instruction->total);
                }
                if (instruction && instruction->target_function_id) {
                        uint32_t target_id = instruction->target_function_id;

                        row.name = name_as_shown(&builder->profile,
                                                 builder->session->functions.items[target_id].name);
                        row.next = topic_of_function(builder->request->topic, SHEET_SOURCE,
                                                     builder->session, target_id);
                }
                add_row(builder, row);
        }
        return 0;
}

static void add_relative(struct builder *builder, const struct call_graph_node *node,
                         const char *relation, const struct cost *cost, bool is_inlined)
{
        const struct session *session = builder->session;
        const char *name =
                name_as_shown(&builder->profile, session_function_name(session, node->function_id));
        struct table_data *table = &builder->out->table;
        struct cost_row costs = { .profile = &builder->profile, .total = cost };
        struct sheet_row row = { .weight = cost->weight,
                                 .name = name,
                                 .style = relation[0] ? STYLE_PLAIN : STYLE_BOLD };

        if (node->function_id) {
                row.next = topic_of_function(builder->request->topic, SHEET_SOURCE, session,
                                             node->function_id);
                row.key = row.next.function + strlen(relation);
        }
        add_row(builder, row);

        table_add_row(table);
        cost_row_put_percent(table, &costs, COST_TOTAL, "total");
        cost_row_put_bar(table, &costs, COST_TOTAL, /* is_shown= */ true);
        table_put(table, TEXT_COLUMN("", SHOW_TEXT), cell_text(relation));
        table_put(table, TEXT_COLUMN("function", SHOW_FUNCTION),
                  table_format(table, "%s%s%s", relation[0] ? "  " : "", name,
                               is_inlined ? " (inlined)" : ""));
        table_put(table, TEXT_COLUMN("module", SHOW_NAME),
                  cell_text(node->function_id ? session_module(session, node->function_id)->label
                                              : NULL));
}

static int build_callers(struct builder *builder)
{
        _cleanup_(call_graph_free) struct call_graph graph = { 0 };

        int r = call_graph_build(&builder->profile, &graph);
        if (r < 0)
                return r;

        const struct call_graph_node *node = call_graph_find(&graph, builder->function_id);
        if (!node)
                return 0;

        for (size_t i = 0; i < node->callers.count; i++) {
                const struct call_graph_edge *edge = &graph.edges.items[node->callers.items[i]];
                add_relative(builder, &graph.nodes.items[edge->caller], "called by", &edge->total,
                             /* is_inlined= */ false);
        }
        add_relative(builder, node, /* relation= */ "", &node->total, node->is_inlined);
        for (size_t i = 0; i < node->callees.count; i++) {
                const struct call_graph_edge *edge = &graph.edges.items[node->callees.items[i]];
                add_relative(builder, &graph.nodes.items[edge->callee], "calls", &edge->total,
                             edge->is_inlined);
        }
        if (text_equal(builder->session->row.unwind, "none"))
                return add_note(builder, "the session has no stacks (--unwind none)");
        return 0;
}

static int build_help(struct builder *builder)
{
        static const char *const keys[][2] = {
                { "Enter, Right", "go in: process, module, function, source line, assembly" },
                { "Esc, Left", "go back; Backspace does too" },
                { "Up, Down, k, j", "move; so do Page Up, Page Down, Home and End" },
                { "p", "on the first page: sum processes by name, or list each" },
                { "f", "all functions, of every process or of the one you are in" },
                { "m", "only your own code, with the cost of what it calls; or all code" },
                { "y", "their system calls, page faults and interrupts" },
                { "c", "the callers and callees of a function" },
                { "a", "the assembly of a function" },
                { "Tab", "the next hottest line or instruction" },
                { "/", "search: narrow a list, or find text" },
                { "n, N", "the next match, and the one before" },
                { "s", "sort by self cost, total cost or name" },
                { "w", "show the last few seconds, or the whole recording" },
                { "Space", "freeze a live view, or let it run again" },
                { "?", "this page" },
                { "q, Ctrl-C", "quit" },
        };
        struct table_data *table = &builder->out->table;

        for (size_t i = 0; i < ARRAY_SIZE(keys); i++) {
                add_row(builder, (struct sheet_row){ 0 });
                table_add_row(table);
                table_put(table, TEXT_COLUMN("key", SHOW_TEXT), cell_text(keys[i][0]));
                table_put(table, TEXT_COLUMN("what it does", SHOW_SOURCE), cell_text(keys[i][1]));
        }
        return add_note(builder, "`self` is the cost in a row's own code, and `total` adds what it "
                                 "called. On every page, 100% is all the samples in the top line.");
}

static int build(struct builder *builder, struct error *err)
{
        const struct topic *topic = &builder->request->topic;

        if (topic->kind == SHEET_HELP)
                return build_help(builder);
        if (topic->kind == SHEET_PROGRAMS)
                return build_list(builder, BY_PROGRAM);
        if (topic->kind == SHEET_PROCESSES)
                return build_list(builder, BY_PROCESS);
        if (topic->kind == SHEET_SYSTEM_CALLS)
                return build_list(builder, BY_SYSCALL);
        if (topic->kind == SHEET_MODULES)
                return build_list(builder, BY_MODULE);
        if (topic->kind == SHEET_FUNCTIONS)
                return build_list(builder, BY_FUNCTION);

        builder->function_id = topic_find_function(topic, builder->session);
        if (!builder->function_id)
                return 0;
        if (topic->kind == SHEET_CALLERS)
                return build_callers(builder);

        int r = source_load(&builder->source, builder->session, err);
        if (r < 0)
                return r;

        return topic->kind == SHEET_SOURCE ? build_source(builder) : build_assembly(builder, err);
}

int sheet_build(const struct profile *profile, const struct sheet_request *request,
                struct sheet *out, struct error *err)
{
        _cleanup_(builder_free) struct builder builder = { .session = profile->session,
                                                           .request = request,
                                                           .out = out };

        assert(request->topic.kind != SHEET_NONE);
        assert(out->rows.count == 0);

        int r = take_samples(&builder, profile);
        if (r < 0)
                return r;

        r = build(&builder, err);
        if (r < 0)
                return r;

        if (out->table.has_failed)
                return error_no_memory(err);

        assert(out->rows.count == out->table.row_count);
        return 0;
}
