/* What the kernel says of an address. Modules choose their own names. */

#include "daemon/track/kernel_symbols.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
        _cleanup_free_ char *text = strndup((const char *)data, size);
        struct kernel_symbol symbol;

        if (text && kernel_symbol_parse(text, &symbol))
                fuzz_check(symbol.name[0] && symbol.module[0] == '[' && strstr(text, symbol.name));
        return 0;
}
