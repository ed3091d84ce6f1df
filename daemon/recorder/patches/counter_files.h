/* The files in which patched programs count, and the sums of their counters. A file is shared by a
 * program and the children that it forks, and is kept until none of them has it mapped, however
 * they end. It is read and never mapped, and holds whatever they have written. Zero it to begin. */
#pragma once

#include "lib/base/interner.h"

struct call_site_key {
        uint64_t caller_offset;
        uint32_t caller_module; /* NO_MODULE for the calls whose callers are not known */
        uint32_t function;
};

struct call_sum {
        struct call_site_key key;
        uint64_t calls;   /* those that were made while they were wanted */
        uint64_t settled; /* all that are in files that are closed */
        uint64_t running; /* all that are in the others, while they are being read */
        uint64_t total;   /* of those two, at the last reading */
        uint64_t stored;  /* for the owner */
};

struct counter_file {
        int fd;
        uint64_t made_ns;
};

struct counter_files {
        /* Counters with numbers from these up are passed over. The owner raises them. */
        uint32_t function_limit;
        uint32_t module_limit;

        VECTOR(struct counter_file) files;
        struct interner keys;
        VECTOR(struct call_sum) sums; /* by the index of the key */
        bool has_lost_calls;
        bool has_lost_callers;
};

void counter_files_free(struct counter_files *counters);

/* Returns the descriptor of a new file, which stays the set's; or -EMFILE if there are too many.
 * Reading them may make room. */
int counter_files_add(struct counter_files *counters);

/* Brings the sums up to date. The calls since the last reading are left out unless `are_wanted`. */
void counter_files_read(struct counter_files *counters, bool are_wanted);
