/* Walks the user stack with the rows that the recorder has loaded. */
#pragma once

#include "bpf/hash.bpf.h"
#include "bpf/runtimes/script_walk.bpf.h"
#include "bpf/window.bpf.h"

enum {
        RULE_CACHE_BITS = 10,
        FRAMES_PER_CALLBACK = 8,
};

/* Finding a rule in the tables touches half a dozen lines of the CPU's caches. This touches one. */
struct cached_rule {
        __u64 key;
        struct brief_rule rule;
};

/* A walk of the current task's stack in its own memory. It is kept in a map, where the verifier
 * does not track values from one frame to the next. After an interrupt little is in the CPU's
 * caches, so the fields that every sample needs lie together. */
struct live_walk {
        struct unwind_memory memory; /* first, since a copy between whole lines is quickest */
        struct cached_rule cache[1 << RULE_CACHE_BITS];
        __u64 salt; /* added to an address, gives a cache key for this set of mappings */
        __u64 process_revision;
        __u32 process_pid;
        __u32 lacks_rows;              /* the recorder can supply what stopped the walk */
        __u64 has_scripts;             /* `script` is of this sample */
        struct unwind_process process; /* of the last walk */
        struct unwind_mapping mapping; /* of the last frame that was looked up */
        struct unwind_state state;
        struct saved_registers saved;
        struct sample_message message;

        __u64 saved_address;                /* where the kernel keeps `saved` */
        struct saved_registers interrupted; /* by a sample in the kernel's entry code */

        __u64 chunk_address;
        __u64 chunk_shift; /* from where a chunk is, to where it goes in the copy */
        __u64 alternate_start;
        __u64 alternate_size;
        __u64 search_address;
        __u64 search_end;

        struct script_walk script;
} __attribute__((aligned(CACHE_LINE)));

/* One for each CPU. The kernel aligns an array's values to a page only with BPF_F_MMAPABLE. */
struct {
        __uint(type, BPF_MAP_TYPE_ARRAY);
        __uint(map_flags, BPF_F_MMAPABLE);
        __type(key, __u32);
        __type(value, struct live_walk);
} walks SEC(".maps");

/* Not const: the verifier wants to be able to write whatever is passed to a global function. */
static struct unwind_rule frame_pointer_rule = UNWIND_RULE_FRAME_POINTER;
static struct unwind_rule trampoline_rule = UNWIND_RULE_TRAMPOLINE;
static struct unwind_rule no_rule = { .kind = UNWIND_NO_INFORMATION };

GLOBAL int find_mapping(struct live_walk *walk, __u64 address)
{
        const struct unwind_tables *tables = find_tables();
        if (!walk || !tables)
                return false;

        __u64 first = walk->process.first_mapping, count = walk->process.mapping_count;
        for (int step = 0; 1 << step < UNWIND_MAPPINGS_PER_PROCESS && count > 1; step++) {
                __u64 half = count / 2;
                first += unwind_search_advance(
                        tables->mappings[(first + half) % UNWIND_MAPPING_SLOTS].start, address,
                        half);
                count -= half;
        }

        walk->mapping = tables->mappings[first % UNWIND_MAPPING_SLOTS];
        return address >= walk->mapping.start && address < walk->mapping.end;
}

/* Returns the rule's index, or -1 if its page is not loaded. */
GLOBAL int find_rule(__u32 first_page, __u64 file_offset)
{
        const struct unwind_tables *tables = find_tables();
        if (!tables)
                return -1;

        __u64 slot = (first_page + (file_offset >> UNWIND_PAGE_SHIFT)) % UNWIND_PAGE_SLOTS;
        union unwind_page page = { .word = *(volatile __u64 *)&tables->pages[slot].word };

        return page.row_count ? (int)unwind_find_rule(tables, page, file_offset) : -1;
}

GLOBAL int apply_rule(struct live_walk *walk, const struct unwind_rule *rule)
{
        return walk && rule ? unwind_step(&walk->state, rule, &walk->memory) : STACK_UNSUPPORTED;
}

static __always_inline struct cached_rule *cache_slot(struct live_walk *walk, __u64 key)
{
        return &walk->cache[scramble(key) >> (64 - RULE_CACHE_BITS)];
}

static __always_inline void add_frame(struct live_walk *walk, __u64 address, __u64 sp)
{
        __u64 depth = opaque(walk->message.user_depth);

        if (settings.reads_scripts && walk->has_scripts)
                walk->script.stack_pointers[depth % UNWIND_MAX_FRAMES] = sp;
        walk->message.frames[depth % UNWIND_MAX_FRAMES] = address;
        walk->message.user_depth = depth + 1;
        walk->message.key.user_stack = mix(walk->message.key.user_stack, address);
}

/* Puts the current frame's rule in the cache. If it is there already, or cannot be, adds the frame
 * and moves to its caller. Returns false when the walk is over, or has to go on in the recorder;
 * the key's `end` tells which. */
