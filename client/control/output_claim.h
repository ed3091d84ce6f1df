/* Keeps two recordings from writing one file, as the ranks of an MPI job would with one -o. */
#pragma once

#include <sys/stat.h>

#include "client/output/output_file.h"

struct output_claim;

/* Refuses a file that another recording has claimed. The claim leaves nothing on the disk, and ends
 * with its process. `*out` stays NULL for a pipe or a device. `output` must outlive it. */
int output_claim_new(const struct output_file *output, struct output_claim **out,
                     struct error *err);
void output_claim_free(struct output_claim *claim);
DEFINE_CLEANUP(struct output_claim *, output_claim_free)

/* Fails if another file has taken the path since it was claimed. A recording on another machine
 * does not see the claim. `claim` may be NULL. */
int output_claim_check(const struct output_claim *claim, struct error *err);
