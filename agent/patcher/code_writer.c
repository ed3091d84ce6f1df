#include "agent/patcher/code_writer.h"

#include "agent/patcher/miss_handler.h"
#include "agent/patcher/system_call.h"
#include "agent/patcher/thread_counters.h"

enum {
        SEARCH_STEP = 256 << 10
};

/* A displaced call is made by a push and a jump, whose return a shadow stack would refuse. */
static bool has_shadow_stack(void)
{
        uint64_t pointer = 0;

#ifdef __x86_64__
        __asm__ volatile("rdsspq %0" : "+r"(pointer)); /* it is a nop without one */
#endif
        return pointer != 0;
}

/* The loader has the processor guard the code of an image that is marked for BTI. */
static int guard_of(const struct elf_image *image __attribute__((unused)))
{
#ifdef __aarch64__
        for (size_t i = 0; i < image->segment_count; i++) {
                const Elf64_Phdr *segment = &image->segments[i];
                const uint32_t *words = (const uint32_t *)(image->bias + segment->p_vaddr);
                size_t count = segment->p_type == PT_GNU_PROPERTY ? segment->p_filesz / 4 : 0;

                /* After the note's head, each property is a type, a size and a padded value. */
                for (size_t at = 4; at + 2 < count; at += 2 + (words[at + 1] + 7UL) / 8 * 2)
                        if (words[at] == GNU_PROPERTY_AARCH64_FEATURE_1_AND &&
                            words[at + 2] & GNU_PROPERTY_AARCH64_FEATURE_1_BTI)
                                return PROT_BTI;
        }
#endif
        return 0;
}

/* Maps the file anywhere from `lowest` to `highest`, if the kernel follows the hint or happens to
 * choose such a place. */
static uint8_t *try_place(uintptr_t hint, size_t size, int fd, uintptr_t lowest, uintptr_t highest)
{
        uint8_t *start = system_map(hint, size, MAP_PRIVATE, fd);
        if (!start || ((uintptr_t)start >= lowest && (uintptr_t)start <= highest))
                return start;

        system_unmap(start, size);
        return NULL;
}

/* Stubs go below their code. A program may have too little room there, and its heap grows just
 * above it, so then they go as far above as they can. */
static uint8_t *place_stubs(const struct elf_image *image, int fd,
                            const struct stubs_layout *layout)
{
        const uintptr_t reach = PATCH_REACH - SEARCH_STEP, mask = -image->page_size;
        uintptr_t first = image->bias + layout->lowest_address;
        uintptr_t last = image->bias + layout->highest_address;
        size_t size = stubs_file_size(layout);
        if (size >= reach)
                return NULL;

        uintptr_t lowest = last > reach + SEARCH_STEP ? last - reach : SEARCH_STEP;
        uintptr_t highest = first + reach - size;
        uint8_t *start = NULL;

        for (uintptr_t end = first; !start && end >= lowest + size; end -= SEARCH_STEP)
                start = try_place((end - size) & mask, size, fd, lowest, highest);
        for (uintptr_t hint = highest; !start && image->is_program && hint > last;
             hint -= SEARCH_STEP)
                start = try_place(hint & mask, size, fd, lowest, highest);
        return start;
}

static void relocate(uint8_t *code, const struct stub_relocation *relocation, uintptr_t bias)
{
        uint8_t *field = code + relocation->offset;
        uint64_t address = relocation->kind == RELOCATE_MISS_HANDLER ? (uintptr_t)miss_handler_entry
                                                                     : bias + relocation->address;
        int32_t offset = thread_counters_buckets_offset();

        if (relocation->kind == RELOCATE_NEAR)
                patch_write_near(field, address);
        else if (relocation->kind == RELOCATE_BUCKETS)
                __builtin_memcpy(field, &offset, sizeof(offset));
        else
                __builtin_memcpy(field, &address, sizeof(address));
}

static void flush_code(uint8_t *start, size_t size)
{
        __builtin___clear_cache((char *)start, (char *)start + size);
}

/* Returns false if the code is not the file's, as under a debugger's breakpoint or a uprobe. */
static bool write_jump(uint8_t *code, const struct function_patch *patch, const uint8_t *stubs)
{
        for (size_t i = 0; i < PATCH_SIZE; i++)
                if (code[i] != patch->original[i])
                        return false;

#ifdef __x86_64__
        code[0] = 0xe9;
#endif
        patch_write_near(code + PATCH_SIZE - sizeof(uint32_t),
                         (uintptr_t)stubs + patch->stub_offset);
        flush_code(code, PATCH_SIZE);
        return true;
}

/* Returns the number of patches that were written, or -1 if the segment cannot be changed. It stays
 * executable throughout: a policy may let code become data, and then not let it back. */
static long patch_segment(const struct elf_image *image, const Elf64_Phdr *segment,
                          const struct function_patch *patches, size_t count, const uint8_t *stubs)
{
        uintptr_t start = (image->bias + segment->p_vaddr) & -image->page_size;
        size_t size = image->bias + segment->p_vaddr + segment->p_filesz - start;
        int protection = PROT_EXEC | (segment->p_flags & PF_R ? PROT_READ : 0) |
                         (segment->p_flags & PF_W ? PROT_WRITE : 0);
        long written = 0;

        if (system_call(SYS_mprotect, start, size, PROT_READ | PROT_WRITE | PROT_EXEC) < 0)
                return -1;

        for (const struct function_patch *patch = patches; patch < patches + count; patch++)
                if (patch->address >= segment->p_vaddr &&
                    patch->address + PATCH_SIZE <= segment->p_vaddr + segment->p_filesz)
                        written +=
                                write_jump((uint8_t *)(image->bias + patch->address), patch, stubs);

        if (system_call(SYS_mprotect, start, size, protection | guard_of(image)) < 0)
                system_call(SYS_mprotect, start, size, protection);
        return written;
}

enum patch_outcome code_writer_apply(const struct elf_image *image, int stubs_fd,
                                     const struct stubs_layout *layout, struct placed_stubs *stubs)
{
        if (has_shadow_stack())
                return PATCH_SHADOW_STACK;

        uint8_t *code = stubs_fd < 0 ? NULL : place_stubs(image, stubs_fd, layout);
        if (!code)
                return PATCH_NO_ROOM;
        *stubs = (struct placed_stubs){ code, stubs_file_size(layout) };

        const struct stub_relocation *relocations = (const void *)(code + layout->code_size);
        for (size_t i = 0; i < layout->relocation_count; i++)
                relocate(code, &relocations[i], image->bias);

        flush_code(code, layout->code_size);
        if (system_call(SYS_mprotect, (long)code, stubs->size, PROT_READ | PROT_EXEC) < 0)
                return PATCH_FORBIDDEN;

        const struct function_patch *patches =
                (const void *)(relocations + layout->relocation_count);
        size_t written = 0;

        for (size_t i = 0; i < image->segment_count; i++) {
                if (!segment_is_code(&image->segments[i]))
                        continue;

                long r = patch_segment(image, &image->segments[i], patches, layout->patch_count,
                                       code);
                if (r < 0)
                        return PATCH_FORBIDDEN;
                written += r;
        }
        return written == layout->patch_count ? PATCH_APPLIED : PATCH_CODE_DIFFERS;
}
