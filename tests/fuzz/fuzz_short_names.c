/* Any name can be shortened to any width, and can be compared with what comes out. */

#include "lib/base/text.h"
#include "lib/base/text_width.h"
#include "lib/naming/short_names.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
        _cleanup_(short_names_free) struct short_names names = { 0 };
        _cleanup_free_ char *name = fuzz_string(data, size);
        size_t width = size % 80 + 1;

        fuzz_check(short_names_add(&names, name) == 0 && short_names_settle(&names) == 0);

        const char *shortened = short_names_find(&names, name);
        _cleanup_free_ char *printable = text_printable(shortened);
        _cleanup_free_ char *fitted = short_name_fit(printable, width, /* with_hash= */ size % 2);

        fuzz_check(strlen(shortened) <= strlen(name));
        fuzz_check(text_width(fitted) <= width);
        fuzz_check(short_name_stands_for(fitted, name, shortened) >= 0);
        return 0;
}
