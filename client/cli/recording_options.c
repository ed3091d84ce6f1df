#include "client/cli/recording_options.h"

#include <assert.h>
#include <math.h>

#include "client/control/daemon_link.h"
#include "client/control/first_files.h"
#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/base/parse.h"
#include "lib/base/pattern.h"
#include "lib/base/quantity.h"
#include "lib/base/text.h"
#include "lib/control/events.h"
#include "query/session/caller.h"
#include "query/session/session_list.h"

enum {
        SYSTEM_DURATION_S = 20
};

static struct choice get_unwind_method(size_t index)
{
        static const char *const help[] = {
                [UNWIND_COPY] = "in the daemon",
                [UNWIND_FP] = "frame pointers",
        };

        return (struct choice){
                .name = unwind_method_name(index),
                .value = (int)index,
                .help = index < ARRAY_SIZE(help) ? help[index] : NULL,
        };
}

const struct choice_set unwind_methods = {
        .get = get_unwind_method,
        .refusal = "unknown way to unwind",
};

static struct choice get_event_type(size_t index)
{
        return (struct choice){ .name = event_type_name(index) };
}

static const struct choice_set event_types = {
        .get = get_event_type,
        .heading = "Events",
        .others = "raw codes such as r01c2",
};

static const struct choice_set counting_methods = {
        .items =
                (const struct choice[]){
                        { .name = "probe", .value = false },
                        { .name = "patch", .value = true, .help = "far cheaper, in a command" },
                        { 0 },
                },
        .refusal = "unknown way to count",
};

const struct option_spec target_options[] = {
        { .name = "pid",
          .letter = 'p',
          .kind = VALUE_PROCESS_LIST,
          .help = "attach to running processes; several with commas" },
        { .name = "children", .help = "with -p: also the descendants that exist already" },
        { .name = "all",
          .letter = 'a',
          .help = "everything on every CPU, for 20 s unless -d is given" },
        { .name = "unit", .letter = 'u', .kind = VALUE_UNIT, .help = "a systemd unit" },
        { .name = "cgroup",
          .kind = VALUE_FOLDER,
          .value_name = "PATH",
          .help = "a cgroup, such as a container's" },
        { 0 },
};

const struct option_spec sampling_options[] = {
        { .name = "duration",
          .letter = 'd',
          .kind = VALUE_DURATION,
          .help = "stop after 20, 20s, 500ms, 1.5m, 1m30s or 2h" },
        { .name = "delay",
          .kind = VALUE_DURATION,
          .help = "begin sampling, and -d, after this long" },
        { .name = "paused", .help = "begin sampling at `hotline resume`" },
        { .name = "frequency",
          .letter = 'F',
          .kind = VALUE_NUMBER,
          .value_name = "HZ",
          .help = "about this many samples a second on a busy CPU (997)" },
        { .name = "event",
          .letter = 'e',
          .kind = VALUE_CHOICE_LIST,
          .choices = &event_types,
          .help = "cycles,instructions, or cpu-clock without a PMU" },
        { .name = "cpu",
          .letter = 'C',
          .kind = VALUE_TEXT,
          .value_name = "LIST",
          .help = "only these CPUs, as in 0-3,8" },
        { .name = "name",
          .kind = VALUE_TEXT,
          .help = "a name to use in place of the session's id" },
        { .name = "output",
          .letter = 'o',
          .kind = VALUE_FILE,
          .help = "save the session as FILE, and not in the store" },
        { .name = "unwind", .kind = VALUE_CHOICE, .value_name = "HOW", .choices = &unwind_methods },
        { .name = "threads", .help = "also record waits and wake-ups, for `hotline threads`" },
        { .name = "memory", .help = "also sample resident pages, for `hotline memory`" },
        { .name = "heap", .help = "also sample allocations and find leaks, in a command" },
        { .name = "heap-every",
          .kind = VALUE_SIZE,
          .help = "--heap, once in this many bytes (64K); 1 is exact" },
        { .name = "count",
          .kind = VALUE_PATTERN,
          .help = "count every call of the functions that match" },
        { .name = "count-by",
          .kind = VALUE_CHOICE,
          .value_name = "HOW",
          .choices = &counting_methods },
        { .name = "count-all", .help = "count every call of your own code, by patch" },
        { .name = "count-lines",
          .kind = VALUE_PATTERN,
          .help = "as --count, with their lines and branches" },
        { .name = "count-for",
          .kind = VALUE_DURATION,
          .help = "stop counting after this long, and go on sampling" },
        { .name = "max-slowdown",
          .kind = VALUE_TEXT,
          .value_name = "X",
          .help = "stop counting once that slows the target more than X times" },
        { .name = "no-scripts", .help = "do not read the stacks of R, Python and Octave" },
        { .name = "source-dir",
          .kind = VALUE_FOLDER,
          .help = "where relative or moved source is; may be repeated" },
        { .name = "no-source", .help = "store no source text or code bytes" },
        { 0 },
};

