/* The kernel's functions. Listing all of /proc/kallsyms takes a tenth of a second and misses what
 * is loaded later, so the kernel is asked about each address as it turns up. */
#pragma once

#include "daemon/recorder/capture/stream.h"

struct kernel_symbol {
        char name[KERNEL_TEXT_SIZE];
        char module[64]; /* "[kernel]", "[ext4]"... */
        uint64_t offset;
};

/* Reads what printk's %pS gives: "NAME+0xOFFSET/0xSIZE", and for a module " [MODULE]". Returns
 * false for the bare address of code that has no symbol. */
bool kernel_symbol_parse(const char *text, struct kernel_symbol *out);

/* Whether such a text is of anything but the kernel's own code, which never goes away. */
bool kernel_symbol_is_loadable(const char *text);

/* Whether the administrator hides the kernel's symbols even from root. */
bool kernel_symbols_are_hidden(void);
