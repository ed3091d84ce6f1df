/* Callgrind's format: for each function, the cost of its lines and of the calls that they make. */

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
        uint32_t function_id; /* the ends of stacks follow the session's functions */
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
        uint64_t calls; /* of the callee from this line, or without one, of the function that it
                           heads */
        uint64_t executions;
};

struct listing {
        const struct profile *profile;
        const struct session *session;
        FILE *file;
        struct measures measures;

        struct interner entries;
        u64_vector values;         /* for each entry, one for each measure */
        u64_vector totals;         /* the same for each call, of the stacks that pass through it */
        VECTOR(struct link) links; /* by call */
        VECTOR(struct entry_counts) counts; /* by entry, as far as the last that has any */
        struct hashmap counted_calls;       /* by caller and callee: an entry, plus one */
        bool has_counts;
        struct interner objects, files, functions; /* the names that were written */
};

static void listing_free(struct listing *listing)
{
        measures_free(&listing->measures);
        interner_free(&listing->entries);
        vector_free(&listing->values);
        vector_free(&listing->totals);
        vector_free(&listing->links);
        vector_free(&listing->counts);
        hashmap_free(&listing->counted_calls);
        interner_free(&listing->objects);
        interner_free(&listing->files);
        interner_free(&listing->functions);
}

static int add_entry(struct listing *listing, struct entry entry, uint32_t *index)
{
        int r = interner_add(&listing->entries, &entry, sizeof(entry), index);
        if (r <= 0)
                return r;
        if (vector_append(&listing->values, NULL, listing->measures.columns.count) < 0)
                return -ENOMEM;

        /* callgrind_annotate shows the calls only of lines that have a cost of their own, if only
         * 0. */
        entry.callee_id = 0;
        r = interner_add(&listing->entries, &entry, sizeof(entry), &(uint32_t){ 0 });
        return r > 0 ? vector_append(&listing->values, NULL, listing->measures.columns.count) : r;
}

static int find_entry(struct listing *listing, uint32_t call, uint32_t callee_id, uint32_t *index)
{
        struct entry entry = { listing->session->functions.count + call, .callee_id = callee_id };

        if (call_is_step(call)) {
                const struct location_row *location = profile_location(listing->profile, call);
                entry = (struct entry){ location->function_id, location->file_id, location->line,
                                        callee_id };
        }

        /* Every call line has at least one call, so one that was not counted would add to the
         * count. */
        uint32_t counted = callee_id ? hashmap_get(&listing->counted_calls,
                                                   hashmap_pair(entry.function_id, callee_id))
                                     : 0;
        if (!counted || interner_find(&listing->entries, &entry, sizeof(entry), index))
                return add_entry(listing, entry, index);

        *index = counted - 1;
        return 0;
}

/* Returns NULL if memory ran out. */
static struct entry_counts *counts_of(struct listing *listing, struct entry entry)
{
        uint32_t index;
        if (add_entry(listing, entry, &index) < 0)
                return NULL;

        while (listing->counts.count <= index)
                if (vector_push(&listing->counts,
                                (struct entry_counts){ NOT_MEASURED, NOT_MEASURED }) < 0)
                        return NULL;

        listing->has_counts = true;
        return &listing->counts.items[index];
}

