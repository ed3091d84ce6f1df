#include "worker/runtimes/code_trace.h"

enum {
        WORD_SIZE = 8,
        LONGEST_FUNCTION = 4096
};

int code_trace_run(const struct elf_file *file, const char *name, struct code_trace *out)
{
        struct image_symbol function = image_find_symbol(file, name);

        function.size = MIN(function.size, LONGEST_FUNCTION);
        const uint8_t *code = image_bytes(file, function.address, function.size);
        if (code)
                code_trace_follow(out, code, function);
        return out->has_failed ? -ENOMEM : 0;
}

void code_trace_free(struct code_trace *trace)
{
        vector_free(&trace->accesses);
}

/* What the function spilled at an address on the stack. */
static struct traced_value find_spilled(const struct code_trace *trace, struct traced_value address)
{
        struct traced_value value = { 0 };

        vector_foreach(access, &trace->accesses)
                if (access->is_store && memcmp(&access->address, &address, sizeof(address)) == 0)
                        value = access->stored;
        return value;
}

static struct traced_value word_at(const struct code_trace *trace, struct traced_value address)
{
        if (address.origin == FROM_STACK)
                return find_spilled(trace, address);
        if (address.origin == FROM_NOWHERE || address.loads == TRACED_LOADS)
                return (struct traced_value){ 0 };

        address.loads++;
        return address;
}

void code_trace_load(struct code_trace *trace, struct traced_value address, uint32_t size,
                     struct traced_value *words)
{
        for (uint32_t i = 0; i < TRACED_LANES && i * WORD_SIZE < size; i++) {
                struct traced_access access = { .address = address, .size = MIN(size, WORD_SIZE) };

                trace->has_failed |= vector_push(&trace->accesses, access) < 0;
                words[i] = size < WORD_SIZE ? (struct traced_value){ 0 } : word_at(trace, address);
                address = traced_add(address, WORD_SIZE);
        }
}

void code_trace_store(struct code_trace *trace, struct traced_value address, uint32_t size,
                      const struct traced_value *words)
{
        for (uint32_t i = 0; i < TRACED_LANES && i * WORD_SIZE < size; i++) {
                struct traced_access access = {
                        .address = address,
                        .stored = size < WORD_SIZE ? (struct traced_value){ 0 } : words[i],
                        .size = MIN(size, WORD_SIZE),
                        .is_store = true,
                };

                trace->has_failed |= vector_push(&trace->accesses, access) < 0;
                address = traced_add(address, WORD_SIZE);
        }
}
