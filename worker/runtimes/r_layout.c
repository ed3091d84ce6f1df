/* R. Rf_begincontext() copies its arguments and some globals into a context, so its code gives both
 * the context's offsets and the addresses of two globals that are not exported. */

#include "lib/base/text.h"
#include "worker/runtimes/code_trace.h"
#include "worker/runtimes/layouts.h"

/* Of Rf_begincontext(). */
enum {
        CONTEXT_ARGUMENT = 0,
        CALL_ARGUMENT = 2,
};

/* An entry of R_FunTab, which lists the functions that are written in C. */
struct function_entry {
        uint64_t name;
        uint64_t function;
        int32_t variant;
        int32_t evaluation; /* its last digit is 1 for a builtin; the next is 1 for an .Internal */
        int32_t others[4];
};

enum {
        MOST_FUNCTIONS = 4096
};

/* What is stored at an offset in the context. */
static struct traced_value stored_at(const struct code_trace *trace, uint64_t offset)
{
        vector_foreach(access, &trace->accesses)
                if (access->is_store && traced_is_argument(access->address, CONTEXT_ARGUMENT) &&
                    access->address.offsets[0] == offset)
                        return access->stored;
        return (struct traced_value){ 0 };
}

/* The address of the global that a value was loaded from. All zero for any other value. */
static struct script_variable source_of(struct traced_value value)
{
        if (value.origin != FROM_IMAGE || value.loads == 0 || value.offsets[1] || value.offsets[2])
                return (struct script_variable){ 0 };
        return (struct script_variable){ .address = value.offsets[0], .loads = value.loads - 1 };
}

static int derive_context(const struct elf_file *file, struct script_layout *layout,
                          struct error *err)
{
        _cleanup_(code_trace_free) struct code_trace trace = { 0 };
        struct script_variable *variables = layout->variables;
        uint64_t call = 0;

        int r = code_trace_run(file, "Rf_begincontext", &trace);
        if (r < 0)
                return r;

        vector_foreach(access, &trace.accesses)
                if (traced_is_argument(access->address, CONTEXT_ARGUMENT) &&
                    traced_is_argument(access->stored, CALL_ARGUMENT))
                        call = access->address.offsets[0];

        uint32_t srcref = variables[R_SRCREF].address;
        bool is_new = source_of(stored_at(&trace, call + R_CALL_TO_SRCREF)).address == srcref;
        bool is_old =
                source_of(stored_at(&trace, call + R_CALL_TO_SRCREF_BEFORE_4_4)).address == srcref;

        variables[R_BYTECODE_BODY] = source_of(stored_at(&trace, call + R_CALL_TO_BODY));
        variables[R_BYTECODE_PC] = source_of(stored_at(&trace, call + R_CALL_TO_PC));
        if (!call || is_new == is_old || !variables[R_BYTECODE_BODY].address ||
            !variables[R_BYTECODE_PC].address)
                return error_set(err, -ENOTSUP, "its contexts are not laid out as in R 4.2 to 4.6");

        layout->r = (struct r_layout){ .context_call = call, .has_relative_pc = is_new };
        return 0;
}

static int find_variables(const struct loaded_binary *binary, struct script_variable *variables,
                          struct error *err)
{
        static const char *const names[SCRIPT_VARIABLE_COUNT] = {
                [R_GLOBAL_CONTEXT] = "R_GlobalContext",   [R_SRCREF] = "R_Srcref",
                [R_C_STACK_START] = "R_CStackStart",      [R_NIL] = "R_NilValue",
                [R_IN_BYTECODE] = "R_InBCInterpreter",    [R_GLOBAL_ENVIRONMENT] = "R_GlobalEnv",
                [R_BASE_NAMESPACE] = "R_BaseNamespace",   [R_SRCREF_SYMBOL] = "R_SrcrefSymbol",
                [R_SRCFILE_SYMBOL] = "R_SrcfileSymbol",   [R_DOUBLE_COLON] = "R_DoubleColonSymbol",
                [R_TRIPLE_COLON] = "R_TripleColonSymbol", [R_DOLLAR] = "R_DollarSymbol",
                [R_DOUBLE_BRACKET] = "R_Bracket2Symbol",
        };

