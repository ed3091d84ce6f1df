#include "query/views/threads/regions.h"

#include <assert.h>

#include "lib/base/text.h"
#include "query/session/source.h"
#include "query/views/function_names.h"
#include "query/views/threads/idle_members.h"

/* What is gathered of one region. */
struct tally {
        struct region region;
        work_piece_vector pieces;
        struct team_signs signs;
        uint64_t busy_ns;  /* all the time in it that was not spent waiting for other threads */
        uint32_t track_id; /* the last thread that was seen in it */
        uint64_t track_ns; /* that thread's time in it */
};

/* Where regions are written. One directive may have several bodies: for each instance of a
 * template, or a task that stands for a body without samples. */
struct directives {
        const struct timeline *timeline;
        struct source source;
        struct arena *arena;
        region_vector list; /* with nothing but their places */
        struct hashmap positions_by_body;
        struct hashmap positions_by_line;
};

static void directives_free(struct directives *directives)
{
        source_free(&directives->source);
        vector_free(&directives->list);
        hashmap_free(&directives->positions_by_body);
        hashmap_free(&directives->positions_by_line);
}

/* The threads of one process. */
struct finder {
        const struct timeline *timeline;
        struct directives *directives;
        struct rounds rounds;
        u32_vector worker_ids;    /* the tracks that the runtime started */
        struct hashmap positions; /* by the position of their directive */
        VECTOR(struct tally) tallies;
        struct hashmap members; /* a set, of a tally's index and a track */
};

static void finder_free(struct finder *finder)
{
        rounds_free(&finder->rounds);
        vector_free(&finder->worker_ids);
        hashmap_free(&finder->positions);
        hashmap_free(&finder->members);
        vector_foreach(tally, &finder->tallies) {
                vector_free(&tally->pieces);
                team_signs_free(&tally->signs);
        }
        vector_free(&finder->tallies);
}

static bool is_in_team(const struct stack_role *role)
{
        return role->region_id || role->is_openmp_worker;
}

static bool is_of_worker(const struct stack_role *role)
{
        return role->is_openmp_worker;
}

static bool has_stack(const struct timeline *timeline, const struct thread_track *track,
                      bool (*matches)(const struct stack_role *role))
{
        vector_foreach(sample, &track->samples)
                if (matches(timeline_sample_role(timeline, sample)))
                        return true;
        vector_foreach(wait, &track->waits)
                if (matches(timeline_wait_role(timeline, wait)))
                        return true;
        return false;
}

bool track_uses_openmp(const struct timeline *timeline, const struct thread_track *track)
{
        return has_stack(timeline, track, is_in_team);
}

/* GCC gives a body no line of its own. The first of its lines that ran stands in. */
static void find_first_line(const struct session *session, struct region *region)
{
        const struct function_row *body = &session->functions.items[region->body_id];

        region->file_id = body->file_id;
        region->line = body->line;
        if (body->line)
                return;

        vector_foreach(location, &session->locations)
                if (location->function_id == region->body_id && location->line &&
                    (!region->line || location->line < region->line)) {
                        region->file_id = location->file_id;
                        region->line = location->line;
                }
}

/* It is the nearest above the body, unless a function ends in between. */
static void move_to_directive(const struct source *source, struct region *region)
{
        for (uint32_t line = region->line; line > 0; line--) {
                const char *text = source_line(source, region->file_id, line);
                if (!text || (text[0] == '}' && line < region->line))
                        return;

                if (strcasestr(text, "omp parallel")) {
                        region->line = line;
                        return;
                }
        }
}

/* A body is named after its function, except by older versions of clang. The caller of the runtime
 * comes second, since a function that ends with a region may leave no frame. */
static const char *name_function(const struct directives *directives, uint32_t body_id)
{
        const struct session *session = directives->timeline->profile->session;
        const char *body = session->functions.items[body_id].name;
        const char *suffix = name_outlined_suffix(body), *clone = strstr(body, " [clone ");
        uint32_t site = hashmap_get(&directives->timeline->roles.fork_sites, body_id);

        if (suffix && suffix > body)
                return arena_copy(directives->arena, body, (clone ?: suffix) - body);
        return site ? session->functions.items[session->locations.items[site - 1].function_id].name
                    : body;
}

/* Returns its position in the list, from 1, or 0 if memory ran out. */
static size_t find_directive(struct directives *directives, uint32_t body_id)
{
        size_t position = hashmap_get(&directives->positions_by_body, body_id);
        if (position)
                return position;

        struct region region = { .body_id = body_id,
                                 .function = name_function(directives, body_id) };
        find_first_line(directives->timeline->profile->session, &region);
        move_to_directive(&directives->source, &region);

        uint64_t line = region.file_id ? hashmap_pair(region.file_id, region.line) : body_id;
        position = hashmap_get(&directives->positions_by_line, line) ?: directives->list.count + 1;
        if (!region.function ||
            (position > directives->list.count && vector_push(&directives->list, region) < 0) ||
            hashmap_put(&directives->positions_by_line, line, position) < 0 ||
            hashmap_put(&directives->positions_by_body, body_id, position) < 0)
                return 0;
        return position;
}

