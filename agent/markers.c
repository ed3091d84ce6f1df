#include "agent/markers.h"

#ifdef __x86_64__
#define FIRST_ARGUMENT "rdi"
#define SECOND_ARGUMENT "rsi"
#define THIRD_ARGUMENT "rdx"
#else
#define FIRST_ARGUMENT "x0"
#define SECOND_ARGUMENT "x1"
#define THIRD_ARGUMENT "x2"
#endif

/* A USDT marker and its note. <sys/sdt.h> would let the compiler choose where the arguments are. */
#define MARK(provider, name, arguments, a, b, c)                                                   \
        register uint64_t first __asm__(FIRST_ARGUMENT) = (uint64_t)(a);                           \
        register uint64_t second __asm__(SECOND_ARGUMENT) = (uint64_t)(b);                         \
        register uint64_t third __asm__(THIRD_ARGUMENT) = (uint64_t)(c);                           \
        __asm__ volatile("990: nop\n"                                                              \
                         ".pushsection .note.stapsdt, \"\", \"note\"\n"                            \
                         ".balign 4\n"                                                             \
                         ".4byte 992f - 991f, 994f - 993f, 3\n"                                    \
                         "991: .asciz \"stapsdt\"\n"                                               \
                         "992: .balign 4\n"                                                        \
                         "993: .8byte 990b, 0, 0\n"                                                \
                         ".asciz \"" provider "\", \"" name "\", \"" arguments "\"\n"              \
                         "994: .balign 4\n"                                                        \
                         ".popsection"                                                             \
                         :                                                                         \
                         : "r"(first), "r"(second), "r"(third)                                     \
                         : "memory")

__attribute__((noinline)) void mark_allocation(const void *block, size_t size, uint64_t weight)
{
        MARK("otel_memory", "alloc", "8@%0 8@%1 8@%2", block, size, weight);
}

__attribute__((noinline)) void mark_free(const void *block)
{
        MARK("otel_memory", "free", "8@%0", block, 0, 0);
}

__attribute__((noinline)) void mark_notice(enum agent_notice notice, uintptr_t value)
{
        MARK("hotline", "notice", "8@%0 8@%1", value, notice, 0);
}
