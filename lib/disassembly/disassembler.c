#include "lib/disassembly/disassembler.h"

#include "lib/base/text.h"

int disassembler_new(const char *architecture, struct disassembler **out, struct error *err)
{
        if (text_equal(architecture, "x86_64"))
                return disassembler_new_x86_64(out, err);
        if (text_equal(architecture, "aarch64") || text_equal(architecture, "arm64"))
                return disassembler_new_arm64(out, err);
        return error_set(err, -EOPNOTSUPP,
                         "cannot disassemble code for %s, but only for x86_64 and aarch64",
                         architecture);
}
