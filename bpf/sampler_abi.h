/* What the BPF programs and the recorder share. */
#pragma once

#include "bpf/memory/memory_event.h"
#include "bpf/runtimes/script_stack.h"
#include "bpf/schedule_event.h"
#include "bpf/waited_file.h"
#include "lib/unwind/unwind_state.h"
#include "lib/unwind/unwind_tables.h"

enum {
        SAMPLER_MAX_EVENTS = 8,
        SAMPLER_CHAIN_DEPTH = 127, /* the most frames that the kernel's own walker gives */
        SAMPLER_ARGUMENTS_SIZE = 4096,
        SAMPLER_NAME_SIZE = 16,
        SAMPLER_TITLE_SIZE = 192,
        SAMPLER_CHUNK_SIZE = 4096,
        SAMPLER_COPY_LIMIT = 1 << 20,
};

enum sampler_walk {
        SAMPLER_WALK_ROWS,
        SAMPLER_WALK_COPY,
        SAMPLER_WALK_FRAME_POINTERS,
        SAMPLER_WALK_NONE,
};

/* Fixed before the programs load, so the verifier drops the code that a recording does not use. */
struct sampler_settings {
        __u64 bucket_ns;
        __u64 duration_ns;   /* or 0. Sampling ends on time even if the recorder is busy. */
        __u32 pid_namespace; /* its inode number, or 0 for the first namespace */
        __u32 walk;          /* enum sampler_walk */
        __u32 system_wide;
        __u32 cgroup_only;
        __u32 ring_size;
        __u32 is_restricted; /* to the tasks that `owner` could trace */
        __u32 owner;
        __u32 event_count;
        __u32 reads_scripts;
        __u32 reads_titles;
        __u32 names_files;
        __u32 samples_heap;
        __u32 cpu_count; /* that the kernel allows for */
        __u32 memory_walk_count;
        __u32 count_bits; /* each CPU has 2^count_bits slots in each half of the counts */
};

/* The recorder sets the address and runs describe_address(), which fills in its symbol. */
struct kernel_query {
        __u64 address;
        char text[KERNEL_TEXT_SIZE];
};

struct sampler_control {
        __u64 start_ns;
        __u64 cgroup_id; /* of the one in the map `cgroup`, which changes as a unit restarts */
        __u32 enabled;
        __u32 half;         /* of the counts and the stack map; the recorder drains the other */
        __u64 text_edition; /* changes the id of every script text, so that each is sent again */
};

enum {
        SAMPLER_RUN_SLOTS = 256 /* by the id of a launched command's run, which is never 0 */
};

/* The task storage of every thread of a target. The last three fields are the thread's own. The
 * others are about the process, and are used in the group leader's mark only. */
struct task_mark {
        /* The generation of the address space, named by the time at which it was first seen. */
        __u64 generation_ns;
        __u64 executable_pages;
        __u64 script_secret;  /* for the ids of its script texts; 0 until it is needed */
        __u64 names_id;       /* of the last names_message that was sent, or 0 */
        __u32 waits_for_exec; /* a launched command is still a copy of the client */
        __u32 is_off_limits;  /* not dumpable, when it last had an address space */
        __u32 last_signal;    /* that the process got, under --threads */
        __u32 last_signaller; /* the kernel's TID of its thread that caused that, or 0 */
        __u64 run_id;         /* if it is a launched command itself, and no child of one; or 0 */

        __u64 ids; /* PID and TID while the thread's scheduling is followed, or 0 */
        __u64 has_lost_step;
        __u64 inherited_names; /* a hash of those that it was created with, or 0 */
};

/* One sampling event on one CPU. */
struct event_state {
        __u64 period; /* set by the recorder; 0 if the kernel adjusts it to the frequency */

        /* Set by the recorder as it changes the period of a software event other than cpu-clock.
         * The kernel then overflows at the very next occurrence. */
        __u64 next_overflow_is_forced;

        /* As of the last overflow that was weighed. */
        __u64 last_overflow_ns;
        __u64 last_period;
        __u64 last_count;
        __u64 last_suspensions;

        __u64 overflows; /* in any task */
        __u64 skipped;   /* overflows while the program was suspended */
        __u64 taken;     /* overflows in targets, with the lost ones */
        __u64 lost;      /* those that the ring had no room for */
};

struct cpu_state {
        __u64 busy;           /* non-zero while a sample is being taken */
        __u64 busy_switching; /* the same for the stack of a thread that waits or wakes */
        __u64 lost_steps;
        __u64 withheld; /* overflows in a target that its owner may no longer trace */

        /* The recorder adds one after each time that the program was suspended on this CPU. The
         * kernel runs no program during a system call on a map, and does not say what it skipped.
         */
        __u64 suspensions;

        struct event_state events[SAMPLER_MAX_EVENTS];
        struct memory_losses memory_losses[MEMORY_METHOD_COUNT];
        __u64 peak_rss_pages; /* of the largest chosen process that has ended here */
} __attribute__((aligned(64)));

/* Stands beside each scratch space that the walks of --memory and --heap take turns at. */
struct walk_claim {
        __u64 is_taken;
} __attribute__((aligned(64)));

/* The scheduler's tracepoints run with interrupts off, so they never nest. But a sample can
 * interrupt them, and they can interrupt a snapshot. So samples, tracepoints and snapshots each
 * have their own scratch space on a CPU. */
