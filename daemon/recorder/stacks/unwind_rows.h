/* Fills the unwind tables as walks need them: the rows of one page of code at a time, from a
 * worker, and the mappings of one process at a time. */
#pragma once

#include "daemon/recorder/track/process.h"

struct unwind_rows;

/* The worker must outlive the rows, and so must the catalog, whose session gets their notes.
 * Returns 0 or -ENOMEM. */
int unwind_rows_new(struct worker *worker, const struct catalog *catalog, struct unwind_rows **out);
void unwind_rows_free(struct unwind_rows *rows);

/* Comes before any of the calls below. */
void unwind_rows_start(struct unwind_rows *rows, struct unwind_port port);

/* The rule for an address in a mapping of a file. It loads the page if it has to. A page that
 * cannot be loaded is noted, and has no information until it is tried again. */
struct unwind_rule unwind_rows_find(struct unwind_rows *rows, const struct mapping *mapping,
                                    uint64_t address);

/* How a walk leaves a frame in a mapping of generated code. */
enum unwind_code unwind_rows_generated_code(struct unwind_rows *rows, const struct process *process,
                                            const struct mapping *mapping);

/* Makes sure that BPF has the mappings of the process, for the generation that `sample` is from. */
void unwind_rows_publish(struct unwind_rows *rows, struct process *process,
                         const struct sample *sample);

void unwind_rows_withdraw(struct unwind_rows *rows, struct process *process);

/* BPF does not notice code that is mapped straight over as much other code, and walks it by the old
 * rules until they are withdrawn. Ends such a stack at the first frame in the new code. */
void unwind_rows_cut_stale(const struct process *process, struct sample *sample);
