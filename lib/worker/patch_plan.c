#include "lib/worker/patch_plan.h"

void patch_plan_free(struct patch_plan *plan)
{
        vector_free(&plan->origins);
        vector_free(&plan->pages);
}

static bool file_is_valid(const struct stubs_layout *layout, struct cursor file)
{
        cursor_take(&file, layout->code_size);

        for (uint32_t i = 0; i < layout->relocation_count; i++) {
                struct stub_relocation relocation = cursor_value(&file, struct stub_relocation);
                bool is_wide = relocation.kind == RELOCATE_ADDRESS ||
                               relocation.kind == RELOCATE_MISS_HANDLER;

                if (relocation.kind > RELOCATE_BUCKETS ||
                    relocation.offset + (is_wide ? sizeof(uint64_t) : sizeof(uint32_t)) >
                            layout->code_size)
                        return false;
        }

        for (uint32_t i = 0; i < layout->patch_count; i++)
                if (cursor_value(&file, struct function_patch).stub_offset >= layout->code_size)
                        return false;
        return layout->code_size % sizeof(uint64_t) == 0;
}

int patch_plan_read(struct patch_plan *plan, struct cursor reply)
{
        plan->layout = cursor_value(&reply, struct stubs_layout);

        size_t file_size = stubs_file_size(&plan->layout);
        plan->file = cursor_over(cursor_take(&reply, file_size), file_size);

        size_t origin_count = cursor_value(&reply, uint32_t);
        const void *origins = cursor_take(&reply, origin_count * sizeof(struct stub_origin));
        if (reply.failed || !file_is_valid(&plan->layout, plan->file))
                return -EBADMSG;
        if (vector_append(&plan->origins, origins, origin_count) < 0)
                return -ENOMEM;

        while (cursor_has_more(&reply)) {
                size_t size = cursor_value(&reply, uint32_t);

                if (vector_push(&plan->pages, cursor_over(cursor_take(&reply, size), size)) < 0)
                        return -ENOMEM;
        }
        return reply.failed ? -EBADMSG : 0;
}

uint64_t patch_plan_origin(const struct patch_plan *plan, uint64_t offset)
{
        size_t count = vector_count_up_to(&plan->origins, start, offset);

        return count ? plan->origins.items[count - 1].file_offset : 0;
}

struct cursor patch_plan_rows(const struct patch_plan *plan, uint64_t page)
{
        return page < plan->pages.count ? plan->pages.items[page] : (struct cursor){ 0 };
}
