#include "lib/control/request.h"

#include <assert.h>
#include <inttypes.h>

#include "lib/base/parse.h"
#include "lib/base/text.h"
#include "lib/control/events.h"

enum {
        LONGEST_NAME = 64,
        /* sd-bus hangs up on a message whose descriptors find no room. With a bundle, the daemon
         * can say so. */
        MOST_PLAIN_TARGETS = 8
};

#define TARGETS_KEY "target_fds"
#define BUNDLE_KEY "target_bundle" /* in its place, for many targets */
#define GROUPS_KEY "owner_groups"
#define PATCHER_KEY "patcher_socket"
#define FIELD(name, signature)                                                                     \
        {                                                                                          \
                .key = #name, .type = (signature), .offset = offsetof(struct record_request, name) \
        }

static const struct field {
        const char *key;
        const char *type; /* D-Bus's: "s" for a string, "t" uint64_t, "u" uint32_t and "b" int */
        size_t offset;
} fields[] = {
        FIELD(mode, "s"),
        FIELD(target, "s"),
        FIELD(name, "s"),
        FIELD(events, "s"),
        FIELD(cpus, "s"),
        FIELD(unwind, "s"),
        FIELD(count_calls, "s"),
        FIELD(count_lines, "s"),
        FIELD(first_files, "s"),
        FIELD(count_for_ns, "t"),
        FIELD(duration_ns, "t"),
        FIELD(frequency, "u"),
        FIELD(owner, "u"),
        FIELD(owner_group, "u"),
        FIELD(stores_source, "b"),
        FIELD(follows_threads, "b"),
        FIELD(reads_scripts, "b"),
        FIELD(ends_with_client, "b"),
        FIELD(is_temporary, "b"),
        FIELD(client_moves_file, "b"),
        FIELD(is_privileged, "b"),
        FIELD(most_probes, "u"),
        FIELD(most_bytes, "t"),
        FIELD(keep_s, "u"),
        FIELD(rotate_s, "u"),
        FIELD(keep_bytes, "t"),
        FIELD(requester, "u"),
        FIELD(series_id, "u"),
        FIELD(is_configured, "b"),
        FIELD(max_slowdown_pct, "u"),
        FIELD(includes_children, "b"),
        FIELD(left_out_children, "u"),
        FIELD(starts_paused, "b"),
        FIELD(delay_ns, "t"),
        FIELD(note, "s"),
        FIELD(cgroup_path, "s"),
        FIELD(source_folders, "s"),
        FIELD(working_folder, "s"),
        FIELD(samples_pages, "b"),
        FIELD(heap_every, "t"),
        FIELD(agent_inode, "t"),
        FIELD(counts_by_patch, "b"),
        FIELD(counts_all, "b"),
};

static const char *const mode_names[] = { "launch", "attach", "cgroup", "system", NULL };
static const char *const unwind_names[] = { "auto", "copy", "fp", "none", NULL };

static int index_of(const char *const *names, const char *name)
{
        for (int i = 0; name && names[i]; i++)
                if (text_equal(names[i], name))
                        return i;
        return -1;
}

enum record_mode record_request_mode(const struct record_request *request)
{
        return index_of(mode_names, request->mode);
}

enum unwind_method record_request_unwind(const struct record_request *request)
{
        return index_of(unwind_names, request->unwind);
}

const char *unwind_method_name(enum unwind_method method)
{
        assert(method < ARRAY_SIZE(unwind_names));

        return unwind_names[method];
}

void record_request_free(struct record_request *request)
{
        vector_free(&request->target_fds);
        fd_vector_close(&request->unpacked_fds);
        vector_free(&request->owner_groups);
}

int refuse_too_many_targets(struct error *err)
{
        error_format(err, 0, "at most %d processes can be attached to at once", MOST_TARGETS);
        return error_remedy(err, -E2BIG, "Record their unit with -u, or everything with -a.");
}

