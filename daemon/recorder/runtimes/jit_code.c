#include "daemon/recorder/runtimes/jit_code.h"

#include "lib/base/clock.h"
#include "lib/base/file.h"

/* A process that may have written a file of names. */
struct author {
        uint32_t inner_pid;  /* 0 if the process had gone before it could be read */
        uint64_t started_ns; /* since 1970 */
};

/* The code of a process that it made itself, or that it inherited from one ancestor. */
struct jit_process {
        const struct runtime *runtime;
        struct binary *binary;
        struct shared_view *view;
        uint32_t creator_pid;
        struct author authors[2]; /* the process, and then any ancestor that made the code */
        struct jit_process *next; /* of the same process */
        bool has_left;
};

static void jit_process_free(struct jit_process *jit)
{
        if (!jit)
                return;

        binary_free(jit->binary);
        shared_view_release(jit->view);
        free(jit);
}

DEFINE_CLEANUP(struct jit_process *, jit_process_free)

/* `since_ns` is a time before which it cannot have named the code, or 0. */
static struct author identify(uint32_t pid, uint64_t since_ns)
{
        struct task_status status;
        uint64_t started_ns;

        if (procfs_read_status(pid, &status) == 0 && procfs_read_start_time(pid, &started_ns) == 0)
                return (struct author){ .inner_pid = status.inner_pid, .started_ns = started_ns };
        if (!since_ns)
                return (struct author){ 0 };

        /* It has gone. Names under the PID that we know are its own if they are new enough. */
        return (struct author){ .inner_pid = pid, .started_ns = wall_time_ns(since_ns) };
}

/* Gives the binary the newest file of names. Returns whether it has one by now. */
static bool open_names(struct jit_process *jit)
{
        const struct worker_subject *subject = &jit->binary->named.subject;
        _cleanup_close_ int fd = -1;

        for (size_t i = 0; i < ARRAY_SIZE(jit->authors) && jit->view && fd < 0; i++)
                if (jit->authors[i].inner_pid)
                        fd = jit->runtime->open_names(&(struct runtime_process){
                                .view = &jit->view->view,
                                .inner_pid = jit->authors[i].inner_pid,
                                .started_ns = jit->authors[i].started_ns,
                        });

        /* A request that is under way refers to the old file by its descriptor. */
        if (fd >= 0 && subject->fd >= 0)
                dup3(fd, subject->fd, O_CLOEXEC);
        else if (fd >= 0)
                binary_attach(jit->binary, take_fd(fd), /* view= */ NULL);
        return subject->fd >= 0;
}

/* Gives the true cause where advice on perf maps would not help. */
static int explain_copy(struct jit_code *code, struct binary *binary, const struct mapping *mapping)
{
        struct namer_binary *named = &binary->named;
        if (!mapping->original.binary || named->subject.fd >= 0 || named->row.problem)
                return 0;

        named->row.problem = arena_printf(&named->strings,
                                          "the code of %s was remapped to anonymous memory, which "
                                          "could not be proved to be a copy of it",
                                          mapping->original.binary->named.row.name);
        if (!named->row.problem)
                return -ENOMEM;

        if (named->row.id)
                session_writer_put(code->writer, TABLE_BINARIES, &named->row);
        return 0;
}

int jit_code_find(struct jit_code *code, const struct process *process,
                  const struct mapping *mapping, const struct sample *sample, struct binary **out)
{
        struct jit_process *first = hashmap_get_pointer(&code->running, (uintptr_t)process);

        for (const struct jit_process *known = first; known; known = known->next)
                if (known->creator_pid == mapping->creator_pid) {
                        *out = known->binary;
                        return explain_copy(code, *out, mapping);
                }

        _cleanup_(jit_process_freep) struct jit_process *jit = calloc(1, sizeof(*jit));
        if (!jit || !(jit->binary = binary_new(BINARY_JIT, "[jit]", /* path= */ NULL)) ||
            vector_reserve(&code->all, 1) < 0 ||
            hashmap_put_pointer(&code->running, (uintptr_t)process, jit) < 0)
                return -ENOMEM;

        jit->next = first;
        jit->creator_pid = mapping->creator_pid;
        jit->runtime = process->runtime.runtime;
        jit->binary->named.subject.format = jit->runtime->names_format;
        jit->binary->first_mapped_ns = sample->first_ns;
        jit->view = shared_view_hold(process->view);
        shared_view_update(&jit->view, sample->tid, code->access);
        jit->authors[0] = identify(process->pid, process->start_ns);
        if (mapping->creator_pid != process->pid)
                jit->authors[1] = identify(mapping->creator_pid, mapping->from_ns);
        open_names(jit);

        if (process->runtime.unwinding.note)
                session_writer_note(code->writer, "%s", process->runtime.unwinding.note);

        *out = jit->binary;
        code->all.items[code->all.count++] = take_pointer(jit);
        return explain_copy(code, *out, mapping);
}

static int leave(struct jit_code *code, struct jit_process *jit)
{
        jit->has_left = true;
        if (!open_names(jit))
                return 0;

        hashmap_foreach(entry, &jit->binary->frames) {
                int r = namer_want(code->namer, &jit->binary->named,
                                   (struct wanted_frame){ .file_offset = entry->key,
                                                          .frame_id = entry->value,
                                                          .was_wanted = true });
                if (r < 0)
                        return r;
        }
        return 0;
}

int jit_code_leave_process(struct jit_code *code, const struct process *process)
{
        struct jit_process *jit = hashmap_get_pointer(&code->running, (uintptr_t)process);

        hashmap_remove(&code->running, (uintptr_t)process);
        for (; jit; jit = jit->next) {
                int r = leave(code, jit);
                if (r < 0)
                        return r;
        }
        return 0;
}

void jit_code_prune(struct jit_code *code)
{
        size_t kept = 0;

        vector_foreach(jit, &code->all) {
                if ((*jit)->has_left && !(*jit)->binary->named.is_queued)
                        jit_process_free(*jit);
                else
                        code->all.items[kept++] = *jit;
        }
        code->all.count = kept;
}

void jit_code_free(struct jit_code *code)
{
        vector_foreach(jit, &code->all)
                jit_process_free(*jit);
        vector_free(&code->all);
        hashmap_free(&code->running);
}
