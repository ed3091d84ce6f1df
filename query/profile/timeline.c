#include "query/profile/timeline.h"

#include "lib/base/interner.h"
#include "lib/base/parse.h"
#include "lib/base/text.h"
#include "lib/control/events.h"
#include "query/profile/spin.h"
#include "query/profile/wait_sites.h"

/* No session is this long, so sums of a few times cannot overflow. */
#define LATEST_NS (UINT64_C(1) << 59)

void timeline_free(struct timeline *timeline)
{
        vector_foreach(strand, &timeline->strands) {
                vector_free(&strand->waits);
                vector_free(&strand->moments);
        }
        vector_free(&timeline->strands);
        vector_free(&timeline->order);
        vector_free(&timeline->objects);
        vector_free(&timeline->outsiders);
        profile_free(timeline->own_profile);
        arena_free(&timeline->arena);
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

struct state_times strand_times(const struct strand *strand, struct span span)
{
        struct state_times times = { 0 };
        uint64_t samples = 0, spinning = 0;

        span = span_within(span, strand->life);
        size_t first = vector_count_up_to(&strand->waits, start_ns, span.from_ns);
        for (size_t i = first ? first - 1 : 0;
             i < strand->waits.count && strand->waits.items[i].start_ns < span.until_ns; i++) {
                const struct wait_row *wait = &strand->waits.items[i];

                times.ns[wait->kind == WAIT_UNKNOWN ? STATE_UNKNOWN : STATE_WAITING] +=
                        span_ns(span_within(wait_blocked(wait), span));
                times.ns[STATE_RUNNABLE] += span_ns(span_within(wait_runnable(wait), span));
        }

        for (size_t i = strand_first_moment(strand, span.from_ns);
             i < strand->moments.count && strand->moments.items[i].time_ns < span.until_ns; i++) {
                samples += strand->moments.items[i].count;
                spinning +=
                        strand->moments.items[i].is_spinning ? strand->moments.items[i].count : 0;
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
        return vector_push(&timeline->strands,
                           (struct strand){ *row, life, &session->threads.items[row->thread_id],
                                            session_process(session, row->thread_id) });
}

static int take_wait(void *context, const void *scanned)
{
        struct timeline *timeline = context;
        struct wait_row wait = *(const struct wait_row *)scanned;
        struct strand *strand = &timeline->strands.items[wait.lifetime_id];

        bool overlaps = strand->waits.count > 0 &&
                        wait.start_ns < wait_runnable(vector_last(&strand->waits)).until_ns;
        if (overlaps || (wait.start_ns | wait.waiting_ns | wait.runnable_ns) >= LATEST_NS)
                return -EBADMSG;

        if (wait.kind >= WAIT_KIND_COUNT)
                wait.kind = WAIT_OTHER;
        return vector_push(&strand->waits, wait);
}

static int load_rows(struct timeline *timeline, struct error *err)
{
        const struct session *session = timeline->profile->session;

        timeline->range.from_ns = UINT64_MAX;
        int r = vector_extend_to(&timeline->strands, 1);
        if (r == 0)
                r = session_reader_scan(session->reader, TABLE_LIFETIMES, take_lifetime, timeline,
                                        err);
        if (r == 0)
                r = session_reader_load(session->reader, TABLE_OBJECTS, &timeline->objects,
                                        &timeline->arena, err);
        if (r == 0)
                r = session_reader_load(session->reader, TABLE_OUTSIDERS, &timeline->outsiders,
                                        &timeline->arena, err);
        if (r == 0)
                r = session_reader_scan(session->reader, TABLE_WAITS, take_wait, timeline, err);
        return r == -EBADMSG && !err->message[0]
                       ? error_set(err, r, "%s is damaged: a thread's waits have impossible times",
                                   session->path)
                       : r;
}

static int compare_moments(const void *left, const void *right)
{
        return COMPARE(((const struct moment *)left)->time_ns,
                       ((const struct moment *)right)->time_ns);
}

/* A thread that left a cgroup and came back has several lifetimes. */
static int add_moments(struct timeline *timeline, const byte_vector *is_spinning)
{
        const struct profile *profile = timeline->profile;
        _cleanup_(hashmap_free) struct hashmap newest = { 0 };
        _cleanup_(hashmap_free) struct hashmap cpus = { 0 };
        _cleanup_vector_ u32_vector earlier = { 0 };

        if (vector_extend_to(&earlier, timeline->strands.count) < 0)
                return -ENOMEM;
        for (uint32_t id = 1; id < timeline->strands.count; id++) {
                earlier.items[id] = hashmap_get(&newest, timeline->strands.items[id].row.thread_id);
                if (hashmap_put(&newest, timeline->strands.items[id].row.thread_id, id) < 0)
                        return -ENOMEM;
        }

        vector_foreach(sample, &profile->samples) {
                uint32_t id = sample->event_id == profile->event_id
                                      ? hashmap_get(&newest, sample->thread_id)
                                      : 0;
                while (earlier.items[id] &&
                       timeline->strands.items[id].row.start_ns > sample->time_ns)
                        id = earlier.items[id];

                struct moment moment = { sample->time_ns, sample->node_id,
                                         MIN(sample->count, INT32_MAX),
                                         is_spinning->items[sample->node_id] };
                if (id && (vector_push(&timeline->strands.items[id].moments, moment) < 0 ||
                           hashmap_put(&cpus, sample->cpu, true) < 0))
                        return -ENOMEM;
        }

        timeline->used_cpu_count = cpus.count;
        vector_foreach(strand, &timeline->strands)
                vector_sort(&strand->moments, compare_moments);
        return 0;
}

static int compare_starts(const void *left, const void *right, void *context)
{
        const struct strand *strands = context, *a = &strands[*(const uint32_t *)left],
                            *b = &strands[*(const uint32_t *)right];
        return COMPARE(a->row.start_ns, b->row.start_ns) ?: COMPARE(a->thread->tid, b->thread->tid);
}

/* A thread that has no name of its own goes by the function that it began in. */
static const char *family_of(const struct timeline *timeline, const struct strand *strand)
{
        const struct session *session = timeline->profile->session;

        if (strand->thread->tid == strand->process->pid)
                return session->processes.count > 2 ? strand->process->name : "main";
        if (!text_equal(strand->thread->name, strand->process->name))
                return strand->thread->name;

        uint32_t function_id =
                strand->moments.count
                        ? site_of_entry(timeline->profile,
                                        strand->moments.items[strand->moments.count / 2].call)
                        : 0;
        for (size_t i = 0; i < MIN(strand->waits.count, 4) && !function_id; i++)
                function_id = site_of_entry_node(session, strand->waits.items[i].node_id);
        return function_id ? session->functions.items[function_id].name : "thread";
}

static int label_strands(struct timeline *timeline)
{
        _cleanup_(interner_free) struct interner families = { 0 };
        _cleanup_vector_ u32_vector sizes = { 0 };
        _cleanup_vector_ u32_vector numbers = { 0 };
        uint32_t index;

        vector_foreach(id, &timeline->order) {
                struct strand *strand = &timeline->strands.items[*id];

                strand->label = strand->family = family_of(timeline, strand);
                if (interner_add_string(&families, strand->family, &index) < 0 ||
                    vector_extend_to(&sizes, index + 1) < 0 ||
                    vector_extend_to(&numbers, index + 1) < 0)
                        return -ENOMEM;
                sizes.items[index]++;
        }

        vector_foreach(id, &timeline->order) {
                struct strand *strand = &timeline->strands.items[*id];

                if (interner_add_string(&families, strand->family, &index) == 0 &&
                    sizes.items[index] > 1 &&
                    !(strand->label = arena_printf(&timeline->arena, "%s %u", strand->family,
                                                   numbers.items[index]++)))
                        return -ENOMEM;
        }
        return 0;
}

static int arrange(struct timeline *timeline)
{
        const struct filter *filter = timeline->profile->filter;
        size_t kept = 0;

        for (uint32_t id = 1; id < timeline->strands.count; id++)
                if (vector_push(&timeline->order, id) < 0)
                        return -ENOMEM;
        if (timeline->order.count > 1)
                qsort_r(timeline->order.items, timeline->order.count, sizeof(uint32_t),
                        compare_starts, timeline->strands.items);
        if (label_strands(timeline) < 0)
                return -ENOMEM;

        timeline->range = span_within(
                timeline->range, (struct span){ filter->from_ns, filter->until_ns ?: UINT64_MAX });
        timeline->range.from_ns = MIN(timeline->range.from_ns, timeline->range.until_ns);
        vector_foreach(id, &timeline->order) {
                struct strand *strand = &timeline->strands.items[*id];

                strand->life = span_within(strand->life, timeline->range);
                strand->times = strand_times(strand, strand->life);
                strand->is_selected = span_ns(strand->life) > 0 &&
                                      filter_keeps_thread(filter, timeline->profile->session,
                                                          strand->row.thread_id);
                if (strand->is_selected)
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
        filter->time_kind = TIME_CPU;
        filter->modules = NULL;
        filter->cpus = (u32_vector){ 0 };
        memset(filter->patterns, 0, sizeof(filter->patterns));

        int r = profile_new(given->session, filter, &timeline->own_profile, err);
        if (r == 0)
                timeline->profile = timeline->own_profile;
        return r;
}

int timeline_load(const struct profile *profile, const regex_t *spin, struct timeline *out,
                  struct error *err)
{
        const struct session *session = profile->session;
        _cleanup_vector_ byte_vector is_spinning = { 0 };
        _cleanup_vector_ u32_vector cpus = { 0 };

        if (session->row.lost_switches == NOT_MEASURED) {
                error_format(err, 0, "session %u has no record of its threads' waits",
                             session->row.number);
                return error_remedy(err, -ENODATA, "Record again with --threads.");
        }

        if (!event_measures_time(session->events.items[profile->event_id].name))
                return error_set(err, -EINVAL,
                                 "samples of %s do not tell where a thread's time went",
                                 session->events.items[profile->event_id].name);

        parse_cpu_list(session->row.cpus, &cpus, &(struct error){ 0 });
        out->cpu_count = MAX(cpus.count, 1);
        return choose_profile(out, profile, err) ?: load_rows(out, err) ?: spin_find(out->profile, spin, &is_spinning, err) ?: add_moments(out, &is_spinning) ?: arrange(out);
}

int timeline_resolve_labels(const struct session *session, struct filter *filter, struct error *err)
{
        const char *list = filter->threads;
        _cleanup_(profile_freep) struct profile *profile = NULL;
        _cleanup_(timeline_free) struct timeline timeline = { 0 };
        const struct filter everything = { 0 };

        if (session->row.lost_switches == NOT_MEASURED || !list ||
            !list[strspn(list, "0123456789, ")])
                return 0;

        int r = profile_new(session, &everything, &profile, err)
                        ?: timeline_load(profile, NULL, &timeline, err);
        for (size_t i = 0; i < timeline.order.count && r == 0; i++) {
                const struct strand *strand = &timeline.strands.items[timeline.order.items[i]];

                if (filter_names_thread(filter, strand->label) ||
                    filter_names_thread(filter, strand->family))
                        r = hashmap_put(&filter->labelled_tids, strand->thread->tid, true);
        }
        return r;
}
