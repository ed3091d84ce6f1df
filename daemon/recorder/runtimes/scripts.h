/* Interpreted frames, for the pipeline: follows the processes' interpreters and the texts that BPF
 * reads from them, and gives each sample the script frames that go among its native ones. */
#pragma once

#include "daemon/recorder/runtimes/script_frames.h"
#include "daemon/recorder/stacks/frames.h"

struct scripts;

/* The settings' `texts` and `interpreters` are filled in here. */
int scripts_new(struct script_frames_settings settings, struct scripts **out);
void scripts_free(struct scripts *scripts);

/* The rest do nothing if `scripts` is NULL. */

/* Comes first. The port must outlive `scripts`. */
void scripts_start(struct scripts *scripts, struct script_port port);

/* Needed for BPF to read a process's interpreters, from the time that its mappings have changed. */
int scripts_examine(struct scripts *scripts, struct process *process);

/* For the last process that had this PID. */
void scripts_leave(struct scripts *scripts, uint32_t pid);

/* Takes a CHANGE_TEXT. */
int scripts_take_text(struct scripts *scripts, const struct change *change);

/* Appends to `out`. It may cut the sample short, as script_order_find() does. */
int scripts_of_sample(struct scripts *scripts, struct process *process, struct sample *sample,
                      inserted_frame_vector *out);

/* Lets go of old texts. Every sample from before the last call must have been taken. */
void scripts_trim(struct scripts *scripts);

/* As script_frames_begin_again(). */
void scripts_begin_again(struct scripts *scripts);
