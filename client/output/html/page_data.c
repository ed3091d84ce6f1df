#include "client/output/html/page_data.h"

#include "client/output/html/packed.h"
#include "client/output/html/page_measures.h"
#include "client/output/text/command_line.h"
#include "client/output/text/heading.h"
#include "lib/base/numbers.h"
#include "lib/base/text.h"
#include "query/profile/counted.h"
#include "query/profile/own_code.h"
#include "query/views/function_names.h"
#include "query/views/own_lines.h"

static uint32_t renumber_file(struct packing *packing, uint32_t id)
{
        return id ? numbering_add(&packing->files, id) : 0;
}

static json_t *pack_locations(struct packing *packing, const struct own_code *own_code)
{
        struct packed functions = { 0 }, files = { 0 }, lines = { 0 }, inlined = { 0 }, own = { 0 };
        const u32_vector *ids = &packing->locations.old_ids;

        for (size_t i = 0; i <= ids->count; i++) {
                struct location_row row = i ? packing->session->locations.items[ids->items[i - 1]]
                                            : (struct location_row){ 0 };

                packed_add(&functions, i ? numbering_add(&packing->functions, row.function_id) : 0);
                packed_add(&files, renumber_file(packing, row.file_id));
                packed_add(&lines, row.line);
                packed_add(&inlined, row.is_inlined != 0);
                packed_add(&own, i ? own_code_owner(own_code, ids->items[i - 1]) : OWNER_OTHERS);
        }

        const struct json_member members[] = {
                { "count", json_integer((json_int_t)ids->count + 1) },
                { "function", packed_finish(&functions) },
                { "file", packed_finish(&files) },
                { "line", packed_finish(&lines) },
                { "inlined", packed_finish(&inlined) },
                { "own", packed_finish(&own) },
        };
        return json_from_members(members, ARRAY_SIZE(members));
}

static json_t *describe_line_count(struct packing *packing, const struct line_count *line)
{
        json_t *branches = json_array();

        for (uint32_t i = 0; i < line->branch_count; i++) {
                const struct branch_count *branch =
                        &packing->session->counts.branches.items[line->first_branch + i];
                branches = json_appended(branches, json_pack("[I I]", (json_int_t)branch->taken,
                                                             (json_int_t)branch->executions));
        }

        const struct json_member members[] = {
                { "function", json_integer(numbering_add(&packing->functions, line->function_id)) },
                { "file", json_integer(renumber_file(packing, line->file_id)) },
                { "line", json_integer(line->line) },
                { "executions", json_integer((json_int_t)line->executions) },
                { "branches", branches },
        };
        return json_from_members(members, ARRAY_SIZE(members));
}

/* The exact counts of the functions that have samples, and of those that are listed for their
 * counts alone. */
static json_t *describe_counts(struct packing *packing, const struct own_code *own)
{
        const struct profile *profile = packing->profile;
        json_t *functions = json_array(), *lines = json_array();

        for (uint32_t id = 1; id < packing->session->functions.count; id++) {
                const struct function_count *count = counted_function(profile, id);
                bool is_listed = counted_is_listed(profile, id);

                if (!is_listed && !(packing->functions.new_ids.items[id] && count->calls_source))
                        continue;

                const struct json_member members[] = {
                        { "function", json_integer(numbering_add(&packing->functions, id)) },
                        { "calls", cell_to_json(cell_integer(count->calls)) },
                        { "isLowerBound", json_boolean(counted_is_lower_bound(count)) },
                        { "fitsSamples", json_boolean(counted_fits_samples(profile, count)) },
                        { "isListed", json_boolean(is_listed) },
                        { "isOwn", json_boolean(own_code_has(own, count->location)) },
                };
                functions =
                        json_appended(functions, json_from_members(members, ARRAY_SIZE(members)));
        }
        vector_foreach(line, &packing->session->counts.lines)
                if (counted_applies(profile) && packing->functions.new_ids.items[line->function_id])
                        lines = json_appended(lines, describe_line_count(packing, line));
        return json_pack("{so so sb}", "functions", functions, "lines", lines, "areLeftOut",
                         !counted_applies(profile) && packing->session->counts.sources.count > 1);
}

