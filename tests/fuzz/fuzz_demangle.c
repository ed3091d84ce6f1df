/* Any symbol gives a name that fits, and soon. */

#include "tests/fuzz/fuzz.h"
#include "worker/names/demangle.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
        _cleanup_free_ char *symbol = fuzz_string(data, size);
        char name[DEMANGLED_SIZE];

        fuzz_check(symbol_base_length(symbol) <= strlen(symbol));
        bool was_mangled = demangle(symbol, name);
        fuzz_check(strnlen(name, sizeof(name)) < sizeof(name));
        fuzz_check(was_mangled || strncmp(name, symbol, sizeof(name) / 2) == 0);
        return 0;
}
