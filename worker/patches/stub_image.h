/* The stubs of one binary while they are written, and the reply that they become. A zeroed image is
 * empty. Appending never fails: a lack of memory is kept for stub_image_write_reply(). */
#pragma once

#include "lib/unwind/unwind_rule.h"
#include "lib/worker/patch_plan.h"

/* The code from `origin.start` up to the next span. */
struct stub_span {
        struct stub_origin origin;
        struct unwind_rule rule;
};

struct stub_image {
        byte_vector code;
        VECTOR(struct stub_relocation) relocations;
        VECTOR(struct function_patch) patches;
        VECTOR(struct stub_span) spans;
        uint32_t function_count;
        bool failed;
};

void stub_image_free(struct stub_image *image);

/* NULL `bytes` appends zeroes. Returns their offset in the code. */
uint32_t stub_image_append(struct stub_image *image, const void *bytes, size_t size);

/* Changes four bytes of the code. */
void stub_image_set_word(struct stub_image *image, uint32_t offset, uint32_t word);

/* Makes a field of the code lead to another offset in it, as patch_write_near() does. */
void stub_image_link(struct stub_image *image, uint32_t field, uint32_t target);

void stub_image_relocate(struct stub_image *image, uint32_t offset, enum stub_relocation_kind kind,
                         uint64_t address);

/* Spans are added in the order of their starts. */
void stub_image_add_span(struct stub_image *image, struct stub_origin origin,
                         struct unwind_rule rule);

/* See lib/worker/patch_plan.h. */
int stub_image_write_reply(struct stub_image *image, byte_vector *reply);
