/* How a session shows names that were still being read when it was last written. */
#pragma once

#include "lib/base/text.h"
#include "lib/store/rows.h"

/* The `detail` of a binary with frames that are named from its symbols until its DWARF is read. */
#define DETAIL_PENDING "pending"

/* The function that readers give to a frame with no location yet. */
#define FUNCTION_PENDING "[pending]"

static inline bool binary_is_pending(const struct binary_row *binary)
{
        return binary->detail && text_equal(binary->detail, DETAIL_PENDING);
}

static inline bool function_is_pending(const struct function_row *function)
{
        return !function->is_named && text_equal(function->name, FUNCTION_PENDING);
}
