/* What the languages share: reads of the target's memory, texts, a cache, and adding a frame. The
 * target may hold anything at all, so every read can fail and every length is bounded. */
#pragma once

#include "bpf/ring.bpf.h"
#include "bpf/walk.bpf.h"

enum {
        SCRIPT_PIECE_LIMIT = 4096, /* a longer name or path is cut */
        SCRIPT_SENT_BITS = 15,
};

/* The ids of the texts that the recorder has. One that is pushed out is simply sent again. */
struct {
        __uint(type, BPF_MAP_TYPE_ARRAY);
        __uint(max_entries, 1 << SCRIPT_SENT_BITS);
        __type(key, __u32);
        __type(value, __u64);
} sent_texts SEC(".maps");

/* Returns 0 if it cannot be read. */
static __always_inline __u64 script_word(struct script_walk *script, __u64 address)
{
        bpf_probe_read_user(&script->word, sizeof(script->word), (const void *)address);
        return script->word;
}

/* Reads the start of an object into `script->object`, which is zeroes after a failure. */
static __always_inline bool script_read(struct script_walk *script, __u64 address, __u64 size)
{
        size = opaque(size);
        return size <= SCRIPT_OBJECT_SIZE &&
               bpf_probe_read_user(script->object, size, (const void *)address) == 0;
}

/* The word at any offset in that object. */
static __always_inline __u64 script_field(const struct script_walk *script, __u64 offset)
{
        return *(const __u64 *)((const __u8 *)script->object + offset % SCRIPT_OBJECT_SIZE);
}

/* Finds the entry for an object. It holds `values` only if its key is this one. */
static __always_inline struct script_cached *script_cache(struct script_walk *script, __u64 key)
{
        return &script->cache[scramble(key) >> (64 - SCRIPT_CACHE_BITS)];
}

/* For an object that keeps its contents as long as the process lives. */
static __always_inline __u64 lasting_key(const struct live_walk *walk, __u64 address)
{
        return mix(walk->script.seed, address);
}

/* For any other. It may be freed after this sample, and another made at its address. */
static __always_inline __u64 passing_key(const struct live_walk *walk, __u64 address)
{
        return mix(lasting_key(walk, address), walk->message.time_ns);
}

/* A text is put together in the message, whose frames are not in use yet. */
static __always_inline void text_begin(struct live_walk *walk)
{
        walk->message.text.size = 0;
        walk->message.text.has_failed = false;
}

static __always_inline __u8 *text_end(struct live_walk *walk)
{
        return &walk->message.text.bytes[opaque(walk->message.text.size) % (SCRIPT_TEXT_LIMIT / 2)];
}

/* Adds the first `size` bytes of a word. */
static __always_inline void text_add_word(struct live_walk *walk, __u64 word, __u32 size)
{
        *(__u64 *)text_end(walk) = word;
        walk->message.text.size += size;
}

/* Up to eight characters as the word that they are in memory. */
#define WORD_OF(literal) (*(const __u64 *)(const char[9]){ literal })
#define text_add_literal(walk, literal) text_add_word(walk, WORD_OF(literal), sizeof(literal) - 1)

/* Adds bytes of the target's. A text has at most three such pieces. */
GLOBAL int text_add(struct live_walk *walk, __u64 address, __u64 size)
{
        if (!walk)
                return 0;
        if (size > SCRIPT_PIECE_LIMIT)
                size = SCRIPT_PIECE_LIMIT;

        walk->message.text.has_failed |=
                size > walk->script.budget ||
                bpf_probe_read_user(text_end(walk), size, (const void *)address) < 0;
        walk->message.text.size += size;
        return 0;
}

static long hash_block(__u32 index, struct live_walk **context)
{
        struct script_text *text = &(*context)->message.text;
        const __u64 *words =
                (const __u64 *)&text->bytes[index * SCRIPT_HASH_BLOCK % SCRIPT_TEXT_LIMIT];
        __u64 even = text->id, odd = ~even;

        /* Two chains, which the CPU can work on at once. */
        for (int i = 0; i < SCRIPT_HASH_BLOCK / 8; i += 2) {
                even = mix(even, words[i]);
                odd = mix(odd, words[i + 1]);
        }
        text->id = even + scramble(odd);
        return 0;
}

/* Returns the text's id, once the recorder has the text. Returns 0 if any part of it failed. */
GLOBAL __u64 text_finish(struct live_walk *walk)
{
        if (!walk)
                return 0;

        struct script_text *text = &walk->message.text;
        __u64 size = text->size;
        if (text->has_failed || size > SCRIPT_TEXT_LIMIT || size > walk->script.budget)
                return 0;
        walk->script.budget -= size;

        for (int i = 0; i < SCRIPT_HASH_BLOCK; i += 8)
                *(volatile __u64 *)&text->bytes[size + i] = 0;
        text->id = mix(walk->script.seed, size);
        bpf_loop((size + SCRIPT_HASH_BLOCK - 1) / SCRIPT_HASH_BLOCK, hash_block, &walk, 0);
        text->id |= 1;

        __u32 slot = text->id >> (64 - SCRIPT_SENT_BITS);
        __u64 *sent = bpf_map_lookup_elem(&sent_texts, &slot);
        if (!sent || *sent == text->id)
                return text->id;

        /* Half of the ring is kept for samples, however much text a process makes up. */
        __u64 words = (__builtin_offsetof(struct script_text, bytes) + size + 7) / 8;
        if (ring_used_bytes() > settings.ring_size / 2 ||
            !ring_send(&walk->message, MESSAGE_TEXT, words, /* is_urgent= */ false))
                return 0;

        *sent = text->id;
        return text->id;
}

/* The id of a long run of the target's bytes, which is cut at SCRIPT_TEXT_LIMIT. */
static __always_inline __u64 text_of_bytes(struct live_walk *walk, __u64 address, __u64 size)
{
        struct script_text *text = &walk->message.text;

        size = opaque(size);
        if (size > SCRIPT_TEXT_LIMIT)
                size = SCRIPT_TEXT_LIMIT;
        text->size = size;
        text->has_failed = size > walk->script.budget ||
                           bpf_probe_read_user(text->bytes, size, (const void *)address) < 0;
        return text_finish(walk);
}

/* Adds `script->frame` to the stack. */
GLOBAL int script_add_frame(struct live_walk *walk)
{
        if (!walk)
                return 0;

        struct script_walk *script = &walk->script;
        const __u64 *words = (const __u64 *)&script->frame;

        script->stack.frames[opaque(script->stack.depth) % SCRIPT_MAX_FRAMES] = script->frame;
        script->stack.depth++;
        for (__u32 i = 0; i < sizeof(script->frame) / sizeof(__u64); i++)
                script->hash = mix(script->hash, words[i]);
        return 0;
}