static int count_member(struct finder *finder, struct tally *tally, uint32_t track_id)
{
        uint64_t key = hashmap_pair(tally - finder->tallies.items, track_id);

        tally->region.thread_count += !hashmap_get(&finder->members, key);
        return hashmap_put(&finder->members, key, /* value= */ true);
}

/* Counts some of a thread's time for the region that its stack is in. Returns NULL if memory ran
 * out. The thread that begins a region is in it throughout, so the longest time is the region's. */
static struct tally *add_time(struct finder *finder, const struct thread_track *track,
                              uint32_t body_id, uint64_t ns, bool is_waiting)
{
        size_t directive = find_directive(finder->directives, body_id);
        if (!directive)
                return NULL;

        size_t position = hashmap_get(&finder->positions, directive) ?: finder->tallies.count + 1;
        struct tally fresh = { .region = finder->directives->list.items[directive - 1] };
        if (position > finder->tallies.count &&
            (vector_push(&finder->tallies, fresh) < 0 ||
             hashmap_put(&finder->positions, directive, position) < 0))
                return NULL;

        struct tally *tally = &finder->tallies.items[position - 1];
        if (tally->track_id != track->row.id) {
                tally->track_id = track->row.id;
                tally->track_ns = 0;
                if (count_member(finder, tally, track->row.id) < 0)
                        return NULL;
        }

        tally->track_ns += ns;
        tally->busy_ns += is_waiting ? 0 : ns;
        tally->region.process = track->process;
        tally->region.wall_ns = MAX(tally->region.wall_ns, tally->track_ns);
        return tally;
}

static int add_membership(struct tally *tally, const struct thread_track *track, uint64_t time_ns)
{
        return vector_push(&tally->signs.memberships,
                           (struct membership){ .time_ns = time_ns, .track_id = track->row.id });
}

static int add_sample(struct finder *finder, const struct thread_track *track,
                      const struct track_sample *sample)
{
        const struct stack_role *role = timeline_sample_role(finder->timeline, sample);
        uint64_t period_ns = thread_track_period_ns(track);
        if (!role->region_id)
                return 0;

        struct tally *tally = add_time(finder, track, role->region_id, sample->count * period_ns,
                                       role->is_spinning);
        if (!tally || add_membership(tally, track, sample->time_ns) < 0)
                return -ENOMEM;
        if (role->is_spinning)
                return 0;

        if (vector_push(&tally->signs.work, (struct work_sample){ .time_ns = sample->time_ns }) < 0)
                return -ENOMEM;
        return work_add_sample(&tally->pieces, &finder->rounds, track, sample, period_ns);
}

static int add_track(struct finder *finder, const struct thread_track *track)
{
        vector_foreach(sample, &track->samples)
                if (add_sample(finder, track, sample) < 0)
                        return -ENOMEM;

        vector_foreach(wait, &track->waits) {
                const struct stack_role *role = timeline_wait_role(finder->timeline, wait);
                uint64_t ns = span_ns(span_within(wait_whole(wait), track->life));
                bool is_waiting = role->is_spinning || (wait->kind == WAIT_FUTEX && role->awaited);

                if (!role->region_id || !ns)
                        continue;

                struct tally *tally = add_time(finder, track, role->region_id, ns, is_waiting);
                if (!tally || add_membership(tally, track, wait->start_ns) < 0)
                        return -ENOMEM;
        }
        return 0;
}

/* A worker is woken as a region starts, or at a barrier that it has waited at since the round
 * before. The two look alike, so a wake-up speaks for both rounds. */
static int add_wake_ups(struct finder *finder, const struct thread_track *track)
{
        const struct timeline *timeline = finder->timeline;

        vector_foreach(wait, &track->waits) {
                uint32_t body_id = timeline->roles.of_nodes.items[wait->waker_node_id].region_id;
                bool is_for_team = wait->kind == WAIT_START ||
                                   (wait->kind == WAIT_FUTEX &&
                                    timeline_wait_role(timeline, wait)->awaited == AWAITS_TEAM);
                if (!body_id || !is_for_team)
                        continue;

                size_t directive = hashmap_get(&finder->directives->positions_by_body, body_id);
                size_t position = hashmap_get(&finder->positions, directive);
                if (!position)
                        continue;

                struct tally *tally = &finder->tallies.items[position - 1];
                if (add_membership(tally, track, wait->start_ns) < 0 ||
                    add_membership(tally, track, wait_blocked(wait).until_ns) < 0)
                        return -ENOMEM;
        }
        return 0;
}

