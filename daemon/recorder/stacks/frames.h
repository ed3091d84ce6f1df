/* Turns addresses into the session's frames, and has each new frame named. */
#pragma once

#include "daemon/recorder/track/process.h"

struct frames;

int frames_new(struct session_writer *writer, struct file_access *access, bool stores_source,
               struct frames **out, struct error *err);
void frames_free(struct frames *frames);

/* Comes before the first sample. `kernel` must outlive `frames`. */
void frames_start(struct frames *frames, struct kernel_port kernel, uint64_t start_ns);

/* Turns to another session, once every frame has its name. */
void frames_begin_again(struct frames *frames, struct session_writer *writer, uint64_t start_ns);

/* A frame of the session that goes among a sample's user frames. */
struct inserted_frame {
        size_t depth; /* how many of those come before it */
        uint32_t id;
};

typedef VECTOR(struct inserted_frame) inserted_frame_vector;

/* Appends the ids of a sample's frames, leaf first: at least one. `inserted` is in that order too.
 */
int frames_of_sample(struct frames *frames, struct process *process, const struct sample *sample,
                     const inserted_frame_vector *inserted, u32_vector *ids);

/* Whether the code at an address is there only to count calls. `mapping` may be NULL. */
bool frames_is_counting_code(const struct mapping *mapping, uint64_t address);

/* Appends the one frame that stands for memory which is older than the recording. */
int frames_of_earlier_memory(struct frames *frames, u32_vector *ids);

/* For storing other frames beside these. It stays in place from one session to the next. */
struct catalog *frames_catalog(struct frames *frames);

/* The id of the frame at an offset in a binary. It is treated as if it had been sampled. */
int frames_at_offset(struct frames *frames, struct binary *binary, uint64_t offset, uint32_t *id);

/* A process's generated code gets its last names when it leaves. */
int frames_leave_process(struct frames *frames, struct process *process);

/* As namer_work() and namer_poll_fd(). */
int frames_name(struct frames *frames, bool wait);
int frames_poll_fd(const struct frames *frames);
