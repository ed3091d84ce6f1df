/* What to record: the argument of Start, as a dictionary so that keys can be added. */
#pragma once

#include "lib/control/fd_bundle.h"
#include "lib/control/protocol.h"

enum record_mode {
        RECORD_LAUNCH,
        RECORD_ATTACH,
        RECORD_CGROUP,
        RECORD_SYSTEM
};

enum unwind_method {
        UNWIND_AUTO,
        UNWIND_COPY,
        UNWIND_FP,
        UNWIND_NONE
};

enum {
        HIGHEST_FREQUENCY = 100000,
        SERIES_DEFAULT_FREQUENCY = 19,
        DEFAULT_HEAP_EVERY = 64 << 10,
        LARGEST_HEAP_EVERY = 1 << 30,
        MOST_TARGETS = 8192, /* processes that exist as a recording starts */
};

#define SERIES_DEFAULT_BYTES (UINT64_C(2) << 30)
/* A part gets an eighth of its series' size, and its write-ahead log alone can take 2M. */
#define SERIES_SMALLEST_BYTES (UINT64_C(32) << 20)

/* Owns only the vectors, and the descriptors in `unpacked_fds`. Strings and other descriptors
 * belong to whoever filled it in. */
struct record_request {
        const char *mode;
        const char *target; /* in words, for people */
        fd_vector
                target_fds; /* pidfds, or a cgroup's folder. A launch has a process for each run */
        fd_vector unpacked_fds;     /* those of the targets that came in a bundle */
        uint32_t left_out_children; /* descendants that exist already, and are not recorded */
        const char *note; /* what the client knows that the session's readers should, or NULL */
        const char *name;
        const char *events; /* NULL for the best that the machine has */
        const char *cpus;   /* NULL for all */
        const char *unwind;
        const char *count_calls; /* these two are regular expressions, or NULL */
        const char *count_lines;
        const char *first_files;    /* the paths of what a launched command will map, one a line */
        const char *source_folders; /* absolute paths, one a line; or NULL */
        const char *working_folder; /* the client's, in which source is sought too; or NULL */
        uint64_t count_for_ns;      /* 0 for the whole recording */
        uint64_t duration_ns;       /* 0 for no limit */
        uint64_t delay_ns;  /* with starts_paused: sampling begins then. Both times above include it
                             */
        uint32_t frequency; /* 0 for the default */
        uint32_t max_slowdown_pct; /* 200 takes the probes off above 2x; 0 for no limit */
        uint32_t keep_s;           /* 0 for a session, and not a series */
        uint32_t rotate_s;         /* these two are 0 for the default */
        uint64_t keep_bytes;
        uint64_t heap_every;  /* bytes between samples of the heap, or 0 for none */
        uint64_t agent_inode; /* of the agent that the client will preload, or 0 */
        uint32_t owner;
        uint32_t owner_group;
        int includes_children; /* the descendants that exist already */
        int starts_paused;
        int stores_source;
        int follows_threads;
        int reads_scripts;
        int samples_pages;
        int counts_by_patch;
        int counts_all; /* by patch, in the user's own files; `count_calls` matches every name */
        int patcher_socket;    /* with counts_by_patch: the one that patchers connect to */
        int ends_with_client;  /* the recording is finished if its client goes away */
        int is_temporary;      /* with ends_with_client: it is then discarded, and not kept */
        int client_moves_file; /* Stop waits until the client has said where the session went */

        /* The daemon's main process sets the rest for its recorder, whatever a client sent. Without
         * `is_privileged`, only what the owner could trace is sampled, and files are read with the
         * owner's rights. */
        int is_privileged;
        u32_vector owner_groups; /* supplementary; only without `is_privileged`, and never saved */
        uint32_t most_probes;
        uint64_t most_bytes; /* of the session, or 0 for no limit */
        uint32_t requester;
        uint32_t series_id; /* to resume, or 0 */
        int is_configured;  /* by hotlined.conf */

        /* The recorder sets this, so that it can follow a cgroup that is made again, and a series
         * can be resumed. NULL if the cgroup is not in its tree. */
        const char *cgroup_path;
};

#define RECORD_REQUEST_DEFAULTS                                                                    \
        {                                                                                          \
                .target = "", .unwind = "auto", .stores_source = true, .reads_scripts = true,      \
                .patcher_socket = -1                                                               \
        }

static inline bool record_request_counts(const struct record_request *request)
{
        return request->count_calls || request->count_lines;
}

void record_request_free(struct record_request *request);

/* Describes and returns -E2BIG. */
int refuse_too_many_targets(struct error *err);

/* Refuses whatever can be told to be wrong without looking at the machine. */
int record_request_check(const struct record_request *request, struct error *err);

/* These two are for a request that has passed the check. */
enum record_mode record_request_mode(const struct record_request *request);
enum unwind_method record_request_unwind(const struct record_request *request);

/* NULL for the value after the last method. */
const char *unwind_method_name(enum unwind_method method);

int record_request_append(const struct record_request *request, sd_bus_message *message);

/* The request without its targets, as it is kept on disk. Loading changes the fields that the text
 * has, and they then point into it. A NUL must follow the text. */
int record_request_save(const struct record_request *request, byte_vector *text);
int record_request_load(struct record_request *request, const char *text, size_t size);

/* Changes the fields that the message has, and checks the result. It is valid as long as the
 * message is. */
int record_request_read(struct record_request *request, sd_bus_message *message, struct error *err);
