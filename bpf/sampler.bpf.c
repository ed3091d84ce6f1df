/* Runs at each overflow of a sampling event: keeps the targets' samples, finds their stacks, and
 * counts them by stack. A sample that finds its place taken, in the stack map or in the counts,
 * goes through the ring with its frames. One that the ring cannot take is counted as lost. */

#include "bpf/memory/heap.bpf.h"
#include "bpf/memory/pages.bpf.h"
#include "bpf/process_end.bpf.h"
#include "bpf/schedule.bpf.h"
#include "bpf/stacks.bpf.h"
#include "bpf/tasks.bpf.h"
#include "bpf/weights.h"

char LICENSE[] SEC("license") = "GPL";

enum {
        KEY_WORDS = sizeof(struct sample_key) / sizeof(__u64)
};

/* Sends one sample with all of its frames, and with a copy of the stack if the recorder has to
 * finish the walk. Returns false if the ring was full. */
static __always_inline bool send_sample(void *context, struct live_walk *walk,
                                        bool has_kernel_stack)
{
        struct sample_message *message = &walk->message;

        if (message->key.user_stack_kind == USER_STACK_CHAIN)
                message->user_depth = append_stack(context, message, BPF_F_USER_STACK);
        if (has_kernel_stack)
                message->kernel_depth = append_stack(context, message, /* flags= */ 0);

        __u64 depth = (__u64)message->user_depth + message->kernel_depth;
        if (message->key.end != STACK_CONTINUES)
                return send_with_scripts(walk, MESSAGE_SAMPLE, depth, /* is_urgent= */ false);
        if (depth > UNWIND_MAX_FRAMES + SAMPLER_CHAIN_DEPTH)
                return false;

        __u64 *after_frames = &message->frames[depth];
        copy_stack(walk);
        bpf_probe_read_kernel(after_frames, sizeof(walk->state), &walk->state);
        return send_with_scripts(walk, MESSAGE_UNFINISHED, depth + UNWIND_STATE_WORDS,
                                 walk->lacks_rows);
}

/* Has the kernel walk its stacks into the stack map, and puts their ids in the key. Returns false
 * if another stack has the place of one. BPF_F_REUSE_STACKID would evict that stack, and give its
 * samples to this one. */
static __always_inline bool add_to_stack_map(void *context, struct sample_key *key,
                                             bool has_kernel_stack)
{
        void *stack_map = key->half ? (void *)&stack_map_1 : &stack_map_0;

        if (has_kernel_stack) {
                long id = bpf_get_stackid(context, stack_map, /* flags= */ 0);
                if (id < 0)
                        return false;
                key->kernel_stack_id = id;
        }
        if (key->user_stack_kind == USER_STACK_CHAIN) {
                long id = bpf_get_stackid(context, stack_map, BPF_F_USER_STACK);
                if (id < 0)
                        return false;
                key->user_stack = id;
        }
        return true;
}

/* Returns false if another key has the slot. The frames of our own walk cross the ring once, when
 * their key is new, so it also fails if the ring is full. */
GLOBAL int add_to_counts(struct live_walk *walk)
{
        if (!walk)
                return false;

        const struct sample_message *message = &walk->message;
        const __u64 *key = (const __u64 *)&message->key;
        __u64 hash = 0, difference = 0;
        for (int i = 0; i < KEY_WORDS; i++)
                hash = scramble(hash ^ key[i]);

        __u32 index = first_count_slot(message->key.cpu, message->key.half, settings.count_bits) +
                      (hash >> (64 - settings.count_bits));
        struct count_slot *slot = bpf_map_lookup_elem(&counts, &index);
        if (!slot)
                return false;

        if (slot->count.samples == 0) {
                if (message->key.user_stack_kind == USER_STACK_WALKED &&
                    !send_with_scripts(walk, MESSAGE_STACK, message->user_depth,
                                       /* is_urgent= */ false))
                        return false;
                *slot = (struct count_slot){ message->key, { .first_ns = message->time_ns } };
        }

        for (int i = 0; i < KEY_WORDS; i++)
                difference |= key[i] ^ ((const __u64 *)&slot->key)[i];
        if (difference)
                return false;

        slot->count.samples++;
        slot->count.weight += message->weight;
        slot->count.last_ns = message->time_ns;
        return true;
}

