/* Findings about threads. Each needs a good share of the wall time to be at stake, so that a
 * healthy program has none. */

#include <inttypes.h>
#include <stdarg.h>

#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "query/views/threads/threads.h"

enum {
        SHORTEST_RANGE_MS = 20,
        FEWEST_SHORT_THREADS = 20
};

static double seconds(uint64_t ns)
{
        return (double)ns / NS_PER_S;
}

static double percent_of_wall(const struct threads *threads, uint64_t ns)
{
        return 100 * seconds(ns) / seconds(threads->concurrency.known_ns);
}

static _printf_(4, 5) int add(struct threads *threads, enum finding_kind kind, uint64_t ns,
                              const char *format, ...)
{
        char text[1024];
        va_list arguments;

        va_start(arguments, format);
        vsnprintf(text, sizeof(text), format, arguments);
        va_end(arguments);

        const char *kept = arena_strdup(&threads->arena, text);
        if (!kept)
                return -ENOMEM;

        return vector_push(&threads->findings,
                           (struct finding){ .kind = kind, .text = kept, .ns = ns });
}

static const char *function_name(const struct threads *threads, uint32_t id)
{
        return threads->timeline.profile->session->functions.items[id].name;
}

static int check_balance(struct threads *threads, const struct team *team)
{
        uint64_t on_path_ns = 0;

        vector_foreach(id, &team->track_ids)
                on_path_ns += state_times_on_cpu(&threads->path.by_track.items[*id]);
        if (team->excess_ns < team->longest_ns * 15 / 100 ||
            percent_of_wall(threads, team->excess_ns) < 3 || on_path_ns < team->excess_ns ||
            !team->rounds)
                return 0;

        const char *straggler = threads->timeline.tracks.items[team->straggler_id].label;
        const char *function = function_name(threads, team->function_id);
        double ratio = (double)team->longest_ns / (double)(team->longest_ns - team->excess_ns);
        char rounds[256] = "";

        if (team->rounds == 1)
                snprintf(rounds, sizeof(rounds), "%.99s did %.1f times an even share", straggler,
                         ratio);
        else if (team->straggler_rounds * 2 > team->rounds)
                snprintf(rounds, sizeof(rounds),
                         "%.99s finished last in %u of %u rounds, with %.1f times an even share",
                         straggler, team->straggler_rounds, team->rounds, ratio);
        else
                snprintf(rounds, sizeof(rounds),
                         "over %u rounds, the last thread to finish did %.1f times an even share",
                         team->rounds, ratio);
        return add(threads, FINDING_IMBALANCE, team->excess_ns,
                   "imbalance in %s: %s; even shares would save up to %.2f s", function, rounds,
                   seconds(team->excess_ns));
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
        return add(threads, FINDING_CHURN, cpu_ns + delay_ns,
                   "thread churn: %" PRIu64
                   " short threads, of %.3g ms on average; starting and ending them took %.1f ms "
                   "of CPU time and %.1f ms of delay, the most that a pool would save",
                   count, 1000 * seconds(life_ns / count), 1000 * seconds(cpu_ns),
                   1000 * seconds(delay_ns));
}

static int check_lock(struct threads *threads, const struct cause *cause)
{
        const struct session *session = threads->timeline.profile->session;
        if (!text_equal(cause->kind, "lock") || cause->waits < 2 ||
            percent_of_wall(threads, cause->wait_ns) < 20)
                return 0;

        const char *taken = wait_site_text(session, cause->node_id, &threads->arena);
        const char *released = wait_site_text(session, cause->waker_node_id, &threads->arena);
        return add(threads, FINDING_CONTENTION, cause->wait_ns,
                   "lock contention on %s: %zu thread%s waited %" PRIu64
                   " times, %.2f s in all%s%s%s%s",
                   cause->name, cause->waiter_ids.count, cause->waiter_ids.count > 1 ? "s" : "",
                   cause->waits, seconds(cause->wait_ns), taken ? ", mostly at " : "", taken ?: "",
                   released ? ", for a release at " : "", released ?: "");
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

        return add(threads, FINDING_SPINNING, spin_ns,
                   "spinning: %.2f s, or %.0f%% of the CPU time, went on busy waits, most of all "
                   "in %s",
                   seconds(spin_ns), 100 * seconds(spin_ns) / seconds(cpu_ns), most->label);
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

        return add(threads, FINDING_OVERSUBSCRIPTION, threads->times.ns[STATE_RUNNABLE],
                   "too many threads: for %.0f%% of the time, about %.0f were ready to run on %zu "
                   "CPU%s, and they waited %.2f s in all for one",
                   percent_of_wall(threads, crowded_ns), thread_seconds / seconds(crowded_ns), cpus,
                   cpus > 1 ? "s" : "", seconds(threads->times.ns[STATE_RUNNABLE]));
}

/* A program that is never parallel has no serial phase to speak of. */
static int check_serial_phases(struct threads *threads)
{
        const struct balance *balance = &threads->balance;
        uint64_t parallel_ns = 0, cpu_ns = state_times_on_cpu(&threads->path.times);

        vector_foreach(team, &balance->teams)
                parallel_ns += team->longest_ns;
        if (parallel_ns < cpu_ns * 3 / 100 || !parallel_ns || balance->serial_ns < cpu_ns / 4 ||
            percent_of_wall(threads, balance->serial_ns) < 5)
                return 0;

        return add(threads, FINDING_SERIAL, balance->serial_ns,
                   "serial phases: one thread worked alone for %.2f s, or %.0f%% of the time, most "
                   "of all %s in %s",
                   seconds(balance->serial_ns), percent_of_wall(threads, balance->serial_ns),
                   threads->timeline.tracks.items[balance->serial_track_id].label,
                   function_name(threads, balance->serial_function_id));
}

static int compare_findings(const void *left, const void *right)
{
        return COMPARE(((const struct finding *)right)->ns, ((const struct finding *)left)->ns);
}

int threads_add_findings(struct threads *threads)
{
        int r;

        if (threads->concurrency.known_ns < SHORTEST_RANGE_MS * NS_PER_MS)
                return 0;

        vector_foreach(team, &threads->balance.teams) {
                r = check_balance(threads, team);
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

        r = check_serial_phases(threads);
        if (r < 0)
                return r;

        vector_sort(&threads->findings, compare_findings);
        return 0;
}
