/* Callgrind's format: for each function, the cost of its lines and of the calls that they make. */

#include <assert.h>
#include <ctype.h>
#include <inttypes.h>

#include "client/output/export/caption.h"
#include "client/output/export/export.h"
#include "config.h"
#include "lib/base/interner.h"
#include "lib/base/text.h"
#include "query/profile/counted.h"
#include "query/views/stack_values.h"

/* A line of a function, and either its own cost or that of one function that it calls. */
struct entry {
        /* Ids past the session's functions stand for [root] and [truncated]. */
        uint32_t function_id;
        uint32_t file_id;
        uint32_t line;
        uint32_t callee_id; /* or 0 */
};

/* The calls that some stack passes through, as a tree. */
struct link {
        uint32_t first_callee;
        uint32_t next_callee; /* of the same caller */
        bool is_used;
};

/* Each is NOT_MEASURED unless it was counted. */
struct entry_counts {
        /* Calls of the entry's callee from its line. In an entry without a callee, calls of the
         * function that begins at that line. */
        uint64_t calls;
        uint64_t executions;
};

static const struct entry_counts no_counts = { NOT_MEASURED, NOT_MEASURED };

struct writer {
        const struct profile *profile;
        const struct session *session;
        FILE *file;
        struct stack_values stack_values;

        struct interner entries;
        u64_vector values;         /* for each entry, one for each column */
        u64_vector totals;         /* the same for each call, of the stacks that pass through it */
        VECTOR(struct link) links; /* by call */
        VECTOR(struct entry_counts) counts; /* by entry, as far as the last that has any */
        struct hashmap counted_calls;       /* by caller and callee: an entry, plus one */
        bool has_counts;
        struct interner objects, files, functions; /* the names that were written */
};

static void writer_free(struct writer *writer)
{
        stack_values_free(&writer->stack_values);
        interner_free(&writer->entries);
        vector_free(&writer->values);
        vector_free(&writer->totals);
        vector_free(&writer->links);
        vector_free(&writer->counts);
        hashmap_free(&writer->counted_calls);
        interner_free(&writer->objects);
        interner_free(&writer->files);
        interner_free(&writer->functions);
}

/* Returns 1 if the entry is new, and 0 if it was there. */
static int intern_entry(struct writer *writer, struct entry entry, uint32_t *index)
{
        int r = interner_add(&writer->entries, &entry, sizeof(entry), index);
        if (r <= 0)
                return r;

        r = vector_append(&writer->values, /* from= */ NULL, writer->stack_values.columns.count);
        if (r < 0)
                return r;

        return 1;
}

static int add_entry(struct writer *writer, struct entry entry, uint32_t *index)
{
        int r = intern_entry(writer, entry, index);
        if (r <= 0)
                return r;

        /* callgrind_annotate shows a line's calls only if it has a self cost, even of 0. */
        entry.callee_id = 0;
        r = intern_entry(writer, entry, &(uint32_t){ 0 });
        if (r < 0)
                return r;

        return 0;
}

static struct entry entry_at(const struct location_row *location, uint32_t callee_id)
{
        return (struct entry){ .function_id = location->function_id,
                               .file_id = location->file_id,
                               .line = location->line,
                               .callee_id = callee_id };
}

static int find_entry(struct writer *writer, uint32_t call, uint32_t callee_id, uint32_t *index)
{
        struct entry entry = { .function_id = writer->session->functions.count + call,
                               .callee_id = callee_id };

        if (call_is_step(call))
                entry = entry_at(profile_location(writer->profile, call), callee_id);

        /* Every call site has at least one call, so one that was only sampled would inflate an
         * exact count. Its cost goes to a counted site of the same two functions. */
        uint32_t counted = 0;
        if (callee_id)
                counted = hashmap_get(&writer->counted_calls,
                                      hashmap_pair(entry.function_id, callee_id));
        if (!counted || interner_find(&writer->entries, &entry, sizeof(entry), index))
                return add_entry(writer, entry, index);

        *index = counted - 1;
        return 0;
}

/* Returns NULL if memory ran out. */
static struct entry_counts *counts_of(struct writer *writer, struct entry entry)
{
        uint32_t index;
        if (add_entry(writer, entry, &index) < 0)
                return NULL;

        while (writer->counts.count <= index)
                if (vector_push(&writer->counts, no_counts) < 0)
                        return NULL;

        writer->has_counts = true;
        return &writer->counts.items[index];
}

