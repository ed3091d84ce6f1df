/* The programs' maps and globals. The recorder sets the sizes that are missing here. */
#pragma once

#include <linux/bpf.h>
#include <stdbool.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>
#include <bpf/bpf_tracing.h>

#include "bpf/kernel_types.h"
#include "bpf/sampler_abi.h"

const volatile struct sampler_settings settings = { 0 };
volatile struct sampler_control control;
struct kernel_query kernel_query;
__u32 wait_statuses[SAMPLER_RUN_SLOTS]; /* as waitpid() gives them */
struct script_layout script_layouts[SCRIPT_LAYOUT_SLOTS];

/* Such a function is verified once, and not on every path that reaches it. The verifier knows
 * nothing of its result, and `weak` keeps the compiler from knowing more. */
#define GLOBAL __attribute__((noinline, weak))

/* Hides a value from the compiler, which would otherwise fold away a bound or a mask that the
 * verifier needs to see. */
static __always_inline __u64 opaque(__u64 value)
{
        barrier_var(value);
        return value;
}

/* This is a map because libbpf would copy a global's megabytes of zeroes into the kernel and out
 * again. */
struct {
        __uint(type, BPF_MAP_TYPE_ARRAY);
        __uint(map_flags, BPF_F_MMAPABLE);
        __uint(max_entries, 1);
        __uint(key_size, sizeof(__u32));
        __uint(value_size, sizeof(struct unwind_tables));
} unwind_tables SEC(".maps");

static __always_inline struct unwind_tables *find_tables(void)
{
        return bpf_map_lookup_elem(&unwind_tables, &(__u32){ 0 });
}

struct {
        __uint(type, BPF_MAP_TYPE_TASK_STORAGE);
        __uint(map_flags, BPF_F_NO_PREALLOC);
        __type(key, int);
        __type(value, struct task_mark);
} marks SEC(".maps");

struct {
        __uint(type, BPF_MAP_TYPE_ARRAY);
        __uint(map_flags, BPF_F_MMAPABLE);
        __type(key, __u32);
        __type(value, struct cpu_state);
} cpu_states SEC(".maps");

struct {
        __uint(type, BPF_MAP_TYPE_ARRAY);
        __uint(map_flags, BPF_F_MMAPABLE);
        __type(key, __u32);
        __type(value, struct count_slot);
} counts SEC(".maps");

/* The stacks that the kernel walks, by id. There is a map for each half of the counts. */
struct stack_map {
        __uint(type, BPF_MAP_TYPE_STACK_TRACE);
        __uint(key_size, sizeof(__u32));
} stack_map_0 SEC(".maps"), stack_map_1 SEC(".maps");

struct {
        __uint(type, BPF_MAP_TYPE_HASH);
        __type(key, __u32);
        __type(value, struct unwind_process);
} processes SEC(".maps");

/* By PID, the processes that have an interpreter. */
struct {
        __uint(type, BPF_MAP_TYPE_HASH);
        __type(key, __u32);
        __type(value, struct script_process);
} script_processes SEC(".maps");

struct {
        __uint(type, BPF_MAP_TYPE_CGROUP_ARRAY);
        __uint(max_entries, 1);
        __type(key, __u32);
        __type(value, __u32);
} cgroup SEC(".maps");

struct {
        __uint(type, BPF_MAP_TYPE_RINGBUF);
} ring SEC(".maps");
