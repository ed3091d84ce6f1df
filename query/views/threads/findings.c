/* Findings about threads. Each needs a good share of the wall time to be at stake, so that a
 * healthy program has none. */

#include <inttypes.h>
#include <stdarg.h>

#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "query/views/function_names.h"
#include "query/views/threads/threads.h"

enum {
        SHORTEST_RANGE_MS = 20,
        FEWEST_SHORT_THREADS = 20
};

const char *finding_kind_name(enum finding_kind kind)
{
        static const char *const names[] = {
                [FINDING_IMBALANCE] = "imbalance",
                [FINDING_CHURN] = "churn",
                [FINDING_CONTENTION] = "contention",
                [FINDING_SPINNING] = "spinning",
                [FINDING_OVERSUBSCRIPTION] = "oversubscription",
                [FINDING_SERIAL] = "serial",
                [FINDING_STARVATION] = "starvation",
                [FINDING_THROTTLING] = "throttling",
        };

        return names[kind];
}

bool threads_can_be_judged(const struct threads *threads)
{
        return threads->timeline.order.count > 0 &&
               threads->concurrency.known_ns >= SHORTEST_RANGE_MS * NS_PER_MS;
}

static double seconds(uint64_t ns)
{
        return (double)ns / NS_PER_S;
}

static double percent_of_wall(const struct threads *threads, uint64_t ns)
{
        return 100 * seconds(ns) / seconds(threads->concurrency.known_ns);
}

static double percent_of_cpu(const struct threads *threads, uint64_t ns)
{
        return 100 * seconds(ns) / seconds(MAX(state_times_on_cpu(&threads->times), 1));
}

static _printf_(3, 4) int add(struct threads *threads, struct finding finding, const char *format,
                              ...)
{
        char text[1024];
        va_list arguments;

        va_start(arguments, format);
        vsnprintf(text, sizeof(text), format, arguments);
        va_end(arguments);

        finding.text = arena_strdup(&threads->arena, text);
        return finding.text ? vector_push(&threads->findings, finding) : -ENOMEM;
}

static struct code_place place_of_function(const struct threads *threads, uint32_t id)
{
        const struct function_row *function =
                &threads->timeline.profile->session->functions.items[id];

        return (struct code_place){ id, function->file_id, function->file_id ? function->line : 0 };
}

static const char *function_name(const struct threads *threads, uint32_t id)
{
        const struct profile *profile = threads->timeline.profile;

        return name_as_shown(profile, profile->session->functions.items[id].name);
}

/* Other work on the machine makes the wall time longer, but no finding less true. */
static bool is_worth_balancing(const struct threads *threads, const struct imbalance *imbalance)
{
        const struct cpu_waits *waits = &threads->cpu_waits;
        uint64_t known_ns = threads->concurrency.known_ns;
        uint64_t own_ns = known_ns - MIN(waits->other_work_ns + waits->throttled_ns, known_ns);

        return imbalance->rounds && imbalance_percent(imbalance) >= 15 &&
               imbalance->excess_ns >= own_ns / 100 * 3;
}

/* `member` is "thread" or "rank". */
static int add_imbalance(struct threads *threads, const struct imbalance *imbalance,
                         struct code_place place, const char *where, const char *member)
{
        const char *straggler = threads->timeline.tracks.items[imbalance->straggler_id].label;
        const char *caveat = imbalance->has_all_rounds ? "" : " that could be told apart";
        double ratio = (double)imbalance->longest_ns /
                       (double)MAX(imbalance->longest_ns - imbalance->excess_ns, 1);
        char rounds[256];

        if (!where)
                return -ENOMEM;

        if (imbalance->rounds == 1)
                snprintf(rounds, sizeof(rounds), "%.99s did", straggler);
        else if (imbalance->straggler_rounds * 3 > imbalance->rounds * 2)
                snprintf(rounds, sizeof(rounds), "%.99s finished last in %u of %u rounds%s, with",
                         straggler, imbalance->straggler_rounds, imbalance->rounds, caveat);
        else
                snprintf(rounds, sizeof(rounds), "over %u rounds%s, the last %s to finish did",
                         imbalance->rounds, caveat, member);
        return add(threads,
                   (struct finding){
                           .kind = FINDING_IMBALANCE, .ns = imbalance->excess_ns, .place = place },
                   "imbalance %.500s: %s %.1f times an even share; even shares would save up to %s",
                   where, rounds, ratio, threads_format_time(imbalance->excess_ns).text);
}

