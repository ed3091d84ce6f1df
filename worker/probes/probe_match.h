/* Finds the functions that patterns ask for, under any of their names. */
#pragma once

#include "lib/base/interner.h"
#include "lib/base/pattern.h"
#include "worker/probes/probe_flow.h"

struct probe_match {
        struct code_range range; /* its size may be 0 */
        const char *symbol;
        const char *name;
        bool wants_lines;
        bool is_ifunc;           /* the range is its resolver's */
        const char *folded_with; /* another function whose identical code was merged with its, or
                                    NULL */
};

struct probe_matches {
        const regex_t *calls; /* either may be NULL */
        const regex_t *lines;
        VECTOR(regex_t *) branches; /* of those two; they are freed with the matches */

        uint64_t matched_branches;            /* a bit for each */
        VECTOR(struct probe_match) functions; /* by address, each once */
        struct interner inlined_names; /* those that match, and have an inlined copy somewhere */
        struct arena strings;
};

/* Fills `functions` from the symbol tables. `matches` starts with only its patterns. */
int probe_matches_find(struct probe_matches *matches, struct loaded_binary *binary);

/* Fills `inlined_names` from all of the DWARF, if that has been loaded. */
int probe_matches_find_inlined(struct probe_matches *matches, struct loaded_binary *binary);

void probe_matches_free(struct probe_matches *matches);
