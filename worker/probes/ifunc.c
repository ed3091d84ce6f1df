#include "worker/probes/ifunc.h"

#include "lib/base/log.h"

uint64_t function_size_at(struct loaded_binary *binary, uint64_t address)
{
        const struct symbol *symbol = symbols_preceding(&binary->symbols, address);
        if (symbol && symbol->address == address && symbol->size)
                return symbol->size;

        int r = loaded_binary_load_frame_index(binary);
        if (r < 0) {
                log_ignored(r, /* err= */ NULL, "indexing the frames of %s", binary->path);
                return 0;
        }

        const struct frame_range *range = frame_index_find(&binary->frame_index, address);
        return range && range->start == address ? range->size : 0;
}

static int find_loaded_functions(struct loaded_binary *binary, struct disassembler *disassembler,
                                 uint64_t address, bool follows_calls, u64_vector *found)
{
        _cleanup_(probe_flow_free) struct probe_flow flow = { 0 };
        struct address_loads loads = { 0 };
        struct code_range range = { address, function_size_at(binary, address) };

        int r = probe_flow_build(binary, disassembler, range, /* cold= */ (struct code_range){ 0 },
                                 /* with_lines= */ false, &flow);
        if (r < 0)
                return r;

        vector_foreach(insn, &flow.insns) {
                uint64_t loaded = address_loads_next(&loads, &insn->decoded, insn->bytes);

                if (loaded && function_size_at(binary, loaded))
                        r = vector_push(found, loaded);
                else if (follows_calls && insn->decoded.has_target &&
                         insn->decoded.target - address >= range.size)
                        r = find_loaded_functions(binary, disassembler, insn->decoded.target,
                                                  /* follows_calls= */ false, found);
                if (r < 0)
                        return r;
        }
        return 0;
}

int ifunc_find_versions(struct loaded_binary *binary, struct disassembler *disassembler,
                        uint64_t resolver, u64_vector *versions)
{
        return find_loaded_functions(binary, disassembler, resolver, /* follows_calls= */ true,
                                     versions);
}
