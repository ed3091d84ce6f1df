/* A session's rows in memory, except its samples, source text and code, which are read on demand.
 * In every vector an id is an index, and row 0 is unused. */
#pragma once

#include "lib/base/hashmap.h"
#include "lib/naming/short_names.h"
#include "query/session/counts.h"
#include "query/session/time_range.h"

/* In a field of a session's row on which the sessions that were merged into it differ. */
#define MIXED "mixed"

/* A binary as people see it. Copies of one build are one module, and so is all generated code. */
struct module {
        const char *label;               /* the name, with " #2" where several modules have it */
        const struct binary_row *binary; /* the first */
        const struct binary_traits *traits;
        uint32_t binary_count;
};

typedef VECTOR(struct node_row) node_vector;

/* What a session was made from. It is all zero for a file that is read as it is. */
struct session_origin {
        uint32_t inputs;     /* sessions and series */
        uint32_t parts;      /* of series */
        bool lacks_stacks;   /* it has only totals: no stacks, threads or samples */
        string_vector paths; /* of every file */
};

struct session {
        struct session_reader *reader;
        const char *path;
        struct session_row row;
        struct session_origin origin;

        /* Its span less its gaps, in order, and the sum of their lengths. */
        VECTOR(struct time_range) covered;
        uint64_t covered_ns;

        VECTOR(struct measure_row) measures;
        VECTOR(struct event_row) events;
        VECTOR(struct note_row) notes;

        /* Those of a launched command. A process has its `run_id`, and so each sample has one. A
         * merge keeps the runs that lie wholly in its range, and other processes then have none. */
        VECTOR(struct run_row) runs;
        VECTOR(struct run_total_row) run_totals; /* without ids: by run, and then by event */

        VECTOR(struct process_row) processes;
        VECTOR(struct cgroup_row) cgroups;
        VECTOR(struct thread_row) threads;
        VECTOR(struct binary_row) binaries;
        VECTOR(struct segment_row) segments;
        VECTOR(struct file_row) files;
        VECTOR(struct function_row) functions;
        VECTOR(struct frame_row) frames;
        VECTOR(struct truncation_row) truncations;
        node_vector nodes;
        VECTOR(struct system_call_row) system_calls; /* of its waits */

        /* The locations of frame `id`, innermost first, are those from first_location[id] up to
         * first_location[id + 1]. Every frame has at least one. Where a module has several
         * binaries, their copies of a function all have one function_id here. */
        VECTOR(struct location_row) locations;
        u32_vector first_location;

        bool has_other_hosts; /* some process ran on another host than `row.host` */
        VECTOR(struct module) modules;
        u32_vector module_of_binary;
        struct counts counts;
        struct short_names short_names; /* of all its functions */
        struct arena arena;
};

enum session_part {
        SESSION_HEAD, /* only its own row, its events and what it covers */
        SESSION_WHOLE,
};

int session_open(const char *path, enum session_part part, struct session **out, struct error *err);
void session_free(struct session *session);
DEFINE_CLEANUP(struct session *, session_free)

/* Takes the reader, even if it fails. */
int session_of_reader(struct session_reader *reader, const char *path, enum session_part part,
                      struct session **out, struct error *err);

/* Loads the tables into a session that was opened with SESSION_HEAD, just as they are stored.
 * Unlike SESSION_WHOLE, it derives no modules, index of locations or counts. */
int session_load_rows(struct session *session, struct error *err);

/* Whether it is being recorded, though perhaps paused. */
bool session_is_live(const struct session *session);
bool session_state_is_live(const char *state);

static inline struct time_range session_span(const struct session *session)
{
        return (struct time_range){ session->row.started_ns,
                                    session->row.started_ns + session->row.duration_ns };
}

/* Whether it was recorded with --threads. */
static inline bool session_has_threads(const struct session *session)
{
        return session->row.lost_switches != NOT_MEASURED;
}

/* Whether it has an interpreter whose frames were to be read. */
bool session_has_scripts(const struct session *session);

/* How many processes it has, with each counted once however many names it had. */
size_t session_count_processes(const struct session *session);

/* Returns the event's id, or 0. */
uint32_t session_find_event(const struct session *session, const char *name);

/* How much of a range was recorded. */
uint64_t session_covered_ns(const struct session *session, struct time_range range);

/* The CPU time that one unit of an event's weight stands for: the measured CPU time, divided among
 * all samples, lost ones included. NAN unless the event measures time. */
double event_seconds_per_weight(const struct session_row *row, const struct event_row *event);

static inline uint32_t session_module_id(const struct session *session, uint32_t function_id)
{
        return session->module_of_binary.items[session->functions.items[function_id].binary_id];
}

static inline const struct module *session_module(const struct session *session,
                                                  uint32_t function_id)
{
        return &session->modules.items[session_module_id(session, function_id)];
}

/* Trees and graphs use function 0 for the callers that a short stack lacks. */
static inline const char *session_function_name(const struct session *session, uint32_t function_id)
{
        return function_id ? session->functions.items[function_id].name : "[truncated]";
}

/* NULL for function 0. */
static inline const char *session_language(const struct session *session, uint32_t function_id)
{
        return function_id ? session_module(session, function_id)->traits->language : NULL;
}

static inline const struct process_row *session_process(const struct session *session,
                                                        uint32_t thread_id)
{
        return &session->processes.items[session->threads.items[thread_id].process_id];
}

/* A process has a row for each name and title that it had. This is the id of the first. */
static inline uint32_t process_first_id(const struct process_row *process)
{
        return process->first_id ?: process->id;
}

/* The same for all rows of one thread. */
static inline uint64_t session_thread_key(const struct session *session, uint32_t thread_id)
{
        return hashmap_pair(process_first_id(session_process(session, thread_id)),
                            session->threads.items[thread_id].tid);
}

static inline const char *session_host(const struct session *session, uint32_t thread_id)
{
        return session_process(session, thread_id)->host ?: session->row.host;
}

/* Its fields are all NULL where the thread's cgroup is not known. */
static inline const struct cgroup_row *session_cgroup(const struct session *session,
                                                      uint32_t thread_id)
{
        return &session->cgroups.items[session->threads.items[thread_id].cgroup_id];
}

/* An offset in a binary as objdump would give it, or unchanged where that is not known. */
uint64_t session_address(const struct session *session, uint32_t binary_id, uint64_t file_offset);
