#include "daemon/manager/always_on.h"

#include "daemon/journal.h"
#include "daemon/manager/policy.h"
#include "daemon/manager/recording.h"
#include "daemon/spool/series.h"
#include "lib/base/clock.h"

#define SHORTEST_DELAY_US UINT64_C(500000)
#define LONGEST_DELAY_US UINT64_C(300000000)

/* One pass over the saved series. */
struct round {
        struct manager *manager;
        bool has_configured;
        bool has_foreign; /* the recorder of another daemon, such as a killed one, holds a series */
};

/* Our own recording of series `id`, or with 0 of the configured series. The series' lock cannot
 * tell whether there is one, because its recorder may not have taken the lock yet. */
static struct recording *find_recording(const struct manager *manager, uint32_t id)
{
        vector_foreach(entry, &manager->recordings) {
                struct recording *recording = *entry;

                if (id == 0 && recording->is_configured)
                        return recording;
                if (id != 0 && (recording->id == id || recording->resumed_id == id))
                        return recording;
        }
        return NULL;
}

/* The policy is applied afresh, because whoever asked for the series may have lost the right. */
static int check_and_resume(struct manager *manager, struct record_request *request,
                            struct error *err)
{
        _cleanup_(peer_free) struct peer peer = { 0 };

        int r = peer_of_user(request->requester, request->owner_group, &peer);
        if (r < 0)
                return r;

        r = record_request_check(request, err);
        if (r < 0)
                return r;

        /* The policy clears these three, which a client must not choose. */
        uint32_t id = request->series_id;
        bool is_configured = request->is_configured;
        const char *cgroup_path = request->cgroup_path;
        r = policy_check_start(&manager->settings, &peer, request, err);
        request->series_id = id;
        request->is_configured = is_configured;
        request->cgroup_path = cgroup_path;
        if (r < 0)
                return r;

        return recording_resume(manager, request, err);
}

static void start(struct manager *manager, struct record_request *request)
{
        struct error err = { 0 };

        int r = check_and_resume(manager, request, &err);
        if (r >= 0)
                return;

        struct journal_entry entry = { .priority = LOG_WARNING,
                                       .event = "refuse",
                                       .user = &request->requester,
                                       .session = request->series_id };
        journal_write(&entry, "an always-on recording cannot start: %s", error_message(&err, r));
}

static bool wants_configured(const struct manager *manager)
{
        return manager->settings.always_on.keep_s && !manager->always_on.skips_configured &&
               !find_recording(manager, /* id= */ 0);
}

static void start_configured(struct manager *manager, uint32_t id)
{
        const struct always_on_settings *settings = &manager->settings.always_on;
        struct record_request request = RECORD_REQUEST_DEFAULTS;

        request.mode = "system";
        request.target = "the whole machine";
        request.name = "always-on";
        request.keep_s = MIN(settings->keep_s, UINT32_MAX);
        request.keep_bytes = settings->size_bytes;
        request.rotate_s = MIN(settings->rotate_s, UINT32_MAX);
        request.frequency = settings->frequency;
        request.owner = settings->owner_id;
        request.owner_group = settings->owner_group;
        request.series_id = id;
        request.is_configured = true;
        start(manager, &request);
}

static void resume(void *context, struct record_request *request, bool is_being_recorded)
{
        struct round *round = context;
        struct manager *manager = round->manager;

        round->has_foreign |= is_being_recorded && !find_recording(manager, request->series_id);
        if (!request->is_configured) {
                if (!is_being_recorded && !find_recording(manager, request->series_id))
                        start(manager, request);
        } else if (request->owner == manager->settings.always_on.owner_id) {
                round->has_configured = true;
                if (!is_being_recorded && wants_configured(manager))
                        start_configured(manager, request->series_id);
        }
}

