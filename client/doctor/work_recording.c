#include "client/doctor/work_recording.h"

#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "client/doctor/known_work_image.h"
#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/base/text.h"

/* Files in memory. The program's is inherited, so that it can be run by its descriptor. */
struct work_files {
        int program;
        int answers;
        int messages;
};

static void work_files_close(struct work_files *files)
{
        closep(&files->program);
        closep(&files->answers);
        closep(&files->messages);
}

static int work_files_open(struct work_files *files)
{
        _cleanup_close_ int image = memfd_create("known-work", MFD_CLOEXEC);

        files->answers = memfd_create("answers", MFD_CLOEXEC);
        files->messages = memfd_create("messages", MFD_CLOEXEC);
        if (image < 0 || files->answers < 0 || files->messages < 0)
                return negative_errno();

        int r = file_write_all(image, known_work, sizeof(known_work) - 1);
        if (r < 0)
                return r;

        /* A file that is open for writing cannot be run. */
        _cleanup_free_ char *path = text_format("/proc/self/fd/%d", image);
        files->program = path ? open(path, O_RDONLY) : -1;
        return files->program < 0 ? negative_errno() : 0;
}

/* Repeats what `hotline record` has said that it waits for, from `*offset` in its messages on. */
static void repeat_waits(const struct work_files *files, size_t *offset)
{
        _cleanup_free_ char *messages = NULL;

        if (file_read(&messages, /* size= */ NULL, "/proc/self/fd/%d", files->messages) < 0)
                return;

        for (const char *line = messages + *offset, *end; (end = strchr(line, '\n'));
             line = end + 1) {
                if (text_after(line, "hotline: waiting for "))
                        fwrite(line, 1, end + 1 - line, stderr);
                *offset = end + 1 - messages;
        }
}

/* A signal ends the recording, and leaves us to remove it. So these signals stay blocked, and
 * one that came is left pending. */
static int await_record(const struct work_files *files, pid_t pid)
{
        const struct timespec interval = { .tv_nsec = NS_PER_S / 4 };
        sigset_t signals;
        size_t repeated = 0;
        int ending = 0, status, r;

        sigemptyset(&signals);
        sigaddset(&signals, SIGCHLD);
        sigaddset(&signals, SIGHUP);
        sigaddset(&signals, SIGINT);
        sigaddset(&signals, SIGQUIT);
        sigaddset(&signals, SIGTERM);
        sigprocmask(SIG_BLOCK, &signals, /* old= */ NULL);

        while ((r = waitpid(pid, &status, WNOHANG)) == 0) {
                siginfo_t info;
                int caught = sigtimedwait(&signals, &info, &interval);

                repeat_waits(files, &repeated);
                if (caught < 0 || caught == SIGCHLD)
                        continue;

                /* Ctrl-C has reached the child too, but a hang-up may reach only us. */
                if (info.si_code != SI_KERNEL || caught == SIGHUP)
                        kill(pid, caught);
                ending = caught;
        }

        r = r < 0 ? negative_errno() : status;
        if (ending)
                raise(ending);
        return r;
}

/* Returns the status of `hotline record`, as waitpid() gives it. */
static int run_record(const struct work_files *files, const char *output)
{
        _cleanup_free_ char *program = text_format("/proc/self/fd/%d", files->program);
        const char *argv[] = { "hotline", "record", "-o", output, "--", program, NULL };
        posix_spawn_file_actions_t actions;
        pid_t pid;
        if (!program)
                return -ENOMEM;

        signal(SIGCHLD, SIG_DFL);
        posix_spawn_file_actions_init(&actions);
        posix_spawn_file_actions_adddup2(&actions, files->answers, STDOUT_FILENO);
        posix_spawn_file_actions_adddup2(&actions, files->messages, STDERR_FILENO);
        int r = -posix_spawn(&pid, "/proc/self/exe", &actions, NULL, (char **)argv, environ);
        posix_spawn_file_actions_destroy(&actions);
        if (r < 0)
                return r;

        return await_record(files, pid);
}

/* The cause is the last thing that `hotline record` said under its own name. */
static int explain_failure(const struct work_files *files, int status, struct error *err)
{
        static const char prefix[] = "hotline: ";
        _cleanup_free_ char *messages = NULL;
        const char *last = NULL;

        log_ignored(file_read(&messages, NULL, "/proc/self/fd/%d", files->messages), NULL,
                    "reading the messages of hotline record");
        for (const char *line = messages; line && (line = strstr(line, prefix));)
                last = line += strlen(prefix);

        if (last && !text_after(last, "recording ") && !text_after(last, "waiting for "))
                return error_set(err, -EIO, "%.*s", (int)strcspn(last, "\n"), last);
        return error_set(err, -EIO, "the work did not finish: `hotline record` ended with %d",
                         WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
}

static int record_to(const char *path, struct known_answers *answers, struct session **session,
                     struct error *err)
{
        _cleanup_(work_files_close) struct work_files files = { -1, -1, -1 };

        int r = work_files_open(&files);
        if (r < 0)
                return error_system(err, r, "cannot unpack the work");

        int status = run_record(&files, path);
        if (status < 0)
                return error_system(err, status, "cannot run hotline record");
        if (status != 0 || pread(files.answers, answers, sizeof(*answers), 0) != sizeof(*answers))
                return explain_failure(&files, status, err);

        return session_open(path, SESSION_WHOLE, session, err);
}

int work_recording_make(struct known_answers *answers, struct session **session, struct error *err)
{
        const char *parent = getenv("TMPDIR") ?: "/tmp";
        _cleanup_free_ char *folder = text_format("%s/hotline-verify-XXXXXX", parent);
        if (!folder)
                return error_no_memory(err);
        if (!mkdtemp(folder))
                return error_errno(err, "cannot make a folder in %s", parent);

        sigset_t blocked;
        sigprocmask(SIG_SETMASK, /* set= */ NULL, &blocked);

        _cleanup_free_ char *path = text_format("%s/work.hotline", folder);
        int r = path ? record_to(path, answers, session, err) : error_no_memory(err);

        if (path)
                unlink(path);
        if (rmdir(folder) < 0)
                log_ignored(negative_errno(), NULL, "removing %s", folder);
        sigprocmask(SIG_SETMASK, &blocked, /* old= */ NULL);
        return r;
}
