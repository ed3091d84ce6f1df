#include "query/profile/timeline.h"

#include <assert.h>

#include "lib/base/interner.h"
#include "lib/base/log.h"
#include "lib/base/parse.h"
#include "lib/base/text.h"
#include "lib/control/events.h"
#include "query/profile/wait_sites.h"

/* No session is this long, so sums of a few times cannot overflow. */
#define LATEST_NS (UINT64_C(1) << 59)

void timeline_free(struct timeline *timeline)
{
        vector_foreach(track, &timeline->tracks) {
                vector_free(&track->waits);
                vector_free(&track->samples);
        }
        vector_free(&timeline->tracks);
        vector_free(&timeline->order);
        vector_free(&timeline->objects);
        vector_free(&timeline->outsiders);
        stack_roles_free(&timeline->roles);
        profile_free(timeline->own_profile);
        arena_free(&timeline->arena);
}

int span_compare(const void *left, const void *right)
{
        return COMPARE(((const struct span *)left)->from_ns, ((const struct span *)right)->from_ns);
}

uint32_t timeline_sample_function(const struct timeline *timeline,
                                  const struct track_sample *sample)
{
        const struct profile *profile = timeline->profile;
        const struct session *session = profile->session;
        uint32_t call = sample->call;

        while (call_is_step(profile->calls.items[call].caller) &&
               session_module(session, profile_location(profile, call)->function_id)
                       ->traits->is_kernel)
                call = profile->calls.items[call].caller;

        uint32_t frame_id = profile_location(profile, call)->frame_id;
        return session->locations.items[session->first_location.items[frame_id + 1] - 1]
                .function_id;
}

uint64_t state_times_sum(const struct state_times *times)
{
        uint64_t ns = 0;

        for (int state = 0; state < STATE_COUNT; state++)
                ns += times->ns[state];
        return ns;
}

void state_times_add(struct state_times *sum, const struct state_times *part)
{
        for (int state = 0; state < STATE_COUNT; state++)
                sum->ns[state] += part->ns[state];
}

struct state_times thread_track_times(const struct thread_track *track, struct span span)
{
        struct state_times times = { 0 };
        uint64_t samples = 0, spinning = 0;

        span = span_within(span, track->life);
        size_t first = vector_count_up_to(&track->waits, start_ns, span.from_ns);
        for (size_t i = first ? first - 1 : 0;
             i < track->waits.count && track->waits.items[i].start_ns < span.until_ns; i++) {
                const struct wait_row *wait = &track->waits.items[i];

                times.ns[wait->kind == WAIT_UNKNOWN ? STATE_UNKNOWN : STATE_WAITING] +=
                        span_ns(span_within(wait_blocked(wait), span));
                times.ns[STATE_RUNNABLE] += span_ns(span_within(wait_runnable(wait), span));
        }

        for (size_t i = thread_track_first_sample(track, span.from_ns);
             i < track->samples.count && track->samples.items[i].time_ns < span.until_ns; i++) {
                const struct track_sample *sample = &track->samples.items[i];

                samples += sample->count;
                if (sample->is_spinning)
                        spinning += sample->count;
        }

        uint64_t on_cpu_ns = span_ns(span) - times.ns[STATE_UNKNOWN] - times.ns[STATE_WAITING] -
                             times.ns[STATE_RUNNABLE];
        times.ns[STATE_SPINNING] =
                spinning ? (uint64_t)((double)on_cpu_ns * ((double)spinning / (double)samples)) : 0;
        times.ns[STATE_ACTIVE] = on_cpu_ns - MIN(times.ns[STATE_SPINNING], on_cpu_ns);
        return times;
}

static int take_lifetime(void *context, const void *scanned)
{
        struct timeline *timeline = context;
        const struct session *session = timeline->profile->session;
        const struct lifetime_row *row = scanned;
        struct span life = { MIN(row->start_ns, LATEST_NS),
                             MIN(MIN(row->end_ns, session->row.duration_ns), LATEST_NS) };

        timeline->range = (struct span){ MIN(timeline->range.from_ns, life.from_ns),
                                         MAX(timeline->range.until_ns, life.until_ns) };
        struct thread_track track = {
                .row = *row,
                .life = life,
                .thread = &session->threads.items[row->thread_id],
                .process = session_process(session, row->thread_id),
        };
        return vector_push(&timeline->tracks, track);
}