static int add_counts(struct listing *listing)
{
        const struct profile *profile = listing->profile;
        const struct session *session = listing->session;
        struct entry_counts *counts;

        vector_foreach(function, &session->functions) {
                if (!counted_is_listed(profile, function->id))
                        continue;
                if (!(counts = counts_of(listing, (struct entry){ function->id, function->file_id,
                                                                  function->line })))
                        return -ENOMEM;
                counts->calls = counted_function(profile, function->id)->calls;
        }

        vector_foreach(line, &session->counts.lines) {
                if (!counted_is_listed(profile, line->function_id))
                        continue;
                if (!(counts = counts_of(listing, (struct entry){ line->function_id, line->file_id,
                                                                  line->line })))
                        return -ENOMEM;
                counts->executions = line->executions;
        }

        vector_foreach(edge, &session->counts.edges) {
                const struct location_row *site = counted_call_site(profile, edge);
                if (!counted_is_listed(profile, edge->callee_id))
                        continue;
                if (!(counts = counts_of(listing, (struct entry){ site->function_id, site->file_id,
                                                                  site->line, edge->callee_id })) ||
                    hashmap_put(&listing->counted_calls,
                                hashmap_pair(site->function_id, edge->callee_id),
                                counts - listing->counts.items + 1) < 0)
                        return -ENOMEM;
                count_add(&counts->calls, edge->calls);
        }
        return 0;
}

static struct entry_counts counts_at(const struct listing *listing, uint32_t index)
{
        return index < listing->counts.count ? listing->counts.items[index]
                                             : (struct entry_counts){ NOT_MEASURED, NOT_MEASURED };
}

/* Readers show an event that a line leaves off its end as a dot. */
static void write_counts(const struct listing *listing, struct entry_counts counts)
{
        if (counts.calls != NOT_MEASURED || counts.executions != NOT_MEASURED)
                fprintf(listing->file, " %" PRIu64,
                        counts.calls == NOT_MEASURED ? 0 : counts.calls);
        if (counts.executions != NOT_MEASURED)
                fprintf(listing->file, " %" PRIu64, counts.executions);
}

static uint64_t *row_of(const struct listing *listing, const u64_vector *rows, uint32_t index)
{
        return &rows->items[index * listing->measures.columns.count];
}

static void add_row(const struct listing *listing, uint64_t *sum, const uint64_t *part)
{
        for (size_t i = 0; i < listing->measures.columns.count; i++)
                sum[i] += part[i];
}

static int add_own_costs(struct listing *listing)
{
        for (size_t i = 0; i < listing->measures.stacks.count; i++) {
                const uint64_t *cost = measures_of_stack(&listing->measures, i);
                uint32_t leaf = listing->measures.stacks.items[i].leaf, index;

                if (find_entry(listing, leaf, 0, &index) < 0)
                        return -ENOMEM;
                add_row(listing, row_of(listing, &listing->values, index), cost);
                add_row(listing, row_of(listing, &listing->totals, leaf), cost);
                listing->links.items[leaf].is_used = true;
        }
        return 0;
}

static void link_calls(struct listing *listing)
{
        struct link *links = listing->links.items;

        for (uint32_t call = listing->links.count - 1; call_is_step(call); call--) {
                uint32_t caller = listing->profile->calls.items[call].caller;
                if (!links[call].is_used)
                        continue;

                add_row(listing, row_of(listing, &listing->totals, caller),
                        row_of(listing, &listing->totals, call));
                links[call].next_callee = links[caller].first_callee;
                links[caller].first_callee = call;
                links[caller].is_used = true;
        }
}

/* Readers take a function's total to be the sum of the calls to it. So every stack starts with a
 * call from its `end`, and under recursion only the outermost call to a function bears the cost. */
static int add_calls_from(struct listing *listing, uint32_t end)
{
        const struct profile *profile = listing->profile;
        const struct link *links = listing->links.items;
        _cleanup_vector_ u32_vector depth_of_function = { 0 };
        if (vector_extend_to(&depth_of_function, listing->session->functions.count) < 0)
                return -ENOMEM;

        for (uint32_t caller = end, call = links[end].first_callee, index; call || caller != end;) {
                if (!call) {
                        depth_of_function.items[profile_location(profile, caller)->function_id]--;
                        call = links[caller].next_callee;
                        caller = profile->calls.items[caller].caller;
                        continue;
                }

                uint32_t function_id = profile_location(profile, call)->function_id;
                if (find_entry(listing, caller, function_id, &index) < 0)
                        return -ENOMEM;
                if (depth_of_function.items[function_id]++ == 0)
                        add_row(listing, row_of(listing, &listing->values, index),
                                row_of(listing, &listing->totals, call));
                caller = call;
                call = links[call].first_callee;
        }
        return 0;
}

