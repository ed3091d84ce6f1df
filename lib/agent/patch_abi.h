/* What the patcher shares with the worker, which writes the stubs, and with the recorder, which
 * hands them out and reads the counters.
 *
 * A patch is a jump from a function's first bytes to its stub. The stub counts the call, runs the
 * instructions that the jump displaced, and jumps back. */
#pragma once

#include <stdint.h>

#define PATCHER_FILE_NAME "hotline-patcher.so"
#define STUBS_FILE_NAME "hotline-stubs"

/* In the target's environment: the abstract name of the SOCK_SEQPACKET socket on which the recorder
 * listens. */
#define PATCHER_CHANNEL_VARIABLE "HOTLINE_PATCH_CHANNEL"

enum {
        /* The patcher gives up on a recorder that has said nothing for this long. */
        PATCHER_PATIENCE_S = 10,

        /* Functions and modules are numbered from 1 across a recording. This function is the one
         * that the loader calls for debuggers. Its stub has the patcher look for new libraries. */
        LOADER_HOOK = 0,
        NO_MODULE = 0,
};

enum patcher_request {
        PATCHER_WANTS_PLAN,     /* for the module that has code at `address` */
        PATCHER_WANTS_COUNTERS, /* a file of COUNTERS_PER_FILE struct call_counter */
        PATCHER_REPORTS,        /* the `outcome` of the last plan. It has no answer */
};

enum patch_outcome {
        PATCH_APPLIED,
        PATCH_CAME_LATE,
        PATCH_CODE_DIFFERS,
        PATCH_NO_COUNTERS,
        PATCH_NO_ROOM,
        PATCH_FORBIDDEN,
        PATCH_SHADOW_STACK,
        PATCH_OUTCOME_COUNT
};

struct patcher_message {
        uint64_t address;
        uint32_t request;
        uint16_t outcome;
        uint16_t is_loader;
};

/* A file of stubs holds their code, then the relocations, and then the patches. Addresses are the
 * module's own, before it is loaded. */
struct stubs_layout {
        uint64_t lowest_address; /* these two bound all that the stubs must be able to reach */
        uint64_t highest_address;
        uint32_t code_size; /* a multiple of 8 */
        uint32_t relocation_count;
        uint32_t patch_count;
        uint32_t function_count; /* the patches, less any of LOADER_HOOK */
};

/* A file comes with a final message, unless there is nothing to give. */
struct recorder_message {
        uint32_t is_final; /* if not, it only says that the recorder is still at work */
        uint32_t module;
        struct stubs_layout layout;
};

enum stub_relocation_kind {
        RELOCATE_NEAR,         /* as patch_write_near(), to `address` */
        RELOCATE_ADDRESS,      /* 64 bits: `address` itself */
        RELOCATE_MISS_HANDLER, /* 64 bits: where a stub goes if it finds no counter */
        RELOCATE_BUCKETS,      /* 32 bits: from the thread pointer to the pointer to its buckets */
};

struct stub_relocation {
        uint64_t address;
        uint32_t offset; /* in the code */
        uint32_t kind;
};

#ifdef __x86_64__
#define PATCH_SIZE 5
#define PATCH_REACH (UINT64_C(1) << 31)
#else
#define PATCH_SIZE 4
#define PATCH_REACH (UINT64_C(1) << 27)
#endif

struct function_patch {
        uint64_t address;
        uint32_t stub_offset;
        uint8_t original[12]; /* PATCH_SIZE bytes of the file, which must be in memory too */
};

static inline uint64_t stubs_file_size(const struct stubs_layout *layout)
{
        return layout->code_size + layout->relocation_count * sizeof(struct stub_relocation) +
               layout->patch_count * sizeof(struct function_patch);
}

/* Makes the four bytes at `field` lead to `target`. On x86-64 they are the displacement that ends
 * an instruction, and on arm64 a whole branch. */
static inline void patch_write_near(uint8_t *field, uintptr_t target)
{
#ifdef __x86_64__
        uint32_t word = target - ((uintptr_t)field + 4);
#else
        uint32_t word = 0x14000000 | ((target - (uintptr_t)field) >> 2 & 0x3ffffff);
#endif
        __builtin_memcpy(field, &word, sizeof(word));
}

/* The calls that one thread has made to one function from one place. It fills a cache line, so that
 * threads do not slow each other. Stubs know the offsets of the first four fields. */
struct call_counter {
        struct call_counter *next; /* in its bucket */
        uint64_t return_address;
        uint64_t calls;
        uint32_t function; /* LOADER_HOOK until the counter is filled in */
        uint32_t caller_module;
        uint64_t caller_offset; /* in that module's file */
        uint64_t padding[3];
};

/* It takes the place of a file's first counter. */
struct counters_head {
        uint64_t taken; /* how many follow it. It passes their number once the file is full */
        uint64_t is_mapped;
};

enum {
        COUNTERS_PER_FILE = 1 << 19,
        CALL_BUCKETS = 1 << 15,
};

/* A counter is in the bucket that is this plus its return address, modulo CALL_BUCKETS. */
static inline uint32_t call_bucket_of_function(uint32_t function)
{
        return function * 0x9e3779b1U >> 17;
}
