#include "worker/names/names_outline.h"

#include "lib/base/log.h"
#include "lib/disassembly/disassembler.h"

/* Finding every line takes quadratic time in a function with many inlined calls, and a worker that
 * misses its deadline loses all of the binary's names. */
enum {
        LARGEST_WITH_LINES = 64 << 10
};

struct outline {
        u64_vector lines;
        u64_vector targets;
        bool has_lines;

        /* The line and the innermost function of the last instruction. */
        struct source_position position;
        const void *scope;
};

static void outline_free(struct outline *outline)
{
        vector_free(&outline->lines);
        vector_free(&outline->targets);
}

/* Calling only this machine's disassembler keeps the library of the other out of the worker. */
static int open_disassembler(const struct loaded_binary *binary, struct disassembler **out,
                             struct error *err)
{
#ifdef __aarch64__
        if (binary->file->header.e_machine == EM_AARCH64)
                return disassembler_new_arm64(out, err);
#else
        if (binary->file->header.e_machine == EM_X86_64)
                return disassembler_new_x86_64(out, err);
#endif
        return error_set(err, -EOPNOTSUPP, "it is for another processor");
}

static int add_line(struct outline *outline, struct debug_info *info, uint64_t address,
                    uint64_t file_offset)
{
        struct debug_scopes scopes;

        int r = debug_info_find(info, address, &scopes);
        if (r < 0)
                return r;

        const void *scope = scopes.count ? scopes.functions[scopes.count - 1].addr : NULL;
        if (outline->lines.count > 0 && scope == outline->scope &&
            scopes.position.line == outline->position.line &&
            scopes.position.path == outline->position.path)
                return 0;

        outline->scope = scope;
        outline->position = scopes.position;
        outline->has_lines |= scopes.position.line > 0;
        return vector_push(&outline->lines, file_offset);
}

static int add_target(struct outline *outline, const struct loaded_binary *binary, uint64_t target)
{
        vector_foreach(segment, &binary->segments)
                if (target - segment->address < segment->size)
                        return vector_push(&outline->targets,
                                           target - segment->address + segment->file_offset);
        return 0;
}

static int scan_instructions(struct outline *outline, struct loaded_binary *binary,
                             struct disassembler *disassembler, const uint8_t *bytes,
                             uint64_t address, const struct address_head *function)
{
        size_t size = function->code_size;
        struct debug_info *info = size <= LARGEST_WITH_LINES ? binary->debug_info : NULL;

        for (size_t at = 0; at < size;) {
                struct instruction instruction = disassembler->decode(
                        disassembler, bytes + at, size - at, address + at, /* text= */ NULL);

                if (info) {
                        int r = add_line(outline, info, address + at, function->code_offset + at);
                        if (r < 0)
                                return r;
                }
                if (instruction.has_target && instruction.target - address >= size) {
                        int r = add_target(outline, binary, instruction.target);
                        if (r < 0)
                                return r;
                }
                at += instruction.length;
        }
        return 0;
}

/* Leaves the outline empty if the function is too large, or its code cannot be read or decoded. */
static int outline_build(struct outline *outline, struct loaded_binary *binary, uint64_t address,
                         const struct address_head *function)
{
        const uint8_t *bytes =
                elf_file_bytes(binary->file, function->code_offset, function->code_size);
        if (!bytes || function->code_size > LARGEST_OUTLINE)
                return 0;

        _cleanup_(disassembler_freep) struct disassembler *disassembler = NULL;
        struct error err = { 0 };
        int r = open_disassembler(binary, &disassembler, &err);
        if (r == -EOPNOTSUPP) {
                log_ignored(r, &err, "outlining a function of %s", binary->path);
                return 0;
        }
        if (r < 0)
                return r;

        r = scan_instructions(outline, binary, disassembler, bytes, address, function);
        if (r < 0)
                return r;

        /* A frame at the last byte tells readers that the function is outlined. */
        uint64_t last_byte = function->code_offset + function->code_size - 1;
        if (outline->has_lines && *vector_last(&outline->lines) != last_byte)
                return vector_push(&outline->lines, last_byte);
        return 0;
}

int names_outline_add(struct loaded_binary *binary, uint64_t address,
                      const struct address_head *function, byte_vector *reply)
{
        _cleanup_(outline_free) struct outline outline = { 0 };

        int r = outline_build(&outline, binary, address, function);
        if (r < 0)
                return r;

        struct outline_head head = { outline.has_lines ? outline.lines.count : 0,
                                     outline.targets.count };
        if (vector_append(reply, &head, sizeof(head)) < 0 ||
            vector_append(reply, outline.lines.items, head.line_count * sizeof(uint64_t)) < 0 ||
            vector_append(reply, outline.targets.items, head.target_count * sizeof(uint64_t)) < 0)
                return -ENOMEM;
        return 0;
}
