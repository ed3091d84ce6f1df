/* What the agent shares with the client that preloads it and the recorder that listens to it. */
#pragma once

#define AGENT_FILE_NAME "hotline-agent.so"

/* In the target's environment: the mean number of bytes between two samples of the heap. */
#define AGENT_HEAP_VARIABLE "HOTLINE_HEAP_EVERY"

/* The agent reports through three USDT markers. Their arguments are in the registers of a call's.
 *
 *     otel_memory:alloc(address, size, weight)    after a sampled allocation
 *     otel_memory:free(address)                   before a sampled block is freed
 *     hotline:notice(value, enum agent_notice)
 *
 * The weight is the number of bytes that the sample stands for. The first two are OpenTelemetry's.
 */
enum agent_notice {
        AGENT_RESTORED, /* the block that this thread just reported as freed is not: realloc failed
                         */
        AGENT_STARTED,  /* the value is an enum agent_reach */
};

/* How much of its program's heap the agent can see. */
enum agent_reach {
        AGENT_SEES_HEAP,
        AGENT_MISSES_OWN_MALLOC, /* the executable has an allocator of its own */
        AGENT_MISSES_GO_HEAP,
};
