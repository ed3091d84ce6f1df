/* The runtime of an interpreted language. It is three small modules: one in worker/runtimes/ that
 * derives a layout from the interpreter's binary, one in bpf/runtimes/ that reads its frames, and
 * this one, which says what those frames are called and where they belong. */
#pragma once

#include <limits.h>

#include "daemon/recorder/runtimes/script_texts.h"
#include "daemon/recorder/track/process.h"

enum {
        SCRIPT_NAME_SIZE = 1024
};

/* A frame in words. Each text is "" where it is not known. */
struct script_place {
        char name[SCRIPT_NAME_SIZE];
        char package[NAME_MAX + 1];
        char file[PATH_MAX]; /* the function's */
        char line_file[PATH_MAX];
        uint32_t first_line;
        uint32_t line;
        bool is_hidden; /* it is the interpreter's own, and not a frame of the script */
};

/* What a runtime may use to describe the frames of one process. */
struct script_context {
        const struct process *process;
        const struct interpreter *interpreter;
        const struct script_texts *texts;
        const char *home; /* of the process, or "" */
};

struct script_runtime {
        const char *title;
        enum binary_kind kind;

        /* The name of code outside any function, if that has no frame of its own. */
        const char *top_level;

        /* `out` starts zeroed in both of these. */
        void (*describe_frame)(const struct script_context *context,
                               const struct script_frame *frame, struct script_place *out);

        /* For a builtin or the collector. `callee` is as in struct script_stack, if the landmark is
         * below the innermost frame. NULL if the interpreter has no such landmarks. */
        void (*describe_landmark)(const struct script_context *context,
                                  const struct landmark *landmark, uint64_t callee,
                                  struct script_place *out);

        /* Gives a place that has no package the one that its file belongs to, if there is any. It
         * is asked once for each file of a process, and may open others. Returns true for a file
         * that was installed, and false for one that its user may well edit. */
        bool (*find_module)(const struct script_context *context, const struct file_opener *opener,
                            struct script_place *place);
};

extern const struct script_runtime python_runtime;
extern const struct script_runtime r_runtime;
extern const struct script_runtime octave_runtime;

const struct script_runtime *script_runtime_of(enum script_language language);

/* The text with this id, up to any NUL. "" if there is none. */
static inline const char *script_context_text(const struct script_context *context, uint64_t id)
{
        return script_texts_find(context->texts, id).data ?: "";
}
