#include "query/views/explain/activity.h"

#include "lib/base/text.h"
#include "lib/naming/installed.h"

/* All names are rules for installed_rules_match(). The first row that matches decides. A row is
 * tried only in the modules that it names, which also keeps this quick. */
struct known_functions {
        const char *modules; /* NULL for any native code */
        const char *names;
        enum activity activity;
        const char *label;
};

static const char math_modules[] = "libm.so* libm-* libimf* libopenlibm*";
static const char loaders[] = "ld-* ld.so* libc.so* libc-* libdl*";

static const struct known_functions native[] = {
        { NULL,
          "malloc calloc realloc reallocarray free cfree memalign aligned_alloc posix_memalign "
          "_int_malloc _int_free* _int_realloc malloc_consolidate operator~new* operator~delete* "
          "__rust_alloc* __rust_dealloc __rust_realloc runtime.mallocgc runtime.growslice",
          ACTIVITY_ALLOCATION },
        { "libjemalloc* libtcmalloc* libmimalloc* libtbbmalloc*", "*", ACTIVITY_ALLOCATION },

        { NULL, "memcpy memmove mempcpy __memcpy_* __memmove_* __mempcpy_* runtime.memmove",
          ACTIVITY_COPYING, "memcpy" },
        { NULL, "memset __memset_* runtime.memclrNoHeapPointers", ACTIVITY_COPYING, "memset" },
        { NULL, "strcpy stpcpy strncpy strcat __strcpy_* __stpcpy_* __strncpy_* __strcat_*",
          ACTIVITY_COPYING, "strcpy" },
        { "libgfortran*", "_gfortran_internal_pack* _gfortran_internal_unpack*", ACTIVITY_COPYING },
        { "libR.so*", "Rf_duplicate Rf_shallow_duplicate", ACTIVITY_COPYING },

        { math_modules, "*", ACTIVITY_MATH },
        { NULL,
          "__sin_* __cos_* __tan_* __atan_* __sincos_* __exp_* __log_* __pow_* __ieee754_* "
          "math.Sin math.Cos math.Pow math.archExp math.archLog",
          ACTIVITY_MATH },

        { NULL,
          "gc_collect_main _PyGC_Collect runtime.gcBgMarkWorker runtime.gcAssistAlloc "
          "runtime.bgsweep v8::internal::Heap::CollectGarbage* "
          "v8::internal::ConcurrentMarking::Run* "
          "v8::internal::ScavengerCollector::* GC_try_to_collect_inner caml_empty_minor_heap "
          "caml_major_collection_slice ijl_gc_collect luaC_step",
          ACTIVITY_GC },
        { "libjvm.so",
          "G1*Task::work G1CollectedHeap::do_collection* G1ConcurrentRefineThread::* "
          "VM_G1Collect* VM_GenCollect* VM_ParallelGC* ScavengeRootsTask::work",
          ACTIVITY_GC },

        /* The loader also serves thread-local variables and exceptions, which are not startup. */
        { loaders,
          "_dl_start* dl_main _dl_init _dl_relocate_object _dl_runtime_resolve* _dl_fixup "
          "_dlstart* __dls2* __dls3",
          ACTIVITY_STARTUP, "dynamic linking" },
        { loaders, "dlopen dlmopen __libc_dlopen_mode", ACTIVITY_STARTUP, "dlopen" },
        { loaders, "fork vfork posix_spawn posix_spawnp", ACTIVITY_STARTUP, "fork" },
        { "*python* libR.so* liboctinterp*",
          "Py_InitializeFromConfig setup_Rmainloop octave::interpreter::initialize "
          "octave::interpreter::interpreter",
          ACTIVITY_IMPORT, "starting the interpreter" },
};

static const struct known_functions scripts[] = {
        { NULL, "<GC>", ACTIVITY_GC },

        /* Each copies all of the array that it adds to. R's append() is not here, since the time
         * under a closure may be that of its lazy arguments. */
        { "numpy", "append", ACTIVITY_COPYING, "numpy.append" },
        { "base", "c", ACTIVITY_COPYING, "c()" },

        { "*importlib*", "_find_and_load", ACTIVITY_IMPORT, "importing modules" },
        { "base", "library loadNamespace", ACTIVITY_IMPORT, "loading packages" },
};