static int check_team(struct threads *threads, const struct team *team)
{
        const char *function = function_name(threads, team->function_id);
        struct code_place place = place_of_function(threads, team->function_id);
        uint64_t on_path_ns = 0;

        if (!is_worth_balancing(threads, &team->imbalance))
                return 0;

        /* Ranks hand over by polling, which the critical path cannot follow. */
        if (team->is_of_ranks)
                return add_imbalance(threads, &team->imbalance, place,
                                     arena_printf(&threads->arena, "between %zu MPI ranks, in %s",
                                                  team->track_ids.count, function),
                                     "rank");

        vector_foreach(id, &team->track_ids)
                on_path_ns += state_times_on_cpu(&threads->path.by_track.items[*id]);
        if (on_path_ns < team->imbalance.excess_ns)
                return 0;

        return add_imbalance(threads, &team->imbalance, place,
                             arena_printf(&threads->arena, "in %s", function), "thread");
}

static int check_region(struct threads *threads, const struct region *region)
{
        if (!is_worth_balancing(threads, &region->imbalance))
                return 0;

        const char *text = region_text(threads->timeline.profile->session, region, &threads->arena);
        if (!text)
                return -ENOMEM;

        return add_imbalance(threads, &region->imbalance,
                             (struct code_place){ region->body_id, region->file_id, region->line },
                             arena_printf(&threads->arena, "in the parallel region of %s", text),
                             "thread");
}

static bool starts_or_ends_thread(const struct profile *profile, uint32_t call)
{
        for (; call_is_step(call); call = profile->calls.items[call].caller) {
                uint32_t function_id = profile_location(profile, call)->function_id;
                const char *name = profile->session->functions.items[function_id].name;
                if (strstr(name, "pthread_create") || text_equal(name, "do_exit") ||
                    text_equal(name, "ret_from_fork") || text_equal(name, "advise_stack_range"))
                        return true;
        }
        return false;
}

static int check_churn(struct threads *threads)
{
        const struct timeline *timeline = &threads->timeline;
        uint64_t count = 0, life_ns = 0, delay_ns = 0, samples = 0, own_samples = 0;

        vector_foreach(id, &timeline->order) {
                const struct thread_track *track = &timeline->tracks.items[*id];
                bool came_and_went = track->waits.count &&
                                     track->waits.items[0].kind == WAIT_START &&
                                     track->row.end_ns <= timeline->range.until_ns;
                if (!came_and_went || track->thread->tid == track->process->pid ||
                    percent_of_wall(threads, span_ns(track->life)) > 20)
                        continue;

                count++;
                life_ns += span_ns(track->life);
                delay_ns += track->waits.items[0].runnable_ns;
        }
        if (count < FEWEST_SHORT_THREADS)
                return 0;

        vector_foreach(id, &timeline->order)
                vector_foreach(sample, &timeline->tracks.items[*id].samples) {
                        samples += sample->count;
                        if (starts_or_ends_thread(timeline->profile, sample->call))
                                own_samples += sample->count;
                }

        uint64_t cpu_ns = samples ? (uint64_t)((double)state_times_on_cpu(&threads->times) *
                                               (double)own_samples / (double)samples)
                                  : 0;
        return add(threads, (struct finding){ .kind = FINDING_CHURN, .ns = cpu_ns + delay_ns },
                   "thread churn: %" PRIu64
                   " short threads, of %.3g ms on average; starting and ending them took %.1f ms "
                   "of CPU time and %.1f ms of delay, the most that a pool would save",
                   count, 1000 * seconds(life_ns / count), 1000 * seconds(cpu_ns),
                   1000 * seconds(delay_ns));
}

/* Blocked time is held against the wall time, and CPU time against all CPU time. */
static bool is_contended(const struct threads *threads, uint64_t wait_ns, uint64_t cpu_ns)
{
        return percent_of_wall(threads, wait_ns) + percent_of_cpu(threads, cpu_ns) >= 20;
}

/* Whether it is a lock, and is mostly waited for in the function of that use. */
static bool is_lock_of(const struct threads *threads, const struct cause *cause,
                       const struct lock_use *use)
{
        const struct stack_role *role = &threads->timeline.roles.of_nodes.items[cause->node_id];
        const struct session *session = threads->timeline.profile->session;

        return role->awaited == AWAITS_LOCK && role->site && use->thread_count > 1 &&
               session->locations.items[role->site - 1].function_id == use->function_id;
}

