#include "daemon/recorder/runtimes/interpreters.h"

#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/base/text.h"

enum {
        MOST_SLOTS_OF_USER = 64
};

static int ask_worker(struct worker *worker, struct binary *binary, struct error *err)
{
        struct cursor reply;

        int r = worker_send(worker, WORKER_INTERPRETER, &binary->named.subject, /* numbers= */ NULL,
                            /* count= */ 0, err);
        if (r < 0)
                return r;

        r = worker_receive(worker, /* wait= */ true, &reply, err);
        if (r < 0)
                return r;

        return interpreter_read(&reply, &binary->interpreter);
}

static void examine_binary(struct interpreters *interpreters, struct binary *binary)
{
        struct error err = { 0 };
        if (binary->is_examined || binary->named.subject.fd < 0 ||
            !binary_traits(binary->named.row.kind)->is_file)
                return;

        int r = ask_worker(interpreters->worker, binary, &err);
        log_ignored(r, &err, "looking for an interpreter in %s", binary->named.row.name);

        /* A worker that has stalled may be no fault of the binary's, and has been replaced. */
        if (r == -ETIMEDOUT) {
                err = (struct error){ 0 };
                r = ask_worker(interpreters->worker, binary, &err);
        }
        if (r < 0 && r != -ENOEXEC)
                session_writer_note(interpreters->catalog->writer,
                                    "if %s holds an interpreter, its script frames are missing: %s",
                                    binary->named.row.name, error_message(&err, r));

        binary->is_examined = true;
        binary->named.row.is_interpreter = binary->interpreter != NULL;
}

/* Takes the mapping's binary as the process's interpreter, if this is where its code is. */
static void notice_mapping(struct process *process, const struct mapping *mapping)
{
        const struct interpreter *interpreter = mapping->binary->interpreter;
        if (!interpreter || interpreter->landmarks.count == 0)
                return;

        const struct interpreter_head *head = &interpreter->head;
        uint64_t distance = head->code_offset - mapping->file_offset;
        if (distance < mapping->end - mapping->start)
                process->interpreters[head->language] = (struct loaded_interpreter){
                        .binary = mapping->binary,
                        .bias = mapping->start + distance - head->code_address,
                };
}

/* Gives the slot plus one, or 0 if the interpreter cannot be read. Slots are never given back, so
 * no one user may take them all. */
static int place_layout(struct interpreters *interpreters, struct interpreter *interpreter,
                        uid_t uid, __u64 *out)
{
        const struct script_layout *layout = &interpreter->head.layout;
        uint64_t taken = hashmap_get(&interpreters->slots_by_user, uid);
        uint32_t slot;
        if (interpreter->problem[0])
                return 0;

        if (!interner_find(&interpreters->layouts, layout, sizeof(*layout), &slot)) {
                if (taken == MOST_SLOTS_OF_USER ||
                    interpreters->layouts.keys.count == SCRIPT_LAYOUT_SLOTS) {
                        text_copy(interpreter->problem, sizeof(interpreter->problem),
                                  "this recording has met too many builds of interpreters");
                        return 0;
                }
                if (interner_add(&interpreters->layouts, layout, sizeof(*layout), &slot) < 0 ||
                    hashmap_put(&interpreters->slots_by_user, uid, taken + 1) < 0)
                        return -ENOMEM;
                interpreters->port.layouts[slot] = *layout;
        }

        *out = slot + 1;
        return 0;
}

static int remember_home(struct interpreters *interpreters, uint32_t pid)
{
        _cleanup_free_ char *environment = NULL;
        const char *home = NULL;
        size_t size = 0;

        log_ignored(file_read(&environment, &size, "/proc/%u/environ", pid), /* err= */ NULL,
                    "reading the environment of process %u", pid);
        for (size_t at = 0; environment && at < size && !home; at += strlen(environment + at) + 1)
                home = text_after(environment + at, "HOME=");

        char *before = hashmap_get_pointer(&interpreters->homes, pid);
        char *copy = strndup(home ?: "", PATH_MAX);
        if (!copy || hashmap_put_pointer(&interpreters->homes, pid, copy) < 0) {
                free(copy);
                return -ENOMEM;
        }

        free(before);
        return 0;
}

const char *interpreters_home(const struct interpreters *interpreters, uint32_t pid)
{
        return hashmap_get_pointer(&interpreters->homes, pid) ?: "";
}

static int publish(struct interpreters *interpreters, const struct process *process)
{
        struct script_process entry = { 0 };
        uid_t uid = process->view ? process->view->view.rights.uid : 0;
        bool has_any = false;

        for (enum script_language language = 0; language < SCRIPT_LANGUAGE_COUNT; language++) {
                const struct loaded_interpreter *loaded = &process->interpreters[language];
                struct script_interpreter *out = &entry.interpreters[language];
                if (!loaded->binary)
                        continue;

                int r = place_layout(interpreters, loaded->binary->interpreter, uid, &out->layout);
                if (r < 0)
                        return r;

                out->bias = loaded->bias;
                has_any |= out->layout != 0;
        }

        if (!has_any) {
                interpreters_withdraw(interpreters, process->pid);
                return 0;
        }

        interpreters->port.publish(interpreters->port.context, process->pid, &entry);
        return remember_home(interpreters, process->pid);
}

int interpreters_examine(struct interpreters *interpreters, struct process *process)
{
        struct loaded_interpreter before[SCRIPT_LANGUAGE_COUNT];
        bool is_first_time = !process->examined_version;
        if (process->examined_version == process->space.version + 1)
                return 0;

        process->examined_version = process->space.version + 1;
        memcpy(before, process->interpreters, sizeof(before));
        memset(process->interpreters, 0, sizeof(process->interpreters));

        vector_foreach(mapping, &process->space.current)
                if (mapping->binary) {
                        examine_binary(interpreters, mapping->binary);
                        notice_mapping(process, mapping);
                }

        /* The PID of a process that has ended may be another's by now. */
        bool has_changed = memcmp(before, process->interpreters, sizeof(before)) != 0;
        if (process->end_ns != STILL_RUNNING || !(is_first_time || has_changed))
                return 0;
        return publish(interpreters, process);
}

void interpreters_withdraw(struct interpreters *interpreters, uint32_t pid)
{
        _cleanup_free_ char *home = hashmap_get_pointer(&interpreters->homes, pid);
        if (!home)
                return;

        hashmap_remove(&interpreters->homes, pid);
        interpreters->port.publish(interpreters->port.context, pid, /* process= */ NULL);
}

void interpreters_free(struct interpreters *interpreters)
{
        interner_free(&interpreters->layouts);
        hashmap_free(&interpreters->slots_by_user);
        hashmap_foreach(entry, &interpreters->homes)
                free(hashmap_pointer(entry));
        hashmap_free(&interpreters->homes);
}
