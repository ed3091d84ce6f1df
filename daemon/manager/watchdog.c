#include "daemon/manager/watchdog.h"

#include <signal.h>

#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/base/process_state.h"
#include "lib/base/text.h"

#define TICK_NS (250 * NS_PER_MS)

/* These count from the recorder's last message. */
#define FIRST_TICK_NS (2 * NS_PER_S)
#define TELL_AFTER_NS (4 * NS_PER_S)
#define TELL_OF_BUSY_START_AFTER_NS (15 * NS_PER_S)
#define CONTINUE_UNASKED_AFTER_NS (10 * NS_PER_S)
#define LONGEST_SILENCE_NS (600 * NS_PER_S)

/* These count from when something was due. */
#define CONTINUE_AFTER_NS (2500 * NS_PER_MS)
#define KILL_AFTER_NS (4 * NS_PER_S)

/* Longer than any sleep of a recorder whose workers are idle too. */
#define LONGEST_IDLE_NS (8 * NS_PER_S)

struct member {
        pid_t pid;
        struct process_state state;
};

/* The recorder, and then its workers and other children. */
struct family {
        VECTOR(struct member) members;
        bool is_whole;
};

static void family_free(struct family *family)
{
        vector_free(&family->members);
}

static int add_member(struct family *family, pid_t pid)
{
        struct member member = { .pid = pid, .state = process_state_read(pid) };

        return vector_push(&family->members, member);
}

static int read_family(pid_t recorder, struct family *family)
{
        _cleanup_free_ char *children = NULL;

        int r = add_member(family, recorder);
        if (r < 0)
                return r;

        r = file_read(&children, /* size= */ NULL, "/proc/%d/task/%d/children", recorder, recorder);
        if (r < 0)
                return r;

        char *rest = children;
        for (pid_t child; (child = (pid_t)strtol(rest, &rest, 10)) > 0;) {
                r = add_member(family, child);
                if (r < 0)
                        return r;
        }
        family->is_whole = true;
        return 0;
}

/* A child that waits in the kernel is an opener that was given up on a stalled mount. The recorder
 * does so as it syncs a session, which its recovery would have to do again. */
static void measure_idleness(struct watchdog *watchdog, const struct family *family)
{
        bool is_busy =
                !family->is_whole || family->members.items[0].state.activity == PROCESS_IN_KERNEL;
        uint64_t cpu_time_ns = 0;

        vector_foreach(member, &family->members) {
                cpu_time_ns += member->state.cpu_time_ns;
                is_busy |= member->state.activity == PROCESS_RUNNABLE;
        }

        is_busy |= cpu_time_ns != watchdog->cpu_time_ns;
        watchdog->idle_ns = is_busy ? 0 : watchdog->idle_ns + TICK_NS;
        watchdog->cpu_time_ns = cpu_time_ns;
}

/* The recorder itself, unless it sleeps while a child is busy or stopped. */
static const struct member *find_cause(const struct family *family)
{
        const struct member *cause = &family->members.items[0];
        if (cause->state.activity != PROCESS_ASLEEP)
                return cause;

        vector_foreach(member, &family->members) {
                if (member->state.activity == PROCESS_RUNNABLE)
                        return member;
                if (member->state.activity == PROCESS_STOPPED)
                        cause = member;
        }
        return cause;
}

static void describe(const struct watchdog *watchdog, const struct family *family, char *text,
                     size_t size)
{
        static const char *const conditions[] = {
                [PROCESS_UNKNOWN] = "is ending",
                [PROCESS_RUNNABLE] = "is busy",
                [PROCESS_ASLEEP] = "does not answer",
                [PROCESS_IN_KERNEL] = "is blocked in the kernel",
                [PROCESS_STOPPED] = "is stopped",
        };
        const struct member *cause = find_cause(family);
        bool is_busy_start = watchdog->is_starting && watchdog->idle_ns < NS_PER_S;

        if (cause->state.activity != PROCESS_STOPPED &&
            watchdog->silent_ns < (is_busy_start ? TELL_OF_BUSY_START_AFTER_NS : TELL_AFTER_NS))
                return;

        bool is_recorder = cause->pid == watchdog->pid;
        snprintf(text, size, "the recorder%s%s (process %d), which %s", is_recorder ? "" : "'s ",
                 is_recorder ? "" : cause->state.name, cause->pid,
                 conditions[cause->state.activity]);
}

