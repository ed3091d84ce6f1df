/* What a program's file says of whether a library can be preloaded into it, and to what effect. */
#pragma once

enum program_trait {
        PROGRAM_IS_FOREIGN = 1 << 0, /* of another machine, or of 32 bits */
        PROGRAM_IS_STATIC = 1 << 1,
        PROGRAM_GAINS_PRIVILEGE = 1 << 2,
        PROGRAM_IS_GO = 1 << 3,
        PROGRAM_IS_SANITIZED = 1 << 4, /* by a sanitizer with an allocator */
        PROGRAM_HAS_MALLOC = 1 << 5,
};

/* Returns a set of traits. A file that cannot be read as ELF has none but for its privilege. */
unsigned program_traits_of(const char *path);
