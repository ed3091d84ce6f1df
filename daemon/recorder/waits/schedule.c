#include "daemon/recorder/waits/schedule.h"

#include <seccomp.h>
#include <sys/syscall.h>

#include "daemon/recorder/waits/wait_kind.h"
#include "lib/base/text.h"

/* Past this many, waits on new objects are stored without one. A server may go through millions of
 * sockets. */
enum {
        MOST_OBJECTS = 100000,
        MOST_SYSTEM_CALLS = 1024, /* a program may ask for any number */
};

struct waking {
        uint64_t time_ns;
        uint32_t waker_id;
        uint32_t node_id;
        uint32_t outsider_id;
        bool has_happened;
        bool is_throttled;
};

/* A thread that has not ended. "On" and "off" are short for on and off a CPU. */
struct followed {
        struct lifetime_row lifetime;
        uint64_t known_until_ns; /* its state is accounted for up to this time */
        uint64_t runtime_ns;     /* its total CPU time when it last went off */
        bool is_exiting;
        bool is_off;
        struct wait_row wait; /* while it is off */
        struct waking waking; /* the last since it came on */
};

void schedule_free(struct schedule *schedule)
{
        hashmap_foreach(entry, &schedule->threads)
                free(hashmap_pointer(entry));
        hashmap_free(&schedule->threads);
        file_names_free(&schedule->file_names);
        hashmap_free(&schedule->system_calls);
        interner_free(&schedule->object_keys);
        interner_free(&schedule->outsider_keys);
}

static void begin_wait(struct followed *thread, enum wait_kind kind, uint64_t time_ns)
{
        thread->is_off = true;
        thread->wait = (struct wait_row){ .lifetime_id = thread->lifetime.id,
                                          .kind = kind,
                                          .start_ns = time_ns };
}

static void store_wait(struct schedule *schedule, struct followed *thread, uint64_t end_ns)
{
        struct wait_row *wait = &thread->wait;
        const struct waking *waking = &thread->waking;

        end_ns = MAX(end_ns, wait->start_ns);
        uint64_t woken_ns = end_ns;
        if (wait->kind == WAIT_PREEMPTED) {
                woken_ns = wait->start_ns;
        } else if (wait->kind != WAIT_UNKNOWN && waking->has_happened) {
                woken_ns = MIN(MAX(waking->time_ns, wait->start_ns), end_ns);
                wait->waker_id = waking->waker_id;
                wait->waker_node_id = waking->node_id;
                wait->outsider_id = waking->outsider_id;
                wait->is_throttled = waking->is_throttled;
        }

        wait->waiting_ns = woken_ns - wait->start_ns;
        wait->runnable_ns = end_ns - woken_ns;
        session_writer_put(schedule->writer, TABLE_WAITS, wait);
}

static void end_wait(struct schedule *schedule, struct followed *thread, uint64_t time_ns)
{
        if (!thread->is_off)
                return;

        store_wait(schedule, thread, time_ns);
        thread->is_off = thread->waking.has_happened = false;
}

/* Events were lost. An open wait ends at the last time that is accounted for, and what follows is a
 * wait of unknown kind. */
static void lose_track(struct schedule *schedule, struct followed *thread)
{
        if (thread->is_off && thread->wait.kind == WAIT_UNKNOWN)
                return;

        end_wait(schedule, thread, thread->known_until_ns);
        begin_wait(thread, WAIT_UNKNOWN, thread->known_until_ns);
}

static void end_lifetime(struct schedule *schedule, struct followed *thread, uint64_t time_ns)
{
        thread->lifetime.end_ns = MAX(time_ns, thread->known_until_ns);
        end_wait(schedule, thread, thread->lifetime.end_ns);
        session_writer_put(schedule->writer, TABLE_LIFETIMES, &thread->lifetime);
}

static void begin_lifetime(struct schedule *schedule, struct followed *thread, uint32_t thread_id,
                           uint64_t time_ns)
{
        *thread = (struct followed){
                .lifetime = { .thread_id = thread_id, .start_ns = time_ns, .end_ns = NOT_MEASURED },
                .known_until_ns = time_ns,
        };
        session_writer_put(schedule->writer, TABLE_LIFETIMES, &thread->lifetime);
}