static int add_counts(struct writer *writer)
{
        const struct profile *profile = writer->profile;
        const struct session *session = writer->session;

        vector_foreach(function, &session->functions) {
                if (!counted_is_listed(profile, function->id))
                        continue;

                struct entry entry = { .function_id = function->id,
                                       .file_id = function->file_id,
                                       .line = function->line };
                struct entry_counts *counts = counts_of(writer, entry);
                if (!counts)
                        return -ENOMEM;
                counts->calls = counted_function(profile, function->id)->calls;
        }

        vector_foreach(line, &session->counts.lines) {
                if (!counted_is_listed(profile, line->function_id))
                        continue;

                struct entry entry = { .function_id = line->function_id,
                                       .file_id = line->file_id,
                                       .line = line->line };
                struct entry_counts *counts = counts_of(writer, entry);
                if (!counts)
                        return -ENOMEM;
                counts->executions = line->executions;
        }

        vector_foreach(edge, &session->counts.edges) {
                const struct location_row *site = counted_call_site(profile, edge);
                if (!site || !counted_is_listed(profile, edge->callee_id))
                        continue;

                struct entry_counts *counts = counts_of(writer, entry_at(site, edge->callee_id));
                if (!counts)
                        return -ENOMEM;
                count_add(&counts->calls, edge->calls);

                int r = hashmap_put(&writer->counted_calls,
                                    hashmap_pair(site->function_id, edge->callee_id),
                                    counts - writer->counts.items + 1);
                if (r < 0)
                        return r;
        }
        return 0;
}

static struct entry_counts counts_at(const struct writer *writer, uint32_t index)
{
        return index < writer->counts.count ? writer->counts.items[index] : no_counts;
}

/* A count that was not measured is left off the end of the line, and readers show a dot for it. */
static void write_counts(const struct writer *writer, struct entry_counts counts)
{
        if (counts.calls != NOT_MEASURED || counts.executions != NOT_MEASURED)
                fprintf(writer->file, " %" PRIu64, counts.calls == NOT_MEASURED ? 0 : counts.calls);
        if (counts.executions != NOT_MEASURED)
                fprintf(writer->file, " %" PRIu64, counts.executions);
}

static uint64_t *row_of(const struct writer *writer, const u64_vector *rows, uint32_t index)
{
        return &rows->items[index * writer->stack_values.columns.count];
}

static void add_row(const struct writer *writer, uint64_t *sum, const uint64_t *part)
{
        for (size_t i = 0; i < writer->stack_values.columns.count; i++)
                sum[i] += part[i];
}

static int add_own_costs(struct writer *writer)
{
        for (size_t i = 0; i < writer->stack_values.stacks.count; i++) {
                const uint64_t *cost = stack_values_of(&writer->stack_values, i);
                uint32_t leaf = writer->stack_values.stacks.items[i].leaf, index;

                int r = find_entry(writer, leaf, /* callee_id= */ 0, &index);
                if (r < 0)
                        return r;

                add_row(writer, row_of(writer, &writer->values, index), cost);
                add_row(writer, row_of(writer, &writer->totals, leaf), cost);
                writer->links.items[leaf].is_used = true;
        }
        return 0;
}

static void link_calls(struct writer *writer)
{
        struct link *links = writer->links.items;

        for (uint32_t call = writer->links.count - 1; call_is_step(call); call--) {
                uint32_t caller = writer->profile->calls.items[call].caller;
                if (!links[call].is_used)
                        continue;

                /* Going backwards then visits every callee before its caller. */
                assert(caller < call);
                add_row(writer, row_of(writer, &writer->totals, caller),
                        row_of(writer, &writer->totals, call));
                links[call].next_callee = links[caller].first_callee;
                links[caller].first_callee = call;
                links[caller].is_used = true;
        }
}

/* Readers take a function's total to be the sum of the calls to it. So every stack starts with a
 * call from its `end`, and under recursion only the outermost call to a function bears the cost. */
static int add_calls_from(struct writer *writer, uint32_t end)
{
        assert(!call_is_step(end));

        const struct profile *profile = writer->profile;
        const struct link *links = writer->links.items;
        _cleanup_vector_ u32_vector depth_of_function = { 0 };
        if (vector_extend_to(&depth_of_function, writer->session->functions.count) < 0)
                return -ENOMEM;

        for (uint32_t caller = end, call = links[end].first_callee, index; call || caller != end;) {
                if (!call) {
                        depth_of_function.items[profile_location(profile, caller)->function_id]--;
                        call = links[caller].next_callee;
                        caller = profile->calls.items[caller].caller;
                        continue;
                }

                uint32_t function_id = profile_location(profile, call)->function_id;
                int r = find_entry(writer, caller, function_id, &index);
                if (r < 0)
                        return r;

                if (depth_of_function.items[function_id]++ == 0)
                        add_row(writer, row_of(writer, &writer->values, index),
                                row_of(writer, &writer->totals, call));
                caller = call;
                call = links[call].first_callee;
        }
        return 0;
}

