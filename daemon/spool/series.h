/* An always-on series on disk: its folders, the request that it resumes from, and its budget.
 * Its parts are made and sealed as any session is. */
#pragma once

#include "daemon/spool/session_files.h"
#include "lib/control/request.h"

struct series {
        struct live_session place; /* its id and owner; `lock_fd` is that of the request's file */
        const struct record_request *request;
        uint32_t last_part;
};

#define SERIES_EMPTY                                                                               \
        {                                                                                          \
                .place = LIVE_SESSION_EMPTY                                                        \
        }

/* Begins a series, or takes up the one that the request names. -EBUSY if that is being recorded. */
int series_open(struct series *series, const struct store_path *root,
                const struct record_request *request, struct error *err);

/* Releases the series, and removes those of its folders that are empty. So one that is not to be
 * resumed leaves no live folder, and one without parts leaves nothing. */
void series_close(struct series *series);

/* Makes the live file of the part that starts at `started_ns`, since 1970. */
int series_add_part(struct series *series, uint64_t started_ns, struct live_session *part,
                    struct error *err);

/* Whether a part has reached a multiple of the time of rotation, or its share of the budget. */
bool series_part_is_full(const struct series *series, uint64_t started_ns, uint64_t until_ns,
                         uint64_t bytes);

/* Removes the oldest parts, until the rest are within the age and leave room for the next. */
void series_trim(const struct series *series);

/* Calls `visit` with the request of each series that was not stopped or removed, whether or not it
 * is being recorded. */
void series_visit_saved(const struct store_path *root,
                        void (*visit)(void *context, struct record_request *request,
                                      bool is_being_recorded),
                        void *context);

/* A pause outlasts the recorder and the daemon. */
void series_set_paused(const struct store_path *root, uid_t owner, uint32_t id, bool paused);
bool series_is_paused(const struct store_path *root, uid_t owner, uint32_t id);

/* Sees to it that a series is not resumed. */
void series_forget(const struct store_path *root, uid_t owner, uint32_t id);
