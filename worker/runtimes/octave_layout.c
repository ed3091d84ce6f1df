/* Octave. Its classes change with each release, and small accessors give every offset. */

#include "worker/runtimes/code_trace.h"
#include "worker/runtimes/layouts.h"

/* On x86 a method that returns a std::string has the place for it as its first argument. */
#ifdef __aarch64__
#define THIS_OF_STRING_METHOD 0
#else
#define THIS_OF_STRING_METHOD 1
#endif

enum {
        ITERATOR_SIZE = 32, /* of a std::deque */
        PAST_REFERENCE_COUNTS = 16,
};

/* Each offset_*() finds an offset in what a method does, or gives 0. */

static uint64_t offset_returned(const struct code_trace *trace)
{
        return traced_is_argument(trace->result, 0) ? trace->result.offsets[0] : 0;
}

static uint64_t offset_passed_on(const struct code_trace *trace)
{
        bool only_passes_on = trace->accesses.count == 0;

        return only_passes_on && traced_is_argument(trace->first_argument, 0)
                       ? trace->first_argument.offsets[0]
                       : 0;
}

static bool reads_member(const struct code_trace *trace, uint32_t this, uint64_t offset)
{
        vector_foreach(access, &trace->accesses)
                if (!access->is_store && traced_is_argument(access->address, this) &&
                    access->address.offsets[0] == offset)
                        return true;
        return false;
}

/* The first member that is read together with the one `distance` bytes on. */
static uint64_t first_of_pair(const struct code_trace *trace, uint32_t this, uint64_t distance)
{
        uint64_t first = 0;

        vector_foreach(access, &trace->accesses) {
                uint64_t offset = access->address.offsets[0];

                if (reads_member(trace, this, offset) &&
                    reads_member(trace, this, offset + distance) && (!first || offset < first))
                        first = offset;
        }
        return first;
}

static uint64_t offset_of_pointer(const struct code_trace *trace)
{
        return trace->accesses.count == 1 ? first_of_pair(trace, /* this= */ 0, 0) : 0;
}

static uint64_t offset_of_string(const struct code_trace *trace)
{
        return first_of_pair(trace, THIS_OF_STRING_METHOD, sizeof(uint64_t));
}

static uint64_t offset_of_iterators(const struct code_trace *trace)
{
        return first_of_pair(trace, /* this= */ 0, ITERATOR_SIZE);
}

/* The int that is read from the current frame. The only others are a shared pointer's counts. */
static uint64_t offset_of_int_in_frame(const struct code_trace *trace)
{
        vector_foreach(access, &trace->accesses) {
                struct traced_value address = access->address;
                uint64_t offset = address.offsets[address.loads];

                if (!access->is_store && access->size == sizeof(int32_t) &&
                    address.origin != FROM_IMAGE && address.origin != FROM_STACK &&
                    offset >= PAST_REFERENCE_COUNTS)
                        return offset;
        }
        return 0;
}

static int find_offsets(const struct elf_file *file, struct octave_layout *layout,
                        struct error *err)
{
        uint32_t frame_column = 0;
        const struct {
                const char *method;
                uint64_t (*find)(const struct code_trace *trace);
                uint32_t *sum;
        } sources[] = {
                { "_ZN6octave11interpreter13get_evaluatorEv", offset_returned,
                  &layout->interpreter_frames },
                { "_ZNK6octave14tree_evaluator12current_lineEv", offset_passed_on,
                  &layout->interpreter_frames },
                { "_ZNK6octave10call_stack12current_lineEv", offset_of_iterators,
                  &layout->interpreter_frames },
                { "_ZNK6octave10call_stack12current_lineEv", offset_of_int_in_frame,
                  &layout->frame_line },
                { "_ZNK6octave10call_stack14current_columnEv", offset_of_int_in_frame,
                  &frame_column },
                { "_ZNK6octave20user_fcn_stack_frame8functionEv", offset_of_pointer,
                  &layout->function_frame_function },
                { "_ZNK6octave18script_stack_frame8functionEv", offset_of_pointer,
                  &layout->script_frame_function },
                { "_ZNK6octave24compiled_fcn_stack_frame8functionEv", offset_of_pointer,
                  &layout->compiled_frame_function },
                { "_ZNK15octave_function13profiler_nameB5cxx11Ev", offset_of_string,
                  &layout->function_name },
                { "_ZNK16octave_user_code13fcn_file_nameB5cxx11Ev", offset_of_string,
                  &layout->function_file },
        };

        for (size_t i = 0; i < ARRAY_SIZE(sources); i++) {
                _cleanup_(code_trace_free) struct code_trace trace = { 0 };

                int r = code_trace_run(file, sources[i].method, &trace);
                if (r < 0)
                        return r;

                uint64_t offset = sources[i].find(&trace);
                if (offset == 0 || offset > UINT16_MAX)
                        return error_set(err, -ENOTSUP,
                                         "%s is missing, or not as in Octave 7 to 10",
                                         sources[i].method);
                *sources[i].sum += offset;
        }

        if (frame_column != layout->frame_line + sizeof(int32_t))
                return error_set(err, -ENOTSUP, "its frames are not laid out as in Octave 7 to 10");
        return 0;
}

int octave_layout_derive(struct loaded_binary *binary, struct interpreter *out, struct error *err)
{
        static const struct {
                const char *name;
                enum landmark_role role;
        } landmarks[] = {
                { "_ZN6octave14tree_evaluator15visit_statementERNS_14tree_statementE",
                  LANDMARK_EVALUATES },
                { "_ZN6octave14tree_evaluator21execute_user_function"
                  "ER20octave_user_functioniRK17octave_value_list",
                  LANDMARK_RUNS_FRAME },
                { "_ZN6octave14tree_evaluator19execute_user_script"
                  "ER18octave_user_scriptiRK17octave_value_list",
                  LANDMARK_RUNS_FRAME },
                { "_ZN15octave_function4callERN6octave14tree_evaluatorEiRK17octave_value_list",
                  LANDMARK_RUNS_FRAME },
        };
        const char *variables[SCRIPT_VARIABLE_COUNT] = {
                [OCTAVE_INSTANCE] = "_ZN6octave11interpreter10s_instanceE",
                [OCTAVE_FUNCTION_FRAME] = "_ZTVN6octave20user_fcn_stack_frameE",
                [OCTAVE_SCRIPT_FRAME] = "_ZTVN6octave18script_stack_frameE",
                [OCTAVE_COMPILED_FRAME] = "_ZTVN6octave24compiled_fcn_stack_frameE",
                [OCTAVE_SCOPE_FRAME] = "_ZTVN6octave17scope_stack_frameE",
                [OCTAVE_BUILTIN] = "_ZTV14octave_builtin",
        };
        int r;

        for (size_t i = 0; i < ARRAY_SIZE(landmarks); i++) {
                r = layouts_add_landmark(binary, landmarks[i].name, landmarks[i].role, out);
                if (r < 0)
                        return r;
        }
        if (out->landmarks.count < ARRAY_SIZE(landmarks))
                return error_set(err, -ENOTSUP, "it does not call functions as Octave 7 to 10 do");

        if (!image_find_symbol(binary->file, variables[OCTAVE_INSTANCE]).address)
                variables[OCTAVE_INSTANCE] = "_ZN6octave11interpreter10m_instanceE";

        r = layouts_find_variables(binary, variables, out->head.layout.variables, err);
        if (r < 0)
                return r;

        return find_offsets(binary->file, &out->head.layout.octave, err);
}