/* For how long the recorder has been both silent and past `due_ns`. */
static uint64_t lateness_ns(const struct watchdog *watchdog, uint64_t due_ns)
{
        uint64_t time_ns = now_ns();

        return time_ns > due_ns ? MIN(time_ns - due_ns, watchdog->silent_ns) : 0;
}

static void continue_stopped(const struct family *family)
{
        vector_foreach(member, &family->members)
                if (member->state.activity == PROCESS_STOPPED && kill(member->pid, SIGCONT) < 0)
                        log_ignored(negative_errno(), /* err= */ NULL, "continuing process %d",
                                    member->pid);
}

static void kill_recorder(struct watchdog *watchdog)
{
        if (watchdog->has_killed)
                return;

        if (kill(watchdog->pid, SIGKILL) < 0) {
                log_ignored(negative_errno(), /* err= */ NULL, "killing recorder %d",
                            watchdog->pid);
                return;
        }
        watchdog->has_killed = true;
}

static void enforce(struct watchdog *watchdog, const struct family *family)
{
        uint64_t late_ns = lateness_ns(watchdog, MIN(watchdog->end_ns, watchdog->call_ns));
        uint64_t probes_late_ns =
                watchdog->has_probes
                        ? lateness_ns(watchdog, MIN(watchdog->end_ns, watchdog->probes_end_ns))
                        : 0;

        /* One that is still stopped by now has had its SIGCONT, so a debugger holds it. */
        bool is_stuck = family->members.items[0].state.activity == PROCESS_STOPPED ||
                        watchdog->idle_ns >= LONGEST_IDLE_NS;

        if (probes_late_ns >= KILL_AFTER_NS || (late_ns >= KILL_AFTER_NS && is_stuck) ||
            watchdog->silent_ns >= LONGEST_SILENCE_NS)
                kill_recorder(watchdog);
        else if (MAX(late_ns, probes_late_ns) >= CONTINUE_AFTER_NS ||
                 watchdog->silent_ns >= CONTINUE_UNASKED_AFTER_NS)
                continue_stopped(family);
}

static void set_timer(struct watchdog *watchdog, uint64_t delay_ns)
{
        sd_event_source_set_time_relative(watchdog->timer, delay_ns / NS_PER_US);
        sd_event_source_set_enabled(watchdog->timer, SD_EVENT_ONESHOT);
}

static int on_tick(_unused_ sd_event_source *timer, _unused_ uint64_t time_us, void *context)
{
        struct watchdog *watchdog = context;
        _cleanup_(family_free) struct family family = { 0 };
        char awaited[128] = "";

        watchdog->silent_ns += watchdog->silent_ns ? TICK_NS : FIRST_TICK_NS;
        set_timer(watchdog, TICK_NS);

        if (watchdog->pid)
                log_ignored(read_family(watchdog->pid, &family), /* err= */ NULL,
                            "listing the children of recorder %d", watchdog->pid);
        if (family.members.count > 0) {
                measure_idleness(watchdog, &family);
                describe(watchdog, &family, awaited, sizeof(awaited));
                enforce(watchdog, &family);
        } else if (watchdog->silent_ns >= TELL_AFTER_NS) {
                text_copy(awaited, sizeof(awaited), "the recovery of the session");
        }

        watchdog->on_silence(watchdog->context, awaited);
        return 0;
}

int watchdog_start(struct watchdog *watchdog, sd_event *event)
{
        const uint64_t accuracy_us = 1000;

        int r = sd_event_add_time_relative(event, &watchdog->timer, CLOCK_MONOTONIC,
                                           FIRST_TICK_NS / NS_PER_US, accuracy_us, on_tick,
                                           watchdog);
        if (r < 0)
                return r;

        /* What the recorder has sent is read first. */
        return sd_event_source_set_priority(watchdog->timer, SD_EVENT_PRIORITY_NORMAL + 1);
}

void watchdog_stop(struct watchdog *watchdog)
{
        watchdog->timer = sd_event_source_disable_unref(watchdog->timer);
}

void watchdog_reset(struct watchdog *watchdog)
{
        watchdog->silent_ns = watchdog->idle_ns = 0;
        set_timer(watchdog, FIRST_TICK_NS);
}
