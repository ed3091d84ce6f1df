/* The executable mappings of a process, now and in the recent past. The kernel reports no
 * unmapping, so a mapping holds until another takes its place. A zeroed space is empty. */
#pragma once

#include "lib/base/vector.h"

/* The file in whose place some anonymous memory is. */
struct original_code {
        struct binary *binary; /* or NULL */
        uint64_t bias;         /* an address, less its offset in the file */
};

struct mapping {
        uint64_t start;
        uint64_t end;
        uint64_t file_offset;  /* for generated code, the same as `start` */
        struct binary *binary; /* NULL for generated code */
        uint64_t from_ns;
        uint64_t until_ns;
        bool has_met_patcher; /* the patcher in the process has had an answer about it */

        /* For generated code. */
        uint32_t creator_pid; /* which after a fork is an ancestor */
        struct original_code original;
};

typedef VECTOR(struct mapping) mapping_vector;

struct address_space {
        mapping_vector current; /* sorted, and without overlaps */
        mapping_vector past;
        uint64_t version; /* grows whenever `current` changes */
};

/* Adds a mapping from `mapping.from_ns` on. Returns 1 if it hides other code, 0, or -ENOMEM. */
int address_space_apply(struct address_space *space, struct mapping mapping);

/* Finds the mapping that held `address` at `time_ns`. Returns NULL if none did.
 * The result is valid until the space next changes. */
const struct mapping *address_space_find(const struct address_space *space, uint64_t address,
                                         uint64_t time_ns);

/* For a child: copies the current mappings into an empty space. */
int address_space_copy(struct address_space *space, const struct address_space *parent);

/* Forgets the mappings that were replaced before `time_ns`. */
void address_space_prune(struct address_space *space, uint64_t time_ns);

void address_space_free(struct address_space *space);

static inline uint64_t mapping_file_offset(const struct mapping *mapping, uint64_t address)
{
        return address - mapping->start + mapping->file_offset;
}

/* Whether the two put the same bytes at the addresses that they share. */
static inline bool mappings_agree(const struct mapping *a, const struct mapping *b)
{
        return a->binary == b->binary && a->start - a->file_offset == b->start - b->file_offset;
}
