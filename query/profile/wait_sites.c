#include "query/profile/wait_sites.h"

#include <inttypes.h>

#include "lib/base/text.h"
#include "query/profile/runtime_functions.h"

static bool starts_with_any(const char *text, const char *const *prefixes)
{
        for (; *prefixes; prefixes++)
                if (text_after(text, *prefixes))
                        return true;
        return false;
}

/* Part of a language's own library, such as Python's `threading`. */
static bool is_standard_script(const struct session *session, const struct module *module,
                               const struct location_row *location)
{
        static const char *const modules[] = { "base", "parallel", "R", "octave", NULL };
        const char *path = session->files.items[location->file_id].path ?: "";

        for (const char *const *name = modules; *name; name++)
                if (text_equal(module->binary->name, *name) && !location->line)
                        return true;
        if (strstr(path, "-packages/") || strstr(path, "/packages/"))
                return false;
        return strstr(path, "/python3.") || strstr(path, "/share/octave/") ||
               text_after(path, "<frozen ");
}

static bool is_runtime(const struct session *session, const struct location_row *location)
{
        static const char *const modules[] = { "libc.so",   "libc-",  "libpthread",  "ld-",
                                               "libstdc++", "libc++", "libgomp",     "libomp",
                                               "libiomp",   "libmpi", "libopen-pal", "mca_",
                                               "[",         NULL };
        static const char *const folders[] = { "/usr/include/", "/usr/lib/gcc/", "/rustc/", NULL };
        static const char *const functions[] = {
                "_start",       "__libc_", "__futex", "__lll_",   "__pthread_", "pthread_",
                "start_thread", "clone",   "std::",   "runtime.", NULL
        };

        const struct module *module = session_module(session, location->function_id);
        if (module->traits->is_script)
                return is_standard_script(session, module, location);

        bool is_standard_extension = strstr(module->binary->path ?: "", "/lib-dynload/");
        return module->binary->is_interpreter || is_standard_extension ||
               starts_with_any(module->binary->name, modules) ||
               starts_with_any(session->files.items[location->file_id].path ?: "", folders) ||
               starts_with_any(session->functions.items[location->function_id].name, functions);
}

/* Visits the locations of a stack from its leaf up. Set `session` and `next_node_id`. */
struct stack_iterator {
        const struct session *session;
        uint32_t next_node_id;
        uint32_t next_location;
        uint32_t end_location;
};

/* Returns NULL after the outermost location. */
static const struct location_row *next_location(struct stack_iterator *stack)
{
        const struct session *session = stack->session;

        if (stack->next_location == stack->end_location) {
                if (!stack->next_node_id)
                        return NULL;

                const struct node_row *node = &session->nodes.items[stack->next_node_id];
                stack->next_location = session->first_location.items[node->frame_id];
                stack->end_location = session->first_location.items[node->frame_id + 1];
                stack->next_node_id = node->parent_id;
        }
        return &session->locations.items[stack->next_location++];
}

const struct location_row *wait_site_of_node(const struct session *session, uint32_t node_id)
{
        const struct location_row *leaf = NULL, *script = NULL;

        struct stack_iterator stack = { .session = session, .next_node_id = node_id };
        for (const struct location_row *location; (location = next_location(&stack));) {
                if (!is_runtime(session, location))
                        return location;
                if (session_module(session, location->function_id)->traits->is_script)
                        script = script ?: location;
                leaf = leaf ?: location;
        }
        return script ?: leaf;
}

uint32_t wait_site_entry_of_call(const struct profile *profile, uint32_t call)
{
        uint32_t function_id = 0;

        for (; call_is_step(call); call = profile->calls.items[call].caller)
                if (!is_runtime(profile->session, profile_location(profile, call)))
                        function_id = profile_location(profile, call)->function_id;
        return call == CALL_ROOT ? function_id : 0;
}

uint32_t wait_site_entry_of_node(const struct session *session, uint32_t node_id)
{
        uint32_t function_id = 0;

        struct stack_iterator stack = { .session = session, .next_node_id = node_id };
        for (const struct location_row *location; (location = next_location(&stack));) {
                if (!is_runtime(session, location))
                        function_id = location->function_id;
        }
        return function_id;
}

const char *wait_site_synchronisation(const struct session *session, uint32_t node_id)
{
        static const struct {
                const char *part;
                const char *kind;
        } signs[] = {
                { "pthread_join", "join" },
                { "join_ex", "join" },
                { "thread::join", "join" },
                { "sem_wait", "semaphore" },
                { "sem_timedwait", "semaphore" },
                { "sem_clockwait", "semaphore" },
                { "sem_post", "semaphore" },
                { "pthread_cond_", "condition" },
                { "condition_variable", "condition" },
                { "Condvar", "condition" },
                { "pthread_barrier", "barrier" },
                { "lll_lock", "lock" },
                { "mutex", "lock" },
                { "Mutex", "lock" },
                { "rwlock", "lock" },
                { "RwLock", "lock" },
        };
        const char *kind = NULL;

        struct stack_iterator stack = { .session = session, .next_node_id = node_id };
        for (const struct location_row *location; (location = next_location(&stack));) {
                if (!is_runtime(session, location))
                        return kind;

                for (size_t i = 0; i < ARRAY_SIZE(signs); i++)
                        if (strstr(session->functions.items[location->function_id].name,
                                   signs[i].part))
                                return signs[i].kind;

                /* OpenMP's other waits are for its team, or for the locks that stack_roles.h knows.
                 */
                if (function_kind_is_openmp(
                            runtime_function_of(session, location->function_id).kind))
                        kind = "barrier";
        }
        return kind;
}

const char *location_text(const struct session *session, const struct location_row *location,
                          struct arena *arena)
{
        if (!location->file_id)
                return session->functions.items[location->function_id].name;
        return arena_printf(arena, "%s:%u",
                            text_basename(session->files.items[location->file_id].path),
                            location->line);
}

const char *wait_site_text(const struct session *session, uint32_t node_id, struct arena *arena)
{
        const struct location_row *site = wait_site_of_node(session, node_id);

        return site ? location_text(session, site, arena) : NULL;
}

const char *wait_object_text(const struct object_row *object, struct arena *arena)
{
        if (!object->id || object->name)
                return object->name;
        if (text_equal(object->kind, "futex"))
                return arena_printf(arena, "0x%" PRIx64, object->address);
        return arena_printf(arena, "%s:[%" PRIu64 "]", object->kind, object->address);
}
