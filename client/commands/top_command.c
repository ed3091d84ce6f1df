#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>

#include "client/cli/reading.h"
#include "client/cli/recording_options.h"
#include "client/commands/commands.h"
#include "client/output/tui/draw.h"
#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "lib/control/events.h"
#include "lib/store/memory_measures.h"
#include "query/profile/stack_costs.h"

enum {
        WINDOW_S = 5,
        HISTORY_S = 60,
        LONGEST_HISTORY_S = 3600,
        /* The time between two refreshes is at least this many times what the last one cost. */
        REFRESH_COST_FACTOR = 5,
};

static const struct option_spec recording_specs[] = {
        { .name = "pid",
          .letter = 'p',
          .kind = VALUE_PROCESS_LIST,
          .help = "watch running processes; several with commas" },
        { .name = "children", .help = "with -p: also the descendants that exist already" },
        { .name = "all", .letter = 'a', .help = "watch the whole machine, which is the default" },
        { .name = "unit",
          .letter = 'u',
          .kind = VALUE_UNIT,
          .help = "watch a systemd unit; with -s, show only these" },
        { .name = "cgroup",
          .kind = VALUE_FOLDER,
          .value_name = "PATH",
          .help = "watch a cgroup, such as a container's" },
        { .name = "frequency",
          .letter = 'F',
          .kind = VALUE_NUMBER,
          .value_name = "HZ",
          .help = "about this many samples a second on a busy CPU (997)" },
        { .name = "unwind", .kind = VALUE_CHOICE, .value_name = "HOW", .choices = &unwind_methods },
        { .name = "no-scripts", .help = "do not read the stacks of R, Python and Octave" },
        { .name = "memory", .help = "also sample resident pages, and show them; not with -a" },
        { .name = "history",
          .kind = VALUE_DURATION,
          .help = "begin a fresh recording this often (1m)" },
        { .name = "keep", .help = "leave the last recording in the store" },
        { 0 },
};

static const struct choice first_sheet_choices[] = {
        { .name = "process", .value = BY_PROCESS },
        { .name = "program", .value = BY_PROGRAM },
        { .name = "syscall", .value = BY_SYSCALL },
        { 0 },
};

static const struct choice_set first_sheets = {
        .items = first_sheet_choices,
        .refusal = "cannot group by",
};

static const struct option_spec view_specs[] = {
        { .name = "by",
          .kind = VALUE_CHOICE,
          .value_name = "WHAT",
          .choices = &first_sheets,
          .help = "begin with each process, program (processes summed by name) or syscall" },
        { .name = "session",
          .letter = 's',
          .kind = VALUE_SESSION,
          .help = "browse this session, and record nothing; several are merged" },
        { .name = "since",
          .kind = VALUE_TIME,
          .help = "browse it, or your newest series, from this time on" },
        { .name = "until", .kind = VALUE_TIME, .help = "and up to this time" },
        { .name = "window",
          .kind = VALUE_DURATION,
          .help = "a live view shows this much of the past (5s)" },
        { 0 },
};

static int read_time(const struct arguments *arguments, const char *name, uint64_t *ns,
                     struct error *err)
{
        int r = arguments_get_duration(arguments, name, ns, err);
        if (r < 0)
                return r;

        if (*ns < NS_PER_S || *ns > LONGEST_HISTORY_S * NS_PER_S)
                return error_set(err, -EUSAGE, "--%s must be between 1s and 1h", name);
        return 0;
}

static bool asks_for_stored(const struct arguments *arguments)
{
        return arguments_get(arguments, "session") || arguments_get(arguments, "since") ||
               arguments_get(arguments, "until");
}

static bool watches_pages(const struct arguments *arguments, const struct filter *filter)
{
        return arguments_get(arguments, "memory") ||
               memory_kind_of_name(filter->measure.name ?: filter->measure.event) == &page_memory;
}

static int choose_live_measure(const struct arguments *arguments, struct filter *filter,
                               struct error *err)
{
        const char *name = filter->measure.name ?: filter->measure.event;

        if (memory_kind_of_name(name) == &heap_memory) {
                error_format(err, 0, "%s needs a command that is recorded with --heap", name);
                return error_remedy(err, -EUSAGE,
                                    "Use --memory, or watch such a recording with -s.");
        }
        if (!name && arguments_get(arguments, "memory"))
                filter->measure.name = MEASURE_RESIDENT;
        return check_measure_splits(arguments, filter, err);
}