/* A name stands where an id or a path could, so it must not look like either. */
static int check_name(const char *name, struct error *err)
{
        _cleanup_free_ char *printable = text_printable(name);
        if (!printable)
                return error_no_memory(err);
        if (name[strspn(name, "0123456789")] && !strchr(name, '/') && name[0] != '-' &&
            strlen(name) <= LONGEST_NAME && text_equal(name, printable))
                return 0;

        error_format(err, 0, "'%s' cannot be the name of a session", name);
        return error_remedy(err, -EINVAL,
                            "Use up to %d printable characters, not only digits, with no '/' and "
                            "no leading '-'.",
                            LONGEST_NAME);
}

static int check_series(const struct record_request *request, struct error *err)
{
        if (!request->keep_s) {
                if (request->rotate_s || request->keep_bytes)
                        return error_set(err, -EINVAL, "--keep-size and --rotate need --keep");
                return 0;
        }

        if (record_request_mode(request) == RECORD_LAUNCH)
                return error_set(err, -EINVAL, "--keep needs -a, -u, --cgroup or -p");
        if (request->follows_threads || record_request_counts(request)) {
                error_format(err, 0, "a series holds samples, and no waits or counts");
                return error_remedy(err, -EINVAL,
                                    "Make a recording of its own with --threads or --count.");
        }
        if (request->duration_ns || request->client_moves_file || request->ends_with_client) {
                error_format(err, 0,
                             "a series goes on until it is stopped, and stays in the store");
                return error_remedy(err, -EINVAL,
                                    "Leave out -d and -o; `hotline save` cuts a file out of it.");
        }
        if (request->keep_bytes && request->keep_bytes < SERIES_SMALLEST_BYTES)
                return error_set(err, -EINVAL, "--keep-size must be at least 32M");
        return 0;
}

static int check_memory(const struct record_request *request, struct error *err)
{
        enum record_mode mode = record_request_mode(request);
        if (!request->samples_pages && !request->heap_every)
                return 0;

        if (request->heap_every && mode != RECORD_LAUNCH) {
                error_format(err, 0, "--heap needs a command, to load its agent into as it starts");
                return error_remedy(err, -EINVAL,
                                    "Use --memory, which works on running processes.");
        }
        if (request->heap_every > LARGEST_HEAP_EVERY)
                return error_set(err, -EINVAL, "--heap-every cannot be above 1G");
        if (mode == RECORD_SYSTEM) {
                error_format(err, 0, "the memory of the whole machine cannot be recorded");
                return error_remedy(err, -EINVAL,
                                    "Use --memory with a command, -p, -u or --cgroup.");
        }
        if (request->keep_s) {
                error_format(err, 0, "a series holds no memory profile");
                return error_remedy(err, -EINVAL, "Make a recording of its own with --memory.");
        }
        if (record_request_unwind(request) == UNWIND_NONE)
                return error_set(err, -EINVAL,
                                 "a memory profile needs stacks, so not --unwind none");
        return 0;
}

static int check_patching(const struct record_request *request, struct error *err)
{
        if (!request->counts_by_patch)
                return request->counts_all
                               ? error_set(err, -EINVAL, "--count-all counts only by patch")
                               : 0;

        if (record_request_mode(request) != RECORD_LAUNCH) {
                error_format(err, 0, "only a command that hotline starts is ever patched");
                return error_remedy(
                        err, -EINVAL,
                        "For a running process, use --count with probes, which is the default.");
        }
        if (request->count_lines) {
                error_format(err, 0, "patches count calls, and not lines");
                return error_remedy(err, -EINVAL,
                                    "Make a second recording with --count-lines, or a build with "
                                    "--coverage, and add its counts with `hotline import`.");
        }
        if (request->max_slowdown_pct)
                return error_set(err, -EINVAL,
                                 "--max-slowdown takes probes off, and patches cannot be");
        return 0;
}