        int r = layouts_find_variables(binary, names, variables, err);
        if (r < 0)
                return r;

        for (enum r_variable constant = R_NIL; constant <= R_DOUBLE_BRACKET; constant++)
                variables[constant].loads++;
        return 0;
}

/* The function need not have a symbol. Its bounds come from its unwind information. */
static int add_function(const struct loaded_binary *binary, uint64_t start, enum landmark_role role,
                        uint32_t names, struct interpreter *out)
{
        const struct frame_range *range = frame_index_find(&binary->frame_index, start);
        if (!range || range->start != start)
                return 0;

        struct landmark landmark = {
                .start = start, .end = start + range->size, .role = role, .names = names
        };
        return vector_push(&out->landmarks, landmark);
}

/* R_gc() does little but call the collector. */
static int add_collector(const struct loaded_binary *binary, struct interpreter *out)
{
        _cleanup_(code_trace_free) struct code_trace trace = { 0 };

        int r = code_trace_run(binary->file, "R_gc", &trace);
        if (r < 0)
                return r;

        return add_function(binary, trace.first_callee, LANDMARK_COLLECTOR, /* names= */ 0, out);
}

/* Rprof names these. Control flow and the like are `special`, and an .Internal has the name of the
 * closure around it. */
static bool is_primitive_builtin(const struct function_entry *entry)
{
        return entry->evaluation % 100 == 1;
}

/* One C function may serve several entries. It gets the names of them all, and is added once. */
static int add_builtin(const struct loaded_binary *binary, const struct function_entry *table,
                       size_t count, size_t index, struct interpreter *out)
{
        uint64_t function = table[index].function;
        size_t start = out->names.count;

        for (size_t i = 0; i < index; i++)
                if (table[i].function == function && is_primitive_builtin(&table[i]))
                        return 0;

        for (size_t i = 0; i < count; i++) {
                const char *name = image_string(binary->file, table[i].name);

                if (table[i].function == function &&
                    (vector_append(&out->names, name, strlen(name)) < 0 ||
                     vector_push(&out->names, ' ') < 0))
                        return -ENOMEM;
        }

        *vector_last(&out->names) = '\0';
        return add_function(binary, function, LANDMARK_BUILTIN, start, out);
}

static int add_builtins(const struct loaded_binary *binary, struct interpreter *out)
{
        struct image_symbol symbol = image_find_symbol(binary->file, "R_FunTab");
        size_t count = symbol.size / sizeof(struct function_entry);
        if (count == 0 || count > MOST_FUNCTIONS || symbol.size % sizeof(struct function_entry))
                return 0;

        _cleanup_free_ void *memory = malloc(symbol.size);
        if (!memory)
                return -ENOMEM;
        if (!image_read_relocated(binary->file, symbol.address, memory,
                                  symbol.size / sizeof(uint64_t)))
                return 0;

        const struct function_entry *table = memory;
        for (size_t i = 0; i < count; i++) {
                int r = is_primitive_builtin(&table[i]) ? add_builtin(binary, table, count, i, out)
                                                        : 0;
                if (r < 0)
                        return r;
        }
        return 0;
}

int r_layout_derive(struct loaded_binary *binary, struct interpreter *out, struct error *err)
{
        int r = layouts_add_landmark(binary, "Rf_eval", LANDMARK_EVALUATES, out);
        if (r < 0)
                return r;

        out->head.has_anchors = true;
        r = find_variables(binary, out->head.layout.variables, err);
        if (r < 0)
                return r;

        r = derive_context(binary->file, &out->head.layout, err);
        if (r < 0)
                return r;

        r = loaded_binary_load_frame_index(binary);
        if (r < 0)
                return r;

        r = add_collector(binary, out);
        if (r < 0)
                return r;

        return add_builtins(binary, out);
}
