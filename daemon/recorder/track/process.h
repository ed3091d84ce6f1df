/* One process between two execs. With its PID and start time, that is its identity. */
#pragma once

#include "daemon/recorder/runtimes/runtime.h"
#include "daemon/recorder/track/address_space.h"
#include "daemon/recorder/track/binaries.h"
#include "daemon/recorder/track/process_names.h"

#define STILL_RUNNING UINT64_MAX

/* A task has a row for each set of names that it was sampled with. Its first row follows its
 * current names until it is settled, by the first sample that has names of the task's own. */
struct first_row {
        uint32_t id;    /* or 0 */
        bool is_stored; /* it is up to date */
        bool is_settled;
        char name[TASK_NAME_SIZE];
};

struct thread {
        uint32_t tid;
        char name[TASK_NAME_SIZE]; /* the latest */
        uint64_t end_ns;

        struct first_row row;
        uint32_t cgroup_row_id; /* of that row */
};

struct loaded_interpreter {
        const struct binary *binary; /* NULL if the process has none of this language */
        uint64_t bias;               /* added to an address in the binary */
};

struct process {
        uint32_t pid;
        uint32_t parent_pid;
        char name[TASK_NAME_SIZE];      /* of the file that it or its parent ran */
        char forked_as[TASK_NAME_SIZE]; /* after a plain fork, the first name of its main thread */
        char *arguments;                /* as a command line, or NULL */
        char *first_argument;           /* NULL if `arguments` is */
        char *script;                   /* as command_find_script() gives it, or NULL */
        struct process_names_table names;
        uint64_t start_ns; /* 0 if it is older than the recording */
        uint64_t end_ns;
        uint64_t last_sample_ns;

        struct hashmap threads;
        size_t running_threads;
        struct address_space space;
        struct shared_view *view;

        struct process *previous; /* the one before it with this PID */
        struct process *heir; /* the exec that it was forked for, which takes over its samples */
        bool is_plain_fork;   /* it began with a fork, and not with an exec */
        bool is_held;         /* a launched command that has not begun */
        bool has_lost_pid;    /* to a process that we do not follow */
        struct runtime_choice runtime;

        /* For the rest of the recorder. */
        uint32_t run_id; /* of a launched command, or 0 */
        struct first_row row;
        char *row_title;            /* what that row has in place of `arguments`, or NULL */
        uint32_t ender_id;          /* under --threads, the lifetime of the thread that ended it */
        uint64_t published_version; /* of its space, or 0 if the kernel has none */
        struct unwind_process published;
        uint64_t replaced_ns;      /* when code last took the place of other code */
        uint64_t withdrawn_ns;     /* when the kernel last lost mappings that no longer held */
        uint64_t examined_version; /* of its space, plus one, when `interpreters` was filled in */
        struct loaded_interpreter interpreters[SCRIPT_LANGUAGE_COUNT];
};

/* Returns NULL if memory ran out. */
struct process *process_new(uint32_t pid, uint32_t parent_pid, const char *name, uint64_t start_ns);
void process_free(struct process *process);

/* `arguments` is `size` bytes of strings that each end in a NUL. */
int process_set_arguments(struct process *process, const char *arguments, size_t size);
int process_inherit_arguments(struct process *child, const struct process *parent);

/* What the process is called while its main thread has `leader_name`, and what it is called now. */
const char *process_name_with(const struct process *process, const char *leader_name);
const char *process_current_name(const struct process *process);

/* The title that a process has set, if this is now the first of its arguments. NULL if it has set
 * none. */
const char *process_title_with(const struct process *process, const char *first_argument);

bool process_has_patcher(const struct process *process);

/* Starts a thread, in place of any earlier one with its id. Returns NULL if memory ran out. */
struct thread *process_add_thread(struct process *process, uint32_t tid, const char *name);

static inline struct thread *process_find_thread(const struct process *process, uint32_t tid)
{
        return hashmap_get_pointer(&process->threads, tid);
}

/* The process ends with its last thread. */
void process_end_thread(struct process *process, uint32_t tid, uint64_t time_ns);

/* Has the process and its threads stored afresh, in another session. */
void process_forget_rows(struct process *process);

/* Forgets the threads that ended, and the mappings and names that were replaced, before `time_ns`.
 */
int process_prune(struct process *process, uint64_t time_ns);
