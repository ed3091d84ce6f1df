#include "daemon/track/kernel_symbols.h"

#include "lib/base/file.h"
#include "lib/base/text.h"

bool kernel_symbol_parse(const char *text, struct kernel_symbol *out)
{
        const char *plus = strstr(text, "+0x"), *module = plus ? strstr(plus, " [") : NULL;
        if (!plus || plus == text)
                return false;

        /* A system call without arguments is one function for programs of either width. */
        if (text_after(text, "__ia32_sys_"))
                text += strlen("__ia32_");

        /* .isra.0 and its kin are not part of a name. */
        size_t length = 1 + strcspn(text + 1, ".+");
        text_copy(out->name, MIN(length + 1, sizeof(out->name)), text);
        out->offset = (uint32_t)strtoull(plus + 1, NULL, 16);
        if (module)
                snprintf(out->module, sizeof(out->module), "[%.*s]", (int)strcspn(module + 2, " ]"),
                         module + 2);
        else
                text_copy(out->module, sizeof(out->module),
                          text_after(text, "bpf_prog_") ? "[bpf]" : "[kernel]");
        return true;
}

bool kernel_symbols_are_hidden(void)
{
        long restriction;
        return file_read_number("/proc/sys/kernel/kptr_restrict", &restriction) == 0 &&
               restriction >= 2;
}
