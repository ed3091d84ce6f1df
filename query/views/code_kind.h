/* The sorts of code that a picture tells apart. */
#pragma once

#include "lib/base/text.h"
#include "query/session/session.h"

enum code_kind {
        CODE_PROGRAM,
        CODE_LIBRARY,
        CODE_GENERATED,
        CODE_KERNEL,
        CODE_OTHER,
        CODE_KIND_COUNT
};

static inline enum code_kind code_kind_of(const struct module *module)
{
        const struct binary_row *binary = module->binary;

        if (module->is_kernel)
                return CODE_KERNEL;
        if (text_equal(binary->kind, "jit"))
                return CODE_GENERATED;
        if (text_equal(binary->kind, "unknown"))
                return CODE_OTHER;
        if (text_equal(binary->kind, "vdso") || text_ends_with(binary->name, ".so") ||
            strstr(binary->name, ".so."))
                return CODE_LIBRARY;
        return CODE_PROGRAM;
}
