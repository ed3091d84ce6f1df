/* The call graph as a picture, from Graphviz's dot. Its stdin, stdout and stderr are files in
 * memory, so that neither program can block the other, and a failure writes nothing. */

#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "client/output/export/export.h"
#include "lib/base/file.h"
#include "lib/base/text.h"

enum {
        LARGEST_OUTPUT = 1 << 28
};

static int write_graph(const struct profile *profile, int fd, struct error *err)
{
        _cleanup_free_ char *text = NULL;
        size_t size;
        FILE *file = open_memstream(&text, &size);
        if (!file)
                return error_no_memory(err);

        int r = export_dot(profile, file, err);
        bool is_closed = fclose(file) == 0;
        if (r < 0)
                return r;

        if (!is_closed)
                return error_no_memory(err);

        r = file_write_all(fd, text, size);
        if (r < 0)
                return error_system(err, r, "cannot hand the graph to Graphviz");
        if (lseek(fd, 0, SEEK_SET) < 0)
                return error_errno(err, "cannot hand the graph to Graphviz");

        return 0;
}

static int read_back(int fd, char **text, size_t *size)
{
        if (lseek(fd, 0, SEEK_SET) < 0)
                return negative_errno();

        return file_read_fd(fd, LARGEST_OUTPUT, text, size);
}

static int spawn_dot(const char *option, const int fds[3], posix_spawn_file_actions_t *actions,
                     pid_t *pid)
{
        const char *argv[] = { "dot", option, NULL };

        for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
                int r = -posix_spawn_file_actions_adddup2(actions, fds[fd], fd);
                if (r < 0)
                        return r;
        }
        return -posix_spawnp(pid, argv[0], actions, /* attrp= */ NULL, (char *const *)argv,
                             environ);
}

static int run_dot(const char *option, const int fds[3], int *status)
{
        posix_spawn_file_actions_t actions;
        pid_t pid = 0;

        int r = -posix_spawn_file_actions_init(&actions);
        if (r < 0)
                return r;

        /* If our parent left SIGCHLD ignored, waitpid() would give no status. */
        signal(SIGCHLD, SIG_DFL);
        r = spawn_dot(option, fds, &actions, &pid);
        posix_spawn_file_actions_destroy(&actions);
        if (r < 0)
                return r;

        if (TEMP_FAILURE_RETRY(waitpid(pid, status, 0)) < 0)
                return negative_errno();

        return 0;
}

static int describe_failure(int status, int stderr_fd, struct error *err)
{
        _cleanup_free_ char *messages = NULL;

        if (WIFSIGNALED(status))
                error_format(err, 0, "Graphviz's dot was ended by a signal: %s",
                             strsignal(WTERMSIG(status)));
        else if (read_back(stderr_fd, &messages, /* size= */ NULL) == 0 && messages[0])
                error_format(err, 0, "Graphviz's dot failed: %.*s", (int)strcspn(messages, "\n"),
                             messages);
        else
                error_format(err, 0, "Graphviz's dot drew nothing, and exited with %d",
                             WEXITSTATUS(status));
        return error_remedy(err, -EIO, "--format dot writes the graph that it was given.");
}

static int draw(const struct profile *profile, const char *option, FILE *file, struct error *err)
{
        _cleanup_close_ int input = memfd_create("graph", MFD_CLOEXEC);
        _cleanup_close_ int output = memfd_create("picture", MFD_CLOEXEC);
        _cleanup_close_ int messages = memfd_create("messages", MFD_CLOEXEC);
        _cleanup_free_ char *picture = NULL;
        size_t size = 0;
        int status = 0;
        if (input < 0 || output < 0 || messages < 0)
                return error_errno(err, "cannot run Graphviz's dot");

        int r = write_graph(profile, input, err);
        if (r < 0)
                return r;

        r = run_dot(option, (int[]){ input, output, messages }, &status);
        if (r == -ENOENT) {
                error_format(
                        err, 0,
                        "drawing the call graph needs Graphviz, and there is no `dot` on the PATH");
                return error_remedy(err, r,
                                    "Install the graphviz package. The formats dot, flamegraph and "
                                    "html do without it.");
        }
        if (r < 0)
                return error_system(err, r, "cannot run Graphviz's dot");

        r = read_back(output, &picture, &size);
        if (r < 0)
                return error_system(err, r, "cannot run Graphviz's dot");
        if (status != 0 || size == 0)
                return describe_failure(status, messages, err);

        fwrite(picture, 1, size, file);
        return 0;
}

int export_svg(const struct profile *profile, FILE *file, struct error *err)
{
        return draw(profile, "-Tsvg", file, err);
}

int export_pdf(const struct profile *profile, FILE *file, struct error *err)
{
        return draw(profile, "-Tpdf", file, err);
}
