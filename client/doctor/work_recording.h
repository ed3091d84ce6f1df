/* Records the known work as a user would: `hotline record -o FILE -- PROGRAM`. */
#pragma once

#include "client/doctor/known_work.h"
#include "query/session/session.h"

/* Leaves no file behind. `*session` needs session_free(). */
int work_recording_make(struct known_answers *answers, struct session **session, struct error *err);
