#include "client/control/launch.h"

#include <assert.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "lib/base/file.h"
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

static _Noreturn void hold_and_run(int socket, char *const argv[])
{
        char go;

        if (TEMP_FAILURE_RETRY(read(socket, &go, 1)) == 1) {
                execvp(argv[0], argv);

                /* If this child exited now, the recording would end as if the command had run. */
                int code = negative_errno();
                if (send(socket, &code, sizeof(code), MSG_NOSIGNAL) > 0)
                        TEMP_FAILURE_RETRY(read(socket, &go, 1));
        }
        _exit(EXIT_CANNOT_RUN);
}

int launch_prepare(struct launch *launch, char *const argv[], struct error *err)
{
        int ends[2];

        assert(launch->socket < 0 && !launch->pid);

        int r = find_program(argv[0]);
        if (r < 0)
                return explain_failure(argv[0], r, err);
        if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
                return error_errno(err, "cannot run %s", argv[0]);
        _cleanup_close_ int ours = ends[0];
        _cleanup_close_ int theirs = ends[1];

        pid_t pid = fork();
        if (pid < 0)
                return error_errno(err, "cannot run %s", argv[0]);
        if (pid == 0) {
                closep(&ours);
                hold_and_run(theirs, argv);
        }

        /* If SIGCHLD were ignored, the kernel would discard the command's exit code. */
        signal(SIGCHLD, SIG_DFL);
        *launch = (struct launch){ .pid = pid, .socket = take_fd(ours) };
        return 0;
}

int launch_release(struct launch *launch, const char *name, struct error *err)
{
        int code;

        assert(launch->socket >= 0);

        /* A successful exec closes the socket, and nothing is read. */
        if (send(launch->socket, "", 1, MSG_NOSIGNAL) == 1 &&
            TEMP_FAILURE_RETRY(read(launch->socket, &code, sizeof(code))) == sizeof(code))
                return explain_failure(name, code, err);

        closep(&launch->socket);
        return 0;
}

void launch_close(struct launch *launch)
{
        if (launch->socket < 0)
                return;

        closep(&launch->socket);
        if (launch->pid)
                TEMP_FAILURE_RETRY(waitpid(launch->pid, /* status= */ NULL, 0));
}