static int check_events(const struct record_request *request, struct error *err)
{
        struct event_list events;

        int r = event_list_parse(request->events, &events, err);
        if (r < 0)
                return r;

        if (request->follows_threads && !event_measures_time(events.items[0].name)) {
                error_format(err, 0, "to follow threads, the first event must measure time");
                return error_remedy(err, -EINVAL, "Put cycles or cpu-clock first.");
        }
        return 0;
}

int record_request_check(const struct record_request *request, struct error *err)
{
        if (index_of(mode_names, request->mode) < 0)
                return error_set(err, -EINVAL, "the request has no valid mode");
        if (index_of(unwind_names, request->unwind) < 0) {
                error_format(err, 0, "unknown way to unwind '%s'", request->unwind);
                return error_remedy(err, -EINVAL, "Use auto, copy, fp or none.");
        }
        if (request->follows_threads && record_request_mode(request) == RECORD_SYSTEM) {
                error_format(err, 0, "threads cannot be followed on the whole machine");
                return error_remedy(err, -EINVAL,
                                    "Use --threads with a command, -p, -u or --cgroup.");
        }

        int r = check_patching(request, err);
        if (r < 0)
                return r;

        if (record_request_counts(request) && record_request_mode(request) > RECORD_ATTACH) {
                error_format(err, 0, "only chosen processes can be counted");
                return error_remedy(err, -EINVAL,
                                    "Use --count and --count-lines with a command or -p. For a "
                                    "unit: -p \"$(systemctl show -P MainPID UNIT)\" --children.");
        }
        if (request->includes_children && record_request_mode(request) != RECORD_ATTACH) {
                error_format(err, 0, "--children needs -p");
                return error_remedy(err, -EINVAL, "Other recordings have every child without it.");
        }
        if (request->count_for_ns && !record_request_counts(request))
                return error_set(err, -EINVAL, "--count-for needs --count or --count-lines");
        if (request->max_slowdown_pct && !record_request_counts(request))
                return error_set(err, -EINVAL, "--max-slowdown needs --count or --count-lines");
        if (request->frequency > HIGHEST_FREQUENCY)
                return error_set(err, -EINVAL, "the frequency cannot be above %d",
                                 HIGHEST_FREQUENCY);

        r = check_series(request, err);
        if (r < 0)
                return r;

        r = check_memory(request, err);
        if (r < 0)
                return r;

        if (request->name) {
                r = check_name(request->name, err);
                if (r < 0)
                        return r;
        }
        if (request->events) {
                r = check_events(request, err);
                if (r < 0)
                        return r;
        }
        if (request->cpus) {
                _cleanup_vector_ u32_vector cpus = { 0 };
                return parse_cpu_list(request->cpus, &cpus, err);
        }
        return 0;
}

/* The field's value as sd-bus takes it: a string itself, or a pointer to a number. NULL for a
 * string that is not set. */
static const void *field_value(const struct field *field, const struct record_request *request)
{
        const void *address = (const char *)request + field->offset;

        return field->type[0] == 's' ? *(const char *const *)address : address;
}

/* Returns "key=value" to free, or NULL. */
static char *format_field(const struct field *field, const void *value)
{
        switch (field->type[0]) {
        case 's':
                return text_format("%s=%s", field->key, (const char *)value);
        case 't':
                return text_format("%s=%" PRIu64, field->key, *(const uint64_t *)value);
        default:
                return text_format("%s=%" PRIu32, field->key, *(const uint32_t *)value);
        }
}

/* Each field is "key=value" and a NUL. */
int record_request_save(const struct record_request *request, byte_vector *text)
{
        for (size_t i = 0; i < ARRAY_SIZE(fields); i++) {
                const void *value = field_value(&fields[i], request);
                if (!value)
                        continue;

                _cleanup_free_ char *entry = format_field(&fields[i], value);
                if (!entry || vector_append(text, entry, strlen(entry) + 1) < 0)
                        return -ENOMEM;
        }
        return 0;
}

