/* Frames for the time of a thread that no code accounts for. A session with a record of its threads
 * gains them as it is loaded, in a module of their own. No file holds them. */
#pragma once

#include "query/session/session.h"

enum scheduler_frame {
        FRAME_RUNNABLE,
        FRAME_NOT_SAMPLED,
        FRAME_NO_STACK,
        FRAME_NOT_RECORDED,
        SCHEDULER_FRAME_COUNT
};

/* Adds their rows after the stored ones, before anything is worked out from those. Returns 0 or
 * -ENOMEM. */
int scheduler_frames_add(struct session *session);

const char *scheduler_frame_name(enum scheduler_frame which);

/* Theirs is the session's last module. */
static inline bool scheduler_is_module(const struct session *session, uint32_t module_id)
{
        return session_has_threads(session) && module_id == session->modules.count - 1;
}

/* They are the session's last frames. */
static inline uint32_t scheduler_frame_id(const struct session *session, enum scheduler_frame which)
{
        return session->frames.count - SCHEDULER_FRAME_COUNT + which;
}
