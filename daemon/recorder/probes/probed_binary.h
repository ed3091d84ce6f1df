/* A binary's plan of probes, and the rows that follow from their hits. */
#pragma once

#include "daemon/recorder/stacks/frames.h"
#include "lib/worker/probe_plan.h"

struct probed_binary {
        struct binary *binary;
        int fd; /* our own, since the tracker closes files that are not mapped */
        bool is_planned;
        struct probe_plan plan;
        u64_vector offsets;         /* of all its sites; empty if it is not to be probed */
        struct hashmap hit_offsets; /* the set of those that a sample has during a hit */
        uint32_t first_probe; /* for patches, the number of its first function; 0 until then */
        bool is_loader;       /* these two are for patches */
        bool is_only_loader;  /* none of its functions is to be counted */

        bool was_in_time; /* it has been attached to a process, or only a pause kept it off */
        bool is_copied;   /* a counted function is in anonymous memory in some process */
        bool is_partial;
        bool is_stored_as_partial;
        uint64_t stored_hits; /* their sum plus one when they were last stored, or 0 */
};

void probed_binary_free(struct probed_binary *probed);

/* Gives the plan's sites the probes from `first_probe` up. */
int probed_binary_number(struct probed_binary *probed, struct probe_state *states,
                         uint32_t first_probe);

/* Where counts are written. */
struct count_sink {
        struct session_writer *writer;
        struct frames *frames;
        uint32_t source_id;
};

/* Makes the counts partial, with a note, once a counted function has been remapped. */
void probed_binary_notice_copy(struct probed_binary *probed, struct session_writer *writer);

/* Writes the counts so far, if they have changed. */
int probed_binary_store(struct probed_binary *probed, const struct probe_state *states,
                        const struct count_sink *sink);

/* Notes each IFUNC of which no version was called: it may have chosen one that was not found. */
void probed_binary_note_idle_ifuncs(const struct probed_binary *probed,
                                    const struct probe_state *states,
                                    struct session_writer *writer);

/* The file offset of the function that has this probe. */
uint64_t probed_binary_function_offset(const struct probed_binary *probed, uint32_t probe);
