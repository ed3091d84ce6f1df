/* Quick hashes of words. */
#pragma once

#include "bpf/maps.bpf.h"

static __always_inline __u64 scramble(__u64 value)
{
        return value * 0x9e3779b97f4a7c15;
}

static __always_inline __u64 mix(__u64 hash, __u64 value)
{
        hash = scramble(hash ^ value);
        return hash ^ hash >> 32;
}
