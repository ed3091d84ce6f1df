#include "query/views/explain/wait_rules.h"

#include <inttypes.h>

#include "lib/base/clock.h"
#include "lib/base/numbers.h"
#include "lib/base/text.h"

/* Below these, starting a program can account for the wait. */
#define SHORTEST_WAIT_S 0.02
#define SHORTEST_UNEXPLAINED_S 0.1
#define SHORTEST_RUN_S 0.25

static double seconds(uint64_t ns)
{
        return (double)ns / NS_PER_S;
}

/* Without --threads, only the target as a whole can be held against the clock. */
static bool has_whole_target(const struct profile *profile)
{
        const struct filter *filter = profile->filter;
        const struct session *session = profile->session;

        return (text_equal(session->row.mode, "launch") ||
                text_equal(session->row.mode, "attach")) &&
               !session->origin.inputs && session->row.cpu_time_ns != NOT_MEASURED &&
               !filter->processes && !filter->threads && !filter->cpus.count && !filter->modules &&
               !filter_has_patterns(filter) && !filter_selects_groups(filter);
}

/* The time in stretches that have no sample. Each must be long enough for a running thread to have
 * had several, even on a busy machine. */
static double silent_s(const struct profile *profile)
{
        const struct session *session = profile->session;
        const uint64_t step_ns = MAX(profile->bucket_ns, 100 * NS_PER_MS), most_steps = 1 << 24;
        struct time_range span = profile_span(profile);
        uint64_t count = session->row.duration_ns / step_ns + 1, silent_ns = 0;
        _cleanup_vector_ byte_vector has_samples = { 0 };

        if (count > most_steps || (double)session->row.frequency * seconds(step_ns) < 50 ||
            vector_extend_to(&has_samples, count) < 0)
                return 0;

        vector_foreach(sample, &profile->samples)
                has_samples.items[MIN(sample->time_ns / step_ns, count - 1)] = true;

        for (uint64_t i = 0; i + 1 < count; i++) {
                uint64_t since_ns = session->row.started_ns + i * step_ns;
                struct time_range step = { since_ns, since_ns + step_ns };

                if (!has_samples.items[i])
                        silent_ns += session_covered_ns(session, time_range_overlap(step, span));
        }

        /* Each sample that --mine left out may have been in one of those stretches. */
        double left_out = (double)(profile->whole.samples - profile->shown.samples);
        return fmax(seconds(silent_ns) - left_out * seconds(step_ns), 0);
}

double inquiry_blocked_s(const struct inquiry *inquiry)
{
        if (inquiry->threads)
                return seconds(inquiry->threads->path.times.ns[STATE_WAITING]);
        return has_whole_target(inquiry->profile) ? silent_s(inquiry->profile) : 0;
}

double inquiry_unexplained_s(const struct inquiry *inquiry)
{
        const struct profile *profile = inquiry->profile;
        if (!has_whole_target(profile) || session_has_threads(inquiry->session))
                return 0;

        double cpu_s = profile_seconds(profile, &profile->whole);
        if (!filter_selects(profile->filter))
                cpu_s = seconds(inquiry->session->row.cpu_time_ns);
        return fmax(seconds(profile_length_ns(profile)) - cpu_s, silent_s(profile));
}

/* Samples do not tell a blocked thread from one that is kept from a CPU, as any may be on a busy
 * machine. So it takes four fifths of the time, unless whole stretches are silent. */
static int check_wall_time(struct inquiry *inquiry, const struct rule *rule)
{
        const struct profile *profile = inquiry->profile;
        double wall_s = seconds(profile_length_ns(profile)), off_s = inquiry_unexplained_s(inquiry);

        if (off_s < SHORTEST_UNEXPLAINED_S || wall_s < SHORTEST_RUN_S ||
            (off_s < wall_s * 4 / 5 && silent_s(profile) < wall_s / 10))
                return 0;

        double cpu_s =
                profile->whole.weight ? profile_seconds(profile, &profile->whole) : wall_s - off_s;
        struct explained finding = {
                .kind = rule->kind,
                .seconds = off_s,
                .percent = 100 * off_s / wall_s,
                .whole = "wall time",
                .text = "no thread is on a CPU: the program is blocked, or is kept from one",
                .evidence = inquiry_format(inquiry, "%s passed, with %s of CPU time",
                                           format_seconds(wall_s).text, format_seconds(cpu_s).text),
                .advice = "record again with --threads, which shows each wait, its line and what "
                          "it is for",
                .command = "info",
        };
        return vector_push(&inquiry->out->findings, finding);
}