static int add_entries(struct writer *writer)
{
        size_t count = writer->profile->calls.count;

        if (vector_extend_to(&writer->totals, count * writer->stack_values.columns.count) < 0 ||
            vector_extend_to(&writer->links, count) < 0)
                return -ENOMEM;

        int r = add_counts(writer);
        if (r < 0)
                return r;

        r = add_own_costs(writer);
        if (r < 0)
                return r;

        link_calls(writer);

        r = add_calls_from(writer, CALL_ROOT);
        if (r < 0)
                return r;

        return add_calls_from(writer, CALL_TRUNCATED);
}

/* A name is spelled once and then goes by its number. `owner` keeps equal names apart, since
 * KCachegrind binds a function's number to the object and the file that it first came with. */
static int write_name(struct writer *writer, const char *field, struct interner *known,
                      uint32_t owner, const char *name)
{
        uint32_t index;

        name = name && name[strspn(name, " ")] ? name : "???";
        int r = owner ? interner_add(known, &owner, sizeof(owner), &index)
                      : interner_add_string(known, name, &index);
        if (r < 0)
                return r;

        if (r == 0) {
                fprintf(writer->file, "%s=(%u)\n", field, index + 1);
                return 0;
        }

        _cleanup_free_ char *printable = text_printable(name);
        if (!printable)
                return -ENOMEM;

        fprintf(writer->file, "%s=(%u) %s\n", field, index + 1, printable);
        return 0;
}

static int write_file(struct writer *writer, const char *field, uint32_t file_id)
{
        return write_name(writer, field, &writer->files, /* owner= */ 0,
                          writer->session->files.items[file_id].path);
}

static int write_object(struct writer *writer, const char *field, uint32_t function_id)
{
        const struct module *module =
                function_id ? session_module(writer->session, function_id) : NULL;
        const char *name = NULL;

        /* Only the label tells two builds at one path apart. */
        if (module)
                name = module->binary->path && text_equal(module->label, module->binary->name)
                               ? module->binary->path
                               : module->label;
        return write_name(writer, field, &writer->objects, /* owner= */ 0, name);
}

static struct function_row function_of(const struct writer *writer, uint32_t id)
{
        size_t count = writer->session->functions.count;

        if (id < count)
                return writer->session->functions.items[id];
        return (struct function_row){ .name = id - count == CALL_ROOT ? "[root]" : "[truncated]" };
}

static int begin_function(struct writer *writer, uint32_t id)
{
        struct function_row function = function_of(writer, id);

        fputc('\n', writer->file);

        int r = write_object(writer, "ob", function.id);
        if (r < 0)
                return r;

        r = write_file(writer, "fl", function.file_id);
        if (r < 0)
                return r;

        return write_name(writer, "fn", &writer->functions, id, function.name);
}

static int write_call(struct writer *writer, const struct entry *entry, uint64_t calls)
{
        struct function_row callee = function_of(writer, entry->callee_id);

        int r = write_object(writer, "cob", callee.id);
        if (r < 0)
                return r;

        if (callee.file_id != entry->file_id) {
                r = write_file(writer, "cfi", callee.file_id);
                if (r < 0)
                        return r;
        }

        r = write_name(writer, "cfn", &writer->functions, callee.id, callee.name);
        if (r < 0)
                return r;

        /* With no calls, callgrind_annotate would give the cost to the caller itself. */
        fprintf(writer->file, "calls=%" PRIu64 " %u\n", calls == NOT_MEASURED ? 1 : calls,
                callee.line);
        return 0;
}

static int compare_entries(const void *left, const void *right, void *entries)
{
        const struct entry *a = interner_key(entries, *(const uint32_t *)left),
                           *b = interner_key(entries, *(const uint32_t *)right);

        if (a->function_id != b->function_id)
                return COMPARE(a->function_id, b->function_id);
        if (a->file_id != b->file_id)
                return COMPARE(a->file_id, b->file_id);
        return COMPARE(a->line, b->line) ?: COMPARE(a->callee_id, b->callee_id);
}

