/* Which module a return address is in. Any thread may look one up at any moment. Changes are made
 * only at the start and under the loader's lock. */
#pragma once

#include <stdint.h>

#pragma GCC visibility push(hidden)

struct caller_range {
        uintptr_t start;
        uintptr_t end;
        uint64_t file_offset;
        uint32_t module;
        const void *owner;
};

struct caller_place {
        uint32_t module; /* NO_MODULE if it is not known */
        uint64_t offset; /* of the last byte of the call */
};

/* If there is no room, calls from the range have no caller. */
void caller_ranges_add(const struct caller_range *range);
void caller_ranges_remove(const void *owner);

struct caller_place caller_ranges_find(uintptr_t return_address);

#pragma GCC visibility pop