/* An entry with an unknown key is passed over. */
static void load_entry(struct record_request *request, const char *entry)
{
        for (size_t i = 0; i < ARRAY_SIZE(fields); i++) {
                const char *rest = text_after(entry, fields[i].key);
                if (!rest || rest[0] != '=')
                        continue;

                const char *text = rest + 1;
                void *value = (char *)request + fields[i].offset;
                if (fields[i].type[0] == 's')
                        *(const char **)value = text;
                else if (fields[i].type[0] == 't')
                        *(uint64_t *)value = strtoull(text, NULL, 10);
                else
                        *(uint32_t *)value = strtoul(text, NULL, 10);
        }
}

int record_request_load(struct record_request *request, const char *text, size_t size)
{
        for (const char *entry = text; entry < text + size; entry += strlen(entry) + 1)
                load_entry(request, entry);
        return request->mode ? 0 : -EBADMSG;
}

/* Opens an entry of the dictionary, and the variant in it. */
static int open_entry(sd_bus_message *message, const char *key, const char *type)
{
        int r = sd_bus_message_open_container(message, 'e', "sv");
        if (r < 0)
                return r;

        r = sd_bus_message_append(message, "s", key);
        if (r < 0)
                return r;

        return sd_bus_message_open_container(message, 'v', type);
}

static int close_entry(sd_bus_message *message)
{
        int r = sd_bus_message_close_container(message);
        if (r < 0)
                return r;

        return sd_bus_message_close_container(message);
}

static int append_field(sd_bus_message *message, const struct field *field, const void *value)
{
        int r = open_entry(message, field->key, field->type);
        if (r < 0)
                return r;

        r = sd_bus_message_append_basic(message, field->type[0], value);
        if (r < 0)
                return r;

        return close_entry(message);
}

static int append_bundle(sd_bus_message *message, const struct record_request *request)
{
        _cleanup_close_ int bundle = fd_bundle_pack(&request->target_fds);
        if (bundle < 0)
                return bundle;

        return sd_bus_message_append(message, "{sv}", BUNDLE_KEY, "h", bundle);
}

static int append_targets(sd_bus_message *message, const struct record_request *request)
{
        if (request->target_fds.count > MOST_PLAIN_TARGETS)
                return append_bundle(message, request);

        int r = open_entry(message, TARGETS_KEY, "ah");
        if (r < 0)
                return r;

        r = sd_bus_message_open_container(message, 'a', "h");
        if (r < 0)
                return r;

        vector_foreach(fd, &request->target_fds) {
                r = sd_bus_message_append(message, "h", *fd);
                if (r < 0)
                        return r;
        }

        r = sd_bus_message_close_container(message);
        if (r < 0)
                return r;

        return close_entry(message);
}

static int append_groups(sd_bus_message *message, const u32_vector *groups)
{
        if (groups->count == 0)
                return 0;

        int r = open_entry(message, GROUPS_KEY, "au");
        if (r < 0)
                return r;

        r = sd_bus_message_append_array(message, 'u', groups->items,
                                        groups->count * sizeof(uint32_t));
        if (r < 0)
                return r;

        return close_entry(message);
}

int record_request_append(const struct record_request *request, sd_bus_message *message)
{
        int r = sd_bus_message_open_container(message, 'a', "{sv}");
        if (r < 0)
                return r;

        for (size_t i = 0; i < ARRAY_SIZE(fields); i++) {
                const void *value = field_value(&fields[i], request);
                if (!value)
                        continue;

                r = append_field(message, &fields[i], value);
                if (r < 0)
                        return r;
        }

        r = append_groups(message, &request->owner_groups);
        if (r < 0)
                return r;

        if (request->counts_by_patch) {
                r = sd_bus_message_append(message, "{sv}", PATCHER_KEY, "h",
                                          request->patcher_socket);
                if (r < 0)
                        return r;
        }

        r = append_targets(message, request);
        if (r < 0)
                return r;

        return sd_bus_message_close_container(message);
}

