#include "agent/own_symbols.h"

#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#pragma weak dladdr1

/* The linker puts this at the start of the library. */
extern const char __ehdr_start[] __attribute__((visibility("hidden")));

/* The loader passes over a symbol whose value is 0. The table shares no page with code. */
void own_symbol_withdraw(void *function)
{
        ElfW(Sym) *symbol = NULL;
        Dl_info found;

        if (!dladdr1 || !dladdr1(function, &found, (void **)&symbol, RTLD_DL_SYMENT) || !symbol ||
            found.dli_fbase != __ehdr_start)
                return;

        size_t page_size = getpagesize();
        void *page = (void *)((uintptr_t)&symbol->st_value & -page_size);
        if (mprotect(page, page_size, PROT_READ | PROT_WRITE) < 0)
                return;

        symbol->st_value = 0;
        mprotect(page, page_size, PROT_READ);
}