static int add_entries(struct listing *listing)
{
        size_t count = listing->profile->calls.count;

        if (measures_build(listing->profile, false, &listing->measures) < 0 ||
            vector_extend_to(&listing->totals, count * listing->measures.columns.count) < 0 ||
            vector_extend_to(&listing->links, count) < 0 || add_counts(listing) < 0 ||
            add_own_costs(listing) < 0)
                return -ENOMEM;

        link_calls(listing);
        return add_calls_from(listing, CALL_ROOT) ?: add_calls_from(listing, CALL_TRUNCATED);
}

/* A name is spelled once and then goes by its number. `owner` keeps equal names apart, since
 * KCachegrind binds a function's number to the object and the file that it first came with. */
static int write_name(struct listing *listing, const char *field, struct interner *known,
                      uint32_t owner, const char *name)
{
        uint32_t index;

        name = name && name[strspn(name, " ")] ? name : "???";
        int r = owner ? interner_add(known, &owner, sizeof(owner), &index)
                      : interner_add_string(known, name, &index);
        _cleanup_free_ char *printable = r > 0 ? text_printable(name) : NULL;
        if (r < 0 || (r > 0 && !printable))
                return -ENOMEM;

        fprintf(listing->file, "%s=(%u)%s%s\n", field, index + 1, printable ? " " : "",
                printable ?: "");
        return 0;
}

static int write_file(struct listing *listing, const char *field, uint32_t file_id)
{
        return write_name(listing, field, &listing->files, 0,
                          listing->session->files.items[file_id].path);
}

static int write_object(struct listing *listing, const char *field, uint32_t function_id)
{
        const struct module *module =
                function_id ? session_module(listing->session, function_id) : NULL;
        const char *name = NULL;

        /* Only the label tells two builds at one path apart. */
        if (module)
                name = module->binary->path && text_equal(module->label, module->binary->name)
                               ? module->binary->path
                               : module->label;
        return write_name(listing, field, &listing->objects, 0, name);
}

static struct function_row function_of(const struct listing *listing, uint32_t id)
{
        size_t count = listing->session->functions.count;

        if (id < count)
                return listing->session->functions.items[id];
        return (struct function_row){ .name = id - count == CALL_ROOT ? "[root]" : "[truncated]" };
}

static int begin_function(struct listing *listing, uint32_t id)
{
        struct function_row function = function_of(listing, id);

        fputc('\n', listing->file);
        return write_object(listing, "ob", function.id) ?: write_file(listing, "fl", function.file_id) ?: write_name(listing, "fn", &listing->functions, id, function.name);
}

static int write_call(struct listing *listing, const struct entry *entry, uint64_t calls)
{
        struct function_row callee = function_of(listing, entry->callee_id);

        int r = write_object(listing, "cob", callee.id);
        if (r == 0 && callee.file_id != entry->file_id)
                r = write_file(listing, "cfi", callee.file_id);
        if (r == 0)
                r = write_name(listing, "cfn", &listing->functions, callee.id, callee.name);
        /* With no calls, callgrind_annotate would give the cost to the caller itself. */
        fprintf(listing->file, "calls=%" PRIu64 " %u\n", calls == NOT_MEASURED ? 1 : calls,
                callee.line);
        return r;
}

static int compare_entries(const void *left, const void *right, void *entries)
{
        const struct entry *a = interner_key(entries, *(const uint32_t *)left),
                           *b = interner_key(entries, *(const uint32_t *)right);

        return COMPARE(a->function_id, b->function_id) ?: COMPARE(a->file_id, b->file_id) ?: COMPARE(a->line, b->line) ?: COMPARE(a->callee_id, b->callee_id);
}

