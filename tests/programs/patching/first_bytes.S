/* Functions whose first bytes are awkward. Each returns 42 for the argument 3, and first_bytes.c
 * calls each ten times. Those whose names begin with no_ must not be patched. */

#define FUNCTION(name) .balign 16; .globl name; .type name, %function; name: .cfi_startproc
#define END(name) .cfi_endproc; .size name, . - name

        .text
#ifdef __x86_64__

FUNCTION(no_entered_by_other)
        xor %eax, %eax
.Lsecond_entry:
        add $42, %eax
        ret
END(no_entered_by_other)

FUNCTION(jumps_into_other)
        mov $0, %eax
        jmp .Lsecond_entry
END(jumps_into_other)

FUNCTION(no_relative_table)
        xor %eax, %eax
1:      add $14, %eax
        dec %edi
        lea .Lrelative(%rip), %rdx
        movslq (%rdx, %rdi, 4), %rcx
        add %rdx, %rcx
        jmp *%rcx
2:      ret
END(no_relative_table)
        .pushsection .rodata
        .balign 4
.Lrelative: .long 2b - .Lrelative, 1b - .Lrelative, 1b - .Lrelative
        .popsection

FUNCTION(no_absolute_table)
        xor %eax, %eax
1:      add $14, %eax
        dec %edi
        lea .Labsolute(%rip), %rdx
        jmp *(%rdx, %rdi, 8)
2:      ret
END(no_absolute_table)
        .pushsection .data.rel.ro, "aw"
        .balign 8
.Labsolute: .quad 2b, 1b, 1b
        .popsection

/* Each round would look like a call. */
FUNCTION(no_table_to_entry)
1:      dec %edi
        lea .Lto_entry(%rip), %rdx
        jmp *(%rdx, %rdi, 8)
2:      mov $42, %eax
        ret
END(no_table_to_entry)
        .pushsection .data.rel.ro, "aw"
        .balign 8
.Lto_entry: .quad 2b, 1b, 1b
        .popsection

FUNCTION(no_table_to_mark)
        endbr64
1:      dec %edi
        lea .Lto_mark(%rip), %rdx
        notrack jmp *(%rdx, %rdi, 8)
2:      mov $42, %eax
        ret
END(no_table_to_mark)
        .pushsection .data.rel.ro, "aw"
        .balign 8
.Lto_mark: .quad 2b, 1b, 1b
        .popsection

/* A table of functions is no reason to refuse them, though they jump through it. */
FUNCTION(dispatches)
        lea .Lhandlers(%rip), %rdx
        jmp *(%rdx)
END(dispatches)
        .pushsection .data.rel.ro, "aw"
        .balign 8
.Lhandlers: .quad neighbour, dispatches
        .popsection

/* As in a computed goto, the distances count from a label. */
FUNCTION(no_table_of_labels)
        xor %eax, %eax
1:      add $14, %eax
        dec %edi
        lea .Llabels(%rip), %rdx
        movslq (%rdx, %rdi, 4), %rcx
        lea 2f(%rip), %rdx
        add %rdx, %rcx
        jmp *%rcx
2:      ret
END(no_table_of_labels)
        .pushsection .rodata
        .balign 4
.Llabels: .long 0, 1b - 2b, 1b - 2b
        .popsection

FUNCTION(no_entered_from_hiding)
        xor %eax, %eax
.Lhidden_entry:
        add $42, %eax
        ret
END(no_entered_from_hiding)

/* A decoder takes the jump for a part of the data before it. */
FUNCTION(hides_its_jump)
        mov $0, %eax
        jmp 1f
        .byte 0x48, 0xb8
1:      {disp32} jmp .Lhidden_entry
        nop; nop; nop
END(hides_its_jump)

FUNCTION(no_call_returns_early)
        push %rax; .cfi_adjust_cfa_offset 8
        call *%rsi
        pop %rcx; .cfi_adjust_cfa_offset -8
        ret
END(no_call_returns_early)

FUNCTION(no_too_short)
        lea 39(%rdi), %eax
        ret
