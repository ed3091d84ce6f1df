/* Turns a sample's script entries into the session's frames, with their names, lines and source. */
#pragma once

#include "daemon/recorder/runtimes/interpreters.h"
#include "daemon/recorder/runtimes/script_modules.h"
#include "daemon/recorder/runtimes/script_order.h"

/* What stays from one session of a series to the next. */
struct script_frames_settings {
        struct catalog *catalog;
        const struct script_texts *texts;
        const struct interpreters *interpreters;
        struct worker *worker; /* for those */
        bool is_privileged;    /* if not, every file is opened as `owner` */
        const struct rights *owner;
};

struct script_frames;

int script_frames_new(struct script_frames_settings settings, struct script_frames **out);
void script_frames_free(struct script_frames *frames);

/* Gives the id of an entry's frame, or 0 for one that is not to be shown. */
int script_frames_find(struct script_frames *frames, const struct process *process,
                       const struct sample *sample, const struct script_entry *entry, uint32_t *id);

/* Forgets what was stored, once the catalog has turned to another session. */
void script_frames_begin_again(struct script_frames *frames);
