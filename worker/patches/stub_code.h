/* The machine code of stubs, for this machine's architecture. */
#pragma once

#include "worker/patches/stub_image.h"
#include "worker/probes/probe_traits.h"

_Static_assert(offsetof(struct call_counter, next) == 0 &&
                       offsetof(struct call_counter, return_address) == 8 &&
                       offsetof(struct call_counter, calls) == 16 &&
                       offsetof(struct call_counter, function) == 24 && CALL_BUCKETS == 32768,
               "the code that counts has these numbers");

struct move_traits {
        bool is_movable;
        bool is_padding;
        bool is_landing_mark; /* an indirect call has to find it at the entry, so it stays */
        bool reads_flags;     /* these two are of the flags that a stub does not keep */
        bool sets_flags;
};

struct move_traits stub_code_traits(const struct instruction *instruction, const uint8_t *bytes);

/* As address_loads_next(), and also an address that is stored. An immediate value is an address
 * only in a file that `has_fixed_address`. */
uint64_t stub_code_address_taken(struct address_loads *loads, const struct instruction *instruction,
                                 const uint8_t *bytes, bool has_fixed_address);

/* Appends the code that counts a call of `function`, with its spans, and returns the offset at
 * which it is entered. It runs on into what is appended next. `rule` is that of the entry. */
uint32_t stub_code_count(struct stub_image *image, uint32_t function, struct unwind_rule rule);

/* Appends code that does what a movable instruction does in its own place. A call returns to that
 * place. If the instruction has a target, the result is the field that has yet to lead there. */
uint32_t stub_code_move(struct stub_image *image, const struct instruction *instruction,
                        const uint8_t *bytes);

/* Appends a jump, and returns its field likewise. */
uint32_t stub_code_jump(struct stub_image *image);