static int take_wait(void *context, const void *scanned)
{
        struct timeline *timeline = context;
        struct wait_row wait = *(const struct wait_row *)scanned;
        struct thread_track *track = &timeline->tracks.items[wait.lifetime_id];

        bool overlaps = track->waits.count > 0 &&
                        wait.start_ns < wait_runnable(vector_last(&track->waits)).until_ns;
        if (overlaps || (wait.start_ns | wait.waiting_ns | wait.runnable_ns) >= LATEST_NS)
                return -EBADMSG;

        if (wait.kind >= WAIT_KIND_COUNT)
                wait.kind = WAIT_OTHER;
        return vector_push(&track->waits, wait);
}

static int load_rows(struct timeline *timeline, struct error *err)
{
        const struct session *session = timeline->profile->session;

        timeline->range.from_ns = UINT64_MAX;
        if (vector_extend_to(&timeline->tracks, 1) < 0)
                return -ENOMEM;

        int r = session_reader_scan(session->reader, TABLE_LIFETIMES, take_lifetime, timeline, err);
        if (r < 0)
                return r;

        r = session_reader_load(session->reader, TABLE_OBJECTS, &timeline->objects,
                                &timeline->arena, err);
        if (r < 0)
                return r;

        r = session_reader_load(session->reader, TABLE_OUTSIDERS, &timeline->outsiders,
                                &timeline->arena, err);
        if (r < 0)
                return r;

        r = session_reader_scan(session->reader, TABLE_WAITS, take_wait, timeline, err);
        if (r == -EBADMSG && !err->message[0])
                return error_set(err, r, "%s is damaged: a thread's waits have impossible times",
                                 session->path);
        return r;
}

static int find_roles(struct timeline *timeline, const regex_t *spin, struct error *err)
{
        _cleanup_vector_ u32_vector gomp_lock_nodes = { 0 };

        vector_foreach(track, &timeline->tracks)
                vector_foreach(wait, &track->waits)
                        if (timeline->objects.items[wait->object_id].futex_value ==
                                    GOMP_LOCK_FUTEX_VALUE &&
                            vector_push(&gomp_lock_nodes, wait->node_id) < 0)
                                return -ENOMEM;

        return stack_roles_find(timeline->profile, spin, &gomp_lock_nodes, &timeline->roles, err);
}

static int compare_samples(const void *left, const void *right)
{
        return COMPARE(((const struct track_sample *)left)->time_ns,
                       ((const struct track_sample *)right)->time_ns);
}

/* A sample goes to the last of its thread's tracks that began before it, or else to the first. */
static int add_samples(struct timeline *timeline)
{
        const struct profile *profile = timeline->profile;
        _cleanup_(hashmap_free) struct hashmap newest = { 0 };
        _cleanup_(hashmap_free) struct hashmap cpus = { 0 };
        _cleanup_vector_ u32_vector earlier = { 0 };
        _cleanup_vector_ u64_vector samples_of_row = { 0 };

        if (vector_extend_to(&earlier, timeline->tracks.count) < 0 ||
            vector_extend_to(&samples_of_row, profile->session->threads.count) < 0)
                return -ENOMEM;
        for (uint32_t id = 1; id < timeline->tracks.count; id++) {
                uint64_t key = session_thread_key(profile->session,
                                                  timeline->tracks.items[id].row.thread_id);

                earlier.items[id] = hashmap_get(&newest, key);
                if (hashmap_put(&newest, key, id) < 0)
                        return -ENOMEM;
        }

        vector_foreach(sample, &profile->samples) {
                if (sample->event_id != profile->measure.event_id)
                        continue;

                uint32_t id = hashmap_get(&newest,
                                          session_thread_key(profile->session, sample->thread_id));
                if (!id)
                        continue;
                while (earlier.items[id] &&
                       timeline->tracks.items[id].row.start_ns > sample->time_ns)
                        id = earlier.items[id];

                /* A thread that had several names goes by the one under which it ran most. */
                const struct thread_row **named = &timeline->tracks.items[id].thread;
                samples_of_row.items[sample->thread_id] += sample->count;
                if (samples_of_row.items[sample->thread_id] > samples_of_row.items[(*named)->id])
                        *named = &profile->session->threads.items[sample->thread_id];

                struct track_sample kept = {
                        .time_ns = sample->time_ns,
                        .call = sample->node_id,
                        .count = MIN(sample->count, INT32_MAX),
                        .is_spinning = timeline->roles.of_calls.items[sample->node_id].is_spinning,
                };
                timeline->tracks.items[id].sample_count += kept.count;
                if (vector_push(&timeline->tracks.items[id].samples, kept) < 0 ||
                    hashmap_put(&cpus, sample->cpu, /* value= */ true) < 0)
                        return -ENOMEM;
        }

        timeline->used_cpu_count = cpus.count;
        vector_foreach(track, &timeline->tracks)
                vector_sort(&track->samples, compare_samples);
        return 0;
}

