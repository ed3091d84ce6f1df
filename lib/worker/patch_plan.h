/* The end of a reply to WORKER_PROBES that was asked for patches: the stubs of a binary, and what a
 * walk needs to get out of them.
 *
 * It is a struct stubs_layout and the file that it describes; a uint32_t count and that many struct
 * stub_origin; and for each page of the stubs' code, a uint32_t size and a reply to WORKER_ROWS. */
#pragma once

#include "lib/agent/patch_abi.h"
#include "lib/base/cursor.h"
#include "lib/base/vector.h"

/* The code from `start` up to the next such entry. */
struct stub_origin {
        uint32_t start;
        uint32_t file_offset; /* of the instruction that it stands for, or 0 if it only counts */
};

/* The cursors point into the reply. */
struct patch_plan {
        struct stubs_layout layout;
        struct cursor file;
        VECTOR(struct stub_origin) origins;
        VECTOR(struct cursor) pages;
};

/* Fills a zeroed plan, which needs patch_plan_free() even after a failure. -EBADMSG if the reply is
 * malformed. After success, every relocation and stub is within the code. */
int patch_plan_read(struct patch_plan *plan, struct cursor reply);
void patch_plan_free(struct patch_plan *plan);

/* As `file_offset` above, for an offset in the stubs. */
uint64_t patch_plan_origin(const struct patch_plan *plan, uint64_t offset);

/* The rows of a page of the stubs, for reply_read_rows(). They are empty beyond the code. */
struct cursor patch_plan_rows(const struct patch_plan *plan, uint64_t page);
