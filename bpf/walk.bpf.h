/* Walks the user stack with the rows that the recorder has loaded, or copies what is left of it. */
#pragma once

#include "bpf/maps.bpf.h"
#include "bpf/unwind_brief.h"
#include "bpf/unwind_step.h"

enum {
        CACHE_LINE = 64,
        FRAMES_PER_CALLBACK = 8,
        FIRST_WINDOW_SIZE = 1024, /* which holds the whole of many stacks */
};

/* The part of the stack that was read last. A walk goes upwards, so a window begins at the cache
 * line that was wanted. None crosses a page, since the next may not be there. */
struct unwind_memory {
        struct stack_window window;
};

enum {
        RULE_CACHE_BITS = 10
};

/* Finding a rule in the tables touches half a dozen lines of the CPU's caches. This touches one. */
struct cached_rule {
        __u64 key;
        struct brief_rule rule;
};

/* Lives in a map, where the verifier does not follow values from one frame to the next. After an
 * interrupt little is in the CPU's caches, so what every sample needs lies together. */
struct walk {
        struct unwind_memory memory; /* first, since a copy between whole lines is quickest */
        struct cached_rule cache[1 << RULE_CACHE_BITS];
        __u64 salt; /* makes an address a key that no other set of mappings has */
        __u64 process_revision;
        __u32 process_pid;
        __u32 lacks_rows;              /* the recorder can supply what stopped the walk */
        struct unwind_process process; /* of the last walk */
        struct unwind_mapping mapping; /* of the last frame that was looked up */
        struct unwind_state state;
        struct saved_registers saved;
        struct sample_message message;

        __u64 chunk_address;
        __u64 chunk_shift; /* from where a chunk is, to where it goes in the copy */
        __u64 alternate_start;
        __u64 alternate_size;
        __u64 search_address;
        __u64 search_end;
} __attribute__((aligned(CACHE_LINE)));

/* One for each CPU. Only an array that could be mapped is aligned. */
struct {
        __uint(type, BPF_MAP_TYPE_ARRAY);
        __uint(map_flags, BPF_F_MMAPABLE);
        __type(key, __u32);
        __type(value, struct walk);
} walks SEC(".maps");

/* Not const: the verifier wants to be able to write whatever is passed to a global function. */
static struct unwind_rule frame_pointer_rule = UNWIND_RULE_FRAME_POINTER;
static struct unwind_rule no_rule = { .kind = UNWIND_NO_INFORMATION };

/* Functions that are not static are verified once, and not on every path that reaches them. */
__noinline int move_window(struct stack_window *window, __u64 address)
{
        if (!window)
                return false;

        __u64 start = address & -(__u64)CACHE_LINE,
              size = sizeof(window->words) - start % sizeof(window->words);
        if (window->size == 0 && size > FIRST_WINDOW_SIZE)
                size = FIRST_WINDOW_SIZE;

        window->start = start;
        window->size =
                bpf_probe_read_user(window->words, size, (const void *)start) == 0 ? size : 0;
        return window->size;
}

__noinline int read_word(struct stack_window *window, __u64 address, __u64 *value)
{
        if (!window || !value || address % 8 != 0 ||
            (address - window->start >= window->size && !move_window(window, address)))
                return false;

        *value = window->words[(address - window->start) / 8 % STACK_WINDOW_WORDS];
        return true;
}

static __always_inline bool unwind_read(struct unwind_memory *memory, __u64 address, __u64 *value)
{
        return read_word(&memory->window, address, value);
}

__noinline int find_mapping(struct walk *walk, __u64 address)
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
__noinline int find_rule(__u32 first_page, __u64 file_offset)
{
        const struct unwind_tables *tables = find_tables();
        if (!tables)
                return -1;

        __u64 slot = (first_page + (file_offset >> UNWIND_PAGE_SHIFT)) % UNWIND_PAGE_SLOTS;
        union unwind_page page = { .word = *(volatile __u64 *)&tables->pages[slot].word };

        return page.row_count ? (int)unwind_find_rule(tables, page, file_offset) : -1;
}

