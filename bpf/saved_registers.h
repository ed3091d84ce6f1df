/* The registers that the kernel saves when it interrupts code, and how to get those of user space
 * from a sample that was taken in the kernel. The layouts are ABI. */
#pragma once

#include <stdbool.h>

#include "lib/unwind/unwind_rule.h"

#ifdef UNWIND_X86_64
struct saved_registers {
        __u64 r15, r14, r13, r12, bp, bx, r11, r10, r9, r8, ax, cx, dx, si, di;
        __u64 orig_ax, pc, cs, flags, sp, ss;
};
#else
struct saved_registers {
        __u64 x[31], sp, pc, pstate;
};
#endif

/* On entry from user space, the kernel saves the registers in a frame at the top of the task's
 * kernel stack. An x86 counter interrupts with an NMI, which can arrive before that is done. The
 * frame then still holds the previous entry's registers, whose stack would look perfectly whole. */
enum user_registers {
        USER_REGISTERS_SAVED,
        USER_REGISTERS_PARTLY_SAVED, /* the rest are in the CPU, as they are pushed or popped */
        USER_REGISTERS_IN_CPU,       /* just after SYSCALL, or just before SYSRET */
        USER_REGISTERS_UNKNOWN,
};

#ifdef UNWIND_X86_64
/* Tells them apart by the stack pointer of the kernel code that was interrupted. `frame` is the
 * address of the task's saved registers. */
static inline enum user_registers locate_user_registers(__u64 sp, __u64 frame)
{
        const __u64 first_kernel_address = 0xff00000000000000, page_size = 4096;
        const __u64 cpu_entry_area = 0xfffffe0000000000, cpu_entry_area_size = 1ULL << 39;

        if (sp > frame && sp <= frame + __builtin_offsetof(struct saved_registers, pc))
                return USER_REGISTERS_PARTLY_SAVED;
        if (sp > frame && sp <= frame + sizeof(struct saved_registers))
                return USER_REGISTERS_UNKNOWN;

        /* An interrupt or a fault builds the frame on a stack in this area, and then copies it. */
        if (sp - cpu_entry_area < cpu_entry_area_size)
                return USER_REGISTERS_UNKNOWN;
        if (sp >= first_kernel_address)
                return USER_REGISTERS_SAVED;

        /* To switch page tables, entry code loads CR3 into the stack pointer. That is the address
         * of a page, or has an address space's number of 1 to 6 in its lowest bits. */
        bool may_be_cr3 = (__s64)sp < 0 || sp % page_size == 0 || sp % sizeof(__u64) != 0;
        return may_be_cr3 ? USER_REGISTERS_UNKNOWN : USER_REGISTERS_IN_CPU;
}

/* Replaces what is stale in `saved`, the copy of the frame, by the `interrupted` registers. */
static inline void recover_user_registers(struct saved_registers *saved, __u64 frame,
                                          const struct saved_registers *interrupted,
                                          enum user_registers where)
{
        const __u64 general_registers = __builtin_offsetof(struct saved_registers, orig_ax) / 8;
        __u64 stale =
                where == USER_REGISTERS_IN_CPU ? general_registers : (interrupted->sp - frame) / 8;

        /* Volatile, or the compiler would call memmove(), which BPF lacks. */
        volatile __u64 *to = (__u64 *)saved;
        const __u64 *from = (const __u64 *)interrupted;

        for (__u64 i = 0; i < general_registers && i < stale; i++)
                to[i] = from[i];
        if (where == USER_REGISTERS_IN_CPU) {
                saved->pc = interrupted->cx;
                saved->sp = interrupted->sp;
        }

        /* The number of the system call. Any will do, to tell this from a trap. */
        if (stale >= general_registers)
                saved->orig_ax = 0;
}
#endif