static int compare_starts(const void *left, const void *right, void *context)
{
        const struct thread_track *tracks = context;
        const struct thread_track *a = &tracks[*(const uint32_t *)left];
        const struct thread_track *b = &tracks[*(const uint32_t *)right];
        return COMPARE(a->row.start_ns, b->row.start_ns) ?: COMPARE(a->thread->tid, b->thread->tid);
}

static bool is_openmp_worker(const struct timeline *timeline, const struct thread_track *track)
{
        vector_foreach(sample, &track->samples)
                if (timeline_sample_role(timeline, sample)->is_openmp_worker)
                        return true;
        vector_foreach(wait, &track->waits)
                if (timeline_wait_role(timeline, wait)->is_openmp_worker)
                        return true;
        return false;
}

/* A thread that has no name of its own goes by the function that it began in. A worker of OpenMP's
 * begins in none, since it runs every region alike. */
static const char *family_of(const struct timeline *timeline, const struct thread_track *track,
                             bool has_several_processes)
{
        const struct session *session = timeline->profile->session;

        if (track->thread->tid == track->process->pid)
                return has_several_processes ? session_process(session, track->thread->id)->name
                                             : "main";
        if (!text_equal(track->thread->name, track->process->name))
                return track->thread->name;
        if (is_openmp_worker(timeline, track))
                return "omp_worker";

        uint32_t function_id = 0;
        if (track->samples.count) {
                const struct track_sample *middle = &track->samples.items[track->samples.count / 2];

                function_id = wait_site_entry_of_call(timeline->profile, middle->call);
        }
        for (size_t i = 0; i < MIN(track->waits.count, 4) && !function_id; i++)
                function_id = wait_site_entry_of_node(session, track->waits.items[i].node_id);
        return function_id ? session->functions.items[function_id].name : "thread";
}

static int label_tracks(struct timeline *timeline)
{
        _cleanup_(interner_free) struct interner families = { 0 };
        _cleanup_vector_ u32_vector sizes = { 0 };
        _cleanup_vector_ u32_vector numbers = { 0 };
        bool has_several_processes = session_count_processes(timeline->profile->session) > 1;
        uint32_t index;

        vector_foreach(id, &timeline->order) {
                struct thread_track *track = &timeline->tracks.items[*id];

                track->label = track->family = family_of(timeline, track, has_several_processes);
                if (interner_add_string(&families, track->family, &index) < 0 ||
                    vector_extend_to(&sizes, index + 1) < 0 ||
                    vector_extend_to(&numbers, index + 1) < 0)
                        return -ENOMEM;
                sizes.items[index]++;
        }

        vector_foreach(id, &timeline->order) {
                struct thread_track *track = &timeline->tracks.items[*id];

                if (interner_add_string(&families, track->family, &index) < 0)
                        return -ENOMEM;
                if (sizes.items[index] == 1)
                        continue;

                track->label = arena_printf(&timeline->arena, "%s %u", track->family,
                                            numbers.items[index]++);
                if (!track->label)
                        return -ENOMEM;
        }
        return 0;
}

