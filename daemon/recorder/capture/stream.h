/* What capture emits: plain structs, so that a made-up stream can drive everything after it.
 * Changes come in the order of their times, and before any sample that they bear on. */
#pragma once

#include "bpf/memory/memory_event.h"
#include "bpf/runtimes/script_stack.h"
#include "bpf/schedule_event.h"
#include "bpf/waited_file.h"
#include "lib/base/cleanup.h"
#include "lib/unwind/unwind_state.h"
#include "lib/unwind/unwind_tables.h"

enum change_type {
        CHANGE_FORK,      /* a new process, or a new thread if pid == parent_pid */
        CHANGE_EXEC,      /* text: the new name */
        CHANGE_ARGUMENTS, /* text: text_size bytes of NUL-terminated arguments; may come late */
        CHANGE_RENAME,    /* text: the thread's name */
        CHANGE_NAMES,     /* text: the main thread's name, and title; samples have their text_id */
        CHANGE_MAP,       /* executable memory; text: the file's path */
        CHANGE_EXIT,      /* of one thread */
        CHANGE_GAP,       /* changes up to now have been lost */
        CHANGE_TEXT,      /* text: text_size bytes that script frames refer to by text_id */
        CHANGE_FILE,      /* file: what later steps of the scheduler refer to by its id */
};

struct mapped_range {
        uint64_t start;
        uint64_t end;
        uint64_t file_offset;
        uint64_t device;
        uint64_t inode;
        uint64_t inode_generation; /* 0 if it is unknown */
};

struct change {
        enum change_type type;
        uint64_t time_ns;
        uint32_t pid;
        uint32_t tid;
        uint32_t parent_pid;
        uint32_t parent_tid;
        struct mapped_range range;
        const char *text;
        size_t text_size;
        uint64_t text_id;
        const char *title;
        const struct waited_file *file;
};

/* Leaf first. Return addresses have had one subtracted. */
struct addresses {
        const uint64_t *items;
        size_t count;
};

/* Pages of a stack, from `start` up. Those that could not be read are zeroes. */
struct stack_copy {
        uint64_t start;
        const uint8_t *bytes;
        size_t size;
};

/* One or more samples with the same stack; or a step of the scheduler or an event of memory, with
 * any stack that goes with it. */
struct sample {
        uint32_t pid;
        uint32_t tid;
        uint32_t cpu;
        uint32_t event; /* an index into the recording's events */
        uint64_t first_ns;
        uint64_t last_ns;
        uint64_t count;
        uint64_t weight;
        struct addresses kernel;
        bool is_in_guest; /* running a virtual machine, with no kernel frames to go by */
        struct addresses user;
        enum stack_end end;
        const struct schedule_event *step; /* or NULL */
        const struct memory_event *memory; /* or NULL */
        uint64_t stack_hash;               /* of frames that BPF walked to their end, or 0 */
        uint64_t cgroup_id;                /* the kernel's, or 0 */
        uint64_t process_names_id;         /* of a CHANGE_NAMES, or 0 */
        const char *thread_name;           /* NULL if it has had no time to name itself */

        /* Both are NULL unless BPF knew of an interpreter in the process. */
        const struct script_stack *scripts;
        const uint64_t *stack_pointers; /* one for each user frame */

        /* With STACK_CONTINUES: what is needed to finish the walk. */
        struct unwind_state state;
        struct stack_copy copy;
        uint64_t generation_ns;
        uint64_t changes_until_ns; /* every change up to this time has been emitted */
};

static inline bool sample_is_of_perf_event(const struct sample *sample)
{
        return !sample->step && !sample->memory;
}

struct stream_sink {
        int (*change)(void *context, const struct change *change);
        int (*sample)(void *context, const struct sample *sample);
        void *context;
};

/* Has the kernel describe one of its addresses, as kernel_symbol_parse() expects. Without
 * `describe`, the kernel's functions are not to be shown. */
struct kernel_port {
        void (*describe)(void *context, uint64_t address, char text[KERNEL_TEXT_SIZE]);
        void *context;
};

/* How unwind rows and mappings get from the recorder to the walker in BPF. */
struct unwind_port {
        struct unwind_tables *tables;
        /* Tells the walker where a process's mappings are. NULL withdraws them. */
        void (*publish)(void *context, uint32_t pid, const struct unwind_process *process);
        /* Returns once every walk that is under way has ended. */
        void (*await_walks)(void *context);
        void *context;
};

/* How BPF learns of interpreters. */
struct script_port {
        struct script_layout *layouts; /* SCRIPT_LAYOUT_SLOTS of them */
        /* NULL withdraws the process's entry. */
        void (*publish)(void *context, uint32_t pid, const struct script_process *process);
        /* Has BPF give every text a new id, and send it again. */
        void (*renew_texts)(void *context);
        void *context;
};

struct capture_ports {
        struct kernel_port kernel;
        struct unwind_port unwind;
        struct script_port script;
};
