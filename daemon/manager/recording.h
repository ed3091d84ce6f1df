/* A recording as the daemon's main process sees it: a recorder to pass calls to, and clients to
 * tell how it went. Each function that takes a call answers it, now or later. */
#pragma once

#include "daemon/manager/manager.h"
#include "daemon/manager/watchdog.h"
#include "lib/control/request.h"

struct recording {
        struct manager *manager;
        struct connection *client; /* that started it, while it is connected */
        uint32_t id;               /* 0 until sampling is live */
        uid_t requester;
        uid_t owner;
        char *mode;        /* NULL for a probe */
        char *targets;     /* as the kernel names them, for the journal */
        char *description; /* as the client does */
        char *name;        /* or NULL */
        bool ends_with_client;
        bool is_temporary;
        bool client_moves_file;
        bool is_series;
        bool is_configured;
        uint32_t resumed_id; /* of the series that it takes up, or 0 */

        sd_bus *bus;                /* to the recorder, until it hangs up */
        sd_event_source *process;   /* until it has exited */
        sd_bus_message *first_call; /* Start or Probe, until it is answered */
        VECTOR(sd_bus_message *) stop_calls;
        VECTOR(sd_bus_message *) forwarded_calls; /* that the recorder has yet to answer */

        struct watchdog watchdog;
        uint64_t duration_ns; /* these two are as in the request */
        uint64_t count_for_ns;

        sd_event_source *move_timer; /* ends the wait for a client that is to move the file */
        bool awaits_recovery;        /* its recorder has died */
        bool has_finished;
        char *path;
        char *problem;
};

/* Starts a recorder for `call`: Start with its request, or Probe with NULL. */
int recording_start(struct connection *client, sd_bus_message *call,
                    const struct record_request *request, struct error *err);

/* The same for a series, on nobody's call. A failure that comes later goes to the journal. */
int recording_resume(struct manager *manager, const struct record_request *request,
                     struct error *err);

void recording_free(struct recording *recording);

/* The id that clients know it by. A resumed series has one even before sampling is live. */
static inline uint32_t recording_session_id(const struct recording *recording)
{
        return recording->id ?: recording->resumed_id;
}

/* Whether it no longer counts against its requester's limit. */
static inline bool recording_is_over(const struct recording *recording)
{
        return recording->has_finished &&
               !(recording->client_moves_file && recording->client && recording->id);
}

/* Pause or Resume. */
int recording_forward_call(struct recording *recording, sd_bus_message *call);

/* Stop or Discard. The answer comes when the session is in its last place. */
int recording_end(struct recording *recording, sd_bus_message *call);

/* Each of the functions below may free the recording. */

/* The client has moved the session to `path`, or says why not. */
void recording_release(struct recording *recording, const char *path, const char *problem);

/* Recovery has run: finishes the recording if its recorder had died. */
void recording_after_recovery(struct recording *recording);

/* The client that started it has disconnected. */
void recording_lose_client(struct recording *recording);

/* Stops it without waiting for a client. A series can be resumed afterwards. */
void recording_shut_down(struct recording *recording);
