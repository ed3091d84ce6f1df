#include "lib/worker/worker.h"

#include <assert.h>
#include <poll.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "lib/base/clock.h"
#include "lib/base/log.h"
#include "lib/base/process_state.h"
#include "lib/base/spawn.h"

#define TELL_AFTER_NS (3 * NS_PER_S)

struct worker {
        char *program;
        uint64_t time_limit_ns;
        bool is_urgent;
        int poll_fd;
        pid_t pid;
        int socket;

        /* The current request, which is kept in case it has to be sent to a second process. */
        enum message_kind kind;
        byte_vector request;
        int subject_fd;
        bool is_retry;
        bool has_told_of_wait;
        struct file_opener opener;
        uint64_t deadline_ns;
        struct message message;
};

/* Returns the signal that the worker died of, if it died by itself. */
static int stop(struct worker *worker)
{
        int status = 0;
        if (worker->pid > 0) {
                kill(worker->pid, SIGKILL);
                TEMP_FAILURE_RETRY(waitpid(worker->pid, &status, 0));
        }

        worker->pid = 0;
        closep(&worker->socket);
        return WIFSIGNALED(status) && WTERMSIG(status) != SIGKILL ? WTERMSIG(status) : 0;
}

static int start(struct worker *worker, struct error *err)
{
        int ends[2];
        if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
                return error_errno(err, "cannot start hotline-worker");
        _cleanup_close_ int ours = ends[0];
        _cleanup_close_ int theirs = ends[1];

        /* Half a message must not hold us up for ever. */
        struct timeval timeout = { .tv_sec = 5 };
        if (setsockopt(ours, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout)) < 0 ||
            setsockopt(ours, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout)) < 0)
                return error_errno(err, "cannot start hotline-worker");

        enum spawn_flags flags = worker->is_urgent ? 0 : SPAWN_NORMAL_PRIORITY;
#ifndef __SANITIZE_ADDRESS__ /* the environment says where its reports go */
        flags |= SPAWN_EMPTY_ENVIRONMENT;
#endif
        const char *const argv[] = { "hotline-worker", NULL };
        pid_t pid = spawn(worker->program, argv, theirs, flags, err);
        if (pid < 0)
                return pid;

        worker->pid = pid;
        worker->socket = take_fd(ours);
        return 0;
}

static int create(uint64_t time_limit_ns, bool is_urgent, struct worker **out, struct error *err)
{
        _cleanup_(worker_freep) struct worker *worker = malloc(sizeof(*worker));
        if (!worker)
                return error_no_memory(err);
        *worker = (struct worker){ .time_limit_ns = time_limit_ns,
                                   .is_urgent = is_urgent,
                                   .poll_fd = epoll_create1(EPOLL_CLOEXEC),
                                   .socket = -1,
                                   .message = MESSAGE_EMPTY };
        if (worker->poll_fd < 0)
                return error_errno(err, "cannot start hotline-worker");

        int r = spawn_find_program("hotline-worker", &worker->program, err);
        if (r < 0)
                return r;

        r = start(worker, err);
        if (r < 0)
                return r;

        *out = take_pointer(worker);
        return 0;
}

int worker_new(uint64_t time_limit_ns, struct worker **out, struct error *err)
{
        return create(time_limit_ns, /* is_urgent= */ false, out, err);
}

int worker_new_urgent(uint64_t time_limit_ns, struct worker **out, struct error *err)
{
        return create(time_limit_ns, /* is_urgent= */ true, out, err);
}

void worker_free(struct worker *worker)
{
        if (!worker)
                return;

        stop(worker);
        closep(&worker->poll_fd);
        message_free(&worker->message);
        vector_free(&worker->request);
        free(worker->program);
        free(worker);
}

void worker_dismiss(struct worker *worker)
{
        stop(worker);
}

static int fail_request(struct worker *worker, int code, struct error *err)
{
        int signal_number = stop(worker);

        if (code == -ETIMEDOUT)
                return error_set(err, code, "reading it took over %llu s",
                                 (unsigned long long)(worker->time_limit_ns / NS_PER_S));
        if (signal_number)
                return error_set(err, code, "the worker died while reading it (%s)",
                                 strsignal(signal_number));
        return error_system(err, code, "the worker failed");
}

static int compose(byte_vector *body, const struct worker_subject *subject, const uint64_t *numbers,
                   size_t count)
{
        struct request_head head = { .key = subject->key,
                                     .format = subject->format,
                                     .segment_count = subject->segments.count };
        bool failed = vector_append(body, &head, sizeof(head)) < 0 ||
                      message_add_string(body, subject->path) < 0 ||
                      message_add_string(body, subject->build_id) < 0 ||
                      vector_append(body, subject->segments.items,
                                    subject->segments.count * sizeof(struct segment)) < 0 ||
                      vector_append(body, numbers, count * sizeof(*numbers)) < 0;
        return failed ? -ENOMEM : 0;
}

