/* One struct for each table of schema/tables.sql. In an id or a line, 0 stands for NULL. */
#pragma once

#include "lib/base/amount.h"
#include "lib/store/binary_kind.h"

enum {
        SESSION_APPLICATION_ID = 0x486f744c, /* "HotL" */
        SESSION_FORMAT_VERSION = 2,
};

/* NULL in a column of 64-bit numbers. */
#define NOT_MEASURED UINT64_MAX

/* Each table refers only to itself and to those before it. */
enum table {
        TABLE_SESSION,
        TABLE_MEASURES,
        TABLE_EVENTS,
        TABLE_GAPS,
        TABLE_NOTES,
        TABLE_RUNS,
        TABLE_RUN_TOTALS,
        TABLE_PROCESSES,
        TABLE_CGROUPS,
        TABLE_THREADS,
        TABLE_BINARIES,
        TABLE_SEGMENTS,
        TABLE_FILES,
        TABLE_FUNCTIONS,
        TABLE_FRAMES,
        TABLE_LOCATIONS,
        TABLE_TRUNCATIONS,
        TABLE_NODES,
        TABLE_SAMPLES,
        TABLE_SOURCE_LINES,
        TABLE_CODE,
        TABLE_STACK_SUMS,
        TABLE_TIME_SUMS,
        TABLE_LIFETIMES,
        TABLE_OBJECTS,
        TABLE_OUTSIDERS,
        TABLE_SYSTEM_CALLS,
        TABLE_WAITS,
        TABLE_COUNT_SOURCES,
        TABLE_FUNCTION_COUNTS,
        TABLE_CALL_COUNTS,
        TABLE_LINE_COUNTS,
        TABLE_BRANCH_COUNTS,
        TABLE_COUNT,
};

struct blob {
        const void *data;
        size_t size;
};

struct session_row {
        uint32_t id;
        uint32_t number; /* what users call the session's id */
        const char *name;
        const char *state; /* recording, paused, complete or interrupted */
        const char *mode;  /* launch, attach, cgroup or system */
        const char *target;
        uint64_t started_ns; /* since 1970 */
        uint64_t duration_ns;
        uint64_t bucket_ns;
        uint64_t cpu_time_ns;
        uint32_t frequency;
        const char *unwind;
        uint32_t stores_source;
        const char *cpus;
        const char *host;
        const char *kernel;
        const char *architecture;
        const char *cpu_model;
        const char *version;
        uint64_t lost_switches;        /* NOT_MEASURED unless threads were recorded */
        uint32_t keep_s;               /* 0 unless it is a part of a series */
        uint32_t peak_rss_kib;         /* of the largest chosen process, since it started; or 0 */
        uint64_t lost_mapping_records; /* forks, execs and mappings that the kernel dropped */
        uint32_t left_out_children;    /* of attached processes, that were already running */
};

/* How the amounts of different times make one. */
enum combination {
        COMBINE_FLOW, /* they add up, as CPU time and allocated bytes do */

        /* Both are levels, such as bytes held: a row has all that its thread and stack hold, until
         * their next row. A range of time stands for its last moment, or for its highest. */
        COMBINE_LEVEL,
        COMBINE_PEAK,
};

enum noise {
        NOISE_SAMPLED,
        NOISE_EXACT,
};

/* What the weights of an event mean, where they are not the periods of a perf event. */
struct measure_row {
        uint32_t id;
        const char *title;     /* as in a sentence: "allocated memory" */
        enum amount_unit unit; /* for seconds, the weights are nanoseconds */
        enum combination combination;
        enum noise noise;
};

struct event_row {
        uint32_t id;
        const char *name;
        uint64_t period;
        uint64_t samples;
        uint64_t weight;
        uint64_t lost;
        uint64_t exact_total;
        uint32_t measure_id; /* 0 for a perf event */

        /* For memory. A free that was lost makes a level too high. */
        uint64_t lost_frees;
        uint64_t mean_sampled;   /* the bytes that were resident, on average, by the samples */
        uint64_t mean_by_kernel; /* and by the kernel's own figure; 0 if they were not compared */
};

/* A time in which nothing was recorded. */
struct gap_row {
        uint32_t id;
        uint64_t start_ns;
        uint64_t end_ns;
};

struct note_row {
        uint32_t id;
        const char *text;
};

/* One run of a launched command, from its exec to its exit. The totals leave out pauses, and
 * include its descendants for as long as the recording lasts. */