static int on_time(_unused_ sd_event_source *timer, uint64_t time_us, void *context)
{
        struct manager *manager = context;
        struct round round = { .manager = manager };

        /* An interrupted part is sealed first, so that parts appear in order. The end of the
         * recovery calls always_on_check() again. */
        if (manager->is_stopping || maintenance_is_running(&manager->recovery))
                return 0;

        manager->always_on.last_try_us = time_us;
        series_visit_saved(&manager->store, resume, &round);
        if (!round.has_configured && wants_configured(manager))
                start_configured(manager, /* id= */ 0);
        if (round.has_foreign)
                always_on_check(manager);
        return 0;
}

int always_on_begin(struct manager *manager, bool is_on_demand)
{
        const uint64_t accuracy_us = 1000;

        manager->always_on.skips_configured = is_on_demand;
        return sd_event_add_time(manager->event, &manager->always_on.timer, CLOCK_MONOTONIC,
                                 now_ns() / NS_PER_US, accuracy_us, on_time, manager);
}

void always_on_check(struct manager *manager)
{
        struct always_on *state = &manager->always_on;
        uint64_t now_us = now_ns() / NS_PER_US;
        if (sd_event_source_get_enabled(state->timer, NULL) > 0)
                return;

        bool is_repeat = state->last_try_us && now_us - state->last_try_us < LONGEST_DELAY_US;
        if (is_repeat)
                state->delay_us =
                        MIN(MAX(2 * state->delay_us, SHORTEST_DELAY_US), LONGEST_DELAY_US);
        else
                state->delay_us = 0;
        sd_event_source_set_time(state->timer, now_us + state->delay_us);
        sd_event_source_set_enabled(state->timer, SD_EVENT_ONESHOT);
}

struct search {
        const struct manager *manager;
        uint32_t id; /* or 0 for any */
        bool is_found;
        bool is_configured;
        uid_t owner;
};

static void find_waiting(void *context, struct record_request *request, bool is_being_recorded)
{
        struct search *search = context;
        const struct manager *manager = search->manager;

        if (is_being_recorded || (search->id && search->id != request->series_id))
                return;
        if (request->is_configured &&
            (!wants_configured(manager) || request->owner != manager->settings.always_on.owner_id))
                return;

        search->is_found = true;
        search->is_configured = request->is_configured;
        search->owner = request->owner;
}

bool always_on_is_waiting(struct manager *manager)
{
        struct search search = { .manager = manager };

        if (sd_event_source_get_enabled(manager->always_on.timer, NULL) > 0)
                series_visit_saved(&manager->store, find_waiting, &search);
        return search.is_found;
}

void always_on_end(struct manager *manager, uid_t owner, uint32_t id, bool is_configured)
{
        if (is_configured) {
                manager->always_on.skips_configured = true;
                series_set_paused(&manager->store, owner, id, /* paused= */ false);
        } else {
                series_forget(&manager->store, owner, id);
        }
}

bool always_on_end_waiting(struct manager *manager, const struct peer *peer, uint32_t id,
                           struct store_path *path)
{
        struct search search = { .manager = manager, .id = id };

        if (id)
                series_visit_saved(&manager->store, find_waiting, &search);
        if (!search.is_found || !policy_may_control(peer, search.owner))
                return false;

        always_on_end(manager, search.owner, id, search.is_configured);
        struct journal_entry entry = {
                .priority = LOG_INFO, .event = "finish", .user = &peer->uid, .session = id
        };
        journal_write(&entry, "session %u is stopped", id);
        *path = store_series(&manager->store, STORE_FINISHED, search.owner, id);
        return true;
}

void always_on_reload(struct manager *manager, bool has_changed)
{
        struct recording *configured = find_recording(manager, /* id= */ 0);

        /* Only a daemon on demand has an idle timer. */
        manager->always_on.skips_configured = manager->idle_timer != NULL;
        manager->always_on.last_try_us = 0;
        sd_event_source_set_enabled(manager->always_on.timer, SD_EVENT_OFF);
        if (configured && has_changed)
                recording_shut_down(configured);
        else
                always_on_check(manager);
}