/* The waits of one kind at one line that lie on the critical path. */
struct path_waits {
        const struct wait_row *longest;
        uint64_t longest_ns;
        const struct location_row *site;
        uint64_t ns;
        uint64_t count;
        uint32_t object_id; /* the one that was waited on longest */
        uint64_t object_ns;
        uint32_t object_count;
};

struct wait_groups {
        struct interner keys;
        VECTOR(struct path_waits) list;
        struct hashmap object_ns; /* by group and object */
        struct hashmap sites;     /* by node */
};

static void wait_groups_free(struct wait_groups *groups)
{
        interner_free(&groups->keys);
        vector_free(&groups->list);
        hashmap_free(&groups->object_ns);
        hashmap_free(&groups->sites);
}

static int add_segment(struct inquiry *inquiry, const struct path_segment *segment,
                       struct wait_groups *groups)
{
        const struct thread_track *track =
                &inquiry->threads->timeline.tracks.items[segment->track_id];
        size_t begun = vector_count_up_to(&track->waits, start_ns, segment->span.from_ns);
        if (begun == 0)
                return 0;

        const struct wait_row *wait = &track->waits.items[begun - 1];
        const struct location_row *site =
                hashmap_get_pointer(&groups->sites, wait->node_id)
                        ?: own_code_nearest_to_node(&inquiry->own, inquiry->session, wait->node_id)
                                   ?: wait_site_of_node(inquiry->session, wait->node_id);
        uint32_t key[] = { wait->kind, site ? site->function_id : 0, site ? site->line : 0 }, index;

        if ((site && hashmap_put_pointer(&groups->sites, wait->node_id, (void *)site) < 0) ||
            interner_add(&groups->keys, key, sizeof(key), &index) < 0 ||
            vector_extend_to(&groups->list, index + 1) < 0)
                return -ENOMEM;

        struct path_waits *group = &groups->list.items[index];
        uint64_t ns = span_ns(segment->span), pair = hashmap_pair(index, wait->object_id);
        group->site = site;
        group->ns += ns;
        group->count++;
        if (ns > group->longest_ns) {
                group->longest = wait;
                group->longest_ns = ns;
        }
        if (!wait->object_id)
                return 0;

        uint64_t known_ns = hashmap_get(&groups->object_ns, pair);
        group->object_count += !known_ns;
        if (known_ns + ns > group->object_ns) {
                group->object_id = wait->object_id;
                group->object_ns = known_ns + ns;
        }
        return hashmap_put(&groups->object_ns, pair, known_ns + ns);
}

static const struct wait_words {
        const char *text;
        const char *advice;
} wait_words[WAIT_KIND_COUNT] = {
        [WAIT_SLEEP] = { "sleeps", "wait for the event itself, or sleep for less" },
        [WAIT_DISK] = { "waits for the disk",
                        "sync less often, move larger pieces, or use a faster file system" },
        [WAIT_PIPE] = { "waits on a pipe", "record the other end too, since that sets the pace" },
        [WAIT_SOCKET] = { "waits on a socket",
                          "a client can send fewer requests, or several at once; a server that "
                          "waits for them is only idle" },
        [WAIT_POLL] = { "waits for input or a timeout",
                        "see what it polls, and the timeout; a server that waits for requests is "
                        "only idle" },
        [WAIT_FUTEX] = { "waits until a timeout, or for something that was not recorded",
                         "see why nothing of the program's wakes it sooner" },
        [WAIT_CHILD] = { "waits for a process that was not recorded", "record that process too" },
};

