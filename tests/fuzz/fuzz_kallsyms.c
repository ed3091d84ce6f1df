/* What the kernel says of an address. Modules choose their own names. */

#include "daemon/recorder/track/kernel_symbols.h"
#include "lib/base/text.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
        _cleanup_free_ char *text = strndup((const char *)data, size);
        struct kernel_symbol symbol;

        if (!text || !kernel_symbol_parse(text, &symbol))
                return 0;

        const char *name = text_after(text, "__ia32_sys_") ? text_after(text, "__ia32_") : text;
        fuzz_check(symbol.name[0] && symbol.module[0] == '[' && text_after(name, symbol.name));
        return 0;
}
