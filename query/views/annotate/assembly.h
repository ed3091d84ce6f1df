/* The machine code of a function, with what each instruction cost. Nothing in it is guessed: a line
 * or a name that the session does not hold is left out. */
#pragma once

#include "lib/disassembly/disassembler.h"
#include "query/profile/tally.h"

/* The "subject" is the function or the file that was asked for. */
struct assembly_row {
        struct instruction instruction; /* only the address, where the code was not stored */
        const uint8_t *bytes;           /* or NULL */
        const char *text;               /* or NULL */

        uint32_t frame_id;           /* one that has this instruction's lines, or 0 */
        uint32_t target_function_id; /* for a target outside the part, or 0 */
        uint32_t target_row;         /* an index plus one, for a target inside the part */
        uint32_t loop;               /* the innermost, or 0 */
        bool is_subject;             /* false in the code around an inlined subject */

        struct cost self;
        struct cost total;
};

struct assembly_loop {
        uint32_t head;   /* a row */
        uint32_t parent; /* or 0 */
        uint32_t depth;  /* from 1 */
        struct cost self;
};

/* A stretch of code: a function, its cold part, or a function that the subject was inlined into. */
struct assembly_part {
        uint32_t function_id;
        uint32_t first_row;
        uint32_t end_row;
        bool has_code;      /* without it, there is a row for each address that was sampled */
        bool has_all_lines; /* and not only those of sampled instructions */
        struct cost self;   /* of the subject's rows */
};

struct assembly {
        VECTOR(struct assembly_part) parts; /* hottest first */
        VECTOR(struct assembly_row) rows;
        VECTOR(struct assembly_loop) loops; /* a loop's number is its index; 0 is none */
        struct cost self;                   /* of the subject, with all that was inlined into it */
        struct arena arena;
};

/* One of `function_id` and `file_id` is 0. `out` starts zeroed. */
int assembly_build(const struct profile *profile, uint32_t function_id, uint32_t file_id,
                   struct assembly *out, struct error *err);
void assembly_free(struct assembly *assembly);

/* Where a row is in the source, innermost unless the filter leaves inlines out. It is zeroed where
 * that is not known. */
struct location_row assembly_location(const struct profile *profile,
                                      const struct assembly_row *row);