enum {
        SCRATCH_TRACEPOINT,
        SCRATCH_SNAPSHOT,
        SCRATCH_COUNT
};

enum user_stack_kind {
        USER_STACK_NONE,
        USER_STACK_LEAF,   /* only an address, which may be the kernel's */
        USER_STACK_CHAIN,  /* an id in the stack map: the kernel followed the frame pointers */
        USER_STACK_WALKED, /* the hash of the frames that our own walk found */
};

/* In place of an id in the stack map. */
enum {
        KERNEL_STACK_NONE = -1,
        KERNEL_STACK_GUEST = -2, /* the task was running a virtual machine */
};

struct sample_key {
        __u64 generation_ns;
        __u64 user_stack; /* `user_stack_kind` says what this is */
        __u64 cgroup_id;
        __u64 process_names_id;              /* of a names_message, or 0 */
        char thread_name[SAMPLER_NAME_SIZE]; /* empty if it has had no time to name itself */
        __s32 kernel_stack_id;
        __u32 pid;
        __u32 tid;
        __u32 bucket;
        __u32 cpu;
        __u8 event;
        __u8 user_stack_kind;
        __u8 end; /* enum stack_end */
        __u8 half;
};

struct sample_count {
        __u64 samples;
        __u64 weight;
        __u64 first_ns;
        __u64 last_ns;
};

/* Free while it has no samples. A slot is written by one CPU, or by the recorder, and never by both
 * at once. */
struct count_slot {
        struct sample_key key;
        struct sample_count count;
};

static inline __u32 first_count_slot(__u32 cpu, __u32 half, __u32 count_bits)
{
        return (cpu * 2 + half) << count_bits;
}

/* Each message in the ring starts with one of these, in 64 bits. */
enum message_type {
        MESSAGE_STACK,      /* sample_message: the walked frames of a new key in the counts */
        MESSAGE_SAMPLE,     /* sample_message: one sample that is not in the counts */
        MESSAGE_CHUNK,      /* chunk_message: part of a stack, ahead of its MESSAGE_UNFINISHED */
        MESSAGE_UNFINISHED, /* sample_message, and after its frames a struct unwind_state */
        MESSAGE_ARGUMENTS,  /* arguments_message */
        MESSAGE_NAMES,      /* names_message */
        MESSAGE_SCHEDULE,   /* sample_message, a struct schedule_event, and any state */
        MESSAGE_TEXT,       /* sample_message, with a text in place of its frames */
        MESSAGE_FILE,       /* file_message */
        MESSAGE_ALLOCATION, /* sample_message, a struct memory_event, and any state */
        MESSAGE_MEMORY,     /* memory_message */
};

enum {
        UNWIND_STATE_WORDS = sizeof(struct unwind_state) / sizeof(__u64),
        SCHEDULE_EVENT_WORDS = sizeof(struct schedule_event) / sizeof(__u64),
        MEMORY_EVENT_WORDS = sizeof(struct memory_event) / sizeof(__u64),
        SAMPLER_NATIVE_WORDS = UNWIND_MAX_FRAMES + SAMPLER_CHAIN_DEPTH + UNWIND_STATE_WORDS,
        SAMPLER_SCRIPT_WORDS = sizeof(struct script_stack) / sizeof(__u64) + UNWIND_MAX_FRAMES,
};

struct sample_message {
        __u64 type;
        __u64 time_ns;
        __u64 weight;
        struct sample_key key;
        __u32 user_depth;
        __u32 kernel_depth;
        __u32 own_channel;  /* see copy_channel() */
        __u32 script_start; /* the index of a struct script_stack in `frames`, plus one; or 0 */
        union {
                /* The user frames and then the kernel's, leaf first. Only those in use are sent. */
                __u64 frames[SAMPLER_NATIVE_WORDS + SAMPLER_SCRIPT_WORDS];
                struct script_text text;
        };
};

/* Tells apart the copies of stacks that can be under way at once. A walk that cannot be preempted
 * goes by its CPU. */
static inline __u32 copy_channel(const struct sample_message *message)
{
        return message->own_channel ?: message->key.cpu;
}

/* An event that has no stack. */
struct memory_message {
        __u64 type;
        __u64 time_ns;
        __u64 ids; /* PID and TID, or 0 where a page is freed */
        struct memory_event event;
};

struct chunk_message {
        __u64 type;
        __u64 time_ns;
        __u64 address;
        __u64 channel;
        __u8 bytes[SAMPLER_CHUNK_SIZE];
};

struct arguments_message {
        __u64 type;
        __u64 time_ns;
        __u32 pid;
        __u32 size;
        char text[SAMPLER_ARGUMENTS_SIZE];
};

struct file_message {
        __u64 type;
        __u64 time_ns;
        struct waited_file file; /* only what is in use is sent */
};

/* What a process is called. Both strings are padded with NULs. */
struct names_message {
        __u64 type;
        __u64 time_ns;
        __u64 id; /* a hash of the strings */
        __u64 pid;
        char name[SAMPLER_NAME_SIZE];   /* of its main thread */
        char title[SAMPLER_TITLE_SIZE]; /* the first of its arguments, if titles are read */
};