static int send_request(struct worker *worker, struct error *err)
{
        /* A worker that died while idle is no fault of this binary. */
        if (worker->pid == 0 ||
            message_send(worker->socket, worker->kind, &worker->request, worker->subject_fd) < 0) {
                stop(worker);
                int r = start(worker, err);
                if (r < 0)
                        return r;

                r = message_send(worker->socket, worker->kind, &worker->request,
                                 worker->subject_fd);
                if (r < 0)
                        return fail_request(worker, r, err);
        }

        if (epoll_ctl(worker->poll_fd, EPOLL_CTL_ADD, worker->socket,
                      &(struct epoll_event){ .events = EPOLLIN }) < 0)
                return fail_request(worker, negative_errno(), err);

        worker->deadline_ns = now_ns() + worker->time_limit_ns;
        return 0;
}

int worker_send(struct worker *worker, enum message_kind kind, const struct worker_subject *subject,
                const uint64_t *numbers, size_t count, struct error *err)
{
        worker->request.count = 0;
        if (compose(&worker->request, subject, numbers, count) < 0)
                return error_no_memory(err);

        worker->kind = kind;
        worker->subject_fd = subject->fd;
        worker->is_retry = worker->has_told_of_wait = false;
        worker->opener = subject->opener;
        return send_request(worker, err);
}

/* Sends the request to a new process if the first one died. Returns 0 if it did. */
static int retry(struct worker *worker, int code, struct error *err)
{
        if (worker->is_retry || (code != -ECONNRESET && code != -EPIPE))
                return fail_request(worker, code, err);

        log_ignored(code, NULL, "the first worker for a request");
        worker->is_retry = true;
        stop(worker);
        return send_request(worker, err);
}

/* A large binary takes its time, which is news only to someone who is watching. */
static void tell_of_wait(struct worker *worker)
{
        bool is_stopped = process_state_read(worker->pid).activity == PROCESS_STOPPED;
        if (worker->has_told_of_wait || !(is_stopped || isatty(STDERR_FILENO)))
                return;

        fprintf(stderr, "%s: waiting for hotline-worker (process %d), which is %s\n",
                program_invocation_short_name, worker->pid, is_stopped ? "stopped" : "busy");
        worker->has_told_of_wait = true;
}

/* Returns 1 once a message can be read, 0 if there is none and `wait` is false, or -ETIMEDOUT. */
static int await_message(struct worker *worker, bool wait)
{
        for (;;) {
                uint64_t now = now_ns();
                uint64_t left_ns = now < worker->deadline_ns ? worker->deadline_ns - now : 0;
                uint64_t timeout_ns = wait ? MIN(left_ns, TELL_AFTER_NS) : 0;
                struct pollfd input = { .fd = worker->socket, .events = POLLIN };

                int ready = poll(&input, 1, (int)howmany(timeout_ns, NS_PER_MS));
                if (ready > 0)
                        return 1;
                if (left_ns == 0)
                        return -ETIMEDOUT;
                if (!wait)
                        return 0;
                if (ready == 0 && timeout_ns == TELL_AFTER_NS)
                        tell_of_wait(worker);
        }
}

static int supply_file(struct worker *worker, struct cursor *request)
{
        uint32_t rejected = cursor_value(request, uint32_t);
        const char *path = cursor_string(request);
        uint64_t asked_ns = now_ns();
        if (asked_ns > worker->deadline_ns)
                return -ETIMEDOUT;

        _cleanup_close_ int fd = -1;
        if (worker->opener.open && path[0] == '/')
                fd = worker->opener.open(worker->opener.context, path, rejected);

        /* The time of a download, or of a stalled mount, is not the worker's. */
        if ((fd >= 0 || fd == -ETIMEDOUT) && now_ns() - asked_ns > NS_PER_S)
                worker->deadline_ns += now_ns() - asked_ns;
        return message_send(worker->socket, WORKER_FILE, &(byte_vector){ 0 }, fd);
}

static struct cursor message_body(const struct worker *worker)
{
        return cursor_over(worker->message.body.items, worker->message.body.count);
}

/* Supplies the files that the worker asks for, until it sends something else. Returns 1 with that
 * in `worker->message`, or 0 if `wait` is false and it has not come yet. */
static int receive_reply(struct worker *worker, bool wait)
{
        for (;;) {
                int r = await_message(worker, wait);
                if (r <= 0)
                        return r;

                r = message_receive(worker->socket, &worker->message);
                if (r < 0)
                        return r;
                if (worker->message.kind != WORKER_FILE)
                        return 1;

                struct cursor request = message_body(worker);
                r = supply_file(worker, &request);
                if (r < 0)
                        return r;
        }
}

int worker_receive(struct worker *worker, bool wait, struct cursor *reply, struct error *err)
{
        assert(worker->request.count > 0);

        int r;
        while ((r = receive_reply(worker, wait)) < 0) {
                r = retry(worker, r, err);
                if (r < 0)
                        return r;
        }
        if (r == 0)
                return 0;

        if (epoll_ctl(worker->poll_fd, EPOLL_CTL_DEL, worker->socket, /* event= */ NULL) < 0)
                log_ignored(negative_errno(), NULL, "ceasing to watch the worker");

        struct cursor body = message_body(worker);
        if (worker->message.kind == WORKER_FAILURE)
                return error_set(err, -ENOEXEC, "%.200s", cursor_string(&body));
        if (worker->message.kind != worker->kind)
                return fail_request(worker, -EPROTO, err);

        *reply = body;
        return 1;
}

int worker_poll_fd(const struct worker *worker)
{
        return worker->poll_fd;
}
