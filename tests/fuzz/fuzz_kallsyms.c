/* The input serves as both /proc/kallsyms and /proc/modules. */

#include "daemon/track/kernel_symbols.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
        _cleanup_(fuzz_file_close) struct fuzz_file file = fuzz_file(data, size);
        _cleanup_(kernel_symbols_free) struct kernel_symbols symbols = { 0 };
        fuzz_check(kernel_symbols_load(&symbols, file.path, file.path) == 0);

        vector_foreach(symbol, &symbols.sorted) {
                const struct kernel_symbol *found = kernel_symbols_find(&symbols, symbol->address);
                fuzz_check(!found || (found->address == symbol->address && found->name[0] &&
                                      interner_key(&symbols.modules, found->module)));
        }
        return 0;
}