static json_t *describe_function(struct packing *packing, uint32_t id)
{
        const struct function_row *row = &packing->session->functions.items[id];

        const char *label = name_as_shown(packing->profile, row->name),
                   *last = short_name_last_part(label);

        json_t *function = json_pack(
                "{so so si si sI}", "name", json_printable(row->name), "aliases",
                cell_to_json(cell_text(row->aliases)), "module",
                numbering_add(&packing->modules, session_module_id(packing->session, id)), "file",
                renumber_file(packing, row->file_id), "line", (json_int_t)row->line);

        /* Most names have neither, and a page has many. */
        if ((label != row->name &&
             json_object_set_new(function, "shortName", json_printable(label)) < 0) ||
            (last != label &&
             json_object_set_new(function, "lastPart", json_printable(last)) < 0)) {
                json_decref(function);
                return NULL;
        }
        return function;
}

static json_t *describe_module(struct packing *packing, uint32_t id)
{
        const struct module *module = &packing->session->modules.items[id];

        return json_pack("{so so sb sb ss?}", "name", json_printable(module->label), "path",
                         json_printable(module->binary->path), "isKernel",
                         module->traits->is_kernel, "isFile", module->traits->is_file, "script",
                         module->traits->is_script ? module->traits->language : NULL);
}

static json_t *describe_file(struct packing *packing, uint32_t id)
{
        const struct file_row *row = &packing->session->files.items[id];

        return json_pack("{so sb so}", "path", json_printable(row->path), "isNewer", row->is_newer,
                         "guessedPath", json_printable(row->guessed_path ?: ""));
}

static json_t *describe_thread(struct packing *packing, uint32_t id)
{
        const struct thread_row *row = &packing->session->threads.items[id];

        return json_pack("{so sI si}", "name", json_printable(row->name), "tid",
                         (json_int_t)row->tid, "process",
                         numbering_add(&packing->processes, row->process_id));
}

static json_t *describe_process(struct packing *packing, uint32_t id)
{
        const struct process_row *row = &packing->session->processes.items[id];
        const char *word = row->arguments ? command_line_find_file(row->arguments) : NULL;
        _cleanup_free_ char *file = word ? strndup(word, strcspn(word, " ")) : NULL;
        if (word && !file)
                return NULL;

        return json_pack("{so sb sI sI so so}", "name", json_printable(row->name), "isRenamed",
                         row->first_id != 0, "identity", (json_int_t)process_first_id(row), "pid",
                         (json_int_t)row->pid, "arguments", json_printable(row->arguments), "file",
                         json_printable(file));
}

static json_t *describe_all(struct packing *packing, const struct numbering *numbering,
                            json_t *(*describe)(struct packing *packing, uint32_t id))
{
        json_t *rows = json_array();

        vector_foreach(id, &numbering->old_ids)
                rows = json_appended(rows, describe(packing, *id));
        return rows;
}

struct source_scan {
        const struct packing *packing;
        json_t *lines;
};

static int add_source_line(void *context, const void *scanned)
{
        struct source_scan *scan = context;
        const struct source_line_row *row = scanned;
        uint32_t file = scan->packing->files.new_ids.items[row->file_id];
        if (!file)
                return 0;

        _cleanup_free_ char *text = text_utf8(row->text);
        json_t *line = json_pack("[i I s]", file, (json_int_t)row->line, text);
        return json_array_append_new(scan->lines, line) < 0 ? -ENOMEM : 0;
}

