/* A walk in progress. BPF starts one, and hands it to the recorder if it cannot finish. */
#pragma once

#include "lib/unwind/unwind_rule.h"

enum {
        UNWIND_MAX_FRAMES = 1024,
        KERNEL_TEXT_SIZE = 640, /* for a symbol of the kernel, its offset and its module */
};

/* Why a stack ends where it does. */
enum stack_end {
        STACK_CONTINUES,
        STACK_WHOLE,
        STACK_NOT_WALKED,
        STACK_FRAME_POINTERS,
        STACK_EXEC_OR_EXIT,
        STACK_TOO_DEEP,
        STACK_NO_MAPPING,
        STACK_NO_INFORMATION,
        STACK_UNSUPPORTED,
        STACK_UNREADABLE,
        STACK_COPY_TOO_SHORT,
        STACK_INCONSISTENT,
        STACK_IN_PROBE,
        STACK_CODE_REPLACED,
        STACK_KERNEL_ENTRY,
        STACK_SCRIPT_TOO_DEEP,
        STACK_NO_SCRATCH,
        STACK_END_COUNT,
};

/* A walk may lead from one stack to another, as from a signal handler's to the thread's own. The
 * copy of the second stack then follows that of the first, as if it lay at `copied_to`. */
struct second_stack {
        __u64 start;
        __u64 size; /* 0 if there is none */
        __u64 copied_to;
};

struct unwind_state {
        __u64 pc;
        __u64 registers[REGISTER_COUNT];
        __u32 known;              /* a bit for each register that holds this frame's value */
        __u16 is_return_address;  /* else `pc` was interrupted, and is exact */
        __u16 follows_breakpoint; /* `pc` is just past a uprobe, whose instruction may have run */
        struct second_stack second;
};

/* The address that stands for the frame. A return address may lie just past the end of a function
 * that never returns, and is on the line after the call in any case. */
static inline __u64 unwind_address(const struct unwind_state *state)
{
        return state->pc - state->is_return_address;
}
