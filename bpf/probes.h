/* What the probes' BPF program shares with the recorder, and with the worker that plans them. */
#pragma once

#include <linux/types.h>

enum probe_role {
        PROBE_COUNTS_CALL = 1 << 0,
        /* A jump back to the function's first instruction, which would pass for a call. Loops have
         * them, and Go does after it has grown a stack. */
        PROBE_UNDOES_CALL = 1 << 1,
};

/* How to tell whether a branch will be taken: each gives the number of a bit of `truth`. */
enum probe_test {
        PROBE_TEST_NONE,
        PROBE_TEST_FLAGS, /* OF SF ZF PF CF on x86, and N Z C V on arm64, from the top bit down */
        PROBE_TEST_REGISTER, /* 1 if any bit of `mask` is set in it */
};

struct probe_action {
        __u64 mask;
        __u32 truth;
        __u32 entry;         /* with a role: the probe that counts the function's calls */
        __u32 return_offset; /* with a role, on x86: how far above SP the return address is */
        __u8 roles;
        __u8 test;
        __u8 register_number;
        __u8 is_stepped; /* the kernel cannot emulate the instruction, so a hit costs far more */

        /* Where the program goes on after a hit, as distances from the probe. Only the recorder
         * reads them. */
        __u32 length;
        __s32 jump_distance; /* of a direct call or jump, and otherwise 0 */
};

/* One cache line. */
struct probe_state {
        struct probe_action action;
        __u64 hits;
        __u64 taken;
        __u64 padding[2];
};

struct call_key {
        __u64 generation_ns;
        __u64 return_address;
        __u32 pid;
        __u32 entry;
};

struct call_count {
        __s64 calls;
        __u64 first_ns;
};

/* A probe is attached once for each process, and again after each pause. Its cookie says for which
 * process, and in which epoch. */
static inline __u64 probe_cookie(__u32 pid, __u16 epoch, __u16 probe)
{
        return (__u64)pid << 32 | (__u32)epoch << 16 | probe;
}
