/* Runs at each overflow of a sampling event: keeps the targets' samples, finds their stacks, and
 * counts them. A sample that finds its slot taken goes through the ring, and one that the ring
 * cannot take is counted as lost. */

#include "bpf/schedule.bpf.h"
#include "bpf/stacks.bpf.h"
#include "bpf/tasks.bpf.h"

char LICENSE[] SEC("license") = "GPL";

enum {
        KEY_WORDS = sizeof(struct sample_key) / sizeof(__u64)
};

static __always_inline bool send_unfinished(struct walk *walk)
{
        struct sample_message *message = &walk->message;

        copy_stack(walk);

        __u64 used = (__u64)message->user_depth + message->kernel_depth;
        if (used > UNWIND_MAX_FRAMES + SAMPLER_CHAIN_DEPTH)
                return false;
        bpf_probe_read_kernel(&message->frames[used], sizeof(walk->state), &walk->state);
        return send(message, MESSAGE_UNFINISHED, used + UNWIND_STATE_WORDS, walk->lacks_rows);
}

/* Hashes the frames that the kernel's walker gave. Ours does that as it goes. */
GLOBAL int hash_chain(struct sample_message *message, __u64 first, __u64 depth)
{
        if (!message || first > UNWIND_MAX_FRAMES)
                return 0;

        __u64 hash = message->key.stack;
        for (__u64 i = 0; i < SAMPLER_CHAIN_DEPTH && i < opaque(depth); i++)
                hash = mix(hash, message->frames[first + i]);
        message->key.stack = hash;
        return 0;
}

static __always_inline __u32 append_chain(void *context, struct sample_message *message,
                                          __u64 flags)
{
        __u32 depth = append_stack(context, message, flags);
        hash_chain(message, message->user_depth, depth);
        return depth;
}

/* Returns false if the ring was full. */
GLOBAL int add_to_counts(struct sample_message *message)
{
        if (!message)
                return false;

        const __u64 *key = (const __u64 *)&message->key;
        __u64 hash = 0, difference = 0;
        for (int i = 0; i < KEY_WORDS; i++)
                hash = scramble(hash ^ key[i]);

        __u32 index = first_count_slot(message->key.cpu, message->key.half, settings.count_bits) +
                      (hash >> (64 - settings.count_bits));
        struct count_slot *slot = bpf_map_lookup_elem(&counts, &index);
        if (!slot)
                return false;

        __u64 depth = (__u64)message->user_depth + message->kernel_depth;
        if (slot->count.samples == 0) {
                if (depth > 0 && !send(message, MESSAGE_STACK, depth, false))
                        return false;
                *slot = (struct count_slot){ message->key, { .first_ns = message->time_ns } };
        }

        for (int i = 0; i < KEY_WORDS; i++)
                difference |= key[i] ^ ((const __u64 *)&slot->key)[i];
        if (difference)
                return send(message, MESSAGE_SAMPLE, depth, false);

        slot->count.samples++;
        slot->count.weight += message->weight;
        slot->count.last_ns = message->time_ns;
        return true;
}

static __always_inline bool take_sample(struct bpf_perf_event_data *context, struct walk *walk,
                                        struct task_struct *task)
{
        struct sample_message *message = &walk->message;
        __u64 pc = context->regs.pc;

        find_user_stack(walk, task, pc);
        if (message->key.user_stack_kind == USER_STACK_CHAIN)
                message->user_depth = append_chain(context, message, BPF_F_USER_STACK);
        if (is_kernel_address(pc) && settings.walk != SAMPLER_WALK_NONE)
                message->kernel_depth = append_chain(context, message, 0);

        return message->key.end == STACK_CONTINUES ? send_unfinished(walk) : add_to_counts(message);
}

/* Run by the recorder, for each address in the kernel that it has not met before. */
SEC("syscall")
int describe_address(void *context)
{
        BPF_SNPRINTF(kernel_query.text, sizeof(kernel_query.text), "%pS", kernel_query.address);
        return 0;
}

SEC("perf_event")
int on_sample(struct bpf_perf_event_data *context)
{
        __u32 cpu = bpf_get_smp_processor_id();
        __u64 event =
                settings.event_count > 1 ? bpf_get_attach_cookie(context) % SAMPLER_MAX_EVENTS : 0;
        struct cpu_state *state = bpf_map_lookup_elem(&cpu_states, &cpu);
        if (!state)
                return 0;
        state->overflows[event]++;

        struct task_struct *task = bpf_get_current_task_btf();
        struct task_mark *mark = process_mark(task);
        if (!control.enabled || (mark ? mark->waits_for_exec : !settings.system_wide))
                return 0;
        if (settings.cgroup_only && bpf_current_task_under_cgroup(&cgroup, 0) != 1)
                return 0;
        if (is_off_limits(mark, task)) {
                /* Every exec passes through a moment of that. */
                state->withheld += !BPF_CORE_READ_BITFIELD_PROBED(task, in_execve);
                return 0;
        }

        /* PID 0 is the idle task, or a process outside the recorder's namespace. */
        __u64 ids = task_ids(task);
        struct walk *walk = bpf_map_lookup_elem(&walks, &cpu);
        if (ids >> 32 == 0 || !walk)
                return 0;

        __u64 now_ns = bpf_ktime_get_ns();
        if (settings.duration_ns && now_ns - control.start_ns > settings.duration_ns)
                return 0;
        if (mark)
                notice_code_change(mark, task, now_ns);

        /* A full barrier: either the recorder sees us busy, or we see what it changed. */
        __sync_lock_test_and_set(&state->busy, 1);

        struct sample_message *message = &walk->message;
        message->time_ns = now_ns;
        message->weight = context->sample_period;
        message->user_depth = message->kernel_depth = 0;
        message->key = (struct sample_key){
                .generation_ns = mark       ? mark->generation_ns
                                 : task->mm ? now_ns
                                            : 0,
                .cgroup_id = bpf_get_current_cgroup_id(),
                .pid = ids >> 32,
                .tid = ids,
                /* NOLINTNEXTLINE(clang-analyzer-core.DivideZero): it is set before loading */
                .bucket = (now_ns - control.start_ns) / settings.bucket_ns,
                .cpu = cpu,
                .event = event,
                .half = control.half,
        };

        state->taken[event]++;
        if (!take_sample(context, walk, task))
                state->lost[event]++;

        __sync_lock_test_and_set(&state->busy, 0);
        return 0;
}
