/* Runs at each overflow of a sampling event: keeps the targets' samples, finds their stacks, and
 * counts them. A sample that no map can take goes through the ring, and one that the ring cannot
 * take is counted as lost. */

#include "bpf/schedule.bpf.h"
#include "bpf/stacks.bpf.h"
#include "bpf/tasks.bpf.h"

char LICENSE[] SEC("license") = "GPL";

static __always_inline bool send_single(struct bpf_perf_event_data *context,
                                        struct sample_message *message, bool has_kernel_stack)
{
        if (message->key.user_stack_kind == USER_STACK_MAP)
                message->user_depth = append_stack(context, message, BPF_F_USER_STACK);
        if (has_kernel_stack)
                message->kernel_depth = append_stack(context, message, 0);

        return send(message, MESSAGE_SAMPLE, (__u64)message->user_depth + message->kernel_depth,
                    false);
}

static __always_inline bool send_unfinished(struct bpf_perf_event_data *context, struct walk *walk,
                                            struct task_struct *task, bool has_kernel_stack)
{
        struct sample_message *message = &walk->message;

        copy_stack(walk, task);
        if (has_kernel_stack)
                message->kernel_depth = append_stack(context, message, 0);

        __u64 used = (__u64)message->user_depth + message->kernel_depth;
        if (used > UNWIND_MAX_FRAMES + SAMPLER_STACK_MAP_DEPTH)
                return false;
        bpf_probe_read_kernel(&message->frames[used], sizeof(walk->state), &walk->state);
        return send(message, MESSAGE_UNFINISHED, used + UNWIND_STATE_WORDS, walk->lacks_rows);
}

/* Returns false if a stack's slot was taken, or a map or the ring was full. */
static __always_inline bool add_to_counts(struct bpf_perf_event_data *context,
                                          struct sample_message *message, bool has_kernel_stack)
{
        struct sample_key *key = &message->key;
        void *stacks = key->half ? (void *)&stacks_1 : &stacks_0;
        void *counts = key->half ? (void *)&counts_1 : &counts_0;

        if (has_kernel_stack) {
                key->kernel_stack = (__s32)bpf_get_stackid(context, stacks, 0);
                if (key->kernel_stack < 0)
                        return false;
        }
        if (key->user_stack_kind == USER_STACK_MAP) {
                long id = bpf_get_stackid(context, stacks, BPF_F_USER_STACK);
                if (id < 0)
                        return false;
                key->user_stack = id;
        }

        /* The key holds the CPU, so no other writer can reach this count. */
        struct sample_count *count = bpf_map_lookup_elem(counts, key);
        if (count) {
                count->samples++;
                count->weight += message->weight;
                count->last_ns = message->time_ns;
                return true;
        }

        if (key->user_stack_kind == USER_STACK_WALKED &&
            !send(message, MESSAGE_STACK, message->user_depth, false))
                return false;

        struct sample_count first = { 1, message->weight, message->time_ns, message->time_ns };
        return bpf_map_update_elem(counts, key, &first, BPF_NOEXIST) == 0;
}

static __always_inline bool take_sample(struct bpf_perf_event_data *context, struct walk *walk,
                                        struct task_struct *task)
{
        __u64 pc = context->regs.pc;
        bool has_kernel_stack = is_kernel_address(pc) && settings.walk != SAMPLER_WALK_NONE;

        find_user_stack(walk, task, pc);
        if (walk->message.key.end == STACK_CONTINUES)
                return send_unfinished(context, walk, task, has_kernel_stack);

        return add_to_counts(context, &walk->message, has_kernel_stack) ||
               send_single(context, &walk->message, has_kernel_stack);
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
        __u32 cpu = bpf_get_smp_processor_id(), zero = 0;
        __u64 event = bpf_get_attach_cookie(context) % SAMPLER_MAX_EVENTS;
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
        __u64 ids = current_ids(task);
        struct walk *walk = bpf_map_lookup_elem(&walks, &zero);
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
                .kernel_stack = NO_STACK_ID,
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