/* A stripped library has no names for the versions of memcpy, but each has that as an alias. */
static bool is_named_by(const char *rules, const struct function_row *function)
{
        char alias[64];

        if (function->is_named || !function->aliases)
                return installed_rules_match(rules, function->name);

        for (const char *rest = function->aliases; *rest; rest += *rest == '\n') {
                size_t length = strcspn(rest, "\n");

                snprintf(alias, sizeof(alias), "%.*s", (int)length, rest);
                if (installed_rules_match(rules, alias))
                        return true;
                rest += length;
        }
        return false;
}

/* In the Itanium mangling, a constructor is C1 or C2 and an assignment aS. The one parameter of a
 * copy is a reference to a constant of a type that has come before: RKS_, RKS3_. */
static bool copies_object(const char *symbol)
{
        const char *parameter = symbol ? strstr(symbol, "ERKS") : NULL;

        for (const char *next; parameter && (next = strstr(parameter + 1, "ERKS"));)
                parameter = next;
        if (!parameter || parameter - symbol < 2)
                return false;

        const char *number = parameter + strlen("ERKS");
        return text_equal(number + strspn(number, "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"), "_") &&
               installed_rules_match("C1* C2* C4* aS*", parameter - 2);
}

struct function_activity activity_of_function(const struct session *session, uint32_t function_id)
{
        const struct function_row *function = &session->functions.items[function_id];
        const struct module *module = session_module(session, function_id);
        const struct known_functions *rows = module->traits->is_script ? scripts : native;
        size_t count = module->traits->is_script ? ARRAY_SIZE(scripts) : ARRAY_SIZE(native);

        if (copies_object(function->symbol))
                return (struct function_activity){ ACTIVITY_COPYING, .copies_object = true };

        for (const struct known_functions *row = rows; row < rows + count; row++)
                if ((!row->modules || installed_rules_match(row->modules, module->binary->name)) &&
                    is_named_by(row->names, function))
                        return (struct function_activity){ row->activity, row->label };
        return (struct function_activity){ ACTIVITY_NONE };
}

static const struct {
        const char *functions;
        const char *cause;
        const char *advice;
} faults[] = {
        { "do_anonymous_page do_huge_pmd_anonymous_page alloc_anon_folio clear_page* "
          "vma_alloc_folio* map_anon_folio*",
          "the first touch of new memory",
          "use memory again in place of freeing it, or make fewer large temporaries; huge pages "
          "make fewer faults for a large array" },
        { "filemap_fault filemap_map_pages do_read_fault do_shared_fault shmem_fault",
          "mapping the pages of files",
          "keep a file mapped, and go through it in order; a second run shows whether it was only "
          "not yet in the page cache" },
        { "do_wp_page wp_page_copy do_cow_fault", "copy-on-write",
          "fork less often, or write to less of the memory that a child shares with its parent" },
        { "do_swap_page", "reading swapped pages", "use less memory, or run where there is more" },
};

const char *activity_fault_cause(const char *function)
{
        for (size_t i = 0; i < ARRAY_SIZE(faults); i++)
                if (installed_rules_match(faults[i].functions, function))
                        return faults[i].cause;
        return NULL;
}

const char *activity_fault_advice(const char *cause)
{
        for (size_t i = 0; i < ARRAY_SIZE(faults); i++)
                if (text_equal(faults[i].cause, cause))
                        return faults[i].advice;
        return NULL;
}

bool activity_is_reference_blas(const struct session *session, uint32_t function_id)
{
        const struct binary_row *binary = session_module(session, function_id)->binary;

        return installed_rules_match("libblas.so* libblas64* libRblas.so* librefblas*",
                                     binary->name) &&
               !installed_rules_match("*openblas* *atlas* *blis* *mkl*", binary->path ?: "") &&
               text_ends_with(session->functions.items[function_id].name, "_");
}
