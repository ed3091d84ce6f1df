#include "daemon/recorder/track/kernel_symbols.h"

#include "lib/base/file.h"
#include "lib/base/text.h"

/* A loaded BPF program is named bpf_prog_TAG. The kernel's own functions, such as bpf_prog_load,
 * have the prefix but no tag. */
static bool is_bpf_program(const char *name)
{
        const size_t tag_digits = 16;
        const char *tag = text_after(name, "bpf_prog_");
        return tag && strspn(tag, "0123456789abcdef") == tag_digits;
}

bool kernel_symbol_parse(const char *text, struct kernel_symbol *out)
{
        const char *plus = strstr(text, "+0x");
        if (!plus || plus == text)
                return false;

        /* A system call without arguments has one entry for 32-bit and 64-bit programs, which the
         * kernel may print under its 32-bit name. */
        if (text_after(text, "__ia32_sys_"))
                text += strlen("__ia32_");

        /* A suffix that the compiler added, such as .isra.0, is not part of the name. */
        size_t length = 1 + strcspn(text + 1, ".+");
        text_copy(out->name, MIN(length + 1, sizeof(out->name)), text);
        out->offset = (uint32_t)strtoull(plus + 1, NULL, 16);

        const char *module = strstr(plus, " [");
        if (module)
                snprintf(out->module, sizeof(out->module), "[%.*s]", (int)strcspn(module + 2, " ]"),
                         module + 2);
        else
                text_copy(out->module, sizeof(out->module),
                          is_bpf_program(text) ? "[bpf]" : "[kernel]");
        return true;
}

bool kernel_symbol_is_loadable(const char *text)
{
        struct kernel_symbol symbol;

        return !kernel_symbol_parse(text, &symbol) || !text_equal(symbol.module, "[kernel]");
}

bool kernel_symbols_are_hidden(void)
{
        long restriction;
        return file_read_number("/proc/sys/kernel/kptr_restrict", &restriction) == 0 &&
               restriction >= 2;
}
