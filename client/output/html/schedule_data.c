#include "client/output/html/schedule_data.h"

#include "client/output/html/packed.h"
#include "client/output/text/table.h"
#include "lib/base/text.h"
#include "query/views/threads/thread_slices.h"

enum {
        MOST_SLICES = 300000,
        MOST_LISTED = 8
};

struct packer {
        const struct threads *threads;
        const struct thread_slices *slices;
        u32_vector row_of_track; /* from 1; 0 for a thread that the filter leaves out */
        u32_vector name_of_function;
        json_t *names;
};

static void packer_free(struct packer *packer)
{
        vector_free(&packer->row_of_track);
        vector_free(&packer->name_of_function);
        json_decref(packer->names);
}

static json_t *text_to_json(const char *text)
{
        return cell_to_json(cell_text(text));
}

static json_t *times_to_json(const struct state_times *times)
{
        json_t *list = json_array();

        for (int state = 0; state < STATE_COUNT; state++)
                json_array_append_new(list, json_real((double)times->ns[state]));
        return list;
}

static uint32_t name_of(struct packer *packer, uint32_t function_id)
{
        const struct session *session = packer->threads->timeline.profile->session;
        uint32_t *name = &packer->name_of_function.items[function_id];

        if (function_id && !*name &&
            json_array_append_new(packer->names,
                                  text_to_json(session->functions.items[function_id].name)) == 0)
                *name = json_array_size(packer->names);
        return *name;
}

/* The path comes first, and then each thread. */
static json_t *pack_slices(struct packer *packer)
{
        const struct thread_slices *slices = packer->slices;
        struct packed starts = { 0 }, lengths = { 0 }, states = { 0 }, rows = { 0 }, names = { 0 },
                      stories = { 0 }, wakers = { 0 }, mixes = { 0 };
        json_int_t count = 0, mix_count = 0;

        for (size_t i = 0; i <= slices->rows.count; i++)
                vector_foreach(slice, i ? &slices->rows.items[i - 1] : &slices->path) {
                        packed_add_step(&starts, slice->span.from_ns);
                        packed_add(&lengths, span_ns(slice->span));
                        packed_add(&states, slice->state);
                        packed_add(&rows, packer->row_of_track.items[slice->track_id]);
                        packed_add(&names, name_of(packer, slice->function_id));
                        packed_add(&stories, slice->description_id);
                        packed_add(&wakers,
                                   slice->wake_up
                                           ? packer->row_of_track.items[slice->wake_up->waker_id]
                                           : 0);
                        for (int state = 0; slice->state == STATE_MIXED && state < STATE_COUNT;
                             state++, mix_count++)
                                packed_add(&mixes, slice->times.ns[state]);
                        count++;
                }

        const struct json_member members[] = {
                { "count", json_integer(count) },    { "mixCount", json_integer(mix_count) },
                { "start", packed_finish(&starts) }, { "length", packed_finish(&lengths) },
                { "state", packed_finish(&states) }, { "row", packed_finish(&rows) },
                { "name", packed_finish(&names) },   { "story", packed_finish(&stories) },
                { "waker", packed_finish(&wakers) }, { "mix", packed_finish(&mixes) },
        };
        return json_from_members(members, ARRAY_SIZE(members));
}

static json_t *describe_rows(const struct packer *packer)
{
        const struct timeline *timeline = &packer->threads->timeline;
        json_t *rows = json_pack("[{ss sI so}]", "label", "critical path", "count",
                                 (json_int_t)packer->slices->path.count, "times",
                                 times_to_json(&packer->threads->path.times));

        for (size_t i = 0; i < timeline->order.count; i++) {
                const struct thread_track *track =
                        &timeline->tracks.items[timeline->order.items[i]];

                json_array_append_new(
                        rows, json_pack("{so sI sI so}", "label", text_to_json(track->label), "tid",
                                        (json_int_t)track->thread->tid, "count",
                                        (json_int_t)packer->slices->rows.items[i].count, "times",
                                        times_to_json(&track->times)));
        }
        return rows;
}

