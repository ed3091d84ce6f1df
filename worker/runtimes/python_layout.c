/* CPython. From 3.13 the binary states its own offsets, for debuggers. Those of earlier versions
 * never change within a series, and are checked against the sizes of the binary's types. */

#include "worker/runtimes/image.h"
#include "worker/runtimes/layouts.h"

enum {
        OLDEST_MINOR = 9,
        FIRST_WITH_DEBUG_OFFSETS = 13,
        NEWEST_MINOR = 14,
        WORD = sizeof(uint64_t),
        PLAIN_OBJECT_SIZE = 16,
};

/* clang-format off */
static const struct python_layout fixed_layouts[] = {
        [9 - OLDEST_MINOR] = {
                .runtime_interpreters = 32, .interpreter_threads = 8,
                .thread_next = 8, .thread_id = 176, .thread_frame = 24,
                .frame_previous = 24, .frame_code = 32, .frame_position = 104,
                .code_name = 112, .code_file = 104, .code_line_table = 120, .code_first_line = 40,
                .str_ascii_size = 48, .str_wide_size = 72,
        },
        [10 - OLDEST_MINOR] = {
                .runtime_interpreters = 32, .interpreter_threads = 8,
                .thread_next = 8, .thread_id = 176, .thread_frame = 24, .thread_cframe = 48,
                .cframe_previous = 8,
                .frame_previous = 24, .frame_code = 32, .frame_position = 96,
                .code_name = 112, .code_file = 104, .code_line_table = 120, .code_first_line = 40,
                .str_ascii_size = 48, .str_wide_size = 72,
        },
        [11 - OLDEST_MINOR] = {
                .runtime_interpreters = 40, .interpreter_threads = 16,
                .thread_next = 8, .thread_id = 152, .thread_cframe = 56,
                .cframe_frame = 8, .cframe_previous = 16,
                .frame_previous = 48, .frame_code = 32, .frame_position = 56, .frame_owner = 68,
                .code_name = 128, .code_file = 112, .code_line_table = 136, .code_first_line = 72,
                .code_instructions = 184,
                .str_ascii_size = 48, .str_wide_size = 72,
        },
        [12 - OLDEST_MINOR] = {
                .runtime_interpreters = 40, .interpreter_threads = 72,
                .thread_next = 8, .thread_id = 136, .thread_cframe = 56,
                .frame_previous = 8, .frame_position = 56, .frame_owner = 70,
                .code_name = 128, .code_file = 112, .code_line_table = 136, .code_first_line = 68,
                .code_version = 92, .code_instructions = 192,
                .str_ascii_size = 40, .str_wide_size = 56,
        },
};

/* Where _Py_DebugOffsets has each offset, in words from its start. */
#define STATED(field, in_3_13, in_3_14) \
        { offsetof(struct python_layout, field), { in_3_13, in_3_14 } }
static const struct {
        size_t field;
        uint8_t words[NEWEST_MINOR - FIRST_WITH_DEBUG_OFFSETS + 1];
} stated_offsets[] = {
        STATED(runtime_interpreters, 5, 5),
        STATED(interpreter_next, 8, 8),
        STATED(interpreter_threads, 9, 9),
        STATED(thread_next, 21, 24),
        STATED(thread_frame, 23, 26),
        STATED(thread_id, 24, 27),
        STATED(frame_previous, 29, 32),
        STATED(frame_code, 30, 33),
        STATED(frame_position, 31, 34),
        STATED(frame_owner, 33, 36),
        STATED(frame_copy_index, 0, 38),
        STATED(code_file, 35, 40),
        STATED(code_name, 37, 42),
        STATED(code_line_table, 38, 43),
        STATED(code_first_line, 39, 44),
        STATED(code_version, 41, 46), /* co_localsplusnames, which follows it */
        STATED(code_instructions, 43, 48),
        STATED(code_copies, 0, 49),
        STATED(object_size, 44, 50),
        STATED(str_state, 68, 78),
        STATED(str_ascii_size, 70, 80),
};
/* clang-format on */

/* Returns 0 for a version before 3.9. */
static uint32_t find_minor_version(const struct elf_file *file)
{
        uint64_t version = image_word(file, image_find_symbol(file, "Py_Version").address);

        if (version)
                return version >> 16 & 0xff;
        if (image_find_symbol(file, "PyAIter_Check").address)
                return 10;
        return image_find_symbol(file, "PyCMethod_New").address ? 9 : 0;
}

