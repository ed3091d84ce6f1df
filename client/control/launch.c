#include "client/control/launch.h"

#include <assert.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/base/text.h"

static int check_program(const char *path)
{
        struct stat status;

        if (stat(path, &status) < 0)
                return errno == ENOTDIR ? -ENOENT : negative_errno();
        if (S_ISDIR(status.st_mode))
                return -EISDIR;
        return access(path, X_OK) < 0 ? negative_errno() : 0;
}

/* Looks where execvp() will. */
static int find_program(const char *name)
{
        if (strchr(name, '/'))
                return check_program(name);

        _cleanup_free_ char *folders = strdup(getenv("PATH") ?: "/bin:/usr/bin");
        int failure = -ENOENT;

        for (char *rest = folders, *folder; name[0] && (folder = strsep(&rest, ":"));) {
                _cleanup_free_ char *path = text_format("%s/%s", folder[0] ? folder : ".", name);
                int r = path ? check_program(path) : -ENOMEM;
                if (r == 0)
                        return 0;
                if (r == -EACCES && access(path, F_OK) == 0)
                        failure = r;
        }
        return failure;
}

static int explain_failure(const char *name, int code, struct error *err)
{
        if (code == -ENOENT && find_program(name) == 0) {
                error_format(err, 0, "cannot run %s: its interpreter was not found", name);
                return error_remedy(err, code,
                                    "Check its #! line, or the loader that `readelf -l` names.");
        }
        if (code == -ENOENT && !strchr(name, '/')) {
                error_format(err, 0, "cannot run %s: command not found", name);
                return error_remedy(err, code,
                                    "Give its path, as in ./%.100s; sudo has a PATH of its own.",
                                    name);
        }

        error_format(err, code, "cannot run %s", name);
        if (code == -ENOENT)
                return error_remedy(err, code, "Check the path.");
        return error_remedy(err, code,
                            "It must be a program or a script, and executable (chmod +x).");
}

/* What a held process answers if it cannot run the command. */
struct run_failure {
        int code;
        enum {
                FAILED_USER,
                FAILED_PRELOAD,
                FAILED_EXEC
        } step;
};

static int run_in_session(char *const argv[], uint32_t session_id)
{
        char id[16];

        snprintf(id, sizeof(id), "%u", session_id);
        if (setenv(SESSION_VARIABLE, id, /* overwrite= */ true) == 0)
                execvp(argv[0], argv);
        return negative_errno();
}

/* The user comes first, so that the recorder sees the rights that the command will have. */
static _Noreturn void hold_and_run(const struct launch *launch, int socket)
{
        struct run_failure failure = { launch->user ? account_enter(launch->user) : 0,
                                       FAILED_USER };
        uint32_t session_id;

        if (TEMP_FAILURE_RETRY(read(socket, &session_id, sizeof(session_id))) != sizeof(session_id))
                _exit(EXIT_CANNOT_RUN);

        if (failure.code == 0)
                failure = (struct run_failure){ preload_enter(launch->preload), FAILED_PRELOAD };
        if (failure.code == 0)
                failure = (struct run_failure){ run_in_session(launch->argv, session_id),
                                                FAILED_EXEC };

        /* If this child exited now, the recording would end as if the command had run. */
        if (send(socket, &failure, sizeof(failure), MSG_NOSIGNAL) > 0)
                TEMP_FAILURE_RETRY(read(socket, &session_id, sizeof(session_id)));
        _exit(EXIT_CANNOT_RUN);
}

static int add_run(struct launch *launch)
{
        int ends[2];

        if (vector_reserve(&launch->runs, 1) < 0)
                return -ENOMEM;
        if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
                return negative_errno();
        _cleanup_close_ int ours = ends[0];
        _cleanup_close_ int theirs = ends[1];

        pid_t pid = fork();
        if (pid < 0)
                return negative_errno();
        if (pid == 0) {
                closep(&ours);
                vector_foreach(earlier, &launch->runs)
                        closep(&earlier->socket);
                hold_and_run(launch, theirs);
        }

        launch->runs.items[launch->runs.count++] =
                (struct held_run){ .pid = pid, .socket = take_fd(ours) };
        return 0;
}

int launch_prepare(struct launch *launch, size_t runs, struct error *err)
{
        const char *name = launch->argv[0];

        assert(launch->runs.count == 0);

        int r = find_program(name);
        if (r < 0)
                return explain_failure(name, r, err);

        while (launch->runs.count < runs) {
                r = add_run(launch);
                if (r < 0)
                        return error_system(err, r, "cannot run %s", name);
        }

        /* If SIGCHLD were ignored, the kernel would discard the command's exit code. */
        signal(SIGCHLD, SIG_DFL);
        launch->input_offset = lseek(STDIN_FILENO, 0, SEEK_CUR);
        return 0;
}

static int explain_run_failure(const struct launch *launch, struct run_failure failure,
                               struct error *err)
{
        const char *name = launch->argv[0];

        if (failure.step == FAILED_USER)
                return error_system(err, failure.code, "cannot become the user of --user");
        if (failure.step == FAILED_PRELOAD) {
                error_format(err, failure.code, "%s could not load %s", name,
                             launch->preload->agent_path ?: launch->preload->patcher_path);
                return error_remedy(err, failure.code,
                                    "Install hotline where its user can read it.");
        }
        if (!launch->user || failure.code != -EACCES)
                return explain_failure(name, failure.code, err);

        error_format(err, failure.code, "the user of --user cannot run %s", name);
        return error_remedy(err, failure.code,
                            "They need the right to run it, and to enter each folder above it.");
}

int launch_release(struct launch *launch, uint32_t session_id, struct error *err)
{
        assert(launch->begun < launch->runs.count && !launch->pid);

        struct held_run *run = &launch->runs.items[launch->begun];
        struct run_failure failure;

        if (launch->begun > 0 && launch->input_offset >= 0 &&
            lseek(STDIN_FILENO, launch->input_offset, SEEK_SET) < 0)
                log_ignored(negative_errno(), /* err= */ NULL, "winding the input back");

        /* A successful exec closes the socket, and nothing is read. */
        if (send(run->socket, &session_id, sizeof(session_id), MSG_NOSIGNAL) > 0 &&
            TEMP_FAILURE_RETRY(read(run->socket, &failure, sizeof(failure))) == sizeof(failure))
                return explain_run_failure(launch, failure, err);

        closep(&run->socket);
        launch->pid = run->pid;
        launch->begun++;
        return 0;
}

void launch_close(struct launch *launch)
{
        vector_foreach(run, &launch->runs) {
                if (run->socket < 0)
                        continue;

                closep(&run->socket);
                TEMP_FAILURE_RETRY(waitpid(run->pid, /* status= */ NULL, 0));
        }
        vector_free(&launch->runs);
}