static int read_settings(const struct arguments *arguments, const struct filter *filter,
                         struct feed_settings *settings, struct error *err)
{
        bool is_stored = asks_for_stored(arguments);

        for (const struct option_spec *spec = recording_specs; spec->name; spec++)
                if (is_stored && arguments_get(arguments, spec->name) &&
                    !text_equal(spec->name, "unit"))
                        return error_set(err, -EUSAGE,
                                         "--%s is for recording, and -s records nothing",
                                         spec->name);
        if (!is_stored && arguments_get(arguments, "time")) {
                error_format(err, 0, "--time is for a stored session");
                return error_remedy(err, -EUSAGE,
                                    "A live view takes --window, as in --window 10s.");
        }

        /* A fresh recording does not know whose the pages of the one before are. */
        uint64_t history_s =
                !is_stored && watches_pages(arguments, filter) ? LONGEST_HISTORY_S : HISTORY_S;

        *settings = (struct feed_settings){
                .window_ns = WINDOW_S * NS_PER_S,
                .history_ns = history_s * NS_PER_S,
                .keeps_last = arguments_get(arguments, "keep"),
        };

        int r = read_time(arguments, "window", &settings->window_ns, err);
        if (r < 0)
                return r;

        r = read_time(arguments, "history", &settings->history_ns, err);
        if (r < 0)
                return r;

        settings->history_ns = MAX(settings->history_ns, 2 * settings->window_ns);
        return 0;
}

static int open_feed(const struct arguments *arguments, struct feed_settings settings,
                     struct filter *filter, struct feed **out, struct error *err)
{
        if (asks_for_stored(arguments))
                return feed_open(arguments, settings, filter, out, err);

        /* To a recording, --keep would mean a series. */
        _cleanup_(arguments_free) struct arguments recording = { .command = arguments->command };
        vector_foreach(option, &arguments->options)
                if (!text_equal(option->spec->name, "keep") &&
                    vector_push(&recording.options, *option) < 0)
                        return error_no_memory(err);

        bool has_target = arguments_get(arguments, "pid") || arguments_get(arguments, "unit") ||
                          arguments_get(arguments, "cgroup");
        struct given_option all = { .spec = command_find_option(arguments->command, "all"),
                                    .value = "" };
        if (!has_target && vector_push(&recording.options, all) < 0)
                return error_no_memory(err);

        /* A measure that is an event has to be sampled, as --event would have it. */
        struct event_type type;
        struct given_option event = { .spec = command_find_option(arguments->command, "event"),
                                      .value = filter->measure.name };
        if (event.value && event_type_find(event.value, &type) &&
            vector_push(&recording.options, event) < 0)
                return error_no_memory(err);

        struct given_option memory = { .spec = command_find_option(arguments->command, "memory"),
                                       .value = "" };
        if (watches_pages(arguments, filter) && vector_push(&recording.options, memory) < 0)
                return error_no_memory(err);

        /* --unit has chosen what is recorded, and is no filter here. */
        filter->units = NULL;
        return feed_record(&recording, settings, out, err);
}

/* Returns a signalfd. The main loop reads signals from it, so that every exit restores the
 * terminal and removes the recordings. */
static int catch_signals(struct error *err)
{
        static const int caught[] = { SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGWINCH };
        sigset_t set;

        sigemptyset(&set);
        for (size_t i = 0; i < ARRAY_SIZE(caught); i++)
                sigaddset(&set, caught[i]);
        sigprocmask(SIG_BLOCK, &set, /* old= */ NULL);

        int fd = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
        return fd < 0 ? error_errno(err, "cannot catch signals") : fd;
}

/* Waits for a key, a signal or the next refresh. Returns the signal, or 0 if none came. A terminal
 * that has gone counts as SIGHUP. */
static int wait_for_event(const struct browser *browser, int signals, uint64_t refresh_ns)
{
        struct pollfd waits[] = {
                { .fd = STDIN_FILENO, .events = POLLIN },
                { .fd = signals, .events = POLLIN },
        };
        uint64_t wait_ns = refresh_ns - MIN(refresh_ns, now_ns());
        int timeout_ms = feed_is_live(browser->feed) ? (int)(wait_ns / NS_PER_MS) + 1 : -1;
        struct signalfd_siginfo info;

        poll(waits, ARRAY_SIZE(waits), timeout_ms);
        if (waits[0].revents & (POLLHUP | POLLERR | POLLNVAL))
                return SIGHUP;
        return read(signals, &info, sizeof(info)) == sizeof(info) ? (int)info.ssi_signo : 0;
}