static int write_entries(struct listing *listing)
{
        _cleanup_vector_ u32_vector order = { 0 };
        size_t count = listing->measures.columns.count;
        uint32_t function_id = 0, file_id = 0;

        for (uint32_t i = 0; i < listing->entries.keys.count; i++)
                if (vector_push(&order, i) < 0)
                        return -ENOMEM;
        if (order.count > 1)
                qsort_r(order.items, order.count, sizeof(uint32_t), compare_entries,
                        &listing->entries);

        vector_foreach(index, &order) {
                const struct entry *entry = interner_key(&listing->entries, *index);

                if (entry->function_id != function_id) {
                        function_id = entry->function_id;
                        file_id = function_of(listing, function_id).file_id;
                        if (begin_function(listing, function_id) < 0)
                                return -ENOMEM;
                }
                if ((entry->file_id != file_id && write_file(listing, "fi", entry->file_id) < 0) ||
                    (entry->callee_id &&
                     write_call(listing, entry, counts_at(listing, *index).calls) < 0))
                        return -ENOMEM;
                file_id = entry->file_id;

                fprintf(listing->file, "%u", entry->line);
                for (size_t i = 0; i < count; i++)
                        fprintf(listing->file, " %" PRIu64,
                                row_of(listing, &listing->values, *index)[i]);
                if (!entry->callee_id)
                        write_counts(listing, counts_at(listing, *index));
                fputc('\n', listing->file);
        }
        return 0;
}

static int write_head(struct listing *listing)
{
        const struct measures *measures = &listing->measures;
        FILE *file = listing->file;
        _cleanup_(caption_free) struct caption caption = { 0 };
        _cleanup_free_ char *target = text_printable(listing->session->row.target);
        if (!target || caption_build(listing->profile, &caption) < 0)
                return -ENOMEM;

        fprintf(file,
                "# callgrind format\nversion: 1\ncreator: hotline " HOTLINE_VERSION "\ncmd: %s\n",
                target);
        vector_foreach(line, &caption.lines)
                fprintf(file, "desc: hotline: %s\n", *line);
        fprintf(file, "desc: hotline: %s is given as one call\npositions: line\nevents:",
                listing->counted_calls.count ? "a call site that was not counted"
                                             : "calls were not counted, and each call site");
        vector_foreach(column, &measures->columns) {
                fputc(' ', file);
                for (const char *p = column->name; *p; p++)
                        fputc(isalnum((unsigned char)*p) ? *p : '_', file);
                fputs(column->is_time ? "_ns" : "", file);
        }

        fputs(listing->has_counts ? " calls executions\nsummary:" : "\nsummary:", file);
        for (size_t i = 0; i < measures->columns.count; i++) {
                fprintf(file, " %" PRIu64,
                        row_of(listing, &listing->totals, CALL_ROOT)[i] +
                                row_of(listing, &listing->totals, CALL_TRUNCATED)[i]);
        }

        struct entry_counts sum = { 0 };
        for (uint32_t i = 0; i < listing->counts.count; i++)
                if (!((const struct entry *)interner_key(&listing->entries, i))->callee_id) {
                        count_add(&sum.calls, listing->counts.items[i].calls);
                        count_add(&sum.executions, listing->counts.items[i].executions);
                }
        if (listing->has_counts)
                write_counts(listing, sum);
        fputc('\n', file);
        return 0;
}

int export_callgrind(const struct profile *profile, FILE *file, struct error *err)
{
        _cleanup_(listing_free) struct listing listing = { profile, profile->session, file };

        int r = add_entries(&listing) ?: write_head(&listing) ?: write_entries(&listing);

        /* callgrind_annotate stumbles over a file that has no function. */
        if (r == 0 && listing.entries.keys.count == 0) {
                r = begin_function(&listing, profile->session->functions.count + CALL_ROOT);
                fputs("0 0\n", file);
        }
        return r < 0 ? error_no_memory(err) : 0;
}
