#include "worker/probes/probe_plans.h"

#include "lib/base/log.h"
#include "lib/base/text.h"
#include "lib/naming/installed.h"
#include "lib/worker/pattern_branches.h"
#include "worker/names/die_name.h"
#include "worker/patches/jump_targets.h"
#include "worker/patches/patch_planner.h"
#include "worker/probes/ifunc.h"
#include "worker/probes/probe_match.h"
#include "worker/probes/probe_sites.h"

enum {
        MOST_NAMES_LISTED = 64,
        LONGEST_INSTRUCTION = 15
};

/* The state of one request. */
struct planning {
        struct loaded_binary *binary;
        byte_vector *reply;
        struct probe_request request;
        struct disassembler *disassembler;
        struct patch_planner *patches; /* NULL for probes */
        struct jump_targets targets;   /* for the few probes that need them */
        struct probe_matches matches;
        struct hashmap planned; /* the set of the addresses of the functions in the reply */
        struct interner planned_names;
};

static void planning_free(struct planning *planning)
{
        patch_planner_free(planning->patches);
        jump_targets_free(&planning->targets);
        disassembler_free(planning->disassembler);
        probe_matches_free(&planning->matches);
        hashmap_free(&planning->planned);
        interner_free(&planning->planned_names);
}

static const struct symbol *find_cold_symbol(const struct loaded_binary *binary,
                                             const struct symbol *hot)
{
        char name[DEMANGLED_SIZE * 8];
        snprintf(name, sizeof(name), "%s.cold", hot->name);

        if (!binary->is_go) {
                const struct symbol *cold =
                        symbols_named(&binary->symbols, name, strlen(name), hot->unit);
                if (cold)
                        return cold;
        }

        /* The cold part of a global function is a local symbol, of a unit that we do not know. */
        if (hot->unit == 0)
                vector_foreach(symbol, &binary->symbols.sorted)
                        if (text_equal(symbol->name, name))
                                return symbol;
        return NULL;
}

/* The part of the function at `address` that the compiler moved away, or an empty range. */
static struct code_range cold_part(const struct loaded_binary *binary, uint64_t address)
{
        const struct symbol *hot = symbols_preceding(&binary->symbols, address);
        const struct symbol *cold = hot ? find_cold_symbol(binary, hot) : NULL;

        return cold ? (struct code_range){ cold->address, cold->size } : (struct code_range){ 0 };
}

/* Adds the function's name to `planned_names`. Returns 1 if it also has inlined copies, else 0. */
static int note_name(struct planning *planning, const struct probe_match *match)
{
        if (planning->matches.inlined_names.keys.count == 0)
                return 0;

        struct debug_scopes scopes;
        int r = loaded_binary_find_scopes(planning->binary, match->range.address, &scopes);
        if (r < 0)
                return r;

        char name[DEMANGLED_SIZE];
        if (scopes.count == 0 || !die_name(&scopes.functions[0], name))
                text_copy(name, sizeof(name), match->name);

        uint32_t index;
        r = interner_add_string(&planning->planned_names, name, &index);
        if (r < 0)
                return r;

        return interner_find(&planning->matches.inlined_names, name, strlen(name), &index);
}

/* Returns 1 if a table of jumps may lead back to where calls are counted, else 0. To find out takes
 * all of the file's code, so it is done only for a function that could loop so. */
static int loops_through_table(struct planning *planning, const struct probe_flow *flow)
{
        if (planning->binary->is_go || !probe_flow_may_loop_through_table(flow))
                return 0;
        if (jump_targets_find(&planning->targets, planning->binary, planning->disassembler) ==
            -ENOMEM)
                return -ENOMEM;

        const struct flow_insn *first = &flow->insns.items[flow->blocks.items[flow->entry].first];
        uint64_t entry = first->decoded.address;
        uint64_t counted = entry + (first->traits.is_landing_mark ? first->decoded.length : 0);
        return jump_targets_lead_into(&planning->targets, entry, counted + 1);
}

/* `range` has a size of 0 if that is unknown. Only the first instruction can then be probed. */
static int plan_sites(struct planning *planning, struct code_range range, bool with_lines,
                      struct planned_function *function)
{
        _cleanup_(probe_flow_free) struct probe_flow flow = { 0 };
        struct code_range hot = { range.address, range.size ?: LONGEST_INSTRUCTION };
        struct code_range cold = cold_part(planning->binary, range.address);

        int r = probe_flow_build(planning->binary, planning->disassembler, hot, cold, with_lines,
                                 &flow);
        if (r < 0)
                return r;

        r = loops_through_table(planning, &flow);
        if (r < 0)
                return r;

        flow.has_table_to_entry = r > 0;
        flow.is_uncertain |= range.size == 0;
        return probe_sites_plan(&flow, with_lines, function);
}

