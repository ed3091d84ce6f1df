/* The call graph as a picture, from Graphviz's dot. Its input, output and complaints are files in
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
        if (fclose(file) != 0 && r == 0)
                return error_no_memory(err);
        if (r < 0)
                return r;

        r = file_write_all(fd, text, size);
        if (r == 0 && lseek(fd, 0, SEEK_SET) < 0)
                r = negative_errno();
        return r < 0 ? error_system(err, r, "cannot hand the graph to Graphviz") : 0;
}

static int read_back(int fd, char **text, size_t *size)
{
        return lseek(fd, 0, SEEK_SET) < 0 ? negative_errno()
                                          : file_read_fd(fd, LARGEST_OUTPUT, text, size);
}

static int run_dot(const char *option, const int fds[3], int *status)
{
        const char *argv[] = { "dot", option, NULL };
        posix_spawn_file_actions_t actions;
        pid_t pid;

        int r = posix_spawn_file_actions_init(&actions);
        if (r != 0)
                return -r;

        /* Whoever started us may have left it ignored, and then there would be no status. */
        signal(SIGCHLD, SIG_DFL);
        for (int fd = STDIN_FILENO; fd <= STDERR_FILENO && r == 0; fd++)
                r = posix_spawn_file_actions_adddup2(&actions, fds[fd], fd);
        if (r == 0)
                r = posix_spawnp(&pid, argv[0], &actions, NULL, (char *const *)argv, environ);
        posix_spawn_file_actions_destroy(&actions);
        if (r != 0)
                return -r;

        return TEMP_FAILURE_RETRY(waitpid(pid, status, 0)) < 0 ? negative_errno() : 0;
}

static int describe_failure(int status, int complaints_fd, struct error *err)
{
        _cleanup_free_ char *complaints = NULL;

        if (WIFSIGNALED(status))
                error_format(err, 0, "Graphviz's dot was ended by a signal: %s",
                             strsignal(WTERMSIG(status)));
        else if (read_back(complaints_fd, &complaints, NULL) == 0 && complaints[0])
                error_format(err, 0, "Graphviz's dot failed: %.*s", (int)strcspn(complaints, "\n"),
                             complaints);
        else
                error_format(err, 0, "Graphviz's dot drew nothing, and exited with %d",
                             WEXITSTATUS(status));
        return error_remedy(err, -EIO, "--format dot writes the graph that it was given.");
}

static int draw(const struct profile *profile, const char *option, FILE *file, struct error *err)
{
        _cleanup_close_ int input = memfd_create("graph", MFD_CLOEXEC);
        _cleanup_close_ int output = memfd_create("picture", MFD_CLOEXEC);
        _cleanup_close_ int complaints = memfd_create("complaints", MFD_CLOEXEC);
        _cleanup_free_ char *picture = NULL;
        size_t size = 0;
        int status = 0;
        if (input < 0 || output < 0 || complaints < 0)
                return error_errno(err, "cannot run Graphviz's dot");

        int r = write_graph(profile, input, err);
        if (r < 0)
                return r;

        r = run_dot(option, (int[]){ input, output, complaints }, &status);
        if (r == -ENOENT) {
                error_format(
                        err, 0,
                        "drawing the call graph needs Graphviz, and there is no `dot` on the PATH");
                return error_remedy(err, r,
                                    "Install the graphviz package. The formats dot, flamegraph and "
                                    "html do without it.");
        }
        if (r == 0)
                r = read_back(output, &picture, &size);
        if (r < 0)
                return error_system(err, r, "cannot run Graphviz's dot");
        if (status != 0 || size == 0)
                return describe_failure(status, complaints, err);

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