static struct explained describe_waits(struct inquiry *inquiry, const struct rule *rule,
                                       const struct path_waits *group, double wall_s)
{
        const struct timeline *timeline = &inquiry->threads->timeline;
        const struct wait_words *words = &wait_words[group->longest->kind];
        const char *object =
                wait_object_text(&timeline->objects.items[group->object_id], &inquiry->out->arena);
        const char *on = object ? inquiry_format(inquiry, " on %s", object) : "";

        if (group->object_count > 1)
                on = inquiry_format(inquiry, "%s and %u more", on, group->object_count - 1);

        return (struct explained){
                .kind = rule->kind,
                .seconds = seconds(group->ns),
                .percent = 100 * seconds(group->ns) / wall_s,
                .whole = "wall time",
                .text = inquiry_format(inquiry, "the program %s%s", words->text ?: rule->text,
                                       inquiry_place_text(inquiry, group->site)),
                .evidence = inquiry_format(
                        inquiry, "%s wait%s in %s%s, of up to %s, on the critical path",
                        format_integer(group->count).text, group->count > 1 ? "s" : "",
                        kernel_work_of_wait(inquiry->session, group->longest).name, on,
                        format_seconds(seconds(group->longest_ns)).text),
                .advice = words->advice ?: rule->advice,
                .command = "report --measure wait --by syscall,object,line --mine",
                .place = code_place_of(group->site),
        };
}

static int compare_groups(const void *left, const void *right)
{
        const struct path_waits *a = left, *b = right;
        return COMPARE(b->ns, a->ns) ?: COMPARE(a->longest->id, b->longest->id);
}

/* Only waits on the critical path hold the program up. An idle worker's do not. */
static int check_critical_path(struct inquiry *inquiry, const struct rule *rule)
{
        const struct critical_path *path = &inquiry->threads->path;
        _cleanup_(wait_groups_free) struct wait_groups groups = { 0 };
        double wall_s = seconds(path->total_ns), all_s = inquiry_blocked_s(inquiry);
        double least_s = fmax(wall_s / 10, SHORTEST_WAIT_S);

        if (all_s < least_s)
                return 0;

        vector_foreach(segment, &path->segments)
                if (segment->state == STATE_WAITING && add_segment(inquiry, segment, &groups) < 0)
                        return -ENOMEM;
        vector_sort(&groups.list, compare_groups);

        vector_foreach(group, &groups.list) {
                bool is_enough = seconds(group->ns) >= least_s;
                if (!is_enough && group > groups.list.items)
                        break;

                struct explained finding = describe_waits(inquiry, rule, group, wall_s);
                if (!is_enough) {
                        finding.text = inquiry_format(
                                inquiry,
                                "the program is blocked in many places; for %s of that, %s",
                                format_seconds(finding.seconds).text, finding.text);
                        finding.seconds = all_s;
                        finding.percent = 100 * all_s / wall_s;
                }
                if (vector_push(&inquiry->out->findings, finding) < 0)
                        return -ENOMEM;
        }
        return 0;
}

int check_waiting(struct inquiry *inquiry, const struct rule *rule)
{
        return inquiry->threads ? check_critical_path(inquiry, rule)
                                : check_wall_time(inquiry, rule);
}

int check_threads(struct inquiry *inquiry, _unused_ const struct rule *rule)
{
        static const char *const advice[] = {
                [FINDING_IMBALANCE] = "share the work out in smaller pieces, as they are needed: "
                                      "schedule(dynamic) in OpenMP",
                [FINDING_CHURN] = "keep a pool of threads, and hand them the work",
                [FINDING_CONTENTION] = "hold the lock for less, or give each thread data of its "
                                       "own and combine them at the end",
                [FINDING_SPINNING] = "block instead, or even out the work that the others wait for",
                [FINDING_OVERSUBSCRIPTION] =
                        "run no more busy threads than there are CPUs, counting "
                        "those of libraries",
                [FINDING_SERIAL] =
                        "make that part parallel or shorter; more threads do not help it",
                [FINDING_STARVATION] = "record again when the machine is quiet",
                [FINDING_THROTTLING] = "raise the quota, or run no more threads than it pays for",
        };

        if (!inquiry->threads)
                return 0;

        vector_foreach(found, &inquiry->threads->findings) {
                struct explained finding = {
                        .kind = finding_kind_name(found->kind),
                        .seconds = seconds(found->ns),
                        .percent = NAN,
                        .text = inquiry_format(inquiry, "%s", found->text),
                        .advice = advice[found->kind],
                        .command = "threads",
                        .place = found->place,
                };

                if (vector_push(&inquiry->out->findings, finding) < 0)
                        return -ENOMEM;
        }
        return 0;
}
