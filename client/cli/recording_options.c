#include "client/cli/recording_options.h"

#include <assert.h>

#include "client/control/daemon_link.h"
#include "client/control/first_files.h"
#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/base/text.h"
#include "query/session/session_list.h"

void recording_options_free(struct recording_options *options)
{
        record_request_free(&options->request);
        targets_free(&options->targets);
        preload_free(&options->preload);
        output_claim_free(take_pointer(options->claim));
        output_file_close(&options->output);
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

        int r = request_options_read(request, arguments, err);
        if (r < 0)
                return r;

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