static int plan_patch(struct planning *planning, struct code_range range,
                      struct planned_function *function)
{
        int r = patch_planner_add(planning->patches, range, &function->problem);

        if (function->problem)
                function->flags = (function->flags & ~PLANNED_CALLS) | PLANNED_UNPATCHABLE;
        return r;
}

/* The linker adds these to every program or library, and their authors do not know them. */
static bool is_start_up_code(const char *symbol)
{
        return installed_rules_match("_start _start_c _init _fini frame_dummy register_tm_clones "
                                     "deregister_tm_clones __do_global_dtors_aux call_weak_fn "
                                     "__libc_csu_* _dl_relocate_static_pie __wrap_main",
                                     symbol);
}

static int plan_function(struct planning *planning, const struct probe_match *match,
                         enum planned_flags flags)
{
        _cleanup_(planned_function_free) struct planned_function function = {
                .name = match->name,
                .flags = flags,
        };
        struct code_range range = match->range;
        if (range.size == 0)
                range.size = function_size_at(planning->binary, range.address);

        struct code_range first_byte = { range.address, 1 };
        if (hashmap_get(&planning->planned, range.address) ||
            (planning->request.is_for_all && is_start_up_code(match->symbol)) ||
            !code_file_offset(planning->binary, first_byte, &function.file_offset))
                return 0;

        /* GCC splits a function after its first tests, so the first half has all the calls. */
        bool is_second_half = !planning->binary->is_go && strstr(match->symbol, ".part.");
        if (is_second_half && !match->wants_lines)
                return 0;

        int r = hashmap_put(&planning->planned, range.address, /* value= */ true);
        if (r < 0)
                return r;

        if (is_second_half) {
                function.flags |= PLANNED_OMITS_INLINED;
        } else {
                r = note_name(planning, match);
                if (r < 0)
                        return r;

                function.flags |= PLANNED_CALLS | (r > 0 ? PLANNED_OMITS_INLINED : 0);
        }

        r = planning->patches ? plan_patch(planning, range, &function)
                              : plan_sites(planning, range, match->wants_lines, &function);
        if (r < 0)
                return r;

        return planned_function_append(&function, planning->reply);
}

/* Adds a function that has only a name and a problem, which may be NULL. */
static int add_remark(struct planning *planning, const char *name, const char *problem)
{
        return planned_function_append(
                &(struct planned_function){ .name = name, .problem = problem }, planning->reply);
}

/* Which version will run is decided as the program starts, so all are probed. */
static int plan_ifunc(struct planning *planning, const struct probe_match *match)
{
        _cleanup_vector_ u64_vector versions = { 0 };

        int r = ifunc_find_versions(planning->binary, planning->disassembler, match->range.address,
                                    &versions);
        if (r < 0)
                return r;
        if (versions.count == 0)
                return add_remark(planning, match->name,
                                  "it is not counted: the versions that its resolver chooses from "
                                  "were not found");

        vector_foreach(address, &versions) {
                struct probe_match version = {
                        .range.address = *address,
                        .symbol = "",
                        .name = match->name,
                        .wants_lines = match->wants_lines,
                };

                r = plan_function(planning, &version, PLANNED_VERSION);
                if (r < 0)
                        return r;
        }
        return 0;
}

static int remark_on_folding(struct planning *planning, const struct probe_match *match)
{
        char text[200];

        snprintf(text, sizeof(text),
                 "it shares its code with %.100s, so their calls are counted together, under one "
                 "name",
                 match->folded_with);
        return add_remark(planning, match->name, text);
}

static int find_inlined(struct planning *planning)
{
        /* A system library's separate debug file is large, and is read only if a symbol matched. */
        if (planning->matches.functions.count == 0 && planning->binary->debug_file)
                return 0;

        int r = loaded_binary_load_debug_info(planning->binary);
        if (r < 0)
                return r;

        return probe_matches_find_inlined(&planning->matches, planning->binary);
}

/* IFUNCs go first, so that a version which also matches by its own name is planned as a version. */
static int plan_matches(struct planning *planning)
{
        vector_foreach(match, &planning->matches.functions) {
                if (!match->is_ifunc)
                        continue;

                int r = plan_ifunc(planning, match);
                if (r < 0)
                        return r;
        }

        vector_foreach(match, &planning->matches.functions) {
                if (match->is_ifunc)
                        continue;

                int r = plan_function(planning, match, /* flags= */ 0);
                if (r < 0)
                        return r;
        }
        return 0;
}

