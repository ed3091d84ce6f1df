#include "worker/probes/probe_plans.h"

#include "lib/base/text.h"
#include "worker/names/die_name.h"
#include "worker/probes/probe_match.h"
#include "worker/probes/probe_sites.h"

enum {
        MOST_NAMES_LISTED = 64,
        LONGEST_INSTRUCTION = 15
};

struct work {
        struct loaded_binary *binary;
        byte_vector *reply;
        struct disassembler *disassembler;
        struct matches matches;
        struct hashmap planned; /* by address */
        struct interner planned_names;
};

static void work_free(struct work *work)
{
        disassembler_free(work->disassembler);
        matches_free(&work->matches);
        hashmap_free(&work->planned);
        interner_free(&work->planned_names);
}

/* The size of the function that starts just there, or 0. */
static uint64_t function_size(struct loaded_binary *binary, uint64_t address)
{
        const struct symbol *symbol = symbols_preceding(&binary->symbols, address);
        if (symbol && symbol->address == address && symbol->size)
                return symbol->size;

        const struct frame_range *range = loaded_binary_load_frame_index(binary) == 0
                                                  ? frame_index_find(&binary->frame_index, address)
                                                  : NULL;
        return range && range->start == address ? range->size : 0;
}

static struct code_range cold_part(const struct loaded_binary *binary, const struct match *match)
{
        const struct symbol *hot = symbols_preceding(&binary->symbols, match->range.address);
        char name[DEMANGLED_SIZE * 8];

        snprintf(name, sizeof(name), "%s.cold", hot ? hot->name : "");
        const struct symbol *cold = hot && !binary->is_go ? symbols_named(&binary->symbols, name,
                                                                          strlen(name), hot->unit)
                                                          : NULL;

        /* The cold part of a global function is a local symbol, of a unit that we do not know. */
        for (size_t i = 0; !cold && hot && hot->unit == 0 && i < binary->symbols.sorted.count; i++)
                if (text_equal(binary->symbols.sorted.items[i].name, name))
                        cold = &binary->symbols.sorted.items[i];
        return cold ? (struct code_range){ cold->address, cold->size } : (struct code_range){ 0 };
}

/* Returns 1 if the function has inlined copies. */
static int note_name(struct work *work, const struct match *match)
{
        struct debug_scopes scopes = { 0 };
        char name[DEMANGLED_SIZE];
        uint32_t index;

        int r = work->binary->debug_info
                        ? debug_info_find(work->binary->debug_info, match->range.address, &scopes)
                        : 0;
        if (!scopes.count || !die_name(&scopes.functions[0], name))
                text_copy(name, sizeof(name), match->name);
        if (r < 0 || interner_add_string(&work->planned_names, name, &index) < 0)
                return -ENOMEM;
        return interner_find(&work->matches.inlined_names, name, strlen(name), &index);
}

static int plan_function(struct work *work, const struct match *match, enum planned_flags flags)
{
        _cleanup_(planned_function_free) struct planned_function function = { .name = match->name,
                                                                              .flags = flags };
        _cleanup_(flow_free) struct flow flow = { 0 };
        struct code_range range = match->range;

        range.size = range.size ?: function_size(work->binary, range.address);
        if (hashmap_get(&work->planned, range.address) ||
            !code_file_offset(work->binary, (struct code_range){ range.address, 1 },
                              &function.file_offset))
                return 0;

        /* GCC splits a function after its first tests, so the first half has all the calls. */
        bool is_second_half = !work->binary->is_go && strstr(match->symbol, ".part.");
        if (is_second_half && !match->wants_lines)
                return 0;

        int r = hashmap_put(&work->planned, range.address, true)
                        ?: is_second_half ? 1
                                          : note_name(work, match);
        if (r < 0)
                return r;
        function.flags |= (is_second_half ? 0 : PLANNED_CALLS) | (r ? PLANNED_OMITS_INLINED : 0);

        r = flow_build(work->binary, work->disassembler,
                       (struct code_range){ range.address, range.size ?: LONGEST_INSTRUCTION },
                       cold_part(work->binary, match), match->wants_lines, &flow);
        flow.is_uncertain |= range.size == 0;
        if (r == 0)
                r = probe_sites_plan(&flow, match->wants_lines, &function);
        return r ?: planned_function_append(&function, work->reply);
}

static int add_remark(struct work *work, const char *name, const char *problem)
{
        return planned_function_append(
                &(struct planned_function){ .name = name, .problem = problem }, work->reply);
}

