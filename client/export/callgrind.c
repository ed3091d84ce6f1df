/* Callgrind's format: for each function, the cost of its lines and of the calls that they make. */

#include <ctype.h>
#include <inttypes.h>

#include "client/export/caption.h"
#include "client/export/export.h"
#include "client/export/measures.h"
#include "config.h"
#include "lib/base/interner.h"
#include "lib/base/text.h"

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

struct listing {
        const struct profile *profile;
        const struct session *session;
        FILE *file;
        struct measures measures;

        struct interner entries;
        u64_vector values;         /* for each entry, one for each measure */
        u64_vector totals;         /* the same for each call, of the stacks that pass through it */
        VECTOR(struct link) links; /* by call */
        struct interner objects, files, functions; /* the names that were written */
};

static void listing_free(struct listing *listing)
{
        measures_free(&listing->measures);
        interner_free(&listing->entries);
        vector_free(&listing->values);
        vector_free(&listing->totals);
        vector_free(&listing->links);
        interner_free(&listing->objects);
        interner_free(&listing->files);
        interner_free(&listing->functions);
}

static int find_entry(struct listing *listing, uint32_t call, uint32_t callee_id, uint32_t *index)
{
        struct entry entry = { listing->session->functions.count + call, .callee_id = callee_id };

        if (call_is_step(call)) {
                const struct location_row *location = profile_location(listing->profile, call);
                entry = (struct entry){ location->function_id, location->file_id, location->line,
                                        callee_id };
        }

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
            vector_extend_to(&listing->links, count) < 0 || add_own_costs(listing) < 0)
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

static int write_call(struct listing *listing, const struct entry *entry)
{
        struct function_row callee = function_of(listing, entry->callee_id);

        int r = write_object(listing, "cob", callee.id);
        if (r == 0 && callee.file_id != entry->file_id)
                r = write_file(listing, "cfi", callee.file_id);
        if (r == 0)
                r = write_name(listing, "cfn", &listing->functions, callee.id, callee.name);
        /* With no calls, callgrind_annotate would give the cost to the caller itself. */
        fprintf(listing->file, "calls=1 %u\n", callee.line);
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
                    (entry->callee_id && write_call(listing, entry) < 0))
                        return -ENOMEM;
                file_id = entry->file_id;

                fprintf(listing->file, "%u", entry->line);
                for (size_t i = 0; i < count; i++)
                        fprintf(listing->file, " %" PRIu64,
                                row_of(listing, &listing->values, *index)[i]);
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
        fputs("desc: hotline: calls were not counted, and each call site is given as one "
              "call\npositions: line\nevents:",
              file);
        vector_foreach(column, &measures->columns) {
                fputc(' ', file);
                for (const char *p = column->name; *p; p++)
                        fputc(isalnum((unsigned char)*p) ? *p : '_', file);
                fputs(column->is_time ? "_ns" : "", file);
        }

        fputs("\nsummary:", file);
        for (size_t i = 0; i < measures->columns.count; i++) {
                fprintf(file, " %" PRIu64,
                        row_of(listing, &listing->totals, CALL_ROOT)[i] +
                                row_of(listing, &listing->totals, CALL_TRUNCATED)[i]);
        }
        fputc('\n', file);
        return 0;
}

int export_callgrind(const struct profile *profile, FILE *file, struct error *err)
{
        _cleanup_(listing_free) struct listing listing = { profile, profile->session, file };

        int r = add_entries(&listing) ?: write_head(&listing) ?: write_entries(&listing);

        /* callgrind_annotate stumbles over a file that has no function. */
        if (r == 0 && listing.measures.stacks.count == 0) {
                r = begin_function(&listing, profile->session->functions.count + CALL_ROOT);
                fputs("0 0\n", file);
        }
        return r < 0 ? error_no_memory(err) : 0;
}
