/* What the daemon tells its administrator: entries with fields under systemd, and otherwise lines
 * on stderr. docs/reference/service.md lists the fields. */
#pragma once

#include <syslog.h>

#include "lib/base/error.h"

/* A field that is NULL or 0 is left out. */
struct journal_entry {
        int priority;
        const char *event;
        const uid_t *user; /* who asked */
        uint32_t session;
        const char *mode;
        const char *targets;
};

void journal_write(const struct journal_entry *entry, const char *format, ...) _printf_(2, 3);
void journal_failure(const struct error *err, int code);