static int check_lock_use(struct threads *threads, const struct lock_use *use)
{
        const struct session *session = threads->timeline.profile->session;
        uint64_t wait_ns = 0;

        vector_foreach(cause, &threads->causes.list)
                wait_ns += is_lock_of(threads, cause, use) ? cause->wait_ns : 0;
        if (use->thread_count < 2 || !is_contended(threads, wait_ns, use->cpu_ns))
                return 0;

        const char *site = location_text(session, use->site, &threads->arena);
        if (!site)
                return -ENOMEM;

        char blocked[96] = "";
        if (wait_ns >= NS_PER_MS)
                snprintf(blocked, sizeof(blocked), ", and were blocked on it for %s",
                         threads_format_time(wait_ns).text);
        return add(threads,
                   (struct finding){ .kind = FINDING_CONTENTION,
                                     .ns = use->cpu_ns + wait_ns,
                                     .place = code_place_of(use->site) },
                   "lock contention at %s: %u threads spent %s, or %.0f%% of the CPU time, on "
                   "taking and releasing a lock there%s",
                   site, use->thread_count, threads_format_time(use->cpu_ns).text,
                   percent_of_cpu(threads, use->cpu_ns), blocked);
}

static int check_lock(struct threads *threads, const struct cause *cause)
{
        const struct session *session = threads->timeline.profile->session;
        if (!text_equal(cause->kind, "lock") || cause->waits < 2 ||
            !is_contended(threads, cause->wait_ns, /* cpu_ns= */ 0))
                return 0;

        vector_foreach(use, &threads->lock_uses)
                if (is_lock_of(threads, cause, use))
                        return 0;

        const char *taken = wait_site_text(session, cause->node_id, &threads->arena);
        const char *released = wait_site_text(session, cause->waker_node_id, &threads->arena);
        return add(
                threads,
                (struct finding){
                        .kind = FINDING_CONTENTION,
                        .ns = cause->wait_ns,
                        .place = code_place_of(wait_site_of_node(session, cause->node_id)) },
                "lock contention on %s: %zu thread%s waited %" PRIu64 " times, %s in all%s%s%s%s",
                cause->name, cause->waiter_ids.count, cause->waiter_ids.count > 1 ? "s" : "",
                cause->waits, threads_format_time(cause->wait_ns).text, taken ? ", mostly at " : "",
                taken ?: "", released ? ", for a release at " : "", released ?: "");
}

static int check_spinning(struct threads *threads)
{
        uint64_t spin_ns = threads->times.ns[STATE_SPINNING];
        uint64_t cpu_ns = state_times_on_cpu(&threads->times);
        const struct thread_track *most = NULL;

        vector_foreach(id, &threads->timeline.order) {
                const struct thread_track *track = &threads->timeline.tracks.items[*id];

                if (!most || track->times.ns[STATE_SPINNING] > most->times.ns[STATE_SPINNING])
                        most = track;
        }
        if (!most || spin_ns <= cpu_ns / 10 || percent_of_wall(threads, spin_ns) < 5)
                return 0;

        return add(threads, (struct finding){ .kind = FINDING_SPINNING, .ns = spin_ns },
                   "spinning: %s, or %.0f%% of the CPU time, went on busy waits, most of all in %s",
                   threads_format_time(spin_ns).text, percent_of_cpu(threads, spin_ns),
                   most->label);
}

/* The CPUs that were used stand for those that the target may use. */
static int check_oversubscription(struct threads *threads)
{
        const u64_vector *ready_ns = &threads->concurrency.ready_ns;
        size_t cpus = threads->timeline.used_cpu_count;
        uint64_t crowded_ns = 0;
        double thread_seconds = 0;

        for (size_t count = MAX(cpus + 2, cpus * 3 / 2); count < ready_ns->count; count++) {
                crowded_ns += ready_ns->items[count];
                thread_seconds += (double)count * seconds(ready_ns->items[count]);
        }
        if (cpus == 0 || percent_of_wall(threads, crowded_ns) < 30)
                return 0;

        return add(threads,
                   (struct finding){ .kind = FINDING_OVERSUBSCRIPTION,
                                     .ns = threads->times.ns[STATE_RUNNABLE] },
                   "too many threads: for %.0f%% of the time, about %.0f were ready to run on %zu "
                   "CPU%s, and they waited %s in all for one",
                   percent_of_wall(threads, crowded_ns), thread_seconds / seconds(crowded_ns), cpus,
                   cpus > 1 ? "s" : "",
                   threads_format_time(threads->times.ns[STATE_RUNNABLE]).text);
}