/* The thread that begins a region, and the workers that were alive halfway through its work. */
static uint32_t count_pool(const struct finder *finder, const struct tally *tally)
{
        uint32_t count = 1;
        if (tally->signs.work.count == 0)
                return 0;

        uint64_t time_ns = tally->signs.work.items[tally->signs.work.count / 2].time_ns;
        vector_foreach(id, &finder->worker_ids) {
                struct span life = finder->timeline->tracks.items[*id].life;

                count += life.from_ns <= time_ns && time_ns < life.until_ns;
        }
        return count;
}

static int judge_region(struct finder *finder, struct tally *tally)
{
        struct region *region = &tally->region;

        int r = idle_members_find(finder->timeline, &finder->rounds, &tally->signs, &tally->pieces);
        if (r < 0)
                return r;

        vector_foreach(piece, &tally->pieces)
                if (piece->is_idle && count_member(finder, tally, piece->track_id) < 0)
                        return -ENOMEM;

        r = imbalance_judge(finder->timeline, &finder->rounds, &tally->pieces, &region->imbalance);
        if (r < 0)
                return r;

        /* A worker that waits for the end of a region has left it, so its stack does not say which
         * region that is. Its waiting is what remains of the region's time. */
        region->waiting_ns = region->thread_count * region->wall_ns - tally->busy_ns;
        region->pool_size = count_pool(finder, tally);
        imbalance_limit(&region->imbalance, region->waiting_ns, region->thread_count);
        return 0;
}

static int add_process(const struct hand_overs *hand_overs, struct directives *directives,
                       const u32_vector *track_ids, region_vector *out)
{
        _cleanup_(finder_free) struct finder finder = { .timeline = hand_overs->timeline,
                                                        .directives = directives };

        int r = rounds_find(hand_overs, track_ids, /* are_ranks= */ false, &finder.rounds);
        if (r < 0)
                return r;

        vector_foreach(id, track_ids) {
                r = add_track(&finder, &finder.timeline->tracks.items[*id]);
                if (r < 0)
                        return r;
        }

        vector_foreach(id, track_ids) {
                const struct thread_track *track = &finder.timeline->tracks.items[*id];

                if (has_stack(finder.timeline, track, is_of_worker) &&
                    (vector_push(&finder.worker_ids, *id) < 0 || add_wake_ups(&finder, track) < 0))
                        return -ENOMEM;
        }

        vector_foreach(tally, &finder.tallies) {
                r = judge_region(&finder, tally);
                if (r < 0)
                        return r;
                if (vector_push(out, tally->region) < 0)
                        return -ENOMEM;
        }
        return 0;
}

static int compare_processes(const void *left, const void *right, void *context)
{
        const struct thread_track *tracks = context;
        uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;

        return COMPARE(tracks[a].process->id, tracks[b].process->id) ?: COMPARE(a, b);
}

static int compare_regions(const void *left, const void *right)
{
        const struct region *a = left, *b = right;

        return COMPARE(b->wall_ns, a->wall_ns) ?: COMPARE(a->body_id, b->body_id);
}

int regions_find(const struct hand_overs *hand_overs, region_vector *out, struct arena *arena,
                 struct error *err)
{
        const struct timeline *timeline = hand_overs->timeline;
        struct thread_track *tracks = timeline->tracks.items;
        _cleanup_(directives_free) struct directives directives = { .timeline = timeline,
                                                                    .arena = arena };
        _cleanup_vector_ u32_vector ids = { 0 };
        int r;

        assert(out->count == 0);

        vector_foreach(id, &timeline->order)
                if (track_uses_openmp(timeline, &tracks[*id]) && vector_push(&ids, *id) < 0)
                        return -ENOMEM;
        if (ids.count == 0)
                return 0;

        r = source_load(&directives.source, timeline->profile->session, err);
        if (r < 0)
                return r;

        qsort_r(ids.items, ids.count, sizeof(uint32_t), compare_processes, tracks);
        for (size_t first = 0, end = 0; first < ids.count; first = end) {
                while (end < ids.count &&
                       tracks[ids.items[end]].process == tracks[ids.items[first]].process)
                        end++;

                r = add_process(hand_overs, &directives,
                                &(u32_vector){ .items = ids.items + first, .count = end - first },
                                out);
                if (r < 0)
                        return r;
        }

        vector_sort(out, compare_regions);
        return 0;
}

const char *region_text(const struct session *session, const struct region *region,
                        struct arena *arena)
{
        if (!region->file_id)
                return region->function;
        return arena_printf(arena, "%s at %s:%u", region->function,
                            text_basename(session->files.items[region->file_id].path),
                            region->line);
}