__noinline int apply_rule(struct walk *walk, const struct unwind_rule *rule)
{
        return walk && rule ? unwind_step(&walk->state, rule, &walk->memory) : STACK_UNSUPPORTED;
}

static __always_inline __u64 scramble(__u64 value)
{
        return value * 0x9e3779b97f4a7c15;
}

static __always_inline __u64 mix(__u64 hash, __u64 value)
{
        hash = scramble(hash ^ value);
        return hash ^ hash >> 32;
}

static __always_inline struct cached_rule *cache_slot(struct walk *walk, __u64 key)
{
        return &walk->cache[scramble(key) >> (64 - RULE_CACHE_BITS)];
}

static __always_inline void add_frame(struct walk *walk, __u64 address)
{
        walk->message.frames[walk->message.user_depth++ % UNWIND_MAX_FRAMES] = address;
        walk->message.key.stack = mix(walk->message.key.stack, address);
}

/* Puts the current frame's rule in the cache. If it is there already, or cannot be, adds the frame
 * and moves to its caller. Returns false when the walk is over, or has to go on in the recorder;
 * the key's `end` tells which. */
__noinline int walk_frame(struct walk *walk)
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
        } else if (walk->mapping.code == UNWIND_CODE_OPAQUE ||
                   !unwind_frame_pointer_is_plausible(&walk->state)) {
                return false;
        }

        add_frame(walk, address);
        int end = apply_rule(walk, rule);
        walk->message.key.end = end;
        return end == STACK_CONTINUES;
}

/* The usual frame takes no call, because mitigations make every return expensive. */
static long walk_callback(__u32 index, struct walk **context)
{
        struct walk *walk = *context;
        struct stack_window *window = &walk->memory.window;
        __u64 wanted = 0;

        for (int i = 1; walk->message.user_depth < UNWIND_MAX_FRAMES; i++) {
                __u64 address = unwind_address(&walk->state);
                const struct cached_rule *cached = cache_slot(walk, address + walk->salt);
                if (cached->key != address + walk->salt)
                        return !walk_frame(walk);

                if (!cached->rule.return_address) {
                        add_frame(walk, address);
                        walk->message.key.end = STACK_WHOLE;
                        return true;
                }
                if (!unwind_step_brief(&walk->state, &cached->rule, window, &wanted)) {
                        /* With the window moved, the next call tries this frame again. */
                        bool has_moved = wanted && wanted - window->start >= window->size &&
                                         move_window(window, wanted);
                        return !has_moved && !walk_frame(walk);
                }

                add_frame(walk, address);
                if (i == FRAMES_PER_CALLBACK)
                        return false;
        }

        walk->message.key.end = STACK_TOO_DEEP;
        return true;
}

/* Starts from the registers that the task left user space with. Returns false for 32-bit code. */
static __always_inline bool walk_begin(struct walk *walk, struct task_struct *task)
{
        const struct saved_registers *saved = &walk->saved;
        __u64 *registers = walk->state.registers;

        bpf_probe_read_kernel(&walk->saved, sizeof(walk->saved),
                              (const void *)bpf_task_pt_regs(task));
        walk->state.pc = saved->pc;
        walk->state.known = ~0U;
        walk->state.is_return_address = walk->state.follows_breakpoint = false;
        walk->state.second = (struct second_stack){ 0 };

#ifdef UNWIND_X86_64
        const __u16 compatibility_code_segment = 0x23;
        registers[0] = saved->ax, registers[1] = saved->dx, registers[2] = saved->cx,
        registers[3] = saved->bx;
        registers[4] = saved->si, registers[5] = saved->di, registers[6] = saved->bp,
        registers[7] = saved->sp;
        registers[8] = saved->r8, registers[9] = saved->r9, registers[10] = saved->r10,
        registers[11] = saved->r11;
        registers[12] = saved->r12, registers[13] = saved->r13, registers[14] = saved->r14,
        registers[15] = saved->r15;
        return (__u16)saved->cs != compatibility_code_segment;
#else
        const __u64 aarch32_state = 0x10;
        __builtin_memcpy(registers, saved, sizeof(walk->state.registers));
        return !(saved->pstate & aarch32_state);
#endif
}

