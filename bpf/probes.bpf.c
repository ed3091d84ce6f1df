/* Runs at each hit of a uprobe, and counts it. A call whose caller finds no room in the map is
 * still counted, in the probe's own state. A sample can interrupt this program, and so can another
 * thread, so it has no scratch space and every sum is atomic. */

#include "bpf/probes.h"
#include "bpf/tasks.bpf.h"
#include "bpf/uprobe_stack.bpf.h"

char LICENSE[] SEC("license") = "GPL";

struct {
        __uint(type, BPF_MAP_TYPE_ARRAY);
        __uint(map_flags, BPF_F_MMAPABLE);
        __type(key, __u32);
        __type(value, struct probe_state);
} probes SEC(".maps");

struct {
        __uint(type, BPF_MAP_TYPE_HASH);
        __uint(map_flags, BPF_F_NO_PREALLOC);
        __type(key, struct call_key);
        __type(value, struct call_count);
} calls SEC(".maps");

/* Counting ends on time even if the recorder is held up. */
volatile __u64 counts_until_ns SEC(".data") = 0;

/* The links of an earlier epoch are being removed, and may still be in place beside the new. */
volatile __u64 current_epoch SEC(".data") = 0;

#ifdef UNWIND_X86_64
static __always_inline __u32 condition_flags(const struct saved_registers *registers)
{
        __u64 flags = registers->flags;
        return (flags & 1) | (flags >> 1 & 2) | (flags >> 4 & 12) | (flags >> 7 & 16);
}

static __always_inline __u64 return_address(const struct saved_registers *registers,
                                            const struct probe_action *action)
{
        __u64 address;
        bpf_probe_read_user(&address, sizeof(address),
                            (void *)(registers->sp + action->return_offset));
        return address;
}
#else
static __always_inline __u32 condition_flags(const struct saved_registers *registers)
{
        return registers->pstate >> 28 & 15;
}

/* Without the signature that pointer authentication puts in its top bits. */
static __always_inline __u64 return_address(const struct saved_registers *registers,
                                            const struct probe_action *action)
{
        return registers->x[30] & ((1ULL << 48) - 1);
}
#endif

static __always_inline bool will_branch(const struct saved_registers *registers,
                                        const struct probe_action *action)
{
        __u64 value;

        if (action->test == PROBE_TEST_FLAGS)
                return action->truth >> condition_flags(registers) & 1;
        if (action->test != PROBE_TEST_REGISTER)
                return true;

        bpf_probe_read_kernel(&value, sizeof(value),
                              (const __u64 *)registers + action->register_number % 32);
        return action->truth >> ((value & action->mask) != 0) & 1;
}

static __always_inline void add_to_caller(const struct call_key *key, __s64 change)
{
        struct call_count *count = bpf_map_lookup_elem(&calls, key);
        if (!count) {
                struct call_count first = { .first_ns = bpf_ktime_get_ns() };
                bpf_map_update_elem(&calls, key, &first, BPF_NOEXIST);
                count = bpf_map_lookup_elem(&calls, key);
        }
        if (count)
                __sync_fetch_and_add(&count->calls, change);
}

SEC("uprobe")
int on_probe(struct saved_registers *registers)
{
        __u64 cookie = bpf_get_attach_cookie(registers);
        __u32 number = cookie & 0xffff, epoch = cookie >> 16 & 0xffff, pid = cookie >> 32;
        struct task_struct *task = bpf_get_current_task_btf();
        struct task_mark *mark = process_mark(task);
        struct probe_state *probe = bpf_map_lookup_elem(&probes, &number);

        if (epoch != current_epoch || bpf_ktime_get_ns() >= counts_until_ns) {
                keep_stack_on_task(registers);
                return 0;
        }

        /* After vfork, two processes share the memory that the probes of both are in. */
        if (!probe || !mark || mark->waits_for_exec || is_off_limits(mark, task) ||
            task_ids(task) >> 32 != pid)
                return 0;

        const struct probe_action *action = &probe->action;
        bool is_taken = will_branch(registers, action);

        __sync_fetch_and_add(&probe->hits, 1);
        if (action->test != PROBE_TEST_NONE && is_taken)
                __sync_fetch_and_add(&probe->taken, 1);

        __s64 change = (action->roles & PROBE_COUNTS_CALL ? 1 : 0) -
                       (action->roles & PROBE_UNDOES_CALL && is_taken ? 1 : 0);
        if (change)
                add_to_caller(
                        &(struct call_key){ .generation_ns = mark->generation_ns,
                                            .return_address = return_address(registers, action),
                                            .pid = pid,
                                            .entry = action->entry },
                        change);
        return 0;
}
