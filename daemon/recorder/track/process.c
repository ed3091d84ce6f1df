#include "daemon/recorder/track/process.h"

#include <assert.h>

#include "lib/base/text.h"
#include "lib/naming/command_script.h"

struct process *process_new(uint32_t pid, uint32_t parent_pid, const char *name, uint64_t start_ns)
{
        struct process *process = malloc(sizeof(*process));
        if (!process)
                return NULL;

        *process = (struct process){ .pid = pid,
                                     .parent_pid = parent_pid,
                                     .start_ns = start_ns,
                                     .end_ns = STILL_RUNNING,
                                     .runtime = runtime_choose_default() };
        text_copy(process->name, sizeof(process->name), name);
        return process;
}

void process_free(struct process *process)
{
        if (!process)
                return;

        hashmap_foreach(entry, &process->threads)
                free(hashmap_pointer(entry));
        hashmap_free(&process->threads);
        address_space_free(&process->space);
        shared_view_release(process->view);
        free(process->arguments);
        free(process->first_argument);
        free(process->script);
        free(process->row_title);
        process_names_free(&process->names);
        free(process);
}

/* Takes over the strings. Any is NULL if memory ran out. */
static int replace_arguments(struct process *process, char *line, char *first, char *script)
{
        if (!line || !first || !script) {
                free(line);
                free(first);
                free(script);
                return -ENOMEM;
        }

        free(process->arguments);
        free(process->first_argument);
        free(process->script);
        process->arguments = line;
        process->first_argument = first;
        process->script = script;
        process->row.is_stored = false;
        return 0;
}

int process_set_arguments(struct process *process, const char *arguments, size_t size)
{
        while (size > 0 && arguments[size - 1] == '\0')
                size--;

        char script[NAME_MAX + 1];
        command_find_script(arguments, size, script);

        /* A lone string is mostly a title, such as "nginx: worker process", and is not quoted. */
        bool is_alone = !memchr(arguments, '\0', size);
        return replace_arguments(
                process, is_alone ? strndup(arguments, size) : text_command_line(arguments, size),
                strndup(arguments, size), strdup(script));
}

int process_inherit_arguments(struct process *child, const struct process *parent)
{
        if (!parent->arguments)
                return 0;

        return replace_arguments(child, strdup(parent->arguments), strdup(parent->first_argument),
                                 strdup(parent->script));
}

/* A process keeps the name of the file that it ran. That says little after a plain fork, so such a
 * child goes by any new name of its main thread. */
const char *process_name_with(const struct process *process, const char *leader_name)
{
        bool is_renamed = process->is_plain_fork && !text_equal(leader_name, process->forked_as);

        return is_renamed ? leader_name : process->name;
}

const char *process_current_name(const struct process *process)
{
        const struct thread *leader = process_find_thread(process, process->pid);

        return leader ? process_name_with(process, leader->name) : process->name;
}

/* The start of the argument that it had is no title. BPF cuts a long one short, and so does a
 * program that calls dirname(argv[0]). */
const char *process_title_with(const struct process *process, const char *first_argument)
{
        if (!process->first_argument || text_after(process->first_argument, first_argument))
                return NULL;
        return first_argument;
}

bool process_has_patcher(const struct process *process)
{
        vector_foreach(mapping, &process->space.current)
                if (mapping->binary && mapping->binary->is_patcher)
                        return true;
        return false;
}

struct thread *process_add_thread(struct process *process, uint32_t tid, const char *name)
{
        struct thread fresh = { .tid = tid, .end_ns = STILL_RUNNING };
        struct thread *thread = process_find_thread(process, tid);
        text_copy(fresh.name, sizeof(fresh.name), name);

        if (thread && thread->end_ns == STILL_RUNNING)
                return thread;
        if (!thread) {
                thread = malloc(sizeof(*thread));
                if (!thread || hashmap_put_pointer(&process->threads, tid, thread) < 0) {
                        free(thread);
                        return NULL;
                }
        }

        *thread = fresh;
        process->running_threads++;
        return thread;
}

void process_end_thread(struct process *process, uint32_t tid, uint64_t time_ns)
{
        struct thread *thread = process_find_thread(process, tid);
        if (!thread || thread->end_ns != STILL_RUNNING)
                return;

        assert(process->running_threads > 0);
        thread->end_ns = time_ns;
        if (--process->running_threads > 0)
                return;

        process->end_ns = time_ns;
        process->row.is_stored = false;
}

void process_forget_rows(struct process *process)
{
        process->row = (struct first_row){ 0 };
        hashmap_foreach(entry, &process->threads) {
                struct thread *thread = hashmap_pointer(entry);
                thread->row = (struct first_row){ 0 };
                thread->cgroup_row_id = 0;
        }
}

int process_prune(struct process *process, uint64_t time_ns)
{
        _cleanup_vector_ u32_vector ended = { 0 };

        address_space_prune(&process->space, time_ns);
        if (process_names_prune(&process->names, time_ns) < 0)
                return -ENOMEM;
        if (process->threads.count == process->running_threads)
                return 0;

        /* The main thread stays. A large process is still sampled, as it frees its memory, long
         * after its exit was reported. */
        hashmap_foreach(entry, &process->threads) {
                const struct thread *thread = hashmap_pointer(entry);
                if (thread->end_ns < time_ns && thread->tid != process->pid &&
                    vector_push(&ended, thread->tid) < 0)
                        return -ENOMEM;
        }

        vector_foreach(tid, &ended) {
                free(process_find_thread(process, *tid));
                hashmap_remove(&process->threads, *tid);
        }
        return 0;
}