END(no_too_short)
        .type neighbour, %function
neighbour: .cfi_startproc
        mov $42, %eax
        ret
END(neighbour)

FUNCTION(short_with_padding)
        lea 39(%rdi), %eax
        ret
END(short_with_padding)

FUNCTION(no_reads_flags)
        mov $41, %eax
        adc $0, %eax
        ret
END(no_reads_flags)

FUNCTION(passes_flags)
        mov $0, %eax
        stc
        jmp no_reads_flags
END(passes_flags)

FUNCTION(loops_at_entry)
1:      dec %edi
        lea 42(%rdi), %eax
        jnz 1b
        ret
END(loops_at_entry)

FUNCTION(loops_in_first_bytes)
        xor %eax, %eax
1:      add $14, %eax
        dec %edi
        jnz 1b
        ret
END(loops_in_first_bytes)

FUNCTION(branches_first)
        test %edi, %edi
        jnz 1f
        ret
1:      mov $42, %eax
        ret
END(branches_first)

FUNCTION(reads_data_first)
        imul $2, half(%rip), %eax
        ret
END(reads_data_first)

FUNCTION(calls_first)
        push %rax; .cfi_adjust_cfa_offset 8
        call neighbour
        pop %rcx; .cfi_adjust_cfa_offset -8
        ret
END(calls_first)

FUNCTION(calls_pointer_first)
        push %rax; .cfi_adjust_cfa_offset 8
        call *pointer(%rip)
        pop %rcx; .cfi_adjust_cfa_offset -8
        ret
END(calls_pointer_first)

FUNCTION(marked)
        endbr64
        mov $42, %eax
        ret
END(marked)

FUNCTION(adds_registers)
        .irp name, rcx, rdx, rsi, rdi, r8, r9, r10, r11
        add %\name, %rax
        .endr
        ret
END(adds_registers)

/* A compiler may keep values in any register across a call to a function that it knows. */
FUNCTION(passes_every_register)
        mov $2, %eax
        .irp name, rcx, rdx, rsi, rdi, r8, r9, r10, r11
        mov $5, %\name
        .endr
        jmp adds_registers
END(passes_every_register)

#else

FUNCTION(neighbour)
        mov w0, 42
        ret
END(neighbour)

FUNCTION(no_literal_first)
        ldr w0, 1f
        ret
1:      .word 42
END(no_literal_first)

FUNCTION(loops_at_entry)
1:      subs w0, w0, 1
        b.ne 1b
        add w0, w0, 42
        ret
END(loops_at_entry)

FUNCTION(branches_first)
        cbz w0, 1f
        mov w0, 42
1:      ret
END(branches_first)

FUNCTION(tests_bit_first)
        tbnz w0, 1, 1f
        ret
1:      mov w0, 42
        ret
END(tests_bit_first)

FUNCTION(reads_data_first)
        adrp x0, half
        ldr w0, [x0, :lo12:half]
        lsl w0, w0, 1
        ret
END(reads_data_first)

FUNCTION(takes_address_first)
        adr x0, 1f
        ldr w0, [x0]
        ret
1:      .word 42
END(takes_address_first)

FUNCTION(jumps_first)
        b neighbour
END(jumps_first)

FUNCTION(marked)
        hint 34 /* bti c */
        mov w0, 42
        ret
END(marked)

FUNCTION(signs_first)
        hint 25 /* paciasp */
        mov w0, 42
        hint 29 /* autiasp */
        ret
END(signs_first)

FUNCTION(adds_registers)
        cinc x0, x0, eq
        .irp number, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18
        add x0, x0, x\number
        .endr
        ret
END(adds_registers)

FUNCTION(passes_every_register)
        mov x0, 5
        .irp number, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18
        mov x\number, 2
        .endr
        cmp x1, x2
        b adds_registers
END(passes_every_register)

#endif

        .data
        .balign 8
pointer: .quad neighbour
half:   .long 21

        .section .note.GNU-stack, "", %progbits