static int select_tracks(struct timeline *timeline)
{
        const struct filter *filter = timeline->profile->filter;
        size_t kept = 0;

        for (uint32_t id = 1; id < timeline->tracks.count; id++)
                if (vector_push(&timeline->order, id) < 0)
                        return -ENOMEM;
        if (timeline->order.count > 1)
                qsort_r(timeline->order.items, timeline->order.count, sizeof(uint32_t),
                        compare_starts, timeline->tracks.items);
        if (label_tracks(timeline) < 0)
                return -ENOMEM;

        timeline->range = span_within(
                timeline->range, (struct span){ filter->from_ns, filter->until_ns ?: UINT64_MAX });
        timeline->range.from_ns = MIN(timeline->range.from_ns, timeline->range.until_ns);
        vector_foreach(id, &timeline->order) {
                struct thread_track *track = &timeline->tracks.items[*id];

                track->life = span_within(track->life, timeline->range);
                track->times = thread_track_times(track, track->life);
                track->is_selected =
                        span_ns(track->life) > 0 &&
                        filter_keeps_thread(filter, timeline->profile->session, track->thread->id);
                if (track->is_selected)
                        timeline->order.items[kept++] = *id;
        }
        timeline->order.count = kept;
        return 0;
}

static int choose_profile(struct timeline *timeline, const struct profile *given, struct error *err)
{
        struct filter *filter = &timeline->own_filter;

        timeline->profile = given;
        if (!filter_selects_code(given->filter) && !given->filter->cpus.count)
                return 0;

        *filter = *given->filter;
        filter->measure = (struct measure_request){ .event = profile_event_name(given) };
        filter->modules = NULL;
        filter->is_mine = false;
        filter->cpus = (u32_vector){ 0 };
        memset(filter->patterns, 0, sizeof(filter->patterns));

        int r = profile_new(given->session, filter, &timeline->own_profile, err);
        if (r < 0)
                return r;

        timeline->profile = timeline->own_profile;
        return 0;
}

static uint32_t count_cpus(const struct session *session)
{
        _cleanup_vector_ u32_vector cpus = { 0 };
        struct error ignored = { 0 };

        int r = parse_cpu_list(session->row.cpus, &cpus, &ignored);
        log_ignored(r, &ignored, "reading the CPUs of session %u", session->row.number);
        return MAX(cpus.count, 1);
}

int timeline_load(const struct profile *profile, const regex_t *spin, struct timeline *out,
                  struct error *err)
{
        const struct session *session = profile->session;

        assert(out->tracks.count == 0);

        if (!session_has_threads(session)) {
                error_format(err, 0, "session %u has no record of its threads' waits",
                             session->row.number);
                return error_remedy(err, -ENODATA, "Record again with --threads.");
        }

        if (!event_measures_time(session->events.items[profile->measure.event_id].name))
                return error_set(err, -EINVAL,
                                 "samples of %s do not tell where a thread's time went",
                                 session->events.items[profile->measure.event_id].name);

        out->cpu_count = count_cpus(session);

        int r = choose_profile(out, profile, err);
        if (r < 0)
                return r;

        r = load_rows(out, err);
        if (r < 0)
                return r;

        r = find_roles(out, spin, err);
        if (r < 0)
                return r;

        r = add_samples(out);
        if (r < 0)
                return r;

        return select_tracks(out);
}

int timeline_resolve_labels(const struct session *session, struct filter *filter, struct error *err)
{
        const char *list = filter->threads;
        _cleanup_(profile_freep) struct profile *profile = NULL;
        _cleanup_(timeline_free) struct timeline timeline = { 0 };
        const struct filter everything = { 0 };

        if (!session_has_threads(session) || !list || !list[strspn(list, "0123456789, ")])
                return 0;

        int r = profile_new(session, &everything, &profile, err);
        if (r < 0)
                return r;

        r = timeline_load(profile, /* spin= */ NULL, &timeline, err);
        if (r < 0)
                return r;

        vector_foreach(id, &timeline.order) {
                const struct thread_track *track = &timeline.tracks.items[*id];

                if (!filter_names_thread(filter, track->label) &&
                    !filter_names_thread(filter, track->family))
                        continue;
                if (hashmap_put(&filter->labelled_tids, track->thread->tid, /* value= */ true) < 0)
                        return -ENOMEM;
        }
        return 0;
}
