/* Rules for code that has no call-frame information, such as musl's and Free Pascal's, inferred
 * from its instructions.
 *
 * Such code may have no symbols either, so each place where a function could begin is a hypothesis.
 * It is tested by following every path from there. It fails if two paths meet with different
 * frames, or if one returns with something left on the stack. It is proved by a return, a tail call
 * or an aligned call, none of which would fit if there had been a frame at the start. Code gets no
 * rule unless it passes, or something calls it and it does not fail. */
#pragma once

#include "lib/base/error.h"
#include "worker/unwind/page_rules.h"

/* A stretch of code. */
struct bare_code {
        uint64_t address;
        const uint8_t *bytes;
        size_t size;
};

typedef VECTOR(struct bare_code) bare_code_vector;

enum {
        /* How far `code` should reach beyond the page, to hold the functions that cross its edges.
         */
        INFERENCE_MARGIN = 32 << 10
};

/* Sets the rules of the page's selection. `code` is in the order of its addresses. `entry_point` is
 * the binary's. */
int inferred_rules_add(struct page_rules *page, const bare_code_vector *code, uint64_t entry_point,
                       struct error *err);
