#include "query/views/explain/read_stacks.h"

#include <assert.h>

#include "lib/base/text.h"
#include "lib/naming/installed.h"

struct function_facts {
        struct function_activity does;
        const char *fault_cause;
        bool is_known;
        bool is_evaluator;
        bool is_hook; /* instrumented code calls it, and so it is a cost of that code's build */
};

struct module_facts {
        bool is_system; /* it serves whoever calls it */
        bool is_loader; /* and nothing else: musl's is its C library too */
};

/* What a stack hands down to its callees. Locations are indexes plus one. */
struct descent {
        uint32_t site;
        uint32_t leaf;
        uint32_t entry_id;
        uint32_t through_id;
        uint32_t script_id;
        uint32_t build_id;
        uint32_t cause_id; /* the outermost function that tells the cause of a page fault */
        uint8_t activity;
        bool has_own_site;
        bool is_in_hook;
        bool calls_script; /* not handed down: it only keeps a node from being looked at twice */
        bool is_in_interpreter;
};

struct reader {
        const struct session *session;
        const struct own_code *own;
        VECTOR(struct function_facts) functions;
        VECTOR(struct module_facts) modules;
        VECTOR(struct descent) descents; /* by node */
        kernel_work_vector works;
};

static void reader_free(struct reader *reader)
{
        vector_free(&reader->functions);
        vector_free(&reader->modules);
        vector_free(&reader->descents);
        vector_free(&reader->works);
}

static struct function_facts *facts_of(struct reader *reader, uint32_t function_id)
{
        const struct module *module = session_module(reader->session, function_id);
        const char *name = reader->session->functions.items[function_id].name;
        struct function_facts *facts = &reader->functions.items[function_id];
        if (facts->is_known)
                return facts;

        facts->is_known = true;
        if (module->traits->is_kernel) {
                facts->fault_cause = activity_fault_cause(name);
                return facts;
        }

        facts->does = activity_of_function(reader->session, function_id);
        facts->is_hook = installed_rules_match("lib?san.so* libubsan.so* libclang_rt.*",
                                               module->binary->name) ||
                         installed_rules_match("mcount _mcount __mcount* __fentry__ "
                                               "__cyg_profile_* __?san::* __sanitizer::*",
                                               name);
        facts->is_evaluator =
                module->binary->is_interpreter &&
                installed_rules_match("_PyEval_EvalFrame* bcEval* octave::tree_*", name);
        return facts;
}

static uint32_t function_at(const struct reader *reader, uint32_t location)
{
        return location ? reader->session->locations.items[location - 1].function_id : 0;
}

static uint32_t leaf_of(const struct reader *reader, uint32_t node_id)
{
        return function_at(reader, reader->descents.items[node_id].leaf);
}

/* An interpreter is usually stripped, so its evaluator is told by where it stands: it calls script
 * functions, though not the collector, which anything may set off. In R it is also what Rf_eval()
 * calls for the body of one. Python needs neither, since its frames stand below its evaluator. */
static void find_evaluators(struct reader *reader, const struct node_row *node)
{
        const struct session *session = reader->session;
        const struct descent *own = &reader->descents.items[node->id];
        uint32_t function_id = leaf_of(reader, node->id);

        if (!own->is_in_interpreter || own->activity == ACTIVITY_GC ||
            session_module(session, own->script_id)->binary->kind == BINARY_PYTHON)
                return;

        if (function_id != own->script_id) {
                const char *caller =
                        session_function_name(session, leaf_of(reader, node->parent_id));

                if (leaf_of(reader, session->nodes.items[node->parent_id].parent_id) ==
                            own->script_id &&
                    text_equal(caller, "Rf_eval"))
                        facts_of(reader, function_id)->is_evaluator = true;
                return;
        }

        for (uint32_t id = node->parent_id; leaf_of(reader, id);
             id = session->nodes.items[id].parent_id) {
                if (reader->descents.items[id].calls_script ||
                    !session_module(session, leaf_of(reader, id))->binary->is_interpreter)
                        return;

                reader->descents.items[id].calls_script = true;
                facts_of(reader, leaf_of(reader, id))->is_evaluator = true;
        }
}

static void begin_activity(struct descent *descent, enum activity activity, uint32_t function_id)
{
        descent->activity = activity;
        descent->entry_id = function_id;
}

