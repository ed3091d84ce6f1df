/* The frames in shapes.c that no compiler would make. */

.macro function name
        .globl \name
        .type \name, %function
\name:
.endm

.macro end name
        .size \name, . - \name
.endm

        .section .note.GNU-stack, "", %progbits
        .text

#ifdef __x86_64__

/* A path that never runs, and that keeps rules from being inferred for a function without CFI. */
.macro defy_inference
        test %rsp, %rsp
        jnz 9f
        push %rax
9:
.endm

/* Nothing lies between these functions, so an address that is one too low is another's. */
function bare_leaf
        defy_inference
1:      dec %rdi
        jnz 1b
        ret
end bare_leaf

function first_instruction_loops
        .cfi_startproc
1:      dec %rdi
        jnz 1b
        ret
        .cfi_endproc
end first_instruction_loops

function first_instruction_traps
        .cfi_startproc
        ud2
        .cfi_endproc
end first_instruction_traps

function bare_with_frame
        defy_inference
        push %rbp
        mov %rsp, %rbp
        sub $32, %rsp
        call *%rdi
        leave
        ret
end bare_with_frame

/* Leaves the frame pointer as it was, so it leads to an ancestor or to nothing. */
function bare_with_junk
        defy_inference
        push $0x5a5a
        call *%rdi
        pop %rax
        ret
end bare_with_junk

/* As the dynamic linker's resolver. */
function base_register_frame
        .cfi_startproc
        push %rbx
        .cfi_adjust_cfa_offset 8
        .cfi_offset rbx, -16
        mov %rsp, %rbx
        .cfi_def_cfa_register rbx
        and $-1024, %rsp
        call *%rdi
        mov %rbx, %rsp
        .cfi_def_cfa_register rsp
        pop %rbx
        .cfi_adjust_cfa_offset -8
        .cfi_restore rbx
        ret
        .cfi_endproc
end base_register_frame

/* As OpenSSL's: the old stack pointer is in rax, and then in the frame. */
function loaded_frame
        .cfi_startproc
        mov %rsp, %rax
        .cfi_def_cfa_register rax
        sub $64, %rsp
        and $-1024, %rsp
        mov %rax, 16(%rsp)
        .cfi_escape 0x0f, 5, 0x77, 16, 0x06, 0x23, 8 /* CFA = *(rsp + 16) + 8 */
        call *%rdi
        mov 16(%rsp), %rsp
        .cfi_def_cfa rsp, 8
        ret
        .cfi_endproc
end loaded_frame

/* Its rule gives the same stack pointer, and the address that its own call left below it. */
function own_caller
        .cfi_startproc
        push %rax
        .cfi_def_cfa_offset 0
        call *%rdi
        pop %rax
        ret
        .cfi_endproc
end own_caller

function strange_rule
        .cfi_startproc
        push %rax
        .cfi_escape 0x0f, 4, 0x77, 16, 0x20, 0x20 /* CFA = ~~(rsp + 16) */
        call *%rdi
        pop %rax
        ret
        .cfi_endproc
end strange_rule

/* Its rule takes whatever is on the new stack for a return address. */
function run_on_stack
        .cfi_startproc
        push %rbx
        mov %rsp, %rbx
        mov %rsi, %rsp
        call *%rdi
        mov %rbx, %rsp
        pop %rbx
        ret
        .cfi_endproc
end run_on_stack

#else

.macro enter
        stp x29, x30, [sp, -32]!
        .cfi_def_cfa_offset 32
        .cfi_offset x29, -32
        .cfi_offset x30, -24
.endm

.macro leave
        ldp x29, x30, [sp], 32
        .cfi_def_cfa sp, 0
        .cfi_restore x29
        .cfi_restore x30
        ret
.endm

.macro defy_inference
        cbnz x0, 9f
        sub sp, sp, 16
9:
.endm

function bare_leaf
        defy_inference
1:      subs x0, x0, 1
        b.ne 1b
        ret
end bare_leaf

function first_instruction_loops
        .cfi_startproc
1:      subs x0, x0, 1
        b.ne 1b
        ret
        .cfi_endproc
end first_instruction_loops

function first_instruction_traps
        .cfi_startproc
        udf 0
        .cfi_endproc
end first_instruction_traps

function bare_with_frame
        defy_inference
        stp x29, x30, [sp, -48]!
        mov x29, sp
        blr x0
        ldp x29, x30, [sp], 48
        ret
end bare_with_frame

function bare_with_junk
        defy_inference
        str x30, [sp, -16]!
        blr x0
        ldr x30, [sp], 16
        ret
end bare_with_junk

function base_register_frame
        .cfi_startproc
        enter
        str x19, [sp, 16]
        .cfi_offset x19, -16
        mov x19, sp
        .cfi_def_cfa_register x19
        and sp, x19, -1024
        blr x0
        mov sp, x19
        .cfi_def_cfa_register sp
        ldr x19, [sp, 16]
        leave
        .cfi_endproc
end base_register_frame

function loaded_frame
        .cfi_startproc
        enter
        mov x9, sp
        .cfi_def_cfa_register x9
        sub x10, x9, 64
        and sp, x10, -1024
        str x9, [sp, 16]
        .cfi_escape 0x0f, 5, 0x8f, 16, 0x06, 0x23, 32 /* CFA = *(sp + 16) + 32 */
        blr x0
        ldr x9, [sp, 16]
        mov sp, x9
        .cfi_def_cfa sp, 32
        leave
        .cfi_endproc
end loaded_frame

function own_caller
        .cfi_startproc
        enter
        adr x9, 1f
        str x9, [sp, 16]
        .cfi_def_cfa_offset 0
        .cfi_offset x30, 16
        blr x0
1:      leave
        .cfi_endproc
end own_caller

function strange_rule
        .cfi_startproc
        enter
        .cfi_escape 0x0f, 4, 0x8f, 32, 0x20, 0x20 /* CFA = ~~(sp + 32) */
        blr x0
        leave
        .cfi_endproc
end strange_rule

function run_on_stack
        .cfi_startproc
        enter
        mov x29, sp
        mov sp, x1
        blr x0
        mov sp, x29
        leave
        .cfi_endproc
end run_on_stack

#endif