const struct option_spec series_options[] = {
        { .name = "keep",
          .kind = VALUE_DURATION,
          .help = "go on until stopped, and keep the last 24h, say" },
        { .name = "keep-size", .kind = VALUE_SIZE, .help = "and no more than this on disk (2G)" },
        { .name = "rotate",
          .kind = VALUE_DURATION,
          .help = "the length of each of its files (15m for a day)" },
        { 0 },
};

void recording_options_free(struct recording_options *options)
{
        record_request_free(&options->request);
        targets_free(&options->targets);
        preload_free(&options->preload);
        output_claim_free(take_pointer(options->claim));
        output_file_close(&options->output);
}

static int choose_mode(struct record_request *request, const struct arguments *arguments,
                       struct error *err)
{
        const struct {
                bool is_given;
                const char *mode;
        } kinds[] = {
                { .is_given = arguments->operand_count > 0, .mode = "launch" },
                { .is_given = arguments_get(arguments, "pid"), .mode = "attach" },
                { .is_given = arguments_get(arguments, "all"), .mode = "system" },
                { .is_given = arguments_get(arguments, "unit"), .mode = "cgroup" },
                { .is_given = arguments_get(arguments, "cgroup"), .mode = "cgroup" },
        };
        size_t given = 0;

        for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
                if (kinds[i].is_given) {
                        request->mode = kinds[i].mode;
                        given++;
                }
        if (given == 1)
                return 0;

        error_format(err, 0, given ? "there can be only one kind of target" : "say what to record");
        return error_remedy(err, -EUSAGE, "Give one of %s-p PID, -a, -u UNIT and --cgroup PATH.",
                            arguments->command->operand_kind == VALUE_COMMAND_LINE ? "-- COMMAND, "
                                                                                   : "");
}

static int check_pattern(const char *text, struct error *err)
{
        _cleanup_(pattern_freep) regex_t *pattern = NULL;

        if (text && !text[0])
                return error_set(err, -EINVAL, "the pattern of what to count is empty");
        return text ? pattern_compile(text, &pattern, err) : 0;
}

/* `what` names it in the message. Leaves `*out_ns` alone if the option was not given. */
static int read_positive_duration(const struct arguments *arguments, const char *name,
                                  const char *what, uint64_t *out_ns, struct error *err)
{
        int r = arguments_get_duration(arguments, name, out_ns, err);
        if (r < 0)
                return r;

        if (arguments_get(arguments, name) && *out_ns == 0)
                return error_set(err, -EINVAL, "%s must be above zero", what);
        return 0;
}

static int read_max_slowdown(struct record_request *request, const struct arguments *arguments,
                             struct error *err)
{
        const double highest = 1000;
        const char *text = arguments_get(arguments, "max-slowdown");
        if (!text)
                return 0;

        char *end;
        double factor = strtod(text, &end);
        end += *end == 'x' || *end == 'X';
        if (end[strspn(end, " ")] || !(factor >= 1 && factor <= highest))
                return error_set(
                        err, -EINVAL,
                        "--max-slowdown takes a factor from 1 to %g, as in 1.5 or 2x, and not '%s'",
                        highest, text);

