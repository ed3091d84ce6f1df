#include "worker/patches/stub_image.h"

#include "worker/unwind/page_rules.h"

void stub_image_free(struct stub_image *image)
{
        vector_free(&image->code);
        vector_free(&image->relocations);
        vector_free(&image->patches);
        vector_free(&image->spans);
}

uint32_t stub_image_append(struct stub_image *image, const void *bytes, size_t size)
{
        uint32_t offset = image->code.count;

        image->failed |= vector_append(&image->code, bytes, size) < 0;
        return offset;
}

void stub_image_set_word(struct stub_image *image, uint32_t offset, uint32_t word)
{
        if (!image->failed)
                memcpy(image->code.items + offset, &word, sizeof(word));
}

void stub_image_link(struct stub_image *image, uint32_t field, uint32_t target)
{
        if (!image->failed)
                patch_write_near(image->code.items + field, (uintptr_t)image->code.items + target);
}

void stub_image_relocate(struct stub_image *image, uint32_t offset, enum stub_relocation_kind kind,
                         uint64_t address)
{
        struct stub_relocation relocation = { .address = address, .offset = offset, .kind = kind };

        image->failed |= vector_push(&image->relocations, relocation) < 0;
}

void stub_image_add_span(struct stub_image *image, struct stub_origin origin,
                         struct unwind_rule rule)
{
        image->failed |= vector_push(&image->spans, (struct stub_span){ origin, rule }) < 0;
}

static void extend_reach(struct stubs_layout *layout, uint64_t address)
{
        layout->lowest_address = MIN(layout->lowest_address, address);
        layout->highest_address = MAX(layout->highest_address, address);
}

static int write_file(const struct stub_image *image, byte_vector *reply)
{
        struct stubs_layout layout = { .lowest_address = UINT64_MAX,
                                       .code_size = image->code.count,
                                       .relocation_count = image->relocations.count,
                                       .patch_count = image->patches.count,
                                       .function_count = image->function_count };

        vector_foreach(patch, &image->patches)
                extend_reach(&layout, patch->address);
        vector_foreach(relocation, &image->relocations)
                if (relocation->kind == RELOCATE_NEAR)
                        extend_reach(&layout, relocation->address);

        if (vector_append(reply, &layout, sizeof(layout)) < 0 ||
            vector_append(reply, image->code.items, image->code.count) < 0 ||
            vector_append(reply, image->relocations.items,
                          image->relocations.count * sizeof(struct stub_relocation)) < 0 ||
            vector_append(reply, image->patches.items,
                          image->patches.count * sizeof(struct function_patch)) < 0)
                return -ENOMEM;
        return 0;
}

static int write_origins(const struct stub_image *image, byte_vector *reply)
{
        _cleanup_vector_ VECTOR(struct stub_origin) origins = { 0 };

        vector_foreach(span, &image->spans) {
                if (origins.count && vector_last(&origins)->file_offset == span->origin.file_offset)
                        continue;
                if (vector_push(&origins, span->origin) < 0)
                        return -ENOMEM;
        }

        if (vector_append(reply, &(uint32_t){ origins.count }, sizeof(uint32_t)) < 0)
                return -ENOMEM;
        return vector_append(reply, origins.items, origins.count * sizeof(struct stub_origin));
}

static int write_page(const struct stub_image *image, uint64_t start, byte_vector *reply)
{
        _cleanup_(page_rules_freep) struct page_rules *page = page_rules_new();
        _cleanup_vector_ byte_vector rows = { 0 };
        uint64_t end = start + UNWIND_PAGE_SIZE;
        if (!page)
                return -ENOMEM;

        page_rules_select(page, start, end, /* start_in_page= */ 0);
        for (size_t i = MAX(vector_count_up_to(&image->spans, origin.start, start), 1) - 1;
             i < image->spans.count && image->spans.items[i].origin.start < end; i++) {
                const struct stub_span *span = &image->spans.items[i];

                page_rules_set(page, span->origin.start, end, span->rule);
        }

        if (page_rules_write_rows(page, &rows) < 0 ||
            vector_append(reply, &(uint32_t){ rows.count }, sizeof(uint32_t)) < 0)
                return -ENOMEM;
        return vector_append(reply, rows.items, rows.count);
}

int stub_image_write_reply(struct stub_image *image, byte_vector *reply)
{
        stub_image_append(image, /* bytes= */ NULL, -image->code.count % sizeof(uint64_t));
        if (image->failed || write_file(image, reply) < 0 || write_origins(image, reply) < 0)
                return -ENOMEM;

        for (uint64_t start = 0; start < image->code.count; start += UNWIND_PAGE_SIZE)
                if (write_page(image, start, reply) < 0)
                        return -ENOMEM;
        return 0;
}