struct run_row {
        uint32_t id;
        uint64_t start_ns;
        uint64_t end_ns;      /* NOT_MEASURED if it outlasted the recording */
        uint64_t cpu_time_ns; /* NOT_MEASURED where the session's is */
        uint64_t exit_status; /* as a shell gives it; NOT_MEASURED where `end_ns` is */
};

struct run_total_row {
        uint32_t run_id;
        uint32_t event_id;
        uint64_t total; /* NOT_MEASURED where the event's `exact_total` is */
};

struct process_row {
        uint32_t id;
        uint32_t pid;
        uint32_t parent_pid;
        const char *name;
        const char *arguments;
        uint64_t start_ns;
        uint64_t end_ns;
        const char *host; /* NULL for the session's own */
        uint32_t run_id;  /* the run that it is or descends from, or 0 */

        /* A process that changes its name or its title has a row for each. The later ones refer to
         * the first, and leave the times to it. */
        uint32_t first_id;
};

struct cgroup_row {
        uint32_t id;
        const char *path;
        const char *unit; /* each of these two is NULL if the cgroup is in none */
        const char *container;
};

struct thread_row {
        uint32_t id;
        uint32_t process_id;
        uint32_t tid;
        const char *name;
        uint32_t cgroup_id;
};

struct binary_row {
        uint32_t id;
        enum binary_kind kind;
        const char *name;
        const char *path;
        const char *build_id;
        uint64_t size;
        uint64_t modified_ns; /* since 1970 */
        uint64_t loaded_ns;
        const char *detail; /* lines, symbols, exports, nothing or pending */
        const char *problem;
        uint32_t is_interpreter; /* its code runs scripts, and views fold it into their frames */
        uint32_t root_id; /* the same for paths in one mount namespace and root; 0 if unknown */
};

struct segment_row {
        uint32_t id;
        uint32_t binary_id;
        uint64_t file_offset;
        uint64_t address;
        uint64_t size;
};

struct file_row {
        uint32_t id;
        uint32_t binary_id;
        const char *path;
        uint32_t is_newer;
        const char *guessed_path; /* where its text is from, if that may be another file; or NULL */
};

/* What is known of how a function was compiled. These numbers are stored. */
enum build_flags {
        BUILD_UNOPTIMISED = 1 << 0,
        BUILD_ADDRESS_SANITIZER = 1 << 1,
        BUILD_THREAD_SANITIZER = 1 << 2,
        BUILD_MEMORY_SANITIZER = 1 << 3,
        BUILD_UNDEFINED_SANITIZER = 1 << 4,
        BUILD_PROFILING = 1 << 5, /* each call is reported, as for gprof */
        BUILD_COVERAGE = 1 << 6,  /* each branch is counted, as for gcov */
        BUILD_OPTIMISED = 1 << 7,
        BUILD_SANITIZERS = BUILD_ADDRESS_SANITIZER | BUILD_THREAD_SANITIZER |
                           BUILD_MEMORY_SANITIZER | BUILD_UNDEFINED_SANITIZER,
};

struct function_row {
        uint32_t id;
        uint32_t binary_id;
        const char *name;
        const char *symbol;
        uint32_t is_named;
        uint32_t file_id;
        uint32_t line;

        /* The other symbols at its address, and the IFUNCs that may choose it, with a newline
         * between them; or NULL. */
        const char *aliases;

        /* Several functions share this code, and `name` lists them with " | " between. */
        uint32_t is_folded;

        uint32_t build_flags;
};

struct frame_row {
        uint32_t id;
        uint32_t binary_id;
        uint64_t file_offset; /* in the kernel, the offset in the function */
};

struct location_row {
        uint32_t frame_id;
        uint32_t depth; /* 0 is the innermost */
        uint32_t is_inlined;
        uint32_t function_id;
        uint32_t file_id;
        uint32_t line;
};

struct truncation_row {
        uint32_t id;
        const char *name;
        const char *reason;
};

struct node_row {
        uint32_t id;
        uint32_t parent_id;
        uint32_t frame_id;
        uint32_t truncation_id; /* only in a node without a parent */
};

struct sample_row {
        uint64_t time_ns;
        uint32_t thread_id;
        uint32_t cpu;
        uint32_t event_id;
        uint32_t node_id;
        uint64_t count;
        uint64_t weight;
};

struct source_line_row {
        uint32_t file_id;
        uint32_t line;
        const char *text;
};

struct code_row {
        uint32_t id;
        uint32_t binary_id;
        uint64_t file_offset;
        uint64_t size;
        struct blob deflated;
};