        request->max_slowdown_pct = (uint32_t)lround(100 * factor);
        return 0;
}

static int read_counting(struct record_request *request, const struct arguments *arguments,
                         struct error *err)
{
        request->count_calls = arguments_get(arguments, "count");
        request->count_lines = arguments_get(arguments, "count-lines");
        request->counts_all = arguments_get(arguments, "count-all") != NULL;
        request->counts_by_patch = arguments_get_choice(arguments, "count-by", request->counts_all);

        if (request->counts_all && request->count_calls)
                return error_set(err, -EINVAL, "give either --count or --count-all");
        if (request->counts_all)
                request->count_calls = ".";
        if (arguments_get(arguments, "count-by") && !record_request_counts(request))
                return error_set(err, -EINVAL, "--count-by needs --count");

        int r = check_pattern(request->count_calls, err);
        if (r < 0)
                return r;

        r = check_pattern(request->count_lines, err);
        if (r < 0)
                return r;

        r = read_max_slowdown(request, arguments, err);
        if (r < 0)
                return r;

        return read_positive_duration(arguments, "count-for", "the time to count for",
                                      &request->count_for_ns, err);
}

/* Returns 0 for what is no duration with a unit. A bare number is seconds elsewhere, and `--keep
 * 24` would lose a day's samples to that. */
static uint64_t parse_seconds_with_unit(const char *text)
{
        bool has_unit = text[strspn(text, "0123456789. ")];
        struct error ignored = { 0 };
        uint64_t seconds, ns;

        if (quantity_parse(text, &quantity_age, &seconds) >= 0)
                return seconds;
        if (!has_unit)
                return 0;

        int r = parse_duration(text, &ns, &ignored);
        log_ignored(r, &ignored, "reading a duration");
        return r < 0 ? 0 : ns / NS_PER_S;
}

static int read_seconds(const struct arguments *arguments, const char *name, uint32_t *out,
                        struct error *err)
{
        const char *text = arguments_get(arguments, name);
        if (!text)
                return 0;

        uint64_t seconds = parse_seconds_with_unit(text);
        if (seconds == 0)
                return error_set(err, -EINVAL,
                                 "--%s takes a second or more, with its unit, as in 15m, 24h or "
                                 "7d, and not '%s'",
                                 name, text);

        *out = MIN(seconds, UINT32_MAX);
        return 0;
}

static int read_series(struct record_request *request, const struct arguments *arguments,
                       struct error *err)
{
        const char *size = arguments_get(arguments, "keep-size");

        if (size && (quantity_parse(size, &quantity_size, &request->keep_bytes) < 0 ||
                     !request->keep_bytes))
                return error_set(err, -EINVAL, "--keep-size takes %s, and not '%s'",
                                 quantity_size.description, size);

        int r = read_seconds(arguments, "keep", &request->keep_s, err);
        if (r < 0)
                return r;

        return read_seconds(arguments, "rotate", &request->rotate_s, err);
}

static int read_memory(struct record_request *request, const struct arguments *arguments,
                       struct error *err)
{
        const char *every = arguments_get(arguments, "heap-every");

        request->samples_pages = arguments_get(arguments, "memory") != NULL;
        request->heap_every = arguments_get(arguments, "heap") ? DEFAULT_HEAP_EVERY : 0;
        if (!every)
                return 0;

        bool is_valid = quantity_parse(every, &quantity_count, &request->heap_every) == 0 ||
                        quantity_parse(every, &quantity_size, &request->heap_every) == 0;
        if (!is_valid || !request->heap_every)
                return error_set(err, -EINVAL,
                                 "--heap-every takes a number of bytes from 1 up, such as 4096 or "
                                 "512K, and not '%s'",
                                 every);
        return 0;
}

static int read_frequency(struct record_request *request, const struct arguments *arguments,
                          struct error *err)
{
        const char *text = arguments_get(arguments, "frequency");
        uint64_t rate;
        if (!text)
                return 0;