/* A copy constructor of the user's is a part of the copy, and its caller is the line to change. A
 * function of theirs that is merely called `free` is not the allocator. */
static void enter_own_code(struct reader *reader, struct descent *descent, uint32_t location)
{
        uint32_t function_id = function_at(reader, location);
        if (descent->entry_id && facts_of(reader, descent->entry_id)->does.copies_object)
                return;

        if (facts_of(reader, function_id)->does.copies_object && descent->has_own_site) {
                begin_activity(descent, ACTIVITY_COPYING, function_id);
                return;
        }

        begin_activity(descent, ACTIVITY_NONE, /* function_id= */ 0);
        descent->site = location;
        descent->has_own_site = true;
        descent->through_id = 0;
}

static void enter_library(struct reader *reader, struct descent *descent, uint32_t location)
{
        const struct session *session = reader->session;
        uint32_t function_id = function_at(reader, location);
        const struct module *module = session_module(session, function_id);
        const struct module_facts *known = &reader->modules.items[module - session->modules.items];
        bool is_named = session->functions.items[function_id].is_named;
        enum activity activity = facts_of(reader, function_id)->does.activity;

        /* Only a program's first instructions have the loader at their root. */
        if (!descent->leaf && known->is_loader && !text_equal(session->row.unwind, "none"))
                activity = ACTIVITY_STARTUP;

        /* An allocation may set off a collection. */
        if (activity &&
            (!descent->activity || (activity == ACTIVITY_GC && descent->activity != ACTIVITY_GC)))
                begin_activity(descent, activity, function_id);
        if (descent->activity)
                return;

        if (descent->has_own_site && !descent->through_id && !module->binary->is_interpreter &&
            is_named)
                descent->through_id = function_id;

        bool says_where = module->traits->is_file
                                  ? !known->is_system && !module->binary->is_interpreter
                                  : module->traits->is_code && is_named;
        if (!descent->has_own_site && says_where &&
            (module->traits->is_script || !descent->script_id))
                descent->site = location;
}

static void enter_location(struct reader *reader, struct descent *descent, uint32_t location)
{
        const struct session *session = reader->session;
        uint32_t function_id = function_at(reader, location);
        const struct module *module = session_module(session, function_id);
        const struct function_facts *facts = facts_of(reader, function_id);

        if (module->traits->is_kernel) {
                if (!descent->cause_id && facts->fault_cause)
                        descent->cause_id = function_id;
                return;
        }
        if (module->traits->is_missed)
                return;

        if (own_code_has(reader->own, location - 1) && facts->does.activity != ACTIVITY_GC)
                enter_own_code(reader, descent, location);
        else
                enter_library(reader, descent, location);

        if (module->traits->is_script)
                descent->script_id = function_id;
        if (!reader->modules.items[module - session->modules.items].is_system)
                descent->is_in_interpreter = module->traits->is_script ||
                                             (module->binary->is_interpreter && descent->script_id);

        /* All that a sanitizer's allocator calls is the sanitizer's. */
        descent->is_in_hook =
                facts->is_hook || (descent->is_in_hook && descent->activity == ACTIVITY_ALLOCATION);
        if (!descent->is_in_hook)
                descent->build_id = function_id;
        descent->leaf = location;
}

static void read_node(struct reader *reader, const struct node_row *node)
{
        const uint32_t *range = &reader->session->first_location.items[node->frame_id];
        struct descent *descent = &reader->descents.items[node->id];

        *descent = reader->descents.items[node->parent_id];
        descent->calls_script = false;
        for (uint32_t location = range[1]; location > range[0]; location--)
                enter_location(reader, descent, location);
        if (descent->leaf == range[0] + 1)
                find_evaluators(reader, node);
}

/* What the kernel does for the allocator or the collector is theirs, but for the page faults, which
 * depend on how much memory is touched. Whatever it does for startup is startup. */