/* Gathers the functions whose addresses a resolver takes, itself or in what it calls. */
static int find_versions(struct work *work, uint64_t address, int depth, u64_vector *versions)
{
        _cleanup_(flow_free) struct flow flow = { 0 };
        struct address_loads loads = { 0 };
        struct code_range range = { address, function_size(work->binary, address) };

        int r = flow_build(work->binary, work->disassembler, range, (struct code_range){ 0 }, false,
                           &flow);
        for (size_t i = 0; i < flow.steps.count && r == 0; i++) {
                const struct flow_step *step = &flow.steps.items[i];
                uint64_t loaded = address_loads_next(&loads, &step->instruction, step->bytes);

                if (loaded && function_size(work->binary, loaded))
                        r = vector_push(versions, loaded);
                else if (depth == 0 && step->instruction.has_target &&
                         step->instruction.target - address >= range.size)
                        r = find_versions(work, step->instruction.target, depth + 1, versions);
        }
        return r;
}

/* Which version will run is decided as the program starts, so all are probed. */
static int plan_ifunc(struct work *work, const struct match *match)
{
        _cleanup_vector_ u64_vector versions = { 0 };

        int r = find_versions(work, match->range.address, 0, &versions);
        if (r == 0 && versions.count == 0)
                return add_remark(work, match->name,
                                  "it is not counted: the versions that its resolver chooses from "
                                  "were not found");

        vector_foreach(address, &versions)
                if (r == 0)
                        r = plan_function(
                                work,
                                &(struct match){
                                        { *address }, "", match->name, match->wants_lines },
                                PLANNED_VERSION);
        return r;
}

static int remark_on_twin(struct work *work, const struct match *match)
{
        char text[200];

        snprintf(text, sizeof(text),
                 "it shares its code with %.100s, so their calls are counted together, under one "
                 "name",
                 match->twin);
        return add_remark(work, match->name, text);
}

static int plan_all(struct work *work)
{
        struct matches *matches = &work->matches;
        uint32_t index;

        /* A library of the system is not read through for the sake of a pattern that it lacks. */
        int r = matches->functions.count || !work->binary->debug_file
                        ? loaded_binary_load_debug_info(work->binary)
                                  ?: matches_find_inlined(matches, work->binary)
                        : 0;

        vector_foreach(match, &matches->functions)
                if (r == 0 && match->is_ifunc)
                        r = plan_ifunc(work, match);
        vector_foreach(match, &matches->functions)
                if (r == 0 && !match->is_ifunc)
                        r = plan_function(work, match, 0);
        vector_foreach(match, &matches->functions)
                if (r == 0 && match->twin)
                        r = remark_on_twin(work, match);

        vector_foreach(name, &matches->inlined_names.keys)
                if (r == 0 && !interner_find(&work->planned_names, name->data, name->size, &index))
                        r = planned_function_append(
                                &(struct planned_function){ name->data,
                                                            .flags = PLANNED_ONLY_INLINED },
                                work->reply);
        return r;
}

int probe_plans_answer(struct loaded_binary *binary, struct cursor *request, byte_vector *reply,
                       struct error *err)
{
        _cleanup_(pattern_freep) regex_t *calls = NULL;
        _cleanup_(pattern_freep) regex_t *lines = NULL;
        _cleanup_(work_free) struct work work = { binary, reply };

        struct probe_request head = cursor_value(request, struct probe_request);
        const char *calls_text = cursor_string(request);
        const char *lines_text = cursor_string(request);
        if (!probe_traits_apply_to(binary->file))
                return error_set(err, -ENOEXEC, "it is not 64-bit code for this machine");

        int r = calls_text[0] ? pattern_compile(calls_text, &calls, err) : 0;
        if (r == 0 && lines_text[0])
                r = pattern_compile(lines_text, &lines, err);
        work.matches = (struct matches){ calls, lines };
        if (r == 0)
                r = probe_traits_disassembler(&work.disassembler, err)
                            ?: matches_find(&work.matches, binary);

        size_t count = work.matches.functions.count;
        if (r == 0)
                r = vector_append(reply, &(struct plan_head){ count }, sizeof(struct plan_head));
        if (r < 0 || count <= head.most_functions)
                return r ?: plan_all(&work);

        for (size_t i = 0; i < MIN(count, MOST_NAMES_LISTED) && r == 0; i++)
                r = add_remark(&work, work.matches.functions.items[i].name, NULL);
        return r;
}