        if (quantity_parse(text, &quantity_rate, &rate) < 0 || rate < 1 || rate > HIGHEST_FREQUENCY)
                return error_set(err, -EINVAL,
                                 "--frequency takes a rate from 1 to %d, such as 99, 99Hz or 1k, "
                                 "and not '%s'",
                                 HIGHEST_FREQUENCY, text);

        request->frequency = rate;
        return 0;
}

/* People count -d and --count-for from the end of a delay, and the daemon from the start. */
static int read_delay(struct record_request *request, const struct arguments *arguments,
                      struct error *err)
{
        bool is_paused = arguments_get(arguments, "paused");
        if (is_paused && arguments_get(arguments, "delay"))
                return error_set(err, -EINVAL, "give either --delay or --paused");

        int r = arguments_get_duration(arguments, "delay", &request->delay_ns, err);
        if (r < 0)
                return r;

        request->starts_paused = is_paused || request->delay_ns;
        if (request->duration_ns)
                request->duration_ns = MIN(request->duration_ns + request->delay_ns, INT64_MAX);
        if (request->count_for_ns)
                request->count_for_ns = MIN(request->count_for_ns + request->delay_ns, INT64_MAX);
        return 0;
}

static int read_settings(struct record_request *request, const struct arguments *arguments,
                         struct error *err)
{
        request->name = arguments_get(arguments, "name");
        request->events = arguments_get(arguments, "event");
        request->cpus = arguments_get(arguments, "cpu");
        request->unwind =
                unwind_method_name(arguments_get_choice(arguments, "unwind", UNWIND_AUTO));
        request->stores_source = !arguments_get(arguments, "no-source");
        request->reads_scripts = !arguments_get(arguments, "no-scripts");
        request->follows_threads = arguments_get(arguments, "threads") != NULL;
        request->includes_children = arguments_get(arguments, "children") != NULL;
        request->owner = caller_get().uid;
        request->owner_group = caller_get().gid;

        int r = read_frequency(request, arguments, err);
        if (r < 0)
                return r;

        if (text_equal(request->mode, "system") && !arguments_get(arguments, "keep"))
                request->duration_ns = SYSTEM_DURATION_S * NS_PER_S;
        r = read_positive_duration(arguments, "duration", "the duration", &request->duration_ns,
                                   err);
        if (r < 0)
                return r;

        r = read_counting(request, arguments, err);
        if (r < 0)
                return r;

        r = read_delay(request, arguments, err);
        if (r < 0)
                return r;

        r = read_memory(request, arguments, err);
        if (r < 0)
                return r;

        r = read_series(request, arguments, err);
        if (r < 0)
                return r;

        return record_request_check(request, err);
}

static int check_name_is_free(const char *name, struct error *err)
{
        _cleanup_(session_list_free) struct session_list list = { 0 };

        int r = session_list_read(&list, err);
        if (r < 0)
                return r;

        const struct listed_session *other = session_list_find_name(&list, name);
        if (!other)
                return 0;

        error_format(err, 0, "session %u is already named '%s'", other->id, name);
        return error_remedy(err, -EEXIST, "Choose another name, or remove it with `hotline rm %u`.",
                            other->id);
}

static int find_targets(struct targets *targets, const struct arguments *arguments,
                        struct error *err)
{
        const char *processes = arguments_get(arguments, "pid");
        const char *unit = arguments_get(arguments, "unit");
        const char *cgroup = arguments_get(arguments, "cgroup");

        if (arguments_get(arguments, "all"))
                targets->description = "the whole machine";
        if (unit)
                return targets_add_unit(targets, unit, err);
        if (cgroup)
                return targets_add_cgroup(targets, cgroup, err);
        if (!processes)
                return 0;

        int r = targets_add_processes(targets, processes, err);
        if (r < 0)
                return r == -EINVAL ? -EUSAGE : r;

        return arguments_get(arguments, "children") ? 0 : targets_note_descendants(targets, err);
}

static int find_first_files(struct recording_options *options, const char *command,
                            struct error *err)
{
        _cleanup_free_ char *paths = first_files_of(command);
        if (!paths)
                return error_no_memory(err);

