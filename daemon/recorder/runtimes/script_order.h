/* Puts a sample's script frames in their places among its native ones.
 *
 * A script frame is a callee of the native frame that runs it. Most interpreters keep something on
 * the C stack for each call, and its address, the anchor, tells which native frame that is. For the
 * others, script frames are paired with the native frames of the functions that run them. */
#pragma once

#include "daemon/recorder/track/process.h"

enum script_entry_kind {
        ENTRY_LANDMARK,  /* a native function that has a name in the script's language */
        ENTRY_FRAME,     /* one of those that BPF read */
        ENTRY_TOP_LEVEL, /* script code is running outside any function */
        ENTRY_MISSED,    /* script code is running, and its frames are not known */
};

struct script_entry {
        size_t depth; /* how many native frames lie between it and the leaf */
        enum script_entry_kind kind;
        enum script_language language;
        const struct script_frame *frame;
        const struct landmark *landmark;
        bool is_innermost; /* of a landmark: no script frame lies below it */
        size_t sequence;
};

typedef VECTOR(struct script_entry) script_entry_vector;

/* Replaces `entries`, leaf first. The sample's native walk must be finished. If it has more script
 * frames than BPF reads, it is cut after the last of those. Returns 0 or -ENOMEM. */
int script_order_find(const struct process *process, struct sample *sample,
                      script_entry_vector *entries);