static int read_targets(struct record_request *request, sd_bus_message *message)
{
        int r = sd_bus_message_enter_container(message, 'v', "ah");
        if (r < 0)
                return r;

        r = sd_bus_message_enter_container(message, 'a', "h");
        if (r < 0)
                return r;

        int fd;
        while ((r = sd_bus_message_read(message, "h", &fd)) > 0)
                if (vector_push(&request->target_fds, fd) < 0)
                        return -ENOMEM;
        if (r < 0)
                return r;

        r = sd_bus_message_exit_container(message);
        if (r < 0)
                return r;

        return sd_bus_message_exit_container(message);
}

static int read_bundle(struct record_request *request, sd_bus_message *message, struct error *err)
{
        fd_vector *unpacked = &request->unpacked_fds;
        int bundle;

        if (unpacked->count > 0)
                return -EBADMSG;

        int r = sd_bus_message_read(message, "v", "h", &bundle);
        if (r < 0)
                return r;

        r = fd_bundle_unpack(bundle, MOST_TARGETS, unpacked);
        if (r == -E2BIG)
                return refuse_too_many_targets(err);
        if (r == -EMFILE)
                return error_system(err, r, "hotlined cannot take a descriptor for each target");
        if (r < 0)
                return r;

        return vector_append(&request->target_fds, unpacked->items, unpacked->count);
}

static int read_groups(u32_vector *groups, sd_bus_message *message)
{
        const void *items;
        size_t size;

        int r = sd_bus_message_enter_container(message, 'v', "au");
        if (r < 0)
                return r;

        r = sd_bus_message_read_array(message, 'u', &items, &size);
        if (r < 0)
                return r;
        if (vector_append(groups, items, size / sizeof(uint32_t)) < 0)
                return -ENOMEM;

        return sd_bus_message_exit_container(message);
}

static int read_entry(struct record_request *request, sd_bus_message *message, struct error *err)
{
        const char *key;
        int r = sd_bus_message_read(message, "s", &key);
        if (r < 0)
                return r;
        if (text_equal(key, TARGETS_KEY))
                return read_targets(request, message);
        if (text_equal(key, BUNDLE_KEY))
                return read_bundle(request, message, err);
        if (text_equal(key, GROUPS_KEY))
                return read_groups(&request->owner_groups, message);
        if (text_equal(key, PATCHER_KEY))
                return sd_bus_message_read(message, "v", "h", &request->patcher_socket);

        for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
                if (text_equal(key, fields[i].key))
                        return sd_bus_message_read(message, "v", fields[i].type,
                                                   (char *)request + fields[i].offset);

        /* To ignore it would be to record something other than what was asked for. */
        return error_set(err, -EOPNOTSUPP, "this daemon does not know the option '%s'", key);
}

static int read_entries(struct record_request *request, sd_bus_message *message, struct error *err)
{
        int r = sd_bus_message_enter_container(message, 'a', "{sv}");
        if (r < 0)
                return r;

        while ((r = sd_bus_message_enter_container(message, 'e', "sv")) > 0) {
                r = read_entry(request, message, err);
                if (r < 0)
                        return r;

                r = sd_bus_message_exit_container(message);
                if (r < 0)
                        return r;
        }
        if (r < 0)
                return r;

        return sd_bus_message_exit_container(message);
}

int record_request_read(struct record_request *request, sd_bus_message *message, struct error *err)
{
        int r = read_entries(request, message, err);
        if (r < 0)
                return err->message[0] ? r : error_system(err, r, "the request is malformed");

        /* A series that is resumed finds its cgroup by the path. */
        bool has_targets = request->target_fds.count > 0;
        bool needs_targets =
                index_of(mode_names, request->mode) != RECORD_SYSTEM && !request->series_id;
        if (has_targets != needs_targets)
                return error_set(err, -EINVAL, "the request's targets do not suit its mode");
        if (request->counts_by_patch && request->patcher_socket < 0)
                return error_set(err, -EINVAL, "the request has no socket for patchers");

        return record_request_check(request, err);
}
