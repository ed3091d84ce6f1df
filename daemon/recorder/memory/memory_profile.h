/* The measures of --memory and --heap: their events in the session, and the samples of each. */
#pragma once

#include "daemon/recorder/memory/resident_pages.h"

enum {
        DENSE_HEAP_EVERY =
                4096 /* below this, the samples take most of an allocating program's time */
};

struct memory_settings {
        bool samples_pages;
        uint64_t heap_every;     /* 0 unless the heap is sampled */
        uint32_t first_event_id; /* the first that no perf event has */
};

static inline bool memory_settings_ask_for_any(struct memory_settings settings)
{
        return settings.samples_pages || settings.heap_every;
}

struct memory_profile;

/* `writer` and `sums` must outlive it. Flows go to `sums`, in buckets of `bucket_ns`. */
int memory_profile_new(struct memory_settings settings, struct session_writer *writer,
                       struct sample_sums *sums, uint64_t bucket_ns, struct memory_profile **out);
void memory_profile_free(struct memory_profile *profile);

int memory_profile_apply(struct memory_profile *profile, const struct memory_change *change);

/* Every event up to that time of the session must have been applied. These two, and the function
 * that stores the events, do nothing if `profile` is NULL. */
int memory_profile_flush(struct memory_profile *profile, uint64_t time_ns);
int memory_profile_finish(struct memory_profile *profile, uint64_t time_ns);

struct resident_pages *memory_profile_pages(struct memory_profile *profile);

/* Sets how the sampled pages compare with the kernel's own figure, on average. */
void memory_profile_set_check(struct memory_profile *profile, uint64_t sampled_bytes,
                              uint64_t kernel_bytes);

/* Stores or updates the rows of its events. Those of the perf events must be there. */
void memory_profile_store_events(struct memory_profile *profile,
                                 const struct memory_losses losses[MEMORY_METHOD_COUNT]);
