/* The names of the files and sockets that threads wait on, by the ids that BPF gives them. Zero it
 * to begin. */
#pragma once

#include "bpf/waited_file.h"
#include "lib/base/interner.h"

struct file_names {
        struct interner names;
        struct hashmap by_id; /* indexes plus one */
};

/* Its memory is bounded: past a limit, further files stay without a name. Returns 0 or -ENOMEM. */
int file_names_add(struct file_names *names, const struct waited_file *file);

/* "/var/log/syslog", "tcp 10.0.0.2:41000->10.0.0.7:5432", "unix /run/app.sock", or NULL. Equal
 * names have one address, which lasts as long as `names`. */
const char *file_names_find(const struct file_names *names, uint64_t id);

void file_names_free(struct file_names *names);
