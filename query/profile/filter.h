/* Which samples and frames a view is about. A zeroed filter keeps everything. */
#pragma once

#include "lib/base/hashmap.h"
#include "lib/base/pattern.h"
#include "query/profile/measure.h"

enum frame_filter {
        FILTER_FOCUS,
        FILTER_IGNORE,
        FILTER_HIDE,
        FILTER_SHOW,
        FILTER_ALSO_MINE, /* these two adjust which code is the user's own */
        FILTER_NOT_MINE,
        FRAME_FILTER_COUNT
};

/* What is shown of a stack that has script frames. Any other stack is shown whole. */
enum frame_choice {
        FRAMES_MIXED, /* all but the interpreter's own code below the first script frame */
        FRAMES_SCRIPT,
        FRAMES_NATIVE,
        FRAMES_ALL,
};

/* What of a frame the patterns are tried on. */
enum frame_part {
        PART_FUNCTION = 1 << 0, /* its name and its aliases */
        PART_FILE = 1 << 1,
        PART_MODULE = 1 << 2,
};

struct filter {
        /* These choose the samples that make up 100%. Each string is a list with commas. */
        const char *processes;        /* PIDs or names */
        const char *threads;          /* TIDs or names */
        struct hashmap labelled_tids; /* of the threads that `threads` calls by a label */
        const char *modules; /* names, labels or paths, of the module that a sample was taken in */
        const char *units;   /* with or without ".service" */
        const char *containers; /* the first characters will do */
        const char *hosts;
        u32_vector cpus;
        uint64_t from_ns;
        uint64_t until_ns; /* 0 for the end */
        bool is_by_clock;  /* the range was given as times of day */
        struct measure_request measure;
        bool splits_waits; /* by system call and object, as profile_kernel_work() needs */

        /* These leave the percentages alone, as in pprof. */
        enum frame_choice frames;
        bool is_mine; /* frames that are not the user's own are folded into their callers */
        struct hashmap asked_functions; /* a set of ids, which stay all the same */
        bool without_inlines;
        regex_t *patterns[FRAME_FILTER_COUNT];
        enum frame_part matched_parts; /* 0 for all */

        bool has_full_names; /* in text and pictures too */
};

/* That of its option, such as "focus". */
const char *frame_filter_name(enum frame_filter which);

void filter_free(struct filter *filter);

/* "2s..5s", "2s.." or "..5s". */
int filter_parse_time(struct filter *filter, const char *text, struct error *err);

/* Whether anything narrows the samples that make up 100%. */
bool filter_selects(const struct filter *filter);

bool filter_has_patterns(const struct filter *filter);

/* Whether anything drops samples, or frames, by what code they are in. */
bool filter_selects_code(const struct filter *filter);

static inline bool filter_selects_groups(const struct filter *filter)
{
        return filter->units || filter->containers || filter->hosts;
}

/* Whether `frames` leaves out a module's frames below a script frame. Their cost then goes to their
 * caller. */
bool filter_folds_module(const struct filter *filter, const struct module *module);

bool filter_names_thread(const struct filter *filter, const char *name);
bool filter_keeps_process(const struct filter *filter, const struct process_row *process);
bool filter_keeps_thread(const struct filter *filter, const struct session *session,
                         uint32_t thread_id);
bool filter_keeps_module(const struct filter *filter, const struct module *module);
bool filter_keeps_time_and_cpu(const struct filter *filter, const struct sample_row *sample);
