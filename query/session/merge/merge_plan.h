/* What a merge will read, and how it will count: all that follows from the heads of the files. */
#pragma once

#include "lib/base/interner.h"
#include "query/session/merge/merge.h"

/* A plain session, or a part of a series. */
struct planned_file {
        uint32_t input; /* an index into the selection's places */
        uint32_t part;
        const char *path;
        struct session_row row;
        const struct event_row *events;     /* an id is an index */
        size_t event_count;                 /* including the unused row 0 */
        const struct measure_row *measures; /* of those events; an id is an index */
        struct time_range span;             /* the part of its time that is in the range */
        struct time_range *covered;         /* the span without its gaps, in order */
        size_t covered_count;
        bool is_dropped; /* its series removed it after the plan was made */
};

struct merge_plan {
        const struct selection *selection;
        struct time_range range;
        VECTOR(struct planned_file) files; /* those in the range, earliest first */
        string_vector labels;              /* what messages call each input */

        struct session_row row;              /* its duration and CPU time are set after the merge */
        VECTOR(struct event_row) events;     /* without totals; an id is an index */
        VECTOR(struct measure_row) measures; /* of those events, from id 1 on */

        /* The files' first events have no period in common, so the merged first event is CPU time:
         * each file's own first event, weighed in nanoseconds. */
        bool is_by_time;

        uint64_t samples;  /* of the first event in all files, before the range cuts any */
        bool skips_stacks; /* samples add only to totals; stacks and threads are not read */

        /* One file is cut, row for row. Views take a range of its levels by a filter. */
        bool keeps_levels;

        VECTOR(struct gap_row) gaps;
        struct interner notes;
        struct arena arena;
};

/* `plan` starts zeroed. -ENODATA if the range holds nothing. */
int merge_plan_make(struct merge_plan *plan, const struct selection *selection, struct error *err);
void merge_plan_free(struct merge_plan *plan);

/* Adds a note, unless it is there already. */
int merge_plan_note(struct merge_plan *plan, const char *format, ...) _printf_(2, 3);

/* What the plan's range leaves of a recording. */
struct time_range merge_plan_clip(const struct merge_plan *plan, const struct session_row *row);

/* Sets the file's span, and what it covers, from its head. Returns 0 or -ENOMEM. */
int merge_plan_update_file(struct merge_plan *plan, struct planned_file *file,
                           const struct session *head);

/* The first time that both files cover, which is empty if there is none. */
struct time_range planned_files_overlap(const struct planned_file *a, const struct planned_file *b);
