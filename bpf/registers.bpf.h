/* Where a walk starts: the registers of user space, with the effects of a uprobe undone. */
#pragma once

#include "bpf/walk.bpf.h"

/* For a sample that was taken in the kernel. If it needs the interrupted registers to make up the
 * user's, they are left in the walk. */
static __always_inline enum user_registers find_user_registers(struct bpf_perf_event_data *context,
                                                               struct live_walk *walk,
                                                               struct task_struct *task)
{
#ifdef UNWIND_X86_64
        /* A pointer that is read back from a map is a number to the verifier. */
        volatile __u64 *frame = &walk->saved_address;
        *frame = bpf_task_pt_regs(task);

        enum user_registers where = locate_user_registers(context->regs.sp, *frame);
        if (where != USER_REGISTERS_SAVED)
                walk->interrupted = context->regs;
        return where;
#else
        /* arm64 masks every interrupt until the registers are saved. */
        return USER_REGISTERS_SAVED;
#endif
}

#ifdef UNWIND_X86_64
GLOBAL int complete_saved_registers(struct live_walk *walk, enum user_registers where)
{
        if (walk)
                recover_user_registers(&walk->saved, walk->saved_address, &walk->interrupted,
                                       where);
        return 0;
}
#endif

/* Starts from the registers that the task left user space with. Returns false for 32-bit code. */
static __always_inline bool walk_begin(struct live_walk *walk, struct task_struct *task,
                                       enum user_registers where)
{
        const struct saved_registers *saved = &walk->saved;
        __u64 *registers = walk->state.registers;

        bpf_probe_read_kernel(&walk->saved, sizeof(walk->saved),
                              (const void *)bpf_task_pt_regs(task));
#ifdef UNWIND_X86_64
        if (where != USER_REGISTERS_SAVED)
                complete_saved_registers(walk, where);
#endif
        walk->state.pc = saved->pc;
        walk->state.known = ~0U;
        walk->state.is_return_address = walk->state.follows_breakpoint = false;
        walk->state.second = (struct second_stack){ 0 };

#ifdef UNWIND_X86_64
        const __u16 compatibility_code_segment = 0x23;

        /* In the order of their DWARF numbers. */
        registers[0] = saved->ax;
        registers[1] = saved->dx;
        registers[2] = saved->cx;
        registers[3] = saved->bx;
        registers[4] = saved->si;
        registers[5] = saved->di;
        registers[6] = saved->bp;
        registers[7] = saved->sp;
        registers[8] = saved->r8;
        registers[9] = saved->r9;
        registers[10] = saved->r10;
        registers[11] = saved->r11;
        registers[12] = saved->r12;
        registers[13] = saved->r13;
        registers[14] = saved->r14;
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
static __always_inline bool leave_stepped_copy(struct live_walk *walk, struct task_struct *task)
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
        /* A stepped indirect call has jumped, with a return address in the copy. The walk starts
         * from the state before that call. */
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

/* For a task in the kernel. On x86 the program counter is one byte past a uprobe's breakpoint both
 * right after the trap and after a one-byte instruction has been emulated. The recorder tells the
 * two apart, and checks that the byte is a breakpoint and not part of the file's own code. */
static __always_inline bool follows_breakpoint(const struct live_walk *walk)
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
