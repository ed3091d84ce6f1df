#include "query/profile/runtime_functions.h"

#include "lib/base/text.h"

/* Each list has the beginnings of names, with spaces between them. */
static const char llvm_modules[] = "libomp. libomp- libiomp";
static const char mpi_modules[] = "libmpi. libmpi_ libmpich libopen-pal mca_";
static const char system_modules[] = "libc.so libc- libpthread [vdso]";

/* The first row that matches decides. Names are given without their leading underscores. */
static const struct {
        enum function_kind kind;
        const char *names;
} known[] = {
        { FUNCTION_OPENMP_LOCK, "GOMP_critical_start GOMP_critical_name_start GOMP_atomic_start "
                                "gomp_mutex_lock omp_set_lock omp_set_nest_lock gomp_set_lock "
                                "kmpc_critical kmpc_set_lock kmpc_set_nest_lock" },
        { FUNCTION_OPENMP_UNLOCK, "GOMP_critical GOMP_atomic_end gomp_mutex_unlock omp_unset_lock "
                                  "omp_unset_nest_lock gomp_unset_lock kmpc_end_critical "
                                  "kmpc_unset_" },
        { FUNCTION_OPENMP_BARRIER, "kmpc_fork_call kmpc_barrier kmpc_reduce kmpc_end_reduce "
                                   "kmpc_omp_taskwait kmpc_end_taskgroup GOMP_parallel_end "
                                   "GOMP_barrier GOMP_loop_end GOMP_taskwait" },
        { FUNCTION_OPENMP_FORK, "kmp_fork_call" },
        { FUNCTION_OPENMP_INVOKE, "kmp_invoke_microtask" },
        { FUNCTION_OPENMP, "GOMP_ gomp_ kmp_ kmpc_ omp_get_" },
        { FUNCTION_MPI_WAIT, "opal_progress ompi_request_default_wait" },
        { FUNCTION_COPIES, "memcpy memmove memset process_vm_ ompi_op_ opal_convertor_" },
        { FUNCTION_SPIN_LOCK, "pthread_spin_lock" },
        { FUNCTION_BLOCKS, "pthread_cond_ pthread_mutex_ pthread_create" },
        { FUNCTION_SYSTEM, "start_thread clone3 sched_yield" }, /* for a static program */
};

/* What follows MPI_ or PMPI_. The bindings of other languages call these. */
static const char waiting_mpi_calls[] =
        "Wait Test Probe Iprobe Mprobe Improbe Barrier Send Ssend Rsend Recv Mrecv Bcast Reduce "
        "Allreduce Gather Allgather Scatter Alltoall Scan Exscan Neighbor_ Win_fence Win_wait";

static bool begins_with_one_of(const char *name, const char *list)
{
        while (*list) {
                size_t length = strcspn(list, " ");

                if (name[0] == list[0] && strncmp(name, list, length) == 0)
                        return true;
                list += length + (list[length] == ' ');
        }
        return false;
}

static enum function_kind kind_by_name(const char *name)
{
        const char *call = text_after(name, "MPI_") ?: text_after(name, "PMPI_");
        if (call)
                return begins_with_one_of(call, waiting_mpi_calls) ? FUNCTION_MPI_WAIT
                                                                   : FUNCTION_MPI;

        /* kmp_search() is somebody's own, and __kmp_launch_worker() is not. */
        if (text_after(name, "kmp_"))
                return FUNCTION_PROGRAM;

        name += strspn(name, "_");
        for (size_t i = 0; i < ARRAY_SIZE(known); i++)
                if (begins_with_one_of(name, known[i].names))
                        return known[i].kind;
        return FUNCTION_PROGRAM;
}

static enum function_kind kind_by_module(const char *module)
{
        if (text_after(module, "libgomp") || begins_with_one_of(module, llvm_modules))
                return FUNCTION_OPENMP;
        if (begins_with_one_of(module, mpi_modules))
                return FUNCTION_MPI;
        if (text_after(module, "ld-"))
                return FUNCTION_LOADER;
        return begins_with_one_of(module, system_modules) ? FUNCTION_SYSTEM : FUNCTION_PROGRAM;
}

struct runtime_function runtime_function_of(const struct session *session, uint32_t function_id)
{
        const struct module *module = session_module(session, function_id);
        const char *name = session->functions.items[function_id].name;

        if (module->traits->is_kernel)
                return (struct runtime_function){ .kind = FUNCTION_SYSTEM };
        if (module->traits->is_script)
                return (struct runtime_function){ .kind = FUNCTION_PROGRAM };

        enum function_kind kind = kind_by_name(name);
        return (struct runtime_function){
                .kind = kind == FUNCTION_PROGRAM ? kind_by_module(module->binary->name) : kind,
                .is_llvm = begins_with_one_of(module->binary->name, llvm_modules) ||
                           text_after(name, "__kmp"),
        };
}