static int write_entry(struct writer *writer, uint32_t index)
{
        const struct entry *entry = interner_key(&writer->entries, index);

        if (entry->callee_id) {
                int r = write_call(writer, entry, counts_at(writer, index).calls);
                if (r < 0)
                        return r;
        }

        fprintf(writer->file, "%u", entry->line);
        for (size_t i = 0; i < writer->stack_values.columns.count; i++)
                fprintf(writer->file, " %" PRIu64, row_of(writer, &writer->values, index)[i]);
        if (!entry->callee_id)
                write_counts(writer, counts_at(writer, index));
        fputc('\n', writer->file);
        return 0;
}

static int write_entries(struct writer *writer)
{
        _cleanup_vector_ u32_vector order = { 0 };
        uint32_t function_id = 0, file_id = 0;
        int r;

        for (uint32_t i = 0; i < writer->entries.keys.count; i++)
                if (vector_push(&order, i) < 0)
                        return -ENOMEM;
        if (order.count > 1)
                qsort_r(order.items, order.count, sizeof(uint32_t), compare_entries,
                        &writer->entries);

        vector_foreach(index, &order) {
                const struct entry *entry = interner_key(&writer->entries, *index);

                if (entry->function_id != function_id) {
                        function_id = entry->function_id;
                        file_id = function_of(writer, function_id).file_id;
                        r = begin_function(writer, function_id);
                        if (r < 0)
                                return r;
                }
                if (entry->file_id != file_id) {
                        file_id = entry->file_id;
                        r = write_file(writer, "fi", file_id);
                        if (r < 0)
                                return r;
                }

                r = write_entry(writer, *index);
                if (r < 0)
                        return r;
        }
        return 0;
}

static int write_head(struct writer *writer)
{
        const struct stack_values *stack_values = &writer->stack_values;
        FILE *file = writer->file;
        _cleanup_(caption_free) struct caption caption = { 0 };
        _cleanup_free_ char *target = text_printable(writer->session->row.target);
        if (!target || caption_build(writer->profile, &caption) < 0)
                return -ENOMEM;

        fprintf(file,
                "# callgrind format\nversion: 1\ncreator: hotline " HOTLINE_VERSION "\ncmd: %s\n",
                target);
        vector_foreach(line, &caption.lines)
                fprintf(file, "desc: hotline: %s\n", *line);
        fprintf(file, "desc: hotline: %s is given as one call\npositions: line\nevents:",
                writer->counted_calls.count ? "a call site that was not counted"
                                            : "calls were not counted, and each call site");
        vector_foreach(column, &stack_values->columns) {
                fputc(' ', file);
                for (const char *p = column->name; *p; p++)
                        fputc(isalnum((unsigned char)*p) ? *p : '_', file);
                if (column->unit != UNIT_COUNT)
                        fputs(column->unit == UNIT_SECONDS ? "_ns" : "_bytes", file);
        }

        fputs(writer->has_counts ? " calls executions\nsummary:" : "\nsummary:", file);
        for (size_t i = 0; i < stack_values->columns.count; i++) {
                fprintf(file, " %" PRIu64,
                        row_of(writer, &writer->totals, CALL_ROOT)[i] +
                                row_of(writer, &writer->totals, CALL_TRUNCATED)[i]);
        }

        struct entry_counts sum = { 0 };
        for (uint32_t i = 0; i < writer->counts.count; i++)
                if (!((const struct entry *)interner_key(&writer->entries, i))->callee_id) {
                        count_add(&sum.calls, writer->counts.items[i].calls);
                        count_add(&sum.executions, writer->counts.items[i].executions);
                }
        if (writer->has_counts)
                write_counts(writer, sum);
        fputc('\n', file);
        return 0;
}

static int write_profile(struct writer *writer)
{
        int r = add_entries(writer);
        if (r < 0)
                return r;

        r = write_head(writer);
        if (r < 0)
                return r;

        if (writer->entries.keys.count > 0)
                return write_entries(writer);

        /* callgrind_annotate cannot read a file that has no function. */
        r = begin_function(writer, writer->session->functions.count + CALL_ROOT);
        if (r < 0)
                return r;

        fputs("0 0\n", writer->file);
        return 0;
}

int export_callgrind(const struct profile *profile, FILE *file, struct error *err)
{
        _cleanup_(writer_free) struct writer writer = { .profile = profile,
                                                        .session = profile->session,
                                                        .file = file };

        int r = stack_values_build(profile, STACKS_WITH_LEVELS, &writer.stack_values, err);
        if (r < 0)
                return r;

        r = write_profile(&writer);
        if (r < 0)
                return error_no_memory(err);

        return 0;
}