/* Reports the functions that share their code, and those that have only inlined copies. */
static int add_caveats(struct planning *planning)
{
        vector_foreach(match, &planning->matches.functions) {
                if (!match->folded_with)
                        continue;

                int r = remark_on_folding(planning, match);
                if (r < 0)
                        return r;
        }

        vector_foreach(name, &planning->matches.inlined_names.keys) {
                uint32_t index;
                if (interner_find(&planning->planned_names, name->data, name->size, &index))
                        continue;

                struct planned_function function = { .name = name->data,
                                                     .flags = PLANNED_ONLY_INLINED };
                int r = planned_function_append(&function, planning->reply);
                if (r < 0)
                        return r;
        }
        return 0;
}

/* The hook's own calls are not counted. */
static int hook_loader(struct planning *planning)
{
        uint64_t address;

        int r = patch_planner_hook_loader(planning->patches, &address);
        if (r < 0)
                return r;

        return hashmap_put(&planning->planned, address, /* value= */ true);
}

static int plan_all(struct planning *planning)
{
        int r = find_inlined(planning);
        if (r < 0)
                return r;

        r = planning->patches && planning->request.hooks_loader ? hook_loader(planning) : 0;
        if (r < 0)
                return r;

        r = plan_matches(planning);
        if (r < 0)
                return r;

        return add_caveats(planning);
}

/* For patterns that match too much, so that the user can see what they matched. */
static int list_names(struct planning *planning)
{
        for (size_t i = 0; i < MIN(planning->matches.functions.count, MOST_NAMES_LISTED); i++) {
                int r = add_remark(planning, planning->matches.functions.items[i].name,
                                   /* problem= */ NULL);
                if (r < 0)
                        return r;
        }
        return 0;
}

/* Leaves `*out` alone for an empty pattern. */
static int compile_unless_empty(const char *text, regex_t **out, struct error *err)
{
        return text[0] ? pattern_compile(text, out, err) : 0;
}

/* A branch that cannot stand alone, as with a back-reference, counts as matched. */
static int compile_branches(struct probe_matches *matches, const char *calls, const char *lines)
{
        _cleanup_(pattern_branches_free) struct pattern_branches branches = { 0 };
        struct error ignored = { 0 };

        if (pattern_branches_find(&branches, calls, lines) < 0 ||
            vector_extend_to(&matches->branches, branches.list.count) < 0)
                return -ENOMEM;

        for (size_t i = 0; i < branches.list.count; i++)
                if (pattern_compile(branches.list.items[i].narrowed, &matches->branches.items[i],
                                    &ignored) < 0)
                        matches->matched_branches |= UINT64_C(1) << i;
        return 0;
}

/* The head is written last, since inlined functions can match a branch too. */
static int write_reply(struct planning *planning)
{
        struct plan_head head = { .match_count = planning->matches.functions.count };
        size_t head_offset = planning->reply->count;

        int r = vector_append(planning->reply, /* from= */ NULL, sizeof(head));
        if (r < 0)
                return r;

        r = head.match_count > planning->request.most_functions ? list_names(planning)
                                                                : plan_all(planning);
        if (r < 0)
                return r;

        size_t functions_end = planning->reply->count;
        r = planning->patches ? patch_planner_write_reply(planning->patches, planning->reply) : 0;
        if (r < 0)
                return r;

        head.patches_size = planning->reply->count - functions_end;
        head.matched_branches = planning->matches.matched_branches;
        memcpy(planning->reply->items + head_offset, &head, sizeof(head));
        return 0;
}

int probe_plans_answer(struct loaded_binary *binary, struct cursor *request, byte_vector *reply,
                       struct error *err)
{
        if (!probe_traits_apply_to(binary->file))
                return error_set(err, -ENOEXEC, "it is not 64-bit code for this machine");

        struct probe_request head = cursor_value(request, struct probe_request);
        const char *calls_text = cursor_string(request);
        const char *lines_text = cursor_string(request);

        _cleanup_(pattern_freep) regex_t *calls = NULL;
        int r = compile_unless_empty(calls_text, &calls, err);
        if (r < 0)
                return r;

        _cleanup_(pattern_freep) regex_t *lines = NULL;
        r = compile_unless_empty(lines_text, &lines, err);
        if (r < 0)
                return r;

        _cleanup_(planning_free) struct planning planning = {
                .binary = binary,
                .reply = reply,
                .request = head,
                .matches = { .calls = calls, .lines = lines },
        };
        r = probe_traits_disassembler(&planning.disassembler, err);
        if (r < 0)
                return r;

        if (head.first_patched) {
                planning.patches =
                        patch_planner_new(binary, planning.disassembler, head.first_patched);
                if (!planning.patches)
                        return error_no_memory(err);
        }

        r = compile_branches(&planning.matches, calls_text, lines_text);
        if (r < 0)
                return r;

        r = probe_matches_find(&planning.matches, binary);
        if (r < 0)
                return r;

        return write_reply(&planning);
}