/* The critical path matters most. Where it is not held up, threads beside it still may be: those of
 * a server, say, whose main thread sleeps. `plight` goes on from "the target was". */
static int check_held(struct threads *threads, enum cpu_holder holder, enum finding_kind kind,
                      const char *title, const char *plight)
{
        uint64_t path_ns = threads->path.total_ns;
        uint64_t ns = cpu_waits_notable_ns(&threads->cpu_waits, holder, path_ns);
        struct longest_delay delay = cpu_waits_longest_delay(&threads->delayed, holder);
        const char *caveat = threads->cpu_waits.may_be_quota && holder == HELD_BY_OTHER_WORK
                                     ? ", or a CPU quota held it; this session is too old to tell"
                                     : "";
        char others[64] = "";

        if (ns)
                return add(threads, (struct finding){ .kind = kind, .ns = ns },
                           "%s: for %s, or %.0f%% of the critical path, the target was %s%s", title,
                           threads_format_time(ns).text, 100 * seconds(ns) / seconds(path_ns),
                           plight, caveat);
        if (!delay.track)
                return 0;

        if (delay.thread_count > 1)
                snprintf(others, sizeof(others), "; it is the worst of %zu such threads",
                         delay.thread_count);
        return add(threads, (struct finding){ .kind = kind, .ns = delay.ns },
                   "%s: for %s, or %.0f%% of its life, %.99s was %s%s%s", title,
                   threads_format_time(delay.ns).text,
                   100 * seconds(delay.ns) / seconds(span_ns(delay.track->life)),
                   delay.track->label, plight, caveat, others);
}

static int check_cpu_waits(struct threads *threads)
{
        int r = check_held(threads, HELD_BY_QUOTA, FINDING_THROTTLING, "CPU quota",
                           "throttled because its cgroup had used up its CPU quota (cpu.max, "
                           "CPUQuota= or a container's CPU limit)");
        if (r < 0)
                return r;

        return check_held(threads, HELD_BY_OTHER_WORK, FINDING_STARVATION, "busy machine",
                          "ready to run while other work had the CPU");
}

/* A program that is never parallel has no serial phase to speak of. */
static int check_serial_phases(struct threads *threads)
{
        const struct serial *serial = &threads->serial;
        uint64_t parallel_ns = 0, cpu_ns = state_times_on_cpu(&threads->path.times);

        vector_foreach(team, &threads->balance.teams)
                parallel_ns += team->imbalance.longest_ns;
        vector_foreach(region, &threads->regions)
                parallel_ns += region->imbalance.longest_ns;
        if (parallel_ns < cpu_ns * 3 / 100 || !parallel_ns || serial->ns < cpu_ns / 4 ||
            percent_of_wall(threads, serial->ns) < 5)
                return 0;

        return add(threads,
                   (struct finding){ .kind = FINDING_SERIAL,
                                     .ns = serial->ns,
                                     .place = place_of_function(threads, serial->function_id) },
                   "serial phases: one thread worked alone for %s, or %.0f%% of the time, most "
                   "of all %s in %s",
                   threads_format_time(serial->ns).text, percent_of_wall(threads, serial->ns),
                   threads->timeline.tracks.items[serial->track_id].label,
                   function_name(threads, serial->function_id));
}

static int compare_findings(const void *left, const void *right)
{
        return COMPARE(((const struct finding *)right)->ns, ((const struct finding *)left)->ns);
}

int threads_add_findings(struct threads *threads)
{
        int r;

        if (!threads_can_be_judged(threads))
                return 0;

        vector_foreach(team, &threads->balance.teams) {
                r = check_team(threads, team);
                if (r < 0)
                        return r;
        }

        vector_foreach(region, &threads->regions) {
                r = check_region(threads, region);
                if (r < 0)
                        return r;
        }

        vector_foreach(use, &threads->lock_uses) {
                r = check_lock_use(threads, use);
                if (r < 0)
                        return r;
        }

        vector_foreach(cause, &threads->causes.list) {
                r = check_lock(threads, cause);
                if (r < 0)
                        return r;
        }

        r = check_churn(threads);
        if (r < 0)
                return r;

        r = check_spinning(threads);
        if (r < 0)
                return r;

        r = check_oversubscription(threads);
        if (r < 0)
                return r;

        r = check_cpu_waits(threads);
        if (r < 0)
                return r;

        r = check_serial_phases(threads);
        if (r < 0)
                return r;

        vector_sort(&threads->findings, compare_findings);
        return 0;
}