struct stack_sum_row {
        uint32_t thread_id;
        uint32_t event_id;
        uint32_t node_id;
        uint64_t count;
        uint64_t weight;
};

struct time_sum_row {
        uint64_t time_ns;
        uint32_t event_id;
        uint64_t count;
        uint64_t weight;
};

/* One thread, from the time that it is known. Outside its waits it is on a CPU. */
struct lifetime_row {
        uint32_t id;
        uint32_t thread_id;
        uint64_t start_ns;
        uint64_t end_ns;      /* NOT_MEASURED if it outlasted the recording */
        uint32_t called_exit; /* it ended its whole process, or a signal from outside did */
};

/* The name of each of the futexes that make up CPython's global interpreter lock. */
#define GIL_NAME "GIL"

/* What threads wait on. */
struct object_row {
        uint32_t id;
        const char *kind;         /* futex, file, pipe or socket */
        uint32_t process_id;      /* of a futex */
        uint64_t address;         /* of a futex, or else an inode number */
        const char *name;         /* work_done, start_work+32, a path, a socket's addresses */
        uint64_t futex_operation; /* these two are arguments of the first wait */
        uint64_t futex_value;
};

/* A waker that was not recorded: "an interrupt", "another process", or one by its name. */
struct outsider_row {
        uint32_t id;
        uint32_t pid;
        const char *name;
};

/* One that some thread was blocked in. */
struct system_call_row {
        uint32_t id;
        const char *name;
};

/* These numbers are stored. */
enum wait_kind {
        WAIT_UNKNOWN,   /* events were lost, or it was paused; the thread may have run */
        WAIT_PREEMPTED, /* only runnable */
        WAIT_START,     /* from fork or exec to its first run; the waker is its creator */
        WAIT_FUTEX,
        WAIT_SLEEP,
        WAIT_DISK,
        WAIT_PIPE,
        WAIT_SOCKET,
        WAIT_POLL, /* on several descriptors */
        WAIT_CHILD,
        WAIT_SIGNAL,
        WAIT_OTHER,
        WAIT_TEARDOWN, /* after a fatal signal or in an exec: for other threads, or for a dump */
        WAIT_KIND_COUNT,
};

/* One stretch off the CPU: waiting, and then runnable. Those of one lifetime are in the order of
 * their ids, and do not overlap. One that nothing ended has neither waker nor outsider. */
struct wait_row {
        uint32_t id;
        uint32_t lifetime_id;
        uint32_t kind;
        uint64_t start_ns;
        uint64_t waiting_ns;
        uint64_t runnable_ns;
        uint32_t node_id;
        uint32_t object_id;
        uint32_t waker_id;
        uint32_t waker_node_id;
        uint32_t outsider_id;
        uint64_t is_throttled; /* by a CPU quota, as it became runnable; NOT_MEASURED in format 1 */
        uint32_t thread_id;    /* with the thread's names at the time; 0 for that of its lifetime */
        uint32_t system_call_id; /* 0 outside one, and in format 1 */
};

/* The offset of a frame that has a location, and no place in its binary: a script frame, or one
 * that an import made. */
#define NO_FILE_OFFSET ((uint64_t)INT64_MAX)

/* A source of exact counts: the recording's own probes, or one import. In the rows below, a frame
 * stands for its outermost location. Rows of one source add up, and those of a later source replace
 * a function's earlier ones. */
struct count_source_row {
        uint32_t id;
        const char *kind;   /* probes, patches, gmon, gcov or session */
        const char *name;   /* of what was imported */
        const char *digest; /* of the same */
        uint64_t probe_hits;
        uint64_t probe_ns; /* the CPU time that those cost the targets */
};

struct function_count_row {
        uint32_t source_id;
        uint32_t frame_id;
        uint64_t calls;         /* NOT_MEASURED for a part that the compiler split off */
        uint32_t is_partial;    /* it may have run while it was not counted */
        uint32_t omits_inlined; /* it has inlined copies, and they were not counted */
        const char *alias;      /* the IFUNC that it is a version of */
};

struct call_count_row {
        uint32_t source_id;
        uint32_t frame_id;
        uint32_t caller_frame_id;
        uint64_t calls;
};

struct line_count_row {
        uint32_t source_id;
        uint32_t frame_id;
        uint64_t executions;
};

struct branch_count_row {
        uint32_t source_id;
        uint32_t frame_id;
        uint32_t number; /* tells apart the branches of one frame */
        uint64_t executions;
        uint64_t taken;
};
