/* Finds the functions that patterns ask for, under any of their names. */
#pragma once

#include "lib/base/interner.h"
#include "lib/base/pattern.h"
#include "worker/probes/probe_flow.h"

struct match {
        struct code_range range; /* its size may be 0 */
        const char *symbol;
        const char *name;
        bool wants_lines;
        bool is_ifunc;    /* the range is its resolver's */
        const char *twin; /* another function that has the same code, or NULL */
};

struct matches {
        const regex_t *calls; /* either may be NULL */
        const regex_t *lines;

        VECTOR(struct match) functions; /* by address, each once */
        struct interner inlined_names;  /* those that match, and have an inlined copy somewhere */
        struct arena strings;
};

/* `matches` starts with only its patterns. */
int matches_find(struct matches *matches, struct loaded_binary *binary);
int matches_find_inlined(struct matches *matches, struct loaded_binary *binary);
void matches_free(struct matches *matches);