static json_t *describe_stories(const struct thread_slices *slices)
{
        json_t *stories = json_array();

        vector_foreach(wait, &slices->descriptions) {
                const struct json_member members[] = {
                        { "kind", text_to_json(wait->kind) },
                        { "object", text_to_json(wait->object) },
                        { "site", text_to_json(wait->site) },
                        { "stack", text_to_json(wait->stack) },
                        { "outsider", text_to_json(wait->outsider) },
                        { "wakerSite", text_to_json(wait->waker_site) },
                };
                json_array_append_new(stories, json_from_members(members, ARRAY_SIZE(members)));
        }
        return stories;
}

/* A function's time on the critical path, with the thread and the state that have most of it. */
static json_t *describe_share(struct packer *packer, const struct path_share *sum)
{
        const struct path_share *longest = sum;
        bool is_shared = false;

        vector_foreach(share, &packer->threads->path.shares) {
                if (share->function_id != sum->function_id)
                        continue;
                longest = longest == sum ? share : longest;
                is_shared |= share->track_id != longest->track_id;
        }

        uint32_t row = packer->row_of_track.items[longest->track_id];
        return json_pack("{si sb si si sf}", "row", row, "isShared", is_shared, "name",
                         row ? name_of(packer, sum->function_id) : 0, "state", longest->state, "ns",
                         (double)sum->ns);
}

static json_t *describe_summary(struct packer *packer)
{
        const struct threads *threads = packer->threads;
        json_t *findings = json_array(), *notes = json_array(), *shares = json_array(),
               *causes = json_array(), *unseen = json_array();

        vector_foreach(finding, &threads->findings)
                json_array_append_new(findings, text_to_json(finding->text));
        vector_foreach(note, &threads->notes)
                json_array_append_new(notes, text_to_json(*note));
        vector_foreach(text, &threads->not_seen)
                json_array_append_new(unseen, text_to_json(*text));

        for (size_t i = 0; i < MIN(threads->path.by_function.count, MOST_LISTED); i++)
                json_array_append_new(shares,
                                      describe_share(packer, &threads->path.by_function.items[i]));
        for (size_t i = 0; i < MIN(threads->causes.list.count, MOST_LISTED); i++) {
                const struct cause *cause = &threads->causes.list.items[i];

                json_array_append_new(
                        causes, json_pack("{so ss sI sf}", "name", text_to_json(cause->name),
                                          "kind", cause->kind, "waits", (json_int_t)cause->waits,
                                          "ns", (double)cause->wait_ns));
        }
        return json_pack("{so so so so so so}", "findings", findings, "notes", notes, "lookedAt",
                         text_to_json(threads->looked_at), "notSeen", unseen, "shares", shares,
                         "causes", causes);
}

json_t *schedule_data_build(const struct threads *threads)
{
        _cleanup_(thread_slices_free) struct thread_slices slices = { 0 };
        _cleanup_(packer_free) struct packer packer = { .threads = threads,
                                                        .slices = &slices,
                                                        .names = json_array() };
        const struct timeline *timeline = &threads->timeline;

        if (thread_slices_build(threads, MOST_SLICES, &slices) < 0 ||
            vector_extend_to(&packer.row_of_track, timeline->tracks.count) < 0 ||
            vector_extend_to(&packer.name_of_function,
                             timeline->profile->session->functions.count) < 0)
                return NULL;

        for (size_t i = 0; i < timeline->order.count; i++)
                packer.row_of_track.items[timeline->order.items[i]] = i + 1;

        json_t *summary = describe_summary(&packer);
        const struct json_member members[] = {
                { "fromNs", json_real((double)timeline->range.from_ns) },
                { "untilNs", json_real((double)timeline->range.until_ns) },
                { "grainNs", json_real((double)slices.grain_ns) },
                { "rows", describe_rows(&packer) },
                { "slices", pack_slices(&packer) },
                { "stories", describe_stories(&slices) },
                { "summary", summary },
                { "names", json_incref(packer.names) },
        };
        return json_from_members(members, ARRAY_SIZE(members));
}
