#include "daemon/recorder/runtimes/jit_code.h"

#include "lib/base/clock.h"
#include "lib/base/file.h"

struct jit_process {
        const struct runtime *runtime;
        struct binary *binary;
        struct shared_view *view;
        uint32_t inner_pid;  /* 0 if the process had gone before it could be read */
        uint64_t started_ns; /* since 1970 */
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

static void identify(struct jit_process *jit, const struct process *process)
{
        struct task_status status;

        if (procfs_read_status(process->pid, &status) == 0 &&
            procfs_read_start_time(process->pid, &jit->started_ns) == 0) {
                jit->inner_pid = status.inner_pid;
        } else if (process->start_ns) {
                /* It has gone. Names under the PID that we know are its own if they are new enough.
                 */
                jit->inner_pid = process->pid;
                jit->started_ns = wall_time_ns(process->start_ns);
        }
}

/* Gives the binary the newest file of names. Returns whether it has one by now. */
static bool open_names(struct jit_process *jit)
{
        const struct worker_subject *subject = &jit->binary->named.subject;
        _cleanup_close_ int fd = -1;

        if (jit->view && jit->inner_pid)
                fd = jit->runtime->open_names(&(struct runtime_process){
                        .view = &jit->view->view,
                        .inner_pid = jit->inner_pid,
                        .started_ns = jit->started_ns,
                });

        /* A request that is under way refers to the old file by its descriptor. */
        if (fd >= 0 && subject->fd >= 0)
                dup3(fd, subject->fd, O_CLOEXEC);
        else if (fd >= 0)
                binary_attach(jit->binary, take_fd(fd), /* view= */ NULL);
        return subject->fd >= 0;
}

int jit_code_find(struct jit_code *code, const struct process *process, const struct sample *sample,
                  struct binary **out)
{
        const struct jit_process *known = hashmap_get_pointer(&code->running, (uintptr_t)process);
        if (known) {
                *out = known->binary;
                return 0;
        }

        _cleanup_(jit_process_freep) struct jit_process *jit = calloc(1, sizeof(*jit));
        if (!jit || !(jit->binary = binary_new(BINARY_JIT, "[jit]", /* path= */ NULL)) ||
            vector_reserve(&code->all, 1) < 0 ||
            hashmap_put_pointer(&code->running, (uintptr_t)process, jit) < 0)
                return -ENOMEM;

        jit->runtime = process->runtime.runtime;
        jit->binary->named.subject.format = jit->runtime->names_format;
        jit->binary->first_mapped_ns = sample->first_ns;
        jit->view = shared_view_hold(process->view);
        shared_view_update(&jit->view, sample->tid, code->access);
        identify(jit, process);
        open_names(jit);

        if (process->runtime.unwinding.note)
                session_writer_note(code->writer, "%s", process->runtime.unwinding.note);

        *out = jit->binary;
        code->all.items[code->all.count++] = take_pointer(jit);
        return 0;
}

int jit_code_leave_process(struct jit_code *code, const struct process *process)
{
        struct jit_process *jit = hashmap_get_pointer(&code->running, (uintptr_t)process);
        if (!jit)
                return 0;

        hashmap_remove(&code->running, (uintptr_t)process);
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
