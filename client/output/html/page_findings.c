#include "client/output/html/page_findings.h"

#include "client/output/html/schedule_data.h"
#include "client/output/text/views/explain_view.h"
#include "lib/control/events.h"

/* Takes over the references to the values, which are NULL if memory ran out. */
static int set_keys(json_t *data, json_t *explanation, json_t *schedule, struct error *err)
{
        const struct json_member members[] = { { "explanation", explanation },
                                               { "schedule", schedule } };

        if (json_object_update_new(data, json_from_members(members, ARRAY_SIZE(members))) < 0)
                return error_no_memory(err);
        return 0;
}

static int add_findings(const struct profile *profile, json_t *data, struct error *err)
{
        _cleanup_(threads_free) struct threads threads = { 0 };
        _cleanup_(explanation_free) struct explanation explanation = { 0 };
        struct explain_view view = { .profile = profile,
                                     .explanation = &explanation,
                                     .choices = "" };
        bool has_threads = session_has_threads(profile->session);
        bool is_explained = profile_can_be_explained(profile);

        if (has_threads) {
                int r = threads_analyse(profile, /* spin= */ NULL, &threads, err);
                if (r < 0)
                        return r;
        }
        if (is_explained &&
            explanation_build(profile, has_threads ? &threads : NULL, &explanation) < 0)
                return error_no_memory(err);

        return set_keys(data, is_explained ? explain_view_to_json(&view) : json_null(),
                        has_threads ? schedule_data_build(&threads) : json_null(), err);
}

static bool tells_time(const struct session *session, uint32_t event_id)
{
        return event_measures_time(session->events.items[event_id].name);
}

int page_findings_add(const struct profile *profile, json_t *data, struct error *err)
{
        const struct session *session = profile->session;
        struct filter filter = *profile->filter;
        _cleanup_(profile_freep) struct profile *timed = NULL;
        uint32_t event_id = 1;

        while (event_id < session->events.count && !tells_time(session, event_id))
                event_id++;
        if (event_id == session->events.count)
                return set_keys(data, json_null(), json_null(), err);
        if (tells_time(session, profile->measure.event_id))
                return add_findings(profile->on_cpu, data, err);

        filter.measure = (struct measure_request){ .event = session->events.items[event_id].name };
        int r = profile_new(session, &filter, &timed, err);
        if (r < 0)
                return r;

        return add_findings(timed, data, err);
}
