/* Numbers as people type them. Each parser takes the whole string or fails. */
#pragma once

#include "lib/base/error.h"
#include "lib/base/vector.h"

enum {
        CPU_NUMBER_LIMIT = 8192
};

/* Decimal digits alone. Returns -EINVAL, or -ERANGE above `max`. */
int parse_unsigned(const char *text, uint64_t max, uint64_t *out);

/* "20", "20s", "500ms", "1.5m", "1m30s", "2h". A bare number is seconds. */
int parse_duration(const char *text, uint64_t *out_ns, struct error *err);

/* "0-3,8". Replaces `*out` with the CPUs in order, each once. */
int parse_cpu_list(const char *text, u32_vector *out, struct error *err);
