/* Keeping the store within its bounds. */
#pragma once

#include "lib/store/layout.h"

/* How the daemon passes its settings to `hotlined --expire`. */
#define RETENTION_AGE_VARIABLE "HOTLINE_RETENTION_AGE_S"
#define RETENTION_SIZE_VARIABLE "HOTLINE_RETENTION_BYTES"

/* The bytes that a user's finished and live sessions take, without the live one `except_id`. */
uint64_t store_usage(const struct store_path *root, uid_t owner, uint32_t except_id);

/* Removes every user's finished sessions that are older than `age_s`, and then their oldest ones
 * while they take more than `size_bytes`. One that has a name or cannot be read stays, and so does
 * one that was only just written. It forks, and can take long. */
int retention_apply(const struct store_path *root, uint64_t age_s, uint64_t size_bytes,
                    struct error *err);
