/* Finds loops as cycles in the flow of control: a backward jump alone is often just the way back
 * from code that the compiler moved aside. Indirect jumps are not followed. */
#pragma once

#include "query/views/annotate/assembly.h"

/* Adds the part's loops, and marks its rows. Their targets must be known by then. */
int assembly_find_loops(struct assembly *assembly, const struct assembly_part *part,
                        const struct session *session);