static int press_keys(struct browser *browser, struct screen *screen, struct error *err)
{
        for (uint32_t key; !browser->wants_to_quit && (key = screen_read_key(screen));) {
                int r = browser_press(browser, key, err);
                if (r < 0)
                        return r;
        }
        return 0;
}

static int refresh_if_due(struct browser *browser, uint64_t *refresh_ns, struct error *err)
{
        uint64_t start_ns = now_ns(), start_cpu_ns = clock_ns(CLOCK_PROCESS_CPUTIME_ID);
        if (start_ns < *refresh_ns)
                return 0;

        int r = browser_refresh(browser, err);
        if (r < 0)
                return r;

        uint64_t cost_ns = clock_ns(CLOCK_PROCESS_CPUTIME_ID) - start_cpu_ns;
        *refresh_ns = start_ns + MAX(NS_PER_S, REFRESH_COST_FACTOR * cost_ns);
        return 0;
}

/* Returns the exit code. The signal is left pending, so that the calls which remove the recordings
 * do not wait for a daemon that is stuck. */
static int end_on_signal(int caught)
{
        raise(caught == SIGQUIT ? SIGTERM : caught);
        return caught == SIGINT ? 0 : 128 + caught;
}

/* Returns the exit code, or a negative errno. */
static int interact(struct browser *browser, int signals, struct error *err)
{
        _cleanup_(screen_closep) struct screen *screen = NULL;

        int r = browser_start(browser, err);
        if (r < 0)
                return r;

        uint64_t refresh_ns = now_ns() + NS_PER_S + NS_PER_S / 10;
        r = screen_open(&screen, err);
        if (r < 0)
                return r;

        for (;;) {
                r = draw(browser, screen);
                if (r < 0)
                        return r;

                int caught = wait_for_event(browser, signals, refresh_ns);
                if (caught == SIGWINCH)
                        screen_resize(screen);
                else if (caught)
                        return end_on_signal(caught);

                r = press_keys(browser, screen, err);
                if (r < 0)
                        return r;

                if (browser->wants_to_quit)
                        return 0;

                r = refresh_if_due(browser, &refresh_ns, err);
                if (r < 0)
                        return r;
        }
}

static int run_top(const struct arguments *arguments, struct error *err)
{
        _cleanup_(filter_free) struct filter filter = { 0 };
        _cleanup_(feed_freep) struct feed *feed = NULL;
        struct feed_settings settings;

        int r = arguments_get_filter(arguments, &filter, err);
        if (r < 0)
                return r;

        r = asks_for_stored(arguments) ? 0 : choose_live_measure(arguments, &filter, err);
        if (r < 0)
                return r;

        r = read_settings(arguments, &filter, &settings, err);
        if (r < 0)
                return r;

        r = screen_check(err);
        if (r < 0)
                return r;

        _cleanup_close_ int signals = catch_signals(err);
        if (signals < 0)
                return signals;

        r = open_feed(arguments, settings, &filter, &feed, err);
        if (r < 0)
                return r;

        /* A window needs the samples' times, which a merge keeps only if it is live. */
        bool has_window =
                !filter.until_ns && (feed_is_live(feed) || !feed_session(feed)->origin.inputs);
        _cleanup_(browser_free) struct browser browser = {
                .by = arguments_get_choice(arguments, "by", BY_PROCESS),
                .feed = feed,
                .filter = &filter,
                .window_ns = has_window ? settings.window_ns : 0,
        };
        r = interact(&browser, signals, err);

        uint32_t kept_id = feed_finish(feed);
        if (kept_id)
                fprintf(stderr, "hotline: kept as session %u; try `hotline report -s %u`\n",
                        kept_id, kept_id);
        return r;
}

const struct command top_command = {
        .name = "top",
        .summary = "Watch processes or the machine live, or browse a session",
        .details =
                "Enter goes from process to module, function, source line and assembly, and Esc\n"
                "goes back. ? lists the keys. Nothing stays in the store unless --keep is given.\n"
                "In a live view, --event also chooses what is sampled, and --cpu where.\n"
                "\n"
                "Examples:\n"
                "  sudo hotline top\n"
                "  sudo hotline top -p postgres --window 10s\n"
                "  sudo hotline top -p postgres --memory\n"
                "  hotline top -s before --focus parse\n",
        .options = { recording_specs, view_specs, filter_options },
        .run = run_top,
};