GLOBAL int walk_frame(struct live_walk *walk)
{
        const struct unwind_tables *tables = find_tables();
        if (!walk || !tables)
                return false;

        __u64 address = unwind_address(&walk->state);
        bool is_in_last_mapping = address >= walk->mapping.start && address < walk->mapping.end;
        if (!is_in_last_mapping && !find_mapping(walk, address))
                return false;

        const struct unwind_rule *rule = &frame_pointer_rule;
        if (walk->mapping.code == UNWIND_CODE_WITH_ROWS) {
                int index = find_rule(walk->mapping.first_page,
                                      address - walk->mapping.start + walk->mapping.file_offset);
                walk->lacks_rows = index < 0;
                if (index < 0)
                        return false;

                rule = &tables->rules[(__u32)index % UNWIND_RULE_SLOTS];
                if (rule->kind == UNWIND_NO_INFORMATION)
                        return false;

                struct cached_rule *cached = cache_slot(walk, address + walk->salt);
                if (cached->key != address + walk->salt && unwind_abridge(rule, &cached->rule)) {
                        cached->key = address + walk->salt;
                        return true;
                }
        } else if (walk->mapping.code == UNWIND_CODE_DEAD_END) {
                rule = &no_rule;
        } else if (walk->mapping.code == UNWIND_CODE_TRAMPOLINES) {
                if (!walk->state.is_return_address)
                        return false;
                rule = &trampoline_rule;
        } else if (walk->mapping.code == UNWIND_CODE_OPAQUE ||
                   !unwind_frame_pointer_is_plausible(&walk->state)) {
                return false;
        }

        add_frame(walk, address, walk->state.registers[REGISTER_SP]);
        int end = apply_rule(walk, rule);
        walk->message.key.end = end;
        return end == STACK_CONTINUES;
}

/* A frame whose rule is cached is walked without a function call, because the kernel's
 * mitigations make every return expensive. */
static long walk_callback(__u32 index, struct live_walk **context)
{
        struct live_walk *walk = *context;
        struct stack_window *window = &walk->memory.window;
        __u64 wanted = 0;

        for (int i = 1; walk->message.user_depth < UNWIND_MAX_FRAMES; i++) {
                __u64 address = unwind_address(&walk->state);
                __u64 sp = walk->state.registers[REGISTER_SP];
                const struct cached_rule *cached = cache_slot(walk, address + walk->salt);
                if (cached->key != address + walk->salt)
                        return !walk_frame(walk);

                if (!cached->rule.return_address) {
                        add_frame(walk, address, sp);
                        walk->message.key.end = STACK_WHOLE;
                        return true;
                }
                if (!unwind_step_brief(&walk->state, &cached->rule, window, &wanted)) {
                        /* With the window moved, the next call tries this frame again. */
                        bool has_moved = wanted && wanted - window->start >= window->size &&
                                         move_window(window, wanted);
                        return !has_moved && !walk_frame(walk);
                }

                add_frame(walk, address, sp);
                if (i == FRAMES_PER_CALLBACK)
                        return false;
        }

        walk->message.key.end = STACK_TOO_DEEP;
        return true;
}

/* A CPU mostly samples one process many times in a row, so the last lookup is kept. A process that
 * the recorder has not published gets no mappings. */
static __always_inline void find_process(struct live_walk *walk, const struct unwind_tables *tables)
{
        __u32 pid = walk->message.key.pid;
        __u64 revision = *(const volatile __u64 *)&tables->process_revision;
        if (walk->process_pid == pid && walk->process_revision == revision)
                return;

        /* A full barrier, so that what is found is no older than the revision. */
        __sync_lock_test_and_set(&walk->process_revision, revision);
        const struct unwind_process *process = bpf_map_lookup_elem(&processes, &pid);

        walk->process_pid = pid;
        walk->process = process ? *process : (struct unwind_process){ 0 };
        walk->mapping.end = 0;
        walk->salt = scramble(walk->process.edition * UNWIND_MAPPING_SLOTS +
                              walk->process.first_mapping + 1);
}

/* Leaves the key's `end` at STACK_CONTINUES if the recorder has to finish. */
GLOBAL int walk_with_rows(struct live_walk *walk)
{
        const struct unwind_tables *tables = find_tables();
        if (!walk || !tables)
                return 0;

        find_process(walk, tables);
        walk->lacks_rows = walk->process.mapping_count == 0 ||
                           walk->process.as_of_ns < walk->message.key.generation_ns ||
                           walk->process.edition != tables->edition;
        if (walk->lacks_rows)
                return 0;

        walk->memory.window.size = 0;
        /* A frame may take a call to learn its rule, and another to move the window. */
        bpf_loop(3 * UNWIND_MAX_FRAMES + 1, walk_callback, &walk, 0);
        return 0;
}
