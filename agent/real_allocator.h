/* The functions that the program would have called without the agent. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#pragma GCC visibility push(hidden)

/* C++ has 8 forms of `new` and 12 of `delete`. Their extra arguments are a size, an alignment and a
 * reference, so two more words pass on those of any form. */
typedef void *new_operator(size_t size, uintptr_t second, uintptr_t third);
typedef void delete_operator(void *block, uintptr_t second, uintptr_t third);

/* Each has its mangled name. With `new` goes whether its second argument is an alignment. */
#define FOR_EACH_NEW(DO)                                                                           \
        DO(_Znwm, false)                                                                           \
        DO(_Znam, false)                                                                           \
        DO(_ZnwmRKSt9nothrow_t, false)                                                             \
        DO(_ZnamRKSt9nothrow_t, false)                                                             \
        DO(_ZnwmSt11align_val_t, true)                                                             \
        DO(_ZnamSt11align_val_t, true)                                                             \
        DO(_ZnwmSt11align_val_tRKSt9nothrow_t, true)                                               \
        DO(_ZnamSt11align_val_tRKSt9nothrow_t, true)

#define FOR_EACH_DELETE(DO)                                                                        \
        DO(_ZdlPv)                                                                                 \
        DO(_ZdaPv)                                                                                 \
        DO(_ZdlPvm)                                                                                \
        DO(_ZdaPvm)                                                                                \
        DO(_ZdlPvRKSt9nothrow_t)                                                                   \
        DO(_ZdaPvRKSt9nothrow_t)                                                                   \
        DO(_ZdlPvSt11align_val_t)                                                                  \
        DO(_ZdaPvSt11align_val_t)                                                                  \
        DO(_ZdlPvmSt11align_val_t)                                                                 \
        DO(_ZdaPvmSt11align_val_t)                                                                 \
        DO(_ZdlPvSt11align_val_tRKSt9nothrow_t)                                                    \
        DO(_ZdaPvSt11align_val_tRKSt9nothrow_t)

#define NEW_FIELD(name, is_aligned) new_operator *name;
#define DELETE_FIELD(name) delete_operator *name;

struct real_allocator {
        void *(*malloc)(size_t size);
        void (*free)(void *block);
        void *(*calloc)(size_t count, size_t size);
        void *(*realloc)(void *block, size_t size);
        void *(*memalign)(size_t alignment, size_t size);
        void *(*aligned_alloc)(size_t alignment, size_t size);
        int (*posix_memalign)(void **block, size_t alignment, size_t size);
        void *(*valloc)(size_t size);
        void *(*pvalloc)(size_t size);

        /* Each of the rest is NULL unless a library that was loaded at the start has it. */
        bool has_sought_optional;
        void *(*mallocx)(size_t size, int flags);
        void *(*rallocx)(void *block, size_t size, int flags);
        size_t (*xallocx)(void *block, size_t size, size_t extra, int flags);
        size_t (*sallocx)(const void *block, int flags);
        void (*dallocx)(void *block, int flags);
        void (*sdallocx)(void *block, size_t size, int flags);
        FOR_EACH_NEW(NEW_FIELD)
        FOR_EACH_DELETE(DELETE_FIELD)
};

extern struct real_allocator real;

/* Fills in the functions of the C library. */
void real_allocator_find(void);

/* Fills in the rest, and allocates. The agent then withdraws each operator that has no real one, so
 * that C++ which is opened later gets what it would have got without the agent, perhaps its own. */
void real_allocator_find_optional(void);

/* Finds a function in any library that is loaded now, even by dlopen() for itself alone. Returns
 * NULL if there is only `own`, the agent's. */
void *real_allocator_search(const char *name, const void *own);

#pragma GCC visibility pop