/* After exec the thread belongs to another process, so it begins a new lifetime. The old lifetime
 * is stored as its waker, which links the two. */
static void follow_exec(struct schedule *schedule, struct followed *thread,
                        const struct thread_reference *now)
{
        uint32_t before = thread->lifetime.id;

        end_lifetime(schedule, thread, now->process_start_ns);
        begin_lifetime(schedule, thread, now->thread_id, thread->lifetime.end_ns);
        session_writer_put(schedule->writer, TABLE_WAITS,
                           &(struct wait_row){ .lifetime_id = thread->lifetime.id,
                                               .kind = WAIT_START,
                                               .start_ns = thread->lifetime.start_ns,
                                               .waker_id = before });
}

/* Finds or adds a thread, and returns 1 if it is new. `start_ns` is given for a thread that has
 * just been created. Any other new thread is taken to be as old as its process, or the last
 * resumption. */
static int find_thread(struct schedule *schedule, const struct thread_reference *reference,
                       const uint64_t *start_ns, struct followed **out)
{
        struct followed *thread = *out = hashmap_get_pointer(&schedule->threads, reference->tid);

        if (thread && !start_ns) {
                if (thread->lifetime.thread_id != reference->thread_id &&
                    reference->process_start_ns > thread->lifetime.start_ns)
                        follow_exec(schedule, thread, reference);
                return 0;
        }

        if (thread) {
                /* Its TID has been reused, so its end was lost. */
                end_lifetime(schedule, thread, thread->known_until_ns);
        } else {
                thread = malloc(sizeof(*thread));
                if (!thread ||
                    hashmap_put_pointer(&schedule->threads, reference->tid, thread) < 0) {
                        free(thread);
                        return -ENOMEM;
                }
        }

        begin_lifetime(schedule, thread, reference->thread_id,
                       start_ns ? *start_ns
                                : MAX(reference->process_start_ns, schedule->resumed_ns));
        *out = thread;
        return 1;
}

static int find_outsider(struct schedule *schedule, const struct step *step, uint32_t *id)
{
        struct {
                uint32_t pid;
                char name[20];
        } key = { step->outsider_pid, "an interrupt" };
        uint32_t index;

        if (step->event->waker == WAKER_OUTSIDER) {
                memset(key.name, 0, sizeof(key.name));
                strncpy(key.name,
                        step->event->outsider_name[0] ? step->event->outsider_name
                                                      : "another process",
                        sizeof(step->event->outsider_name));
        }

        int r = interner_add(&schedule->outsider_keys, &key, sizeof(key), &index);
        if (r < 0)
                return r;

        if (r > 0)
                session_writer_put(schedule->writer, TABLE_OUTSIDERS,
                                   &(struct outsider_row){ .pid = key.pid, .name = key.name });
        *id = index + 1;
        return 0;
}

/* The lifetime to store as the waker. Another process is woken by whichever thread of an exiting
 * process is the last to go, but what it waited for was the thread that ended that process. */
static uint32_t cause_of_waking(const struct followed *waker, const struct step *step)
{
        bool reports_exit = waker->is_exiting && step->waker.process_id != step->thread.process_id;

        if (reports_exit && *step->waker.ender_id)
                return *step->waker.ender_id;
        return waker->lifetime.id;
}

static int note_waking(struct schedule *schedule, struct followed *thread, const struct step *step)
{
        struct waking waking = { .time_ns = step->time_ns,
                                 .has_happened = true,
                                 .is_throttled = step->event->flags & SCHEDULE_IS_THROTTLED };

        if (step->event->waker == WAKER_TARGET) {
                struct followed *waker;
                int r = find_thread(schedule, &step->waker, /* start_ns= */ NULL, &waker);
                if (r < 0)
                        return r;

                waking.waker_id = cause_of_waking(waker, step);
                waking.node_id = step->node_id;
        } else {
                int r = find_outsider(schedule, step, &waking.outsider_id);
                if (r < 0)
                        return r;
        }

        thread->waking = waking;
        return 0;
}

