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

struct listing {
        const struct profile *profile;
        const struct session *session;
        FILE *file;
        struct measures measures;

        struct interner entries;
        u64_vector values;        /* for each entry, one for each measure */
        u32_vector entry_of_call; /* plus one; of the line that makes the call */
        u32_vector last_stack;    /* plus one, for each function */
        u32_vector path;
        struct interner objects, files, functions; /* the names that were written */
};

static void listing_free(struct listing *listing)
{
        measures_free(&listing->measures);
        interner_free(&listing->entries);
        vector_free(&listing->values);
        vector_free(&listing->entry_of_call);
        vector_free(&listing->last_stack);
        vector_free(&listing->path);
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
        return r > 0 ? vector_append(&listing->values, NULL, listing->measures.columns.count) : r;
}

static void add_cost(struct listing *listing, uint32_t entry, size_t stack)
{
        size_t count = listing->measures.columns.count;

        for (size_t i = 0; i < count; i++)
                listing->values.items[entry * count + i] +=
                        measures_of_stack(&listing->measures, stack)[i];
}

/* Readers take a function's total to be the sum of the calls to it. So every stack starts with a
 * call from its end, and under recursion only the outermost call to a function bears the cost. */
static int add_stack(struct listing *listing, size_t number)
{
        const struct profile *profile = listing->profile;
        uint32_t leaf = listing->measures.stacks.items[number].leaf, index;

        if (find_entry(listing, leaf, 0, &index) < 0)
                return -ENOMEM;
        add_cost(listing, index, number);

        for (uint32_t call = leaf; call_is_step(call); call = profile->calls.items[call].caller)
                if (vector_push(&listing->path, call) < 0)
                        return -ENOMEM;

        while (listing->path.count > 0) {
                uint32_t call = listing->path.items[--listing->path.count];
                uint32_t function_id = profile_location(profile, call)->function_id;
                uint32_t *known = &listing->entry_of_call.items[call];

                if (!*known) {
                        uint32_t caller = profile->calls.items[call].caller;

                        /* callgrind_annotate shows the calls only of lines that have an entry of
                         * their own. */
                        if (find_entry(listing, caller, 0, &index) < 0 ||
                            find_entry(listing, caller, function_id, &index) < 0)
                                return -ENOMEM;
                        *known = index + 1;
                }
                if (listing->last_stack.items[function_id] != number + 1)
                        add_cost(listing, *known - 1, number);
                listing->last_stack.items[function_id] = number + 1;
        }
        return 0;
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
                                listing->values.items[*index * count + i]);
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
                uint64_t sum = 0;
                for (size_t stack = 0; stack < measures->stacks.count; stack++)
                        sum += measures_of_stack(measures, stack)[i];
                fprintf(file, " %" PRIu64, sum);
        }
        fputc('\n', file);
        return 0;
}

int export_callgrind(const struct profile *profile, FILE *file, struct error *err)
{
        _cleanup_(listing_free) struct listing listing = { profile, profile->session, file };

        int r = measures_build(profile, false, &listing.measures) ?: vector_extend_to(&listing.entry_of_call, profile->calls.count) ?: vector_extend_to(&listing.last_stack, profile->session->functions.count);
        for (size_t i = 0; i < listing.measures.stacks.count && r == 0; i++)
                r = add_stack(&listing, i);
        if (r == 0)
                r = write_head(&listing);
        if (r == 0)
                r = write_entries(&listing);

        /* callgrind_annotate stumbles over a file that has no function. */
        if (r == 0 && listing.measures.stacks.count == 0) {
                r = begin_function(&listing, profile->session->functions.count + CALL_ROOT);
                fputs("0 0\n", file);
        }
        return r < 0 ? error_no_memory(err) : 0;
}
