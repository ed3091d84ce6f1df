#include "worker/names/names_outline.h"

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

        struct source_position position; /* of the last instruction */
        const void *scope;
};

static void outline_free(struct outline *outline)
{
        vector_free(&outline->lines);
        vector_free(&outline->targets);
}

/* Naming only our own decoder keeps the other's library out of the worker. */
static int open_decoder(const struct loaded_binary *binary, struct disassembler **out)
{
#ifdef __aarch64__
        return binary->file->header.e_machine == EM_AARCH64
                       ? disassembler_new_arm64(out, &(struct error){ 0 })
                       : -EOPNOTSUPP;
#else
        return binary->file->header.e_machine == EM_X86_64
                       ? disassembler_new_x86_64(out, &(struct error){ 0 })
                       : -EOPNOTSUPP;
#endif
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

static int survey(struct outline *outline, struct loaded_binary *binary, uint64_t address,
                  const struct address_head *function)
{
        _cleanup_(disassembler_freep) struct disassembler *decoder = NULL;
        const uint8_t *bytes =
                elf_file_bytes(binary->file, function->code_offset, function->code_size);
        size_t size = function->code_size;
        struct debug_info *info = size <= LARGEST_WITH_LINES ? binary->debug_info : NULL;

        int r = bytes && size <= LARGEST_OUTLINE ? open_decoder(binary, &decoder) : -EOPNOTSUPP;
        for (size_t at = 0; r == 0 && at < size;) {
                struct instruction instruction =
                        decoder->decode(decoder, bytes + at, size - at, address + at, NULL);

                if (info)
                        r = add_line(outline, info, address + at, function->code_offset + at);
                if (r == 0 && instruction.has_target && instruction.target - address >= size)
                        r = add_target(outline, binary, instruction.target);
                at += instruction.length;
        }

        if (r == 0 && outline->has_lines &&
            *vector_last(&outline->lines) != function->code_offset + size - 1)
                r = vector_push(&outline->lines, function->code_offset + size - 1);
        return r == -EOPNOTSUPP ? 0 : r;
}

int names_outline_add(struct loaded_binary *binary, uint64_t address,
                      const struct address_head *function, byte_vector *reply)
{
        _cleanup_(outline_free) struct outline outline = { 0 };

        int r = survey(&outline, binary, address, function);
        if (r < 0)
                return r;

        struct outline_head head = { outline.has_lines ? outline.lines.count : 0,
                                     outline.targets.count };
        return vector_append(reply, &head, sizeof(head)) ?: vector_append(reply, outline.lines.items, head.line_count * sizeof(uint64_t)) ?: vector_append(reply, outline.targets.items, head.target_count * sizeof(uint64_t));
}
