#include "lib/store/binary_kind.h"

#include <assert.h>

static const struct binary_traits traits[BINARY_KIND_COUNT] = {
        [BINARY_UNKNOWN] = { .name = "unknown", .language = "native" },
        [BINARY_ELF] = { .name = "elf", .language = "native", .is_code = true, .is_file = true },
        [BINARY_VDSO] = { .name = "vdso",
                          .language = "native",
                          .is_code = true,
                          .is_library = true },
        [BINARY_JIT] = { .name = "jit", .language = "jit", .is_code = true, .is_generated = true },
        [BINARY_KERNEL] = { .name = "kernel",
                            .language = "kernel",
                            .is_code = true,
                            .is_kernel = true },
        [BINARY_PYTHON] = { .name = "python",
                            .language = "python",
                            .is_code = true,
                            .is_script = true },
        [BINARY_R] = { .name = "r",
                       .language = "r",
                       .is_code = true,
                       .is_script = true,
                       .advice_on_lines = "R kept no source references, so its functions have no "
                                          "lines; for those, run Rscript -e 'source(\"FILE\", "
                                          "keep.source = TRUE)'" },
        [BINARY_OCTAVE] = { .name = "octave",
                            .language = "octave",
                            .is_code = true,
                            .is_script = true },
        [BINARY_MISSED] = { .name = "missed", .language = "native", .is_missed = true },
};

const struct binary_traits *binary_traits(enum binary_kind kind)
{
        assert(kind < BINARY_KIND_COUNT);
        return &traits[kind];
}

const char *binary_kind_name(uint32_t kind)
{
        return kind < BINARY_KIND_COUNT ? traits[kind].name : NULL;
}