static void add_kernel_work(const struct reader *reader, uint32_t node_id, struct read_stack *stack)
{
        const struct kernel_work *work = &reader->works.items[node_id];
        enum activity activity = stack->activity;

        if (work->kind == WORK_USER || activity == ACTIVITY_IMPORT)
                return;

        if (!reader->descents.items[node_id].is_in_hook)
                stack->build_id = 0;
        stack->is_evaluating = stack->is_in_interpreter = false;
        if (work->kind == WORK_SYSTEM_CALL && text_after(work->name, "execve")) {
                stack->activity = ACTIVITY_STARTUP;
                stack->label = "exec";
        } else if (work->kind == WORK_INTERRUPT) {
                stack->activity = ACTIVITY_INTERRUPT;
        } else if (activity == ACTIVITY_STARTUP || activity == ACTIVITY_GC) {
                return;
        } else if (work->kind == WORK_PAGE_FAULT) {
                stack->activity = ACTIVITY_PAGE_FAULT;
                stack->label = reader->functions.items[reader->descents.items[node_id].cause_id]
                                       .fault_cause;
        } else if (work->kind == WORK_SYSTEM_CALL && activity != ACTIVITY_ALLOCATION) {
                stack->activity = ACTIVITY_SYSTEM_CALL;
                stack->label = work->name;
                stack->is_in_entry = work->is_in_entry;
        }
}

static const struct location_row *location_at(const struct reader *reader, uint32_t location)
{
        return location ? &reader->session->locations.items[location - 1] : NULL;
}

static struct read_stack conclude(const struct reader *reader, uint32_t node_id)
{
        const struct descent *descent = &reader->descents.items[node_id];
        const struct function_facts *functions = reader->functions.items;
        uint32_t leaf_id = function_at(reader, descent->leaf);

        struct read_stack stack = {
                .site = location_at(reader, descent->site),
                .leaf = location_at(reader, descent->leaf),
                .activity = descent->activity,
                .label = functions[descent->entry_id].does.label,
                .entry_id = descent->entry_id,
                .through_id = descent->through_id,
                .script_id = descent->script_id,
                .build_id = descent->build_id,
                .is_in_interpreter = descent->is_in_interpreter,
                .is_evaluating = descent->is_in_interpreter &&
                                 (leaf_id == descent->script_id || functions[leaf_id].is_evaluator),
        };

        if (stack.activity == ACTIVITY_STARTUP && !stack.label)
                stack.label = "dynamic linking";

        /* No line is to blame for what a collector does in threads of its own. */
        if (stack.activity == ACTIVITY_GC && !descent->script_id &&
            (!descent->has_own_site || reader->own->stand_in))
                stack.site = NULL;

        add_kernel_work(reader, node_id, &stack);
        return stack;
}

int read_stacks(const struct profile *profile, const struct own_code *own, read_stack_vector *out)
{
        const struct session *session = profile->session;
        _cleanup_(reader_free) struct reader reader = { .session = session, .own = own };
        _cleanup_vector_ u32_vector positions = { 0 }; /* by node, plus one */

        assert(out->count == 0 && profile->measure.source == SOURCE_SAMPLES);

        if (kernel_work_of_nodes(session, &reader.works) < 0 ||
            vector_extend_to(&reader.functions, session->functions.count) < 0 ||
            vector_extend_to(&reader.modules, session->modules.count) < 0 ||
            vector_extend_to(&reader.descents, session->nodes.count) < 0 ||
            vector_extend_to(&positions, session->nodes.count) < 0)
                return -ENOMEM;

        for (size_t id = 1; id < session->modules.count; id++) {
                const char *name = session->modules.items[id].binary->name;

                reader.modules.items[id] = (struct module_facts){
                        .is_system = installed_rules_match(
                                "libc.so* libc-* libm.so* libm-* libstdc++* libc++* ld-*", name),
                        .is_loader = installed_rules_match("ld-linux* ld-2.*", name),
                };
        }

        for (size_t id = 1; id < session->nodes.count; id++)
                read_node(&reader, &session->nodes.items[id]);

        for (size_t i = 0; i < profile->samples.count; i++) {
                uint32_t node_id = profile->stack_ids.items[i];

                if (!positions.items[node_id]) {
                        if (vector_push(out, conclude(&reader, node_id)) < 0)
                                return -ENOMEM;
                        positions.items[node_id] = out->count;
                }
                profile_add_sample(profile, &out->items[positions.items[node_id] - 1].cost,
                                   &profile->samples.items[i]);
        }
        return 0;
}
