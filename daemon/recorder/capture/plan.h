/* Settles what a request leaves open, and refuses what this machine cannot do. */
#pragma once

#include "daemon/recorder/capture/machine.h"
#include "daemon/recorder/capture/notes.h"
#include "lib/control/request.h"

struct plan {
        enum record_mode mode;
        enum unwind_method unwind;
        bool follows_threads;
        bool samples_pages;
        bool reads_scripts;
        bool reads_titles; /* of processes, at each sample */
        bool names_files;  /* and sockets, that threads wait on */
        uid_t owner;
        bool is_restricted; /* to the processes that the owner could trace */
        struct event_list events;
        uint64_t periods[MOST_EVENTS]; /* on average; 0 where the kernel adjusts it to the rate */
        uint32_t frequency;
        long rate_limit; /* kernel.perf_event_max_sample_rate, as last seen */
        uint64_t bucket_ns;
        uint64_t drain_interval_ns; /* a second, or a whole fraction of one */
        uint64_t duration_ns;       /* 0 for no limit */
        uint64_t heap_every;        /* 0 unless the heap is sampled */
        u32_vector cpus;            /* those sampled at the start */
        bool is_limited_to_cpus;
        pmu_vector pmus;
        struct notes notes;
        size_t lasting_notes; /* how many of the first notes hold for every part of a series */
        bool has_stalled;     /* the PMU stopped interrupting, so some samples were missed */
};

/* `plan` starts zeroed, and needs plan_free() whatever the result. */
int plan_make(struct plan *plan, const struct record_request *request, struct error *err);
void plan_free(struct plan *plan);

/* For the next part of a series: forgets what happened during the last one. */
void plan_begin_again(struct plan *plan);

/* Adds a note if the kernel's limit on the rate has fallen since it was last seen. */
void plan_check_rate_limit(struct plan *plan);

/* The rate for a machine with this many CPUs, where none is asked for. */
uint32_t plan_default_frequency(size_t cpu_count);

/* The period that gives about `frequency` samples a second on a busy CPU, or 0 if unknown. */
uint64_t plan_period(const struct event_type *event, uint32_t frequency, double cycles_per_second);

/* Explains a refusal by perf_event_open(). */
int plan_explain_refusal(const char *event, int code, struct error *err);
