#include "client/cli/surprises.h"

#include "client/output/text/terminal.h"
#include "lib/base/clock.h"
#include "lib/base/numbers.h"
#include "lib/base/text.h"
#include "query/session/caller.h"

#define WARN(...)                                                                                  \
        terminal_line(&(struct terminal){ .file = stderr }, STYLE_PLAIN, "hotline: " __VA_ARGS__)

static bool takes_list(const struct option_spec *spec)
{
        return spec->kind == VALUE_PROCESS_LIST || spec->kind == VALUE_CHOICE_LIST ||
               text_equal(option_value_name(spec), "LIST");
}

/* To override a duration or a format, as after an alias, surprises nobody. */
static void warn_of_dropped(const struct option_spec *spec, const char *dropped, const char *last)
{
        if (takes_list(spec))
                WARN("only the last --%s counts, so '%s' is dropped; for both, give --%s '%s,%s'",
                     spec->name, dropped, spec->name, dropped, last);
        else if (spec->kind == VALUE_PATTERN)
                WARN("only the last --%s counts, so '%s' is dropped; for both, give --%s '%s|%s'",
                     spec->name, dropped, spec->name, dropped, last);
        else if (spec->kind == VALUE_UNIT || text_equal(spec->name, "cgroup"))
                WARN("only the last --%s counts, so '%s' is dropped; for both, record a slice that "
                     "holds them, or -a",
                     spec->name, dropped);
}

void warn_of_dropped_values(const struct arguments *arguments)
{
        vector_foreach(given, &arguments->options) {
                const char *last = arguments_get(arguments, given->spec->name);

                if (!text_equal(given->value, last))
                        warn_of_dropped(given->spec, given->value, last);
        }
}

static void warn_of_root(void)
{
        const struct passwd *user =
                caller_get().uid == geteuid() ? NULL : getpwuid(caller_get().uid);

        if (user)
                WARN("the command runs as root, and so its files will be root's; --user %s runs it "
                     "as you",
                     user->pw_name);
}

/* A file is wound back for each run. */
static void warn_of_shared_input(void)
{
        struct stat status;

        if (fstat(STDIN_FILENO, &status) == 0 && S_ISFIFO(status.st_mode))
                WARN("the runs share one pipe as their input, which the first may use up; each "
                     "would read all of a file, as in < FILE");
}

void warn_of_defaults(const struct recording_options *options, const struct arguments *arguments)
{
        const struct record_request *request = &options->request;
        bool has_duration = arguments_get(arguments, "duration");

        if (request->note)
                WARN("%s", request->note);
        if (request->duration_ns && !has_duration)
                WARN("it stops after %s; -d sets another time",
                     format_duration(request->duration_ns).text);
        if (request->delay_ns)
                WARN("sampling begins in %s", format_duration(request->delay_ns).text);
        else if (request->starts_paused)
                WARN("sampling begins at `hotline resume`");
        if (record_request_mode(request) != RECORD_LAUNCH)
                return;

        if (has_duration)
                WARN("-d ends only the recording; to end the command too, put `timeout` before it");
        if (!arguments_get(arguments, "user"))
                warn_of_root();
        if (options->targets.fds.count > 1)
                warn_of_shared_input();
}

/* Only --paused gives reason to think that the command will call hotline. */
void warn_of_unreachable_session(const struct record_request *request, uint32_t id,
                                 const struct passwd *user, enum daemon_kind kind)
{
        bool is_owner = user->pw_uid == request->owner;
        if (!request->starts_paused || request->delay_ns || user->pw_uid == 0 ||
            (is_owner && kind == DAEMON_SERVICE))
                return;

        WARN("the command cannot run `hotline resume` as %s, because %s; run `sudo hotline resume "
             "%u` yourself, or use --delay",
             user->pw_name,
             is_owner ? "only the service takes calls from a user, and it is not recording this"
                      : "the session is not that user's",
             id);
}
