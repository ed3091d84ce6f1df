#include "client/output/tui/keys.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

static uint64_t mix(uint64_t seed, const char *text)
{
        return XXH64(text ?: "", strlen(text ?: ""), seed) ?: 1;
}

uint64_t key_of_process(const struct process_row *process)
{
        return mix(process->pid, process->name);
}

uint64_t key_of_program(const struct process_row *process)
{
        const uint64_t no_pid = UINT64_MAX;

        return mix(no_pid, process->name);
}

uint64_t key_of_system_call(const char *name)
{
        return mix(0, name);
}

uint64_t key_of_module(const struct module *module)
{
        return mix(mix(0, module->binary->build_id ?: module->label), module->binary->name);
}

uint64_t key_of_line(const struct session *session, uint32_t file_id, uint32_t line)
{
        return mix(line, session->files.items[file_id].path);
}

uint64_t key_of_function(const struct session *session, uint32_t function_id)
{
        const struct function_row *function = &session->functions.items[function_id];
        uint64_t place = key_of_module(session_module(session, function_id)) +
                         key_of_line(session, function->file_id, function->line);

        return mix(mix(place, function->name), function->symbol);
}

struct topic topic_of_function(struct topic from, enum sheet_kind kind,
                               const struct session *session, uint32_t function_id)
{
        return (struct topic){
                .kind = kind,
                .process = from.process,
                .system_call = from.system_call,
                .module = from.module,
                .function = key_of_function(session, function_id),
                .function_id = function_id,
        };
}

uint32_t topic_find_function(const struct topic *topic, const struct session *session)
{
        uint32_t found = 0;

        /* A function that no location refers to is a duplicate, and is passed over. The topic's id
         * is tried first, since two functions may share a key. */
        vector_foreach(location, &session->locations)
                if (location->function_id == topic->function_id) {
                        if (key_of_function(session, topic->function_id) == topic->function)
                                return topic->function_id;
                        break;
                }

        for (size_t i = 0; i < session->locations.count && !found; i++)
                if (key_of_function(session, session->locations.items[i].function_id) ==
                    topic->function)
                        found = session->locations.items[i].function_id;
        return found;
}