/* The kernel steps through a copy of a probed instruction that it cannot emulate, in a page of its
 * own. Moves the walk from that copy to the original. Returns whether it did. */
static __always_inline bool leave_stepped_copy(struct walk *walk, struct task_struct *task)
{
        const __u64 longest_instruction = 15;
        if (!bpf_core_field_exists(task->utask) || !task->utask)
                return false;

        __u64 copy = BPF_CORE_READ(task, utask, xol_vaddr),
              original = BPF_CORE_READ(task, utask, vaddr);
        if (!copy)
                return false;
        if (walk->state.pc - copy <= longest_instruction) {
                walk->state.pc += original - copy;
                return true;
        }

#ifdef UNWIND_X86_64
        /* An indirect call has left the copy, and would return to it. So it is taken back. */
        __u64 return_address;
        if (bpf_probe_read_user(&return_address, sizeof(return_address),
                                (const void *)walk->saved.sp) == 0 &&
            return_address - copy <= longest_instruction) {
                walk->state.pc = original;
                walk->state.registers[REGISTER_SP] += sizeof(return_address);
                return true;
        }
#endif
        return false;
}

/* For a task in the kernel. On x86 a probe's trap leaves the program counter one byte on, as it is
 * again once a one-byte instruction has been emulated. The recorder checks that the byte is not the
 * file's own. */
static __always_inline bool follows_breakpoint(const struct walk *walk)
{
#ifdef UNWIND_X86_64
        const __u8 breakpoint = 0xcc;
        bool is_system_call = (__s64)walk->saved.orig_ax >= 0;
        __u8 byte;

        return !is_system_call &&
               bpf_probe_read_user(&byte, 1, (const void *)(walk->saved.pc - 1)) == 0 &&
               byte == breakpoint;
#else
        return false;
#endif
}

/* A CPU mostly samples one process many times in a row. One that is not published has no mappings.
 */
static __always_inline void find_process(struct walk *walk, const struct unwind_tables *tables)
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
__noinline int walk_with_rows(struct walk *walk)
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

static long copy_chunk(__u32 index __attribute__((unused)), struct walk **context)
{
        struct walk *walk = *context;
        const void *address = (const void *)walk->chunk_address;
        walk->chunk_address += SAMPLER_CHUNK_SIZE;

        /* Copies leave room for samples: a short stack is better than a lost one. */
        if (bpf_ringbuf_query(&ring, BPF_RB_AVAIL_DATA) > settings.ring_size / 4 * 3)
                return true;

        /* The middle of a large frame may never have been touched. */
        char byte;
        if (bpf_probe_read_user(&byte, 1, address) < 0)
                return false;

        struct chunk_message *chunk = bpf_ringbuf_reserve(&ring, sizeof(*chunk), 0);
        if (!chunk)
                return true;

        chunk->type = MESSAGE_CHUNK;
        chunk->time_ns = walk->message.time_ns;
        chunk->address = (__u64)address + walk->chunk_shift;
        chunk->cpu = walk->message.key.cpu;
        bpf_probe_read_user(chunk->bytes, sizeof(chunk->bytes), address);
        bpf_ringbuf_submit(chunk, BPF_RB_NO_WAKEUP);
        return false;
}

/* The main stack ends at the process's arguments, and a thread's at its thread-local storage.
 * Where neither is near, the stack is a fiber's or a signal handler's, and probably small. */
static __always_inline __u64 bytes_to_stack_top(struct task_struct *task, __u64 from)
{
        const __u64 largest_stack = 64 << 20, usual_fiber = 64 << 10;
        __u64 to_arguments = task->mm->start_stack - from;
        __u64 to_thread_storage = THREAD_POINTER(task) - from;
        __u64 size = to_arguments < to_thread_storage ? to_arguments : to_thread_storage;

        if (size > largest_stack)
                return usual_fiber;
        return size < SAMPLER_COPY_LIMIT ? size : SAMPLER_COPY_LIMIT;
}

