/* What the scheduler did to a target's thread. BPF reports each step, and the recorder joins the
 * steps into waits. */
#pragma once

#include <linux/types.h>

enum schedule_step {
        SCHEDULE_START, /* a new thread becomes runnable */
        SCHEDULE_ON,
        SCHEDULE_OFF,
        SCHEDULE_WAKE,    /* may come just before the OFF that it ends, or end none */
        SCHEDULE_EXITING, /* it has begun to exit, and may still wait on the way */
        SCHEDULE_END,
};

enum schedule_flags {
        SCHEDULE_IS_RUNNABLE = 1 << 0,    /* with OFF */
        SCHEDULE_IS_IN_IO = 1 << 1,       /* with OFF */
        SCHEDULE_AFTER_LOSS = 1 << 2,     /* some step of this thread was lost before this one */
        SCHEDULE_IS_SNAPSHOT = 1 << 3,    /* not a step: the thread was found in this state */
        SCHEDULE_ENDS_BY_SIGNAL = 1 << 4, /* with EXITING: one that no other thread caused */
        SCHEDULE_IN_TEARDOWN = 1 << 5,    /* with OFF: it is killed, or kills the rest in exec */
        SCHEDULE_IS_THROTTLED =
                1 << 6, /* with OFF, START and WAKE: its cgroup's quota is used up */
};

/* In place of the number of a system call, which means another for a 32-bit program. */
#define SYSTEM_CALL_32_BIT 0x7fffffff

enum schedule_waker {
        WAKER_TARGET,
        WAKER_OUTSIDER,
        WAKER_INTERRUPT
};

/* The stack beside it is the thread's own with OFF, and its waker's with START and WAKE. */
struct schedule_event {
        __u32 pid;
        __u32 tid;
        __u8 step;
        __u8 flags;
        __u8 waker;
        __u8 padding;
        __s32 system_call; /* with OFF and EXITING; negative outside one */
        __u64 runtime_ns;  /* the thread's CPU time so far; with OFF, EXITING and END */
        union {
                struct {
                        __u64 arguments[3];
                        /* Of the file, if the first argument is a descriptor or one is polled. */
                        __u64 inode;
                        __u64 file_id; /* of a struct waited_file that came earlier, or 0 */
                        __u32 file_mode;
                        __u32 stack_size; /* in a snapshot, which has no copy of the stack */
                };
                char outsider_name[16];
        };
};