        /* The bus carries only UTF-8. A file with another name is probed once it is mapped. */
        _cleanup_free_ char *utf8 = text_utf8(paths);
        if (!utf8)
                return error_no_memory(err);

        options->request.first_files = arena_strdup(&options->targets.arena, utf8);
        return options->request.first_files ? 0 : error_no_memory(err);
}

/* Prepares what has to be in place before the command's first instruction. */
static int prepare_command(struct recording_options *options, const char *command,
                           struct error *err)
{
        struct record_request *request = &options->request;
        struct preload *preload = &options->preload;

        if (request->heap_every) {
                int r = preload_prepare_heap(preload, command, request->heap_every, err);
                if (r < 0)
                        return r;
                request->agent_inode = preload->agent_inode;
        }

        if (request->counts_by_patch) {
                int r = preload_prepare_patcher(preload, command, err);
                if (r < 0)
                        return r;
                request->patcher_socket = preload->channel_fd;
                return 0;
        }
        return record_request_counts(request) ? find_first_files(options, command, err) : 0;
}

/* The bus carries only UTF-8, and a list has one path a line. */
static bool can_be_sent(const char *path)
{
        _cleanup_free_ char *printable = text_printable(path);

        return printable && text_equal(printable, path);
}

static int add_source_folder(struct recording_options *options, const char *folder,
                             struct error *err)
{
        const char **list = &options->request.source_folders;
        _cleanup_close_ int fd = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
        _cleanup_free_ char *path = fd < 0 ? NULL : realpath(folder, /* resolved= */ NULL);
        if (!path)
                return error_errno(err, "cannot look for source in %s", folder);

        if (!can_be_sent(path)) {
                error_format(err, 0, "the path of %s is not printable UTF-8", folder);
                return error_remedy(
                        err, -EINVAL,
                        "Give it to `hotline symbolize --source-dir` after the recording.");
        }

        *list = arena_printf(&options->targets.arena, "%s%s\n", *list ?: "", path);
        return *list ? 0 : error_no_memory(err);
}

static int read_source_folders(struct recording_options *options, const struct arguments *arguments,
                               struct error *err)
{
        _cleanup_free_ char *working_folder = getcwd(/* buf= */ NULL, 0);

        if (working_folder && can_be_sent(working_folder))
                options->request.working_folder =
                        arena_strdup(&options->targets.arena, working_folder);

        vector_foreach(option, &arguments->options) {
                if (!text_equal(option->spec->name, "source-dir"))
                        continue;
                if (!options->request.stores_source)
                        return error_set(err, -EUSAGE, "give either --source-dir or --no-source");

                int r = add_source_folder(options, option->value, err);
                if (r < 0)
                        return r;
        }
        return 0;
}

static bool is_program(const char *path)
{
        _cleanup_close_ int fd = file_open_regular(path);
        char start[4];

        return fd >= 0 && access(path, X_OK) == 0 &&
               read(fd, start, sizeof(start)) == sizeof(start) &&
               (memcmp(start, "\177ELF", 4) == 0 || memcmp(start, "#!", 2) == 0);
}

static int open_output(struct recording_options *options, const char *path, struct error *err)
{
        int r = output_file_open(&options->output, path, err);
        if (r < 0)
                return r;

        return output_claim_new(&options->output, &options->claim, err);
}

int recording_options_read(struct recording_options *options, const struct arguments *arguments,
                           struct error *err)
{
        const char *output = arguments_get(arguments, "output");
        struct record_request *request = &options->request;

        *request = (struct record_request)RECORD_REQUEST_DEFAULTS;
        request->client_moves_file = output != NULL;
        if (output && text_equal(output, "-"))
                return error_set(err, -EUSAGE,
                                 "a session is a database, so -o needs a file and not -");

        if (output && is_program(output)) {
                error_format(err, 0, "%s is a program, and -o would replace it", output);
                return error_remedy(err, -EEXIST, "Name the session's file, as in -o run.hotline.");
        }

