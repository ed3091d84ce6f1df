/* What each function is to a parallel program: the program's own, the system's, or a part of OpenMP
 * or MPI. Runtimes are usually stripped, so this goes by modules and by exported names. */
#pragma once

#include "query/session/session.h"

enum function_kind {
        FUNCTION_PROGRAM,
        FUNCTION_SYSTEM,    /* the kernel and the C library, which serve whoever calls them */
        FUNCTION_LOADER,    /* as the system, but it also calls constructors */
        FUNCTION_COPIES,    /* moves or combines data, which is work even in a call that waits */
        FUNCTION_BLOCKS,    /* of the system: it sleeps or starts a thread, and does not spin */
        FUNCTION_SPIN_LOCK, /* of the system */
        FUNCTION_OPENMP,
        FUNCTION_OPENMP_BARRIER,
        FUNCTION_OPENMP_FORK,   /* hands out a region, under a function that later waits for it */
        FUNCTION_OPENMP_INVOKE, /* calls the body of a region */
        FUNCTION_OPENMP_LOCK,
        FUNCTION_OPENMP_UNLOCK,
        FUNCTION_MPI,
        FUNCTION_MPI_WAIT, /* polls until other ranks have done their part */
};

struct runtime_function {
        enum function_kind kind;
        bool is_llvm; /* of LLVM's OpenMP runtime or of Intel's, and not of libgomp */
};

struct runtime_function runtime_function_of(const struct session *session, uint32_t function_id);

static inline bool function_kind_is_openmp(enum function_kind kind)
{
        return kind >= FUNCTION_OPENMP && kind <= FUNCTION_OPENMP_UNLOCK;
}