static int find_object(struct schedule *schedule, const struct step *step, struct wait_row *wait)
{
        const struct schedule_event *event = step->event;
        bool is_futex = wait->kind == WAIT_FUTEX && event->system_call == SYS_futex;
        struct object_row row = { .kind = wait_file_kind(event, wait->kind),
                                  .address = event->inode,
                                  .name = file_names_find(&schedule->file_names, event->file_id),
                                  .futex_operation = NOT_MEASURED,
                                  .futex_value = NOT_MEASURED };

        if (is_futex)
                row = (struct object_row){ .kind = "futex",
                                           .process_id = step->thread.process_id,
                                           .address = event->arguments[0],
                                           .futex_operation = (uint32_t)event->arguments[1],
                                           .futex_value = (uint32_t)event->arguments[2] };

        /* The inode number of a file says nothing without its file system. */
        if (!row.kind || (!row.name && text_equal(row.kind, "file")))
                return 0;

        /* The top byte of an address may be a tag. */
        row.address &= (UINT64_C(1) << 56) - 1;
        uint64_t key[] = { hashmap_pair(row.kind[0], row.process_id), row.name ? 0 : row.address,
                           (uintptr_t)row.name };
        uint32_t index;

        if (!interner_find(&schedule->object_keys, key, sizeof(key), &index)) {
                if (schedule->object_keys.keys.count == MOST_OBJECTS)
                        return 0;
                if (interner_add(&schedule->object_keys, key, sizeof(key), &index) < 0)
                        return -ENOMEM;

                if (is_futex)
                        row.name = schedule->name_futex(schedule->context, row.address);
                session_writer_put(schedule->writer, TABLE_OBJECTS, &row);
        }
        wait->object_id = index + 1;
        return 0;
}

static int find_system_call(struct schedule *schedule, int number, uint32_t *id)
{
        *id = hashmap_get(&schedule->system_calls, number);
        if (*id || schedule->system_calls.count == MOST_SYSTEM_CALLS)
                return 0;

        _cleanup_free_ char *name =
                number == SYSTEM_CALL_32_BIT
                        ? strdup("[32-bit system call]")
                        : seccomp_syscall_resolve_num_arch(SCMP_ARCH_NATIVE, number)
                                  ?: text_format("[system call %d]", number);
        if (!name)
                return -ENOMEM;

        *id = session_writer_put(schedule->writer, TABLE_SYSTEM_CALLS,
                                 &(struct system_call_row){ .name = name });
        return hashmap_put(&schedule->system_calls, number, *id);
}

static int go_off(struct schedule *schedule, struct followed *thread, const struct step *step,
                  uint64_t time_ns)
{
        end_wait(schedule, thread, time_ns);
        begin_wait(thread, wait_kind_of(step->event), time_ns);
        thread->wait.node_id = step->node_id;
        thread->wait.is_throttled = (step->event->flags & SCHEDULE_IS_THROTTLED) != 0;
        if (step->named_thread_id != thread->lifetime.thread_id)
                thread->wait.thread_id = step->named_thread_id;
        thread->runtime_ns = step->event->runtime_ns;
        if (thread->wait.kind == WAIT_PREEMPTED || step->event->system_call < 0)
                return 0;

        int r = find_system_call(schedule, step->event->system_call, &thread->wait.system_call_id);
        if (r < 0)
                return r;

        return find_object(schedule, step, &thread->wait);
}

/* A snapshot tells the state of a thread that we know nothing of. For any other thread it is out of
 * date, because a step has come since it was taken. */
static int take_snapshot(struct schedule *schedule, struct followed *thread, bool is_new,
                         const struct step *step)
{
        if (step->event->flags & SCHEDULE_AFTER_LOSS)
                lose_track(schedule, thread);
        if (!is_new && !(thread->is_off && thread->wait.kind == WAIT_UNKNOWN))
                return 0;

        if (thread->is_off)
                thread->known_until_ns = MAX(thread->known_until_ns, step->time_ns);
        if (step->event->step == SCHEDULE_OFF)
                return go_off(schedule, thread, step, thread->known_until_ns);

        end_wait(schedule, thread, thread->known_until_ns);
        return 0;
}