/* Returns false if the sample is lost. */
static __always_inline bool take_sample(struct bpf_perf_event_data *context, struct live_walk *walk,
                                        struct task_struct *task, struct task_mark *process)
{
        struct sample_key *key = &walk->message.key;
        __u64 pc = context->regs.pc;
        bool is_in_kernel = is_kernel_address(pc), has_kernel_stack = false;

        /* An interrupt in a virtual machine is handled once the CPU is back in the host, so the
         * host's kernel stack says nothing about where the time went. */
        if (task->flags & PF_VCPU)
                key->kernel_stack_id = KERNEL_STACK_GUEST;
        else
                has_kernel_stack = is_in_kernel && settings.walk != SAMPLER_WALK_NONE;

        if (settings.walk == SAMPLER_WALK_NONE) {
                key->user_stack_kind = USER_STACK_LEAF;
                key->user_stack = pc;
                key->end = STACK_NOT_WALKED;
        } else {
                find_user_stack(walk, task, process, is_in_kernel,
                                is_in_kernel ? find_user_registers(context, walk, task)
                                             : USER_REGISTERS_SAVED);
        }

        if (key->end != STACK_CONTINUES && add_to_stack_map(context, key, has_kernel_stack) &&
            add_to_counts(walk))
                return true;
        return send_sample(context, walk, has_kernel_stack);
}

static __always_inline __u64 weigh(struct bpf_perf_event_data *context, const struct cpu_state *cpu,
                                   struct event_state *event, __u64 now_ns)
{
        struct bpf_perf_event_value reading;

        event->overflows++;
        if (!event->period || bpf_perf_prog_read_value(context, &reading, sizeof(reading)) < 0)
                return context->sample_period;
        return weigh_overflow(event, reading.counter, cpu->suspensions, now_ns);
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

        __u64 now_ns = bpf_ktime_get_ns();
        __u64 weight = weigh(context, state, &state->events[event], now_ns);
        if (weight == 0)
                return 0;

        struct task_struct *task = bpf_get_current_task_btf();
        struct task_mark *mark = process_mark(task);
        if (!control.enabled || (mark ? mark->waits_for_exec : !settings.system_wide))
                return 0;
        if (settings.cgroup_only && bpf_current_task_under_cgroup(&cgroup, 0) != 1)
                return 0;
        if (is_off_limits(mark, task)) {
                /* Every task is not dumpable for a moment during exec, which withholds nothing. */
                state->withheld += !BPF_CORE_READ_BITFIELD_PROBED(task, in_execve);
                return 0;
        }

        /* PID 0 is the idle task, or a process outside the recorder's namespace. */
        __u64 ids = task_ids(task);
        struct live_walk *walk = bpf_map_lookup_elem(&walks, &cpu);
        if (ids >> 32 == 0 || !walk)
                return 0;

        if (settings.duration_ns && now_ns - control.start_ns > settings.duration_ns)
                return 0;
        if (mark)
                notice_code_change(mark, task, now_ns);

        /* A full barrier: either the recorder sees us busy, or we see what it changed. */
        __sync_lock_test_and_set(&state->busy, 1);

        struct sample_message *message = &walk->message;
        message->time_ns = now_ns;
        message->weight = weight;
        message->user_depth = message->kernel_depth = 0;
        walk->has_scripts = false;
        message->key = (struct sample_key){
                .generation_ns = mark       ? mark->generation_ns
                                 : task->mm ? now_ns
                                            : 0,
                .cgroup_id = bpf_get_current_cgroup_id(),
                .kernel_stack_id = KERNEL_STACK_NONE,
                .pid = ids >> 32,
                .tid = ids,
                /* NOLINTNEXTLINE(clang-analyzer-core.DivideZero): it is set before loading */
                .bucket = (now_ns - control.start_ns) / settings.bucket_ns,
                .cpu = cpu,
                .event = event,
                .half = control.half,
        };

        set_names(&message->key, mark);

        state->events[event].taken++;
        if (!take_sample(context, walk, task, mark))
                state->events[event].lost++;

        __sync_lock_test_and_set(&state->busy, 0);
        return 0;
}