static bool read_stated_offsets(const struct elf_file *file, uint32_t minor,
                                struct python_layout *layout)
{
        uint64_t runtime = image_find_symbol(file, "_PyRuntime").address;
        const uint8_t *cookie = image_bytes(file, runtime, WORD);
        if (!cookie || memcmp(cookie, "xdebugpy", WORD) != 0)
                return false;

        for (size_t i = 0; i < ARRAY_SIZE(stated_offsets); i++) {
                uint64_t index = stated_offsets[i].words[minor - FIRST_WITH_DEBUG_OFFSETS];
                uint32_t offset = index ? image_word(file, runtime + index * WORD) : 0;

                memcpy((char *)layout + stated_offsets[i].field, &offset, sizeof(offset));
        }

        /* Free-threaded 3.14 gives a whole byte to the bits that come before a string's width. */
        layout->str_kind_shift = layout->code_copies ? 8 : 2;
        layout->str_wide_size = layout->str_ascii_size + 2 * WORD;
        layout->code_version -= sizeof(uint32_t);
        return true;
}

/* A type's tp_basicsize, which follows its own head, its length and its name. */
static uint64_t basic_size(const struct elf_file *file, const struct python_layout *layout,
                           const char *type)
{
        return image_word(file, image_find_symbol(file, type).address + layout->object_size +
                                        2 * (uint64_t)WORD);
}

/* A build that traces references, for one, has larger objects than the tables say. */
static bool fits_types(const struct elf_file *file, const struct python_layout *layout)
{
        const uint32_t code_size_before_3_11 = 176;

        return basic_size(file, layout, "PyBaseObject_Type") == layout->object_size &&
               basic_size(file, layout, "PyUnicode_Type") == layout->str_wide_size + WORD &&
               basic_size(file, layout, "PyCode_Type") ==
                       (layout->code_instructions ?: code_size_before_3_11) &&
               layout->str_state == layout->object_size + 2 * WORD &&
               MAX(MAX(layout->frame_size, layout->code_size), layout->thread_id + WORD) <=
                       SCRIPT_OBJECT_SIZE;
}

static int find_offsets(const struct elf_file *file, struct python_layout *layout,
                        struct error *err)
{
        uint32_t minor = find_minor_version(file);
        if (minor < OLDEST_MINOR)
                return error_set(err, -ENOTSUP, "it is older than Python 3.%d", OLDEST_MINOR);
        if (minor > NEWEST_MINOR)
                return error_set(err, -ENOTSUP, "it is Python 3.%u, and hotline knows up to 3.%d",
                                 minor, NEWEST_MINOR);

        if (minor < FIRST_WITH_DEBUG_OFFSETS) {
                *layout = fixed_layouts[minor - OLDEST_MINOR];
                layout->object_size = PLAIN_OBJECT_SIZE;
                layout->str_state = PLAIN_OBJECT_SIZE + 2 * WORD;
                layout->str_kind_shift = 2;
        } else if (!read_stated_offsets(file, minor, layout)) {
                return error_set(err, -ENOTSUP, "it lacks the offsets that Python 3.%u states",
                                 minor);
        }

        layout->minor_version = minor;
        layout->frame_size = MAX(layout->frame_position + WORD, layout->frame_owner + 1);
        layout->code_size = layout->code_line_table + WORD;
        if (!fits_types(file, layout))
                return error_set(err, -ENOTSUP, "its objects are not laid out as in Python 3.%u",
                                 minor);
        return 0;
}

int python_layout_derive(struct loaded_binary *binary, struct interpreter *out, struct error *err)
{
        static const char *const evaluators[] = { "_PyEval_EvalFrameDefault",
                                                  "_PyEval_EvalFrameDefault.cold" };
        static const char *const variables[SCRIPT_VARIABLE_COUNT] = {
                [PYTHON_RUNTIME] = "_PyRuntime",
                [PYTHON_CODE_TYPE] = "PyCode_Type",
                [PYTHON_STR_TYPE] = "PyUnicode_Type",
                [PYTHON_BYTES_TYPE] = "PyBytes_Type",
        };
        int r;

        for (size_t i = 0; i < ARRAY_SIZE(evaluators); i++) {
                r = layouts_add_landmark(binary, evaluators[i], LANDMARK_RUNS_FRAME, out);
                if (r < 0)
                        return r;
        }

        r = find_offsets(binary->file, &out->head.layout.python, err);
        if (r < 0)
                return r;

        out->head.has_anchors = out->head.layout.python.minor_version >= 10;
        return layouts_find_variables(binary, variables, out->head.layout.variables, err);
}
