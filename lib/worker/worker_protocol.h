/* The messages between a program and its worker, over a stream socket. Both ends are of one build,
 * so structs travel as they are; strings end in a NUL.
 *
 * Every request carries the descriptor of the binary that it is about, and starts with a common
 * part that describes that binary:
 *     struct request_head, path, build id, segment_count * struct segment
 * Each kind below says what its request has after that.
 * Nothing depends on earlier requests, so a worker can be replaced at any time. */
#pragma once

#include "lib/base/error.h"
#include "lib/base/vector.h"
#include "lib/unwind/unwind_tables.h"

enum message_kind {
        /* Request: uint64_t file offsets.
         * Reply: struct names_head, build id, problem, segment_count * struct segment, and for each
         * offset a struct address_head and its locations, innermost first. A location is a
         * struct location_head, name, symbol, aliases, the function's file, and the line's file.
         * An ELF file's offset with ASKS_FOR_OUTLINE gets a struct outline_head and its offsets
         * instead. */
        WORKER_NAMES,
        /* The same, without reading DWARF that has not been read yet. */
        WORKER_SYMBOLS,
        /* Reply: as uint64_t, about how many bytes of DWARF WORKER_NAMES has to search. */
        WORKER_DWARF_SIZE,
        /* Request: the uint64_t number of a page of the file.
         * Reply: a uint32_t count and that many struct unwind_rule. The rest is struct unwind_row,
         * which refer to those rules, in ascending order from offset 0 of the page. */
        WORKER_ROWS,
        /* Request: the file offset of some code, and a distance from it in memory, as uint64_t.
         * Reply: the name of the variable there, or "". */
        WORKER_VARIABLE,
        /* See lib/worker/probe_plan.h. */
        WORKER_PROBES,
        /* See lib/worker/interpreter.h. */
        WORKER_INTERPRETER,
        /* Reply: for each USDT marker, its uint64_t file offset and "provider:name". */
        WORKER_MARKERS,
        /* Sent by the worker while it handles a request, to ask for another file: a uint32_t count
         * of the candidates that it has already rejected for a path, and the path. The answer
         * carries the descriptor of the next candidate, or none. */
        WORKER_FILE,
        /* In place of a reply: why the binary is of no use. */
        WORKER_FAILURE,
};

#define ASKS_FOR_OUTLINE (UINT64_C(1) << 63)

enum binary_format {
        FORMAT_ELF,
        FORMAT_PERF_MAP
};

/* How much a binary and its debug files say about its code. */
enum binary_detail {
        DETAIL_NOTHING,
        DETAIL_EXPORTS,
        DETAIL_SYMBOLS,
        DETAIL_LINES,
        DETAIL_COUNT
};

enum {
        WORKER_MESSAGE_LIMIT = 32 << 20,
        INLINE_DEPTH_LIMIT = 128,
        LARGEST_OUTLINE = 256 << 10, /* bytes of code */
        SEGMENT_LIMIT = 64
};

/* An executable part of an ELF file. */
struct segment {
        uint64_t file_offset;
        uint64_t address;
        uint64_t size;
};

typedef VECTOR(struct segment) segment_vector;

struct request_head {
        uint64_t key; /* the same for every request about one binary */
        uint32_t format;
        uint32_t segment_count;
};

struct names_head {
        uint32_t detail;
        uint32_t segment_count;
};

struct address_head {
        uint64_t code_offset; /* of the function around the address, if code_size is not 0 */
        uint32_t code_size;
        uint32_t location_count; /* 0 where not even the function's bounds are known */
};

/* The outline of the function around an offset. Two arrays of uint64_t file offsets follow. */
struct outline_head {
        /* First, each place where the line or the inlined call changes, and the function's last
         * byte. There are none if the function has no lines. */
        uint32_t line_count;
        /* Second, the targets of its direct calls and jumps that lie outside it. */
        uint32_t target_count;
};

struct location_head {
        uint64_t distinction; /* tells apart functions that have one name and no known file */
        uint32_t function_line;
        uint32_t line;
        uint32_t is_folded;
        uint32_t build_flags;
};

struct message {
        uint32_t kind;
        int fd; /* or -1; owned by the message */
        byte_vector body;
};

#define MESSAGE_EMPTY                                                                              \
        {                                                                                          \
                .fd = -1                                                                           \
        }

void message_free(struct message *message);

/* `fd` may be -1. */
int message_send(int socket, enum message_kind kind, const byte_vector *body, int fd);

/* Replaces `*message` with the next one. -ECONNRESET if the other end has gone. */
int message_receive(int socket, struct message *message);

/* NULL travels as "". */
static inline int message_add_string(byte_vector *body, const char *text)
{
        return vector_append(body, text ?: "", strlen(text ?: "") + 1);
}

/* The address of a file offset. Returns false if it is in no segment. */
bool segments_translate(const struct segment *segments, size_t count, uint64_t file_offset,
                        uint64_t *address);