static json_t *describe_recording(const struct profile *profile)
{
        const struct session *session = profile->session;
        const struct session_row *row = &session->row;
        const struct json_member members[] = {
                { "started", json_printable(format_date(row->started_ns).text) },
                { "host", json_printable(row->host) },
                { "kernel", json_printable(row->kernel) },
                { "architecture", json_printable(row->architecture) },
                { "processor", json_printable(row->cpu_model) },
                { "unwind", json_printable(row->unwind) },
                { "version", json_printable(row->version) },
                { "frequency", json_integer((json_int_t)row->frequency) },
                { "bucketNs", json_real((double)row->bucket_ns) },
                { "shownStacks", json_string(heading_shown_stacks(profile->filter)) },
                { "isMerged", json_boolean(session->origin.inputs > 0) },
                { "lengthNs", json_real((double)row->duration_ns) },
        };
        return json_from_members(members, ARRAY_SIZE(members));
}

static json_t *describe_own_code(const struct profile *profile, const struct own_code *own,
                                 bool is_chosen)
{
        _cleanup_(arena_free) struct arena arena = { 0 };
        struct filter filter = *profile->filter;
        const char *note;

        filter.is_mine = true;
        if (own_code_explain(own, &arena, &note) < 0)
                return NULL;

        return json_pack("{sb so ss si si}", "isChosen", is_chosen, "note", json_printable(note),
                         "shownStacks", heading_shown_stacks(&filter), "elsewherePct",
                         OWN_LINES_ELSEWHERE_PCT, "calledPct", OWN_LINES_CALLED_PCT);
}

/* The rows of a table are numbered as other tables refer to them, so each table is made after all
 * that refer to it. Returns NULL if memory ran out. */
static json_t *pack_tables(struct packing *packing, const struct own_code *own, json_t *source)
{
        json_t *locations = pack_locations(packing, own);
        json_t *counts = describe_counts(packing, own);
        json_t *functions = describe_all(packing, &packing->functions, describe_function);
        json_t *threads = describe_all(packing, &packing->threads, describe_thread);

        const struct json_member members[] = {
                { "recording", describe_recording(packing->profile) },
                { "firstMeasure", json_printable(packing->profile->measure.name) },
                { "locations", locations },
                { "counts", counts },
                { "functions", functions },
                { "modules", describe_all(packing, &packing->modules, describe_module) },
                { "files", describe_all(packing, &packing->files, describe_file) },
                { "threads", threads },
                { "processes", describe_all(packing, &packing->processes, describe_process) },
                { "source", json_incref(source) },
        };
        return json_from_members(members, ARRAY_SIZE(members));
}

static int build(const struct profile *profile, bool opens_at_mine, json_t **out, struct error *err)
{
        _cleanup_(packing_free) struct packing packing = { 0 };
        _cleanup_(own_code_free) struct own_code own = { 0 };
        json_auto_t *data = json_object();
        json_auto_t *source = json_array();

        if (packing_init(&packing, profile) < 0 ||
            own_code_find(profile->session, profile->filter, &own) < 0)
                return error_no_memory(err);

        int r = page_measures_add(&packing, data, err);
        if (r < 0)
                return r;

        json_auto_t *tables = pack_tables(&packing, &own, source);
        if (json_object_update(data, tables) < 0 ||
            json_object_set_new(data, "own", describe_own_code(profile, &own, opens_at_mine)) < 0)
                return error_no_memory(err);

        r = session_reader_scan(profile->session->reader, TABLE_SOURCE_LINES, add_source_line,
                                &(struct source_scan){ &packing, source }, err);
        if (r < 0)
                return r;

        *out = take_pointer(data);
        return 0;
}

int page_data_build(const struct profile *profile, json_t **out, struct error *err)
{
        _cleanup_(profile_freep) struct profile *unfolded = NULL;
        struct filter filter = *profile->filter;

        if (!filter.is_mine)
                return build(profile, /* opens_at_mine= */ false, out, err);

        /* The page has a switch for --mine, so it gets every frame. */
        filter.is_mine = false;
        int r = profile_new(profile->session, &filter, &unfolded, err);
        if (r < 0)
                return r;

        return build(unfolded, /* opens_at_mine= */ true, out, err);
}
