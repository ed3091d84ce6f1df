#include "query/profile/filter.h"

#include "lib/base/parse.h"
#include "lib/base/text.h"

const char *frame_filter_name(enum frame_filter which)
{
        static const char *const names[FRAME_FILTER_COUNT] = {
                [FILTER_FOCUS] = "focus",         [FILTER_IGNORE] = "ignore",
                [FILTER_HIDE] = "hide",           [FILTER_SHOW] = "show",
                [FILTER_ALSO_MINE] = "also-mine", [FILTER_NOT_MINE] = "not-mine",
        };

        return names[which];
}

void filter_free(struct filter *filter)
{
        vector_free(&filter->cpus);
        hashmap_free(&filter->labelled_tids);
        hashmap_free(&filter->asked_functions);
        for (size_t i = 0; i < FRAME_FILTER_COUNT; i++)
                pattern_free(filter->patterns[i]);
}

int filter_parse_time(struct filter *filter, const char *text, struct error *err)
{
        const char *dots = strstr(text, "..");
        _cleanup_free_ char *from = dots ? strndup(text, dots - text) : NULL;
        uint64_t from_ns = 0, until_ns = UINT64_MAX;

        if (!from || (from[0] && parse_duration(from, &from_ns, err) < 0) ||
            (dots[2] && parse_duration(dots + 2, &until_ns, err) < 0) || from_ns >= until_ns) {
                error_format(err, 0, "'%s' is not a range of time", text);
                return error_remedy(
                        err, -EINVAL,
                        "Count from the start of the recording, as in 2s..5s, 500ms.. or ..1m.");
        }

        filter->from_ns = from_ns;
        filter->until_ns = until_ns;
        return 0;
}

bool filter_selects(const struct filter *filter)
{
        return filter->processes || filter->threads || filter->modules || filter->cpus.count ||
               filter->until_ns || filter_selects_groups(filter);
}

bool filter_has_patterns(const struct filter *filter)
{
        for (size_t i = 0; i < FRAME_FILTER_COUNT; i++)
                if (filter->patterns[i])
                        return true;
        return false;
}

bool filter_selects_code(const struct filter *filter)
{
        return filter_has_patterns(filter) || filter->modules || filter->is_mine;
}

bool filter_folds_module(const struct filter *filter, const struct module *module)
{
        if (filter->frames == FRAMES_ALL)
                return false;
        if (module->traits->is_script || module->traits->is_missed)
                return module->traits->is_missed || filter->frames == FRAMES_NATIVE;
        if (filter->frames == FRAMES_MIXED)
                return module->binary->is_interpreter;
        return filter->frames == FRAMES_SCRIPT;
}

static const char *next_item(const char *item)
{
        const char *comma = strchr(item, ',');

        return comma ? comma + 1 : NULL;
}

/* The list is not split at its commas first, because a name may hold a comma. */
static bool list_has(const char *list, const char *name)
{
        size_t length = name ? strlen(name) : 0;

        for (const char *item = list; item && length; item = next_item(item)) {
                item += strspn(item, " ");
                if (strncmp(item, name, length) == 0 && (item[length] == ',' || !item[length]))
                        return true;
        }
        return false;
}

/* The kernel keeps only the first 15 bytes of a task's name. */
static bool list_has_task(const char *list, const char *name, uint32_t id)
{
        const size_t longest_name = 15;
        char number[16];

        snprintf(number, sizeof(number), "%u", id);
        return !list || list_has(list, number) || list_has(list, name) ||
               (strlen(name) == longest_name && text_after(list, name));
}

bool filter_names_thread(const struct filter *filter, const char *name)
{
        return list_has(filter->threads, name);
}

bool filter_keeps_process(const struct filter *filter, const struct process_row *process)
{
        return list_has_task(filter->processes, process->name, process->pid);
}

static bool list_has_unit(const char *list, const char *unit)
{
        char stem[256];

        text_copy(stem, sizeof(stem), unit ?: "");
        if (text_ends_with(stem, ".service"))
                *strrchr(stem, '.') = '\0';
        return !list || list_has(list, unit) || list_has(list, stem);
}

/* Tools show a container's id at several lengths. */
static bool list_has_container(const char *list, const char *container)
{
        const size_t short_id = 12;
        size_t stored = container ? strlen(container) : 0;

        for (const char *item = list; item && *item && stored; item += strcspn(item, ", ")) {
                item += strspn(item, ", ");

                size_t length = strcspn(item, ", ");
                bool is_id = strspn(container, "0123456789abcdef") == stored && stored >= short_id;
                if (length && (is_id || length == stored) &&
                    strncmp(item, container, MIN(length, stored)) == 0)
                        return true;
        }
        return !list;
}

bool filter_keeps_thread(const struct filter *filter, const struct session *session,
                         uint32_t thread_id)
{
        const struct thread_row *thread = &session->threads.items[thread_id];
        const struct process_row *process = session_process(session, thread_id);

        return filter_keeps_process(filter, process) &&
               list_has_unit(filter->units, session_cgroup(session, thread_id)->unit) &&
               list_has_container(filter->containers,
                                  session_cgroup(session, thread_id)->container) &&
               (!filter->hosts || list_has(filter->hosts, session_host(session, thread_id))) &&
               (list_has_task(filter->threads, thread->name, thread->tid) ||
                hashmap_get(&filter->labelled_tids, thread->tid) ||
                (thread->tid == process->pid && list_has(filter->threads, "main")));
}

bool filter_keeps_module(const struct filter *filter, const struct module *module)
{
        const char *list = filter->modules;
        if (!list || list_has(list, module->label) || list_has(list, module->binary->name) ||
            list_has(list, module->binary->path))
                return true;
        if (module->traits->is_kernel)
                return list_has(list, "kernel");

        /* libc.so.6 also goes by libc.so and libc. */
        char stem[256];
        text_copy(stem, sizeof(stem), module->binary->name);
        for (char *dot; (dot = strrchr(stem, '.'));) {
                *dot = '\0';
                if (list_has(list, stem))
                        return true;
        }
        return false;
}

bool filter_keeps_time_and_cpu(const struct filter *filter, const struct sample_row *sample)
{
        return sample->time_ns >= filter->from_ns &&
               (!filter->until_ns || sample->time_ns < filter->until_ns) &&
               (filter->cpus.count == 0 || u32_vector_has(&filter->cpus, sample->cpu));
}
