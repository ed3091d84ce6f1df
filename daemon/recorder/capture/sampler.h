/* Loads the BPF programs, and owns their maps. */
#pragma once

#include "bpf/sampler_abi.h"
#include "daemon/recorder/capture/plan.h"
#include "daemon/recorder/capture/stack_table.h"

struct sampler;

/* The tracepoints are live on return; sampling is not. */
int sampler_load(const struct plan *plan, struct sampler **out, struct error *err);
void sampler_free(struct sampler *sampler);
DEFINE_CLEANUP(struct sampler *, sampler_free)

/* Makes a process a target, with the children that it has from now on. A `run_id` other than 0 says
 * that it is that run of a launched command, which is a target only from its exec. */
int sampler_mark(struct sampler *sampler, int pidfd, uint32_t run_id);

/* Of a run that has ended, as a shell gives it. -ENODATA beyond the runs that BPF has room for. */
int sampler_exit_status(const struct sampler *sampler, uint32_t run_id);

/* For --heap. See agent_probes_attach(). */
int sampler_listen_to_agent(struct sampler *sampler, uint64_t agent_inode, struct error *err);

/* For RECORD_CGROUP, which samples nothing until then. -ENOENT if the cgroup has been removed. */
int sampler_set_cgroup(struct sampler *sampler, int folder_fd);

/* Buckets of time, and the duration, are counted from `origin_ns`. */
void sampler_set_origin(struct sampler *sampler, uint64_t origin_ns);
void sampler_enable(struct sampler *sampler, bool enabled);

/* Has BPF report the state of each of the targets' threads, through the ring. */
int sampler_take_snapshot(struct sampler *sampler);

/* By the CPU's number. BPF goes on writing them. */
struct cpu_states {
        volatile struct cpu_state *items;
        size_t count;
};

/* One half of the counts. first_count_slot() finds each CPU's share of it in `slots`. */
struct counts_half {
        struct count_slot *slots;
        uint32_t number;
        uint32_t count_bits;
        struct cpu_states cpus;
};

/* Turns BPF to the other half, and returns the one that is now ours to empty. */
struct counts_half sampler_flip(struct sampler *sampler);

/* Moves the stacks of that half out of its stack map, into `out` by their ids. */
int sampler_empty_stack_map(struct sampler *sampler, uint32_t half, struct stack_table *out);

/* What another BPF object needs to tell the targets as the sampler does. */
struct target_filter {
        int marks_fd;
        struct sampler_settings settings;
};

struct target_filter sampler_target_filter(const struct sampler *sampler);

struct sampler_handles {
        int program;
        int ring;
        struct cpu_states cpu_states;
};

struct sampler_handles sampler_handles(const struct sampler *sampler);
struct unwind_port sampler_unwind_port(struct sampler *sampler);
struct script_port sampler_script_port(struct sampler *sampler);
struct kernel_port sampler_kernel_port(struct sampler *sampler);

/* What all CPUs have taken, lost, skipped or withheld, and the highest peak. The other fields are
 * 0. */
struct cpu_state sampler_totals(const struct sampler *sampler);
