/* Faults again and again at an instruction that follows a byte like a breakpoint's. The rule for
 * that byte leads to a return address too, so the stack fits both. For x86-64. */
#include <stddef.h>
#include <sys/mman.h>

void touch(char *page);
__asm__(".globl touch; .type touch, @function; touch: .cfi_startproc;"
        "push (%rsp); .cfi_adjust_cfa_offset 8;"
        "pushq $-0x34; .cfi_adjust_cfa_offset 8;"
        "movb $1, (%rdi);"
        "add $16, %rsp; .cfi_adjust_cfa_offset -16; ret; .cfi_endproc; .size touch, . - touch");

int main(void)
{
        char *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

        for (int i = 0; i < 400000; i++) {
                touch(page);
                madvise(page, 4096, MADV_DONTNEED);
        }
}
