/* Turns capture's stream into the rows of a session. It needs no privilege, and no BPF. */
#pragma once

#include "daemon/recorder/memory/memory_profile.h"
#include "daemon/recorder/runs.h"
#include "lib/control/request.h"

struct pipeline_settings {
        enum record_mode mode;
        enum unwind_method unwind;
        uint64_t bucket_ns;
        bool stores_source;
        const char *source_folders; /* these two are as in a request, and outlive the pipeline */
        const char *working_folder;
        /* If not, secondary files are opened as `owner`, and not as whoever ran the code. */
        bool is_privileged;
        struct rights owner;
        bool is_series;
        bool reads_scripts; /* only with UNWIND_AUTO and UNWIND_COPY */
        struct memory_settings memory;
};

struct pipeline;

/* Starts the workers. `writer` must outlive the pipeline. */
int pipeline_new(struct session_writer *writer, struct pipeline_settings settings,
                 struct pipeline **out, struct error *err);
void pipeline_free(struct pipeline *pipeline);
DEFINE_CLEANUP(struct pipeline *, pipeline_free)

/* Follows a process that is older than the stream. In a launch it is the next run. */
int pipeline_add_process(struct pipeline *pipeline, uint32_t pid);

/* Comes before anything is sent to the sink. The ports must outlive the pipeline. */
int pipeline_start(struct pipeline *pipeline, struct capture_ports ports, uint64_t start_ns);

/* Has buckets begin at `origin_ns`, which is no later than the start, and not at the start. */
void pipeline_align(struct pipeline *pipeline, uint64_t origin_ns);

struct stream_sink pipeline_sink(struct pipeline *pipeline);

/* Takes the names that are ready, and asks for more. Needed when the descriptor is readable, and
 * after new samples. */
int pipeline_name(struct pipeline *pipeline);
int pipeline_poll_fd(const struct pipeline *pipeline);

/* Writes the rows that have gathered. Every sample up to `time_ns` must have been sent. */
int pipeline_flush(struct pipeline *pipeline, uint64_t time_ns);

/* Every sample up to a pause must have been sent. */
void pipeline_pause(struct pipeline *pipeline, bool paused, uint64_t time_ns);

/* Writes the rest, and waits for its names. */
int pipeline_finish(struct pipeline *pipeline, uint64_t time_ns);

/* After pipeline_finish(), if the targets have ended: notes the processes that they left. */
void pipeline_note_survivors(struct pipeline *pipeline);

/* After pipeline_finish(): goes on into the next part of a series, with the same processes. */
int pipeline_begin_again(struct pipeline *pipeline, struct session_writer *writer,
                         uint64_t start_ns);

/* Whether this session lacks a file because its mount did not answer. */
bool pipeline_has_met_stall(const struct pipeline *pipeline);

const struct runs *pipeline_runs(const struct pipeline *pipeline);

/* NULL unless memory is recorded. */
struct memory_profile *pipeline_memory(struct pipeline *pipeline);

/* The site for what a process holds that is older than the recording. */
int pipeline_find_earlier_site(struct pipeline *pipeline, uint32_t pid, uint64_t *site);

/* A time of the monotonic clock as the session has it. */
uint64_t pipeline_session_time(const struct pipeline *pipeline, uint64_t time_ns);

/* For the probes, which share the samples' processes and frames. */
struct tracker *pipeline_tracker(struct pipeline *pipeline);
struct frames *pipeline_frames(struct pipeline *pipeline);

struct sample_total {
        uint64_t count;
        uint64_t weight;
};

struct sample_total pipeline_total(const struct pipeline *pipeline, uint32_t event);
