/* Writes to the ring that leads to the recorder. */
#pragma once

#include "bpf/maps.bpf.h"

/* In an NMI the kernel does not wait for the ring's lock, and fails as if the ring were full.
 * Another CPU holds the lock for less than these tries take. */
enum {
        RING_TRIES = 16
};

static __always_inline __u64 ring_used_bytes(void)
{
        return bpf_ringbuf_query(&ring, BPF_RB_AVAIL_DATA);
}

/* The last eighth of the ring is kept for samples. */
static __always_inline bool ring_has_room_for_steps(void)
{
        return ring_used_bytes() < settings.ring_size / 8 * 7;
}

/* The recorder is woken only when it has to be. */
static __always_inline __u64 ring_wakeup_flag(bool is_urgent)
{
        bool is_filling = ring_used_bytes() > settings.ring_size / 8;

        return is_urgent || is_filling ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP;
}

/* Sends the message with `words` of its frames. Returns false if the ring did not take it. */
GLOBAL int ring_send(struct sample_message *message, __u64 type, __u64 words, bool is_urgent)
{
        const __u64 head_size = __builtin_offsetof(struct sample_message, frames);
        if (!message || words > (sizeof(*message) - head_size) / sizeof(__u64))
                return false;

        __u64 size = head_size + words * sizeof(__u64);
        message->type = type;

#pragma nounroll
        for (int i = 0; i < RING_TRIES; i++)
                if (bpf_ringbuf_output(&ring, message, size, ring_wakeup_flag(is_urgent)) == 0)
                        return true;
        return false;
}

/* Returns NULL if the ring has no room. */
static __always_inline struct chunk_message *ring_reserve_chunk(void)
{
#pragma nounroll
        for (int i = 0; i < RING_TRIES; i++) {
                struct chunk_message *chunk = bpf_ringbuf_reserve(&ring, sizeof(*chunk), 0);
                if (chunk)
                        return chunk;
        }
        return NULL;
}
