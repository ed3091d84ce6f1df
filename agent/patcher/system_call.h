/* The patcher calls nothing of libc's once it has begun. That may be patched itself, would set
 * errno, and may use the vector registers, which hold the arguments of the call that is counted. */
#pragma once

#include <errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/syscall.h>

/* Returns a negative errno on failure. Arguments that are left out are 0. */
#define system_call(number, ...) system_call_with(number, (const long[6]){ __VA_ARGS__ })

static inline long system_call_with(long number, const long arguments[6])
{
#ifdef __x86_64__
        register long r10 __asm__("r10") = arguments[3];
        register long r8 __asm__("r8") = arguments[4];
        register long r9 __asm__("r9") = arguments[5];

        __asm__ volatile("syscall"
                         : "+a"(number)
                         : "D"(arguments[0]), "S"(arguments[1]), "d"(arguments[2]), "r"(r10),
                           "r"(r8), "r"(r9)
                         : "rcx", "r11", "memory");
        return number;
#else
        register long x8 __asm__("x8") = number;
        register long x0 __asm__("x0") = arguments[0];
        register long x1 __asm__("x1") = arguments[1];
        register long x2 __asm__("x2") = arguments[2];
        register long x3 __asm__("x3") = arguments[3];
        register long x4 __asm__("x4") = arguments[4];
        register long x5 __asm__("x5") = arguments[5];

        __asm__ volatile("svc 0"
                         : "+r"(x0)
                         : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5)
                         : "memory");
        return x0;
#endif
}

/* Readable and writable memory, or NULL. `hint` may be 0. */
static inline void *system_map(uintptr_t hint, size_t size, int flags, int fd)
{
        long address = system_call(SYS_mmap, hint, size, PROT_READ | PROT_WRITE, flags, fd);

        return address < 0 ? NULL : (void *)address;
}

static inline void system_unmap(void *start, size_t size)
{
        system_call(SYS_munmap, (long)start, size);
}

/* Private memory that a child finds zeroed, however it was forked. NULL on failure. */
static inline void *system_map_unforked(size_t size)
{
        void *start = system_map(/* hint= */ 0, size, MAP_PRIVATE | MAP_ANONYMOUS, /* fd= */ -1);
        if (!start || system_call(SYS_madvise, (long)start, size, MADV_WIPEONFORK) == 0)
                return start;

        system_unmap(start, size);
        return NULL;
}

static inline void system_close(int *fd)
{
        if (*fd >= 0)
                system_call(SYS_close, *fd);
        *fd = -1;
}
