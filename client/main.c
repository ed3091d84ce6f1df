/* hotline, the client. It has no privilege: it asks hotlined to record, and reads sessions itself.
 */

#include <fcntl.h>
#include <locale.h>

#include "client/cli/help.h"
#include "client/commands/commands.h"
#include "config.h"
#include "lib/base/text.h"

/* clang-format off */
static const struct command *const commands[] = {
        &record_command,
        &start_command,
        &pause_command,
        &resume_command,
        &stop_command,
        &list_command,
        &info_command,
        &rm_command,
        &report_command,
        &annotate_command,
        &tree_command,
        &graph_command,
        &threads_command,
        &diff_command,
        &top_command,
        &export_command,
        &import_command,
        &symbolize_command,
        &sql_command,
        &save_command,
        &push_command,
        &doctor_command,
};
/* clang-format on */

static void write_overview(FILE *file)
{
        fputs("Usage: hotline COMMAND [OPTIONS]\n\nA profiler for programs as they are: no "
              "rebuild, whole stacks, true names.\n\n",
              file);
        for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
                fprintf(file, "  %-10s %s\n", commands[i]->name, commands[i]->summary);
        fputs("\nExamples:\n"
              "  sudo hotline record -- ./program input   profile a command\n"
              "  sudo hotline record -p redis-server -d 5 profile a running process for 5 s\n"
              "  hotline report                           the hottest functions\n"
              "  hotline annotate parse_line              the hottest lines of one\n"
              "\n`hotline COMMAND --help` has each command's options. Sessions are kept under\n"
              "HOTLINE_DIR (/var/lib/hotline), and the daemon is at HOTLINE_SOCKET.\n",
              file);
}

static int find_command(const char *name, const struct command **out, struct error *err)
{
        for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
                if (text_equal(commands[i]->name, name)) {
                        *out = commands[i];
                        return 0;
                }

        error_format(err, 0, "unknown command '%s'", name);
        return error_remedy(err, -EUSAGE, "`hotline --help` lists the commands.");
}

static int run(int argc, char *argv[], struct error *err)
{
        if (argc < 2) {
                write_overview(stderr);
                return EXIT_USAGE;
        }
        if (text_equal(argv[1], "--version"))
                return puts("hotline " HOTLINE_VERSION) < 0;

        bool wants_help = text_equal(argv[1], "--help") || text_equal(argv[1], "-h") ||
                          text_equal(argv[1], "help");
        if (wants_help && argc == 2) {
                write_overview(stdout);
                return 0;
        }

        _cleanup_(arguments_free) struct arguments arguments = { 0 };
        const struct command *command;
        int r = find_command(argv[1 + wants_help], &command, err);
        if (r < 0)
                return r;
        if (wants_help)
                return help_write(command, stdout);

        r = arguments_parse(command, argc - 1, argv + 1, &arguments, err);
        if (r < 0)
                return r;

        return arguments.wants_help ? help_write(command, stdout) : command->run(&arguments, err);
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
