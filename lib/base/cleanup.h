/* Scope-bound ownership, and the few macros that every file uses. */
#pragma once

#include <dirent.h>
#include <errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#define _cleanup_(function) __attribute__((cleanup(function)))
#define _printf_(format_index, first) __attribute__((format(printf, format_index, first)))
#define _unused_ __attribute__((unused))

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))

/* Defines `destructor`p(), which _cleanup_() can call on a variable of `type`. */
#define DEFINE_CLEANUP(type, destructor)                                                           \
        static inline void destructor##p(type *pointer)                                            \
        {                                                                                          \
                if (*pointer)                                                                      \
                        destructor(*pointer);                                                      \
        }

/* Moves ownership out of a variable, so that its cleanup does nothing. */
#define take_pointer(variable)                                                                     \
        ({                                                                                         \
                __typeof__(variable) taken_ = (variable);                                          \
                (variable) = NULL;                                                                 \
                taken_;                                                                            \
        })

#define take_fd(variable)                                                                          \
        ({                                                                                         \
                int taken_ = (variable);                                                           \
                (variable) = -1;                                                                   \
                taken_;                                                                            \
        })

static inline void freep(void *pointer)
{
        free(*(void **)pointer);
}

/* Closes `*fd` unless it is negative, and leaves errno alone. */
static inline void closep(int *fd)
{
        if (*fd < 0)
                return;
        int saved = errno;
        close(*fd);
        errno = saved;
        *fd = -1;
}

DEFINE_CLEANUP(FILE *, fclose)
DEFINE_CLEANUP(DIR *, closedir)

#define _cleanup_free_ _cleanup_(freep)
#define _cleanup_close_ _cleanup_(closep)

/* The result for a call that has just failed. It is negative even if errno was not set. */
static inline int negative_errno(void)
{
        int code = -errno;
        return code < 0 ? code : -EIO;
}
