/* The other half of this convention is in worker/patches/stub_code_*.c. */

#include "agent/patcher/miss_handler.h"

#include "agent/patcher/loaded_objects.h"
#include "agent/patcher/thread_counters.h"

__attribute__((used)) static void handle_miss(uint32_t function, uintptr_t return_address)
{
        if (function == LOADER_HOOK)
                loaded_objects_update();
        else
                thread_counters_add(function, return_address);
}

/* clang-format off */
__asm__(".pushsection .text\n"
        ".globl miss_handler_entry\n"
        ".hidden miss_handler_entry\n"
        ".type miss_handler_entry, %function\n"
        ".balign 16\n"
        "miss_handler_entry: .cfi_startproc\n"
#ifdef __x86_64__
        /* eax has the function, and rcx where to go on. Their own values are just below rsp. */
        "endbr64\n"
        "lea -16(%rsp), %rsp; .cfi_adjust_cfa_offset 16\n"
        "push %rbp; .cfi_adjust_cfa_offset 8; .cfi_offset %rbp, -32\n"
        "mov %rsp, %rbp; .cfi_def_cfa_register %rbp\n"
        "push %rcx; push %rdx; push %rsi; push %rdi; push %r8; push %r9; push %r10; push %r11\n"
        "and $-16, %rsp\n"
        "mov %eax, %edi\n"
        "mov 24(%rbp), %rsi\n"
        "call handle_miss\n"
        "lea -64(%rbp), %rsp\n"
        "pop %r11; pop %r10; pop %r9; pop %r8; pop %rdi; pop %rsi; pop %rdx; pop %rcx\n"
        "pop %rbp; .cfi_def_cfa %rsp, 24; .cfi_restore %rbp\n"
        "lea 16(%rsp), %rsp; .cfi_adjust_cfa_offset -16\n"
        "notrack jmp *%rcx\n"
#else
        /* w2 has the function, x3 the return address, and x1 where to go on. The own values of x0
         * to x3 are in 32 bytes of the stack. */
        ".cfi_def_cfa_offset 32\n"
        "hint 36\n" /* bti j */
        "stp x29, x30, [sp, -160]!; .cfi_def_cfa_offset 192\n"
        ".cfi_offset x29, -192; .cfi_offset x30, -184\n"
        "mov x29, sp\n"
        "stp x4, x5, [sp, 16]; stp x6, x7, [sp, 32]; stp x8, x9, [sp, 48]\n"
        "stp x10, x11, [sp, 64]; stp x12, x13, [sp, 80]; stp x14, x15, [sp, 96]\n"
        "stp x16, x17, [sp, 112]; stp x18, x1, [sp, 128]\n"
        "mrs x4, nzcv; str x4, [sp, 144]\n"
        "mov w0, w2\n"
        "mov x1, x3\n"
        "bl handle_miss\n"
        "ldr x4, [sp, 144]; msr nzcv, x4\n"
        "ldp x4, x5, [sp, 16]; ldp x6, x7, [sp, 32]; ldp x8, x9, [sp, 48]\n"
        "ldp x10, x11, [sp, 64]; ldp x12, x13, [sp, 80]; ldp x14, x15, [sp, 96]\n"
        "ldp x16, x17, [sp, 112]; ldp x18, x1, [sp, 128]\n"
        "ldp x29, x30, [sp], 160; .cfi_def_cfa_offset 32; .cfi_restore x29; .cfi_restore x30\n"
        "br x1\n"
#endif
        ".cfi_endproc\n"
        ".size miss_handler_entry, . - miss_handler_entry\n"
        ".popsection");
/* clang-format on */