/* Some kernels run no program for a switch away from certain tasks. The CPU time that the thread
 * has gained tells when it came on. */
static void infer_coming_on(struct schedule *schedule, struct followed *thread,
                            const struct step *step)
{
        uint64_t ran_ns =
                step->event->runtime_ns - MIN(thread->runtime_ns, step->event->runtime_ns);

        thread->known_until_ns =
                MAX(step->time_ns - MIN(ran_ns, step->time_ns), thread->known_until_ns);
        if (thread->waking.has_happened && thread->wait.kind != WAIT_PREEMPTED)
                thread->known_until_ns = MAX(thread->known_until_ns, thread->waking.time_ns);
        end_wait(schedule, thread, thread->known_until_ns);
}

/* Notes which thread ended the process. A fatal signal from outside ends all threads at once, and
 * then the main thread is chosen, because the kernel wakes it to take the signal. */
static void begin_exit(struct schedule *schedule, struct followed *thread, const struct step *step)
{
        const struct schedule_event *event = step->event;

        thread->is_exiting = true;
        thread->lifetime.called_exit =
                event->system_call == SYS_exit_group || event->flags & SCHEDULE_ENDS_BY_SIGNAL;
        if (thread->lifetime.called_exit && (!*step->thread.ender_id || event->tid == event->pid))
                *step->thread.ender_id = thread->lifetime.id;
        session_writer_put(schedule->writer, TABLE_LIFETIMES, &thread->lifetime);
}

int schedule_apply(struct schedule *schedule, const struct step *step)
{
        const struct schedule_event *event = step->event;
        struct followed *thread;

        int is_new = find_thread(schedule, &step->thread,
                                 event->step == SCHEDULE_START ? &step->time_ns : NULL, &thread);
        if (is_new < 0)
                return is_new;
        if (event->flags & SCHEDULE_IS_SNAPSHOT)
                return take_snapshot(schedule, thread, is_new, step);
        if (event->step == SCHEDULE_WAKE) {
                if (is_new)
                        begin_wait(thread, WAIT_OTHER, thread->known_until_ns);
                return note_waking(schedule, thread, step);
        }

        /* A thread comes on only while it is off, and does everything else only while it is on. */
        if (event->flags & SCHEDULE_AFTER_LOSS || (event->step == SCHEDULE_ON && !thread->is_off))
                lose_track(schedule, thread);
        else if (event->step != SCHEDULE_ON && thread->is_off && thread->wait.kind != WAIT_UNKNOWN)
                infer_coming_on(schedule, thread, step);
        uint64_t time_ns = thread->known_until_ns = MAX(step->time_ns, thread->known_until_ns);

        switch (event->step) {
        case SCHEDULE_START:
                begin_wait(thread, WAIT_START, time_ns);
                return note_waking(schedule, thread, step);
        case SCHEDULE_OFF:
                return go_off(schedule, thread, step, time_ns);
        case SCHEDULE_END:
                end_lifetime(schedule, thread, time_ns);
                hashmap_remove(&schedule->threads, step->thread.tid);
                free(thread);
                return 0;
        case SCHEDULE_EXITING:
                begin_exit(schedule, thread, step);
                __attribute__((fallthrough));
        default:
                end_wait(schedule, thread, time_ns);
                return 0;
        }
}

void schedule_flush(struct schedule *schedule, uint64_t time_ns)
{
        hashmap_foreach(entry, &schedule->threads) {
                struct followed *thread = hashmap_pointer(entry);
                if (thread->is_off)
                        store_wait(schedule, thread, time_ns);
        }
}

void schedule_pause(struct schedule *schedule, bool paused, uint64_t time_ns)
{
        schedule->resumed_ns = time_ns;
        if (!paused)
                return;

        hashmap_foreach(entry, &schedule->threads) {
                struct followed *thread = hashmap_pointer(entry);

                thread->known_until_ns = MAX(thread->known_until_ns, time_ns);
                lose_track(schedule, thread);
        }
}
