/* hotline, the client. It has no privilege: it asks hotlined to record, and reads sessions itself.
 */

#include <fcntl.h>
#include <locale.h>

#include "client/cli/completion.h"
#include "client/cli/help.h"
#include "client/cli/manual.h"
#include "client/cli/surprises.h"
#include "client/commands/commands.h"
#include "config.h"
#include "lib/base/text.h"

static void write_overview(FILE *file)
{
        fputs("Usage: hotline COMMAND [OPTIONS]\n\nA profiler for programs as they are: no "
              "rebuild, whole stacks, true names.\n\n",
              file);
        for (size_t i = 0; all_commands[i]; i++)
                fprintf(file, "  %-10s %s\n", all_commands[i]->name, all_commands[i]->summary);
        fputs("\nExamples:\n"
              "  sudo hotline record -- ./program input    # profile a command\n"
              "  sudo hotline record -p redis-server -d 5  # a running process, for 5 s\n"
              "  hotline report                            # the hottest functions\n"
              "  hotline annotate parse_line               # the hottest lines of one\n"
              "\n`hotline COMMAND --help` has each command's options. Sessions are kept under\n"
              "HOTLINE_DIR (/var/lib/hotline), and the daemon is at HOTLINE_SOCKET.\n",
              file);
}

static int write_manual(FILE *file)
{
        for (size_t i = 0; all_commands[i]; i++) {
                int r = manual_write(all_commands[i], file);
                if (r < 0)
                        return r;
        }
        return 0;
}

/* `argv[0]` is the command's name. */
static int run_command(int argc, char *argv[], bool wants_help, struct error *err)
{
        _cleanup_(arguments_free) struct arguments arguments = { 0 };

        const struct command *command = command_find(all_commands, argv[0]);
        if (!command) {
                error_format(err, 0, "unknown command '%s'", argv[0]);
                return error_remedy(err, -EUSAGE, "`hotline --help` lists the commands.");
        }
        if (wants_help)
                return help_write(command, stdout);

        int r = arguments_parse(command, argc, argv, &arguments, err);
        if (r < 0)
                return r;

        if (arguments.wants_help)
                return help_write(command, stdout);

        warn_of_dropped_values(&arguments);
        return command->run(&arguments, err);
}

/* Returns the exit code, or a negative errno. */
static int run(int argc, char *argv[], struct error *err)
{
        if (argc < 2) {
                write_overview(stderr);
                return EXIT_USAGE;
        }
        if (text_equal(argv[1], "--version"))
                return puts("hotline " HOTLINE_VERSION) < 0;

        /* These two are for the scripts in man/ and completions/, and not for people. */
        if (text_equal(argv[1], "__manual"))
                return write_manual(stdout);
        if (text_equal(argv[1], "__complete")) {
                completion_write(all_commands, (const char *const *)argv + 2, argc - 2, stdout);
                return 0;
        }

        bool wants_help = text_equal(argv[1], "--help") || text_equal(argv[1], "-h") ||
                          text_equal(argv[1], "help");
        if (wants_help && argc == 2) {
                write_overview(stdout);
                return 0;
        }

        int skipped = wants_help ? 2 : 1;
        return run_command(argc - skipped, argv + skipped, wants_help, err);
}

/* Otherwise a file of ours could get the number of a closed stream, and the text meant for that. */
static void occupy_standard_descriptors(void)
{
        for (int fd = 0; fd <= STDERR_FILENO; fd++)
                if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDONLY | O_CLOEXEC) != fd)
                        _exit(EXIT_FAILURE);
}

int main(int argc, char *argv[])
{
        struct error err = { 0 };

        occupy_standard_descriptors();

        /* Text is UTF-8 whatever the environment says. This gives its characters their widths. */
        setlocale(LC_CTYPE, "C.UTF-8");

        int r = run(argc, argv, &err);
        if ((fflush(stdout) != 0 || ferror(stdout)) && r >= 0 && errno != EPIPE)
                r = error_errno(&err, "cannot write the output");
        if (r >= 0)
                return r;

        error_print(&err, r);
        return r == -EUSAGE ? EXIT_USAGE : EXIT_FAILURE;
}
