#include "agent/real_allocator.h"

#include <dlfcn.h>
#include <link.h>

#include "agent/own_symbols.h"

/* A dlsym() that allocates before it has found malloc() has to do without. */
static void *refuse_malloc(size_t size __attribute__((unused)))
{
        return NULL;
}

static void *refuse_calloc(size_t count __attribute__((unused)), size_t size)
{
        return refuse_malloc(size);
}

struct real_allocator real = { .malloc = refuse_malloc, .calloc = refuse_calloc };

#define FIND(name, ...) real.name = dlsym(RTLD_NEXT, #name);

/* No search may fail here. A failure allocates, and this can run while a sanitizer is starting. */
void real_allocator_find(void)
{
        FIND(free)
        FIND(realloc)
        FIND(malloc)
        FIND(calloc)
        FIND(memalign)
        FIND(aligned_alloc)
        FIND(posix_memalign)
        FIND(valloc)
        FIND(pvalloc)
}

#define FIND_OR_WITHDRAW(name, ...)                                                                \
        FIND(name) if (!real.name) own_symbol_withdraw(dlsym(RTLD_DEFAULT, #name));

/* All are sought at once. Later, a search could erase a message that the program is about to take
 * from dlerror(). */
void real_allocator_find_optional(void)
{
        real.has_sought_optional = true;
        FIND(mallocx)
        FIND(rallocx)
        FIND(dallocx)
        FIND(sdallocx)
        FIND(xallocx)
        FIND(sallocx)
        FOR_EACH_NEW(FIND_OR_WITHDRAW)
        FOR_EACH_DELETE(FIND_OR_WITHDRAW)

        /* A success erases the last failure. dlerror() would resize a block, which a program that
         * has replaced only malloc() and free() does not survive. */
        FIND(free)
}

void *real_allocator_search(const char *name, const void *own)
{
        struct link_map *library = NULL;

        dlinfo(dlopen(/* file= */ NULL, RTLD_LAZY), RTLD_DI_LINKMAP, &library);
        for (; library; library = library->l_next) {
                void *handle = dlopen(library->l_name, RTLD_LAZY | RTLD_NOLOAD);
                if (!handle)
                        continue;

                void *function = dlsym(handle, name);
                dlclose(handle);
                if (function && function != own)
                        return function;
        }
        return NULL;
}