        int r = choose_mode(request, arguments, err);
        if (r < 0)
                return r;

        r = read_settings(request, arguments, err);
        if (r < 0)
                return as_usage(r);

        r = read_source_folders(options, arguments, err);
        if (r < 0)
                return r;

        r = find_targets(&options->targets, arguments, err);
        if (r < 0)
                return r;

        r = arguments->operand_count > 0 ? prepare_command(options, arguments->operands[0], err)
                                         : 0;
        if (r < 0)
                return r;

        /* A name has to be unique only in the store. */
        if (output)
                return open_output(options, output, err);
        return request->name ? check_name_is_free(request->name, err) : 0;
}

static int new_start_call(sd_bus *bus, const struct record_request *request, sd_bus_message **out)
{
        int r = daemon_new_call(bus, "Start", out);
        if (r < 0)
                return r;

        return record_request_append(request, *out);
}

/* The bus carries only UTF-8. Returns NULL if memory ran out. */
static const char *keep_printable(struct arena *arena, const char *text)
{
        _cleanup_free_ char *printable = text_printable(text);

        return printable ? arena_strdup(arena, printable) : NULL;
}

int recording_options_start(struct recording_options *options, sd_bus *bus, uint32_t *id,
                            struct error *err)
{
        _cleanup_(sd_bus_message_unrefp) sd_bus_message *call = NULL;
        _cleanup_(sd_bus_message_unrefp) sd_bus_message *reply = NULL;
        struct record_request *request = &options->request;

        request->target = keep_printable(&options->targets.arena, options->targets.description);
        request->left_out_children = options->targets.left_out_children;
        if (options->targets.note)
                request->note = keep_printable(&options->targets.arena, options->targets.note);
        if (!request->target || vector_append(&request->target_fds, options->targets.fds.items,
                                              options->targets.fds.count) < 0)
                return error_no_memory(err);

        int r = new_start_call(bus, request, &call);
        if (r < 0)
                return error_system(err, r, "cannot talk to hotlined");

        preload_close_channel(&options->preload);
        r = daemon_send(call, &reply, err);
        if (r < 0)
                return r;

        return sd_bus_message_read(reply, "u", id) > 0 ? 0 : -EBADMSG;
}

static int move_to_output(struct recording_options *options, const char *path, struct error *err)
{
        struct output_file *output = &options->output;

        int r = output_file_copy(output, path, err);
        if (r < 0)
                return r;

        r = output_claim_check(options->claim, err);
        if (r < 0)
                return r;

        r = output_file_commit(output, err);
        if (r < 0)
                return r;

        output_claim_free(take_pointer(options->claim));
        if (unlink(path) < 0)
                log_ignored(negative_errno(), NULL, "removing %s from the store", path);
        return 0;
}

/* Tells the daemon where the session is, so that it can answer a `hotline stop` that is waiting. */
static void release(sd_bus *bus, uint32_t id, const char *path, const char *problem)
{
        _cleanup_free_ char *printable_path = text_printable(path);
        _cleanup_free_ char *printable_problem = text_printable(problem);
        struct error ignored = { 0 };

        int r = daemon_call(bus, "Release", /* reply= */ NULL, &ignored, "uss", id,
                            printable_path ?: "", printable_problem ?: "");
        log_ignored(r, &ignored, "releasing session %u", id);
}

int recording_options_deliver(struct recording_options *options, sd_bus *bus, uint32_t id,
                              const char *path, struct error *err)
{
        struct output_file *output = &options->output;

        assert(output->stream);

        /* A recording of a cgroup or of the whole machine shows other people's processes. */
        if (record_request_mode(&options->request) >= RECORD_CGROUP)
                output_file_make_private(output);

        int r = move_to_output(options, path, err);
        if (r < 0) {
                release(bus, id, path, error_message(err, r));
                return error_remedy(err, r, "The recording is safe in the store, as session %u.",
                                    id);
        }

        release(bus, id, output->path ?: output->name, /* problem= */ "");
        return 0;
}