/* The outermost signal frame is near the top of the alternate stack, and describes that stack. */
static long search_signal_frame(__u32 index, struct walk **context)
{
        struct walk *walk = *context;
        __u64 frame = walk->search_address, start, size;
        walk->search_address -= 16;

        if (!unwind_read(&walk->memory, frame + SIGNAL_SLOT_STACK * 8, &start) ||
            start != walk->alternate_start ||
            !unwind_read(&walk->memory, frame + SIGNAL_SLOT_STACK_SIZE * 8, &size) ||
            size != walk->alternate_size)
                return false;

        unwind_read(&walk->memory, frame + unwind_signal_slot(REGISTER_SP) * 8,
                    &walk->state.second.start);
        return true;
}

/* Go runs some code on the thread's stack, with a frame pointer that leads back to the goroutine's.
 * Other code keeps anything in that register, so each record has to lead on to another. */
static long search_frame_records(__u32 index, struct walk **context)
{
        const __u64 largest_frame = 16384;
        struct walk *walk = *context;
        __u64 record = walk->search_address, sp = walk->state.registers[REGISTER_SP];

        if (!unwind_read(&walk->memory, record, &walk->search_address))
                return true;
        if (record >= sp && record < walk->search_end)
                return false;

        if (walk->search_address - record - 1 < largest_frame)
                walk->state.second.start = record;
        return true;
}

/* The copy of a stack starts with its red zone, at the start of a chunk. */
static __always_inline __u64 start_of_copy(__u64 sp)
{
        const __u64 red_zone = 128;
        return (sp - red_zone) & -(__u64)SAMPLER_CHUNK_SIZE;
}

/* Returns how many bytes it covered: whole chunks, and at most `limit`. */
static __always_inline __u64 copy_range(struct walk *walk, __u64 start, __u64 size, __u64 limit)
{
        __u64 chunks =
                ((size < limit ? size : limit) + SAMPLER_CHUNK_SIZE - 1) / SAMPLER_CHUNK_SIZE;

        walk->chunk_address = start;
        bpf_loop(chunks, copy_chunk, &walk, 0);
        return chunks * SAMPLER_CHUNK_SIZE;
}

/* Sends the current task's stack from where the walk stands, and any other stack that it leads to.
 */
__noinline int copy_stack(struct walk *walk)
{
        if (!walk)
                return 0;

        struct task_struct *task = bpf_get_current_task_btf();
        const __u32 largest_signal_frame = 16384, most_records = 32;
        struct second_stack *second = &walk->state.second;
        __u64 sp = walk->state.registers[REGISTER_SP], start = start_of_copy(sp), size;

        walk->memory.window.size = 0;
        walk->alternate_start = task->sas_ss_sp;
        walk->alternate_size = task->sas_ss_size;

        if (sp - walk->alternate_start < walk->alternate_size) {
                size = walk->alternate_start + walk->alternate_size - start;
                walk->search_address = (start + size) & -16ULL;
                bpf_loop(largest_signal_frame / 16, search_signal_frame, &walk, 0);
        } else {
                size = bytes_to_stack_top(task, start);
                walk->search_address = walk->state.registers[REGISTER_FP];
                walk->search_end = start + size;
                bpf_loop(most_records, search_frame_records, &walk, 0);
        }

        walk->chunk_shift = 0;
        size = copy_range(walk, start, size, SAMPLER_COPY_LIMIT);
        if (!second->start)
                return 0;

        second->start = start_of_copy(second->start);
        second->copied_to = start + size;
        walk->chunk_shift = second->copied_to - second->start;
        second->size = copy_range(walk, second->start, bytes_to_stack_top(task, second->start),
                                  SAMPLER_COPY_LIMIT - size);
        return 0;
}
