/* The sorts of code that a picture tells apart. */
#pragma once

#include <assert.h>

#include "lib/base/text.h"
#include "query/session/session.h"

enum code_kind {
        CODE_PROGRAM,
        CODE_LIBRARY,
        CODE_GENERATED,
        CODE_PYTHON,
        CODE_R,
        CODE_OCTAVE,
        CODE_KERNEL,
        CODE_OTHER,
        CODE_KIND_COUNT
};

static_assert(CODE_KERNEL - CODE_PYTHON == BINARY_MISSED - BINARY_PYTHON,
              "each interpreter is in both enums, in the same order");

static inline enum code_kind code_kind_of(const struct module *module)
{
        const struct binary_traits *traits = module->traits;
        const char *name = module->binary->name;

        if (traits->is_kernel)
                return CODE_KERNEL;
        if (traits->is_script)
                return CODE_PYTHON + (module->binary->kind - BINARY_PYTHON);
        if (traits->is_generated)
                return CODE_GENERATED;
        if (!traits->is_code)
                return CODE_OTHER;
        if (traits->is_library || text_ends_with(name, ".so") || strstr(name, ".so."))
                return CODE_LIBRARY;
        return CODE_PROGRAM;
}
